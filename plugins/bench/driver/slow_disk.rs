//! Holds up every sync of this thread, and of the threads and programs that it starts from now on.
//!
//! A preloaded library would miss the peers that are linked statically. `strace` would also stop a thread at each
//! other system call until its first sync, which slows a program of many threads far more than the delay does.

use std::{
    io,
    mem::{offset_of, zeroed},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, SECCOMP_FILTER_FLAG_NEW_LISTENER,
    SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, SECCOMP_IOCTL_NOTIF_RECV, SECCOMP_IOCTL_NOTIF_SEND, SECCOMP_RET_ALLOW,
    SECCOMP_RET_USER_NOTIF, SECCOMP_SET_MODE_FILTER, SECCOMP_USER_NOTIF_FLAG_CONTINUE, SYS_fdatasync, SYS_fsync,
    SYS_seccomp, c_int, seccomp_data, seccomp_notif, seccomp_notif_resp, sock_filter, sock_fprog,
};

/// Syncs that come together wait together, as on a network disk.
#[expect(unsafe_code)]
pub fn delay_syncs(delay: Duration) -> io::Result<()> {
    let listener = intercept_syncs()?;
    let (hold, held) = mpsc::channel();
    thread::spawn(move || {
        loop {
            // SAFETY: it is all integers, and the kernel wants them zero.
            let mut sync: seccomp_notif = unsafe { zeroed() };
            // SAFETY: the request takes this type. It fails if the caller has died meanwhile.
            if unsafe { libc::ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &raw mut sync) } == 0 {
                _ = hold.send((sync.id, Instant::now() + delay));
            }
        }
    });
    thread::spawn(move || {
        for (id, until) in held {
            thread::sleep(until.saturating_duration_since(Instant::now()));
            let go_on = seccomp_notif_resp { id, val: 0, error: 0, flags: SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 };
            // SAFETY: the request takes this type.
            unsafe { libc::ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &raw const go_on) };
        }
    });
    Ok(())
}

/// Gives the descriptor at which they arrive.
#[expect(unsafe_code)]
fn intercept_syncs() -> io::Result<c_int> {
    let step = |code: u32, k: u32, skip_if_equal: u8| sock_filter { code: code as u16, jt: skip_if_equal, jf: 0, k };
    let mut filter = [
        step(BPF_LD | BPF_W | BPF_ABS, offset_of!(seccomp_data, nr) as u32, 0),
        step(BPF_JMP | BPF_JEQ, SYS_fsync as u32, 2),
        step(BPF_JMP | BPF_JEQ, SYS_fdatasync as u32, 1),
        step(BPF_RET, SECCOMP_RET_ALLOW, 0),
        step(BPF_RET, SECCOMP_RET_USER_NOTIF, 0),
    ];
    let program = sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // Without the second, a signal would start the delay anew.
    let flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the kernel copies the program, which outlives the call.
    let listener = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize);
        libc::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    };
    if listener < 0 { Err(io::Error::last_os_error()) } else { Ok(listener as c_int) }
}
