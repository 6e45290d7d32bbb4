//! A process group that does not outlive the runtime.
//!
//! Invariant: its leader only waits for the end of a pipe that the runtime holds, and then kills
//! the group. So not even a runtime that is killed leaves a program behind.

use std::{io, process::Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

/// Dropping it kills every process in it.
pub(crate) struct Group {
    leader: Child,
    is_gentle: bool,
}

impl Group {
    pub fn new() -> io::Result<Self> {
        Self::start(false)
    }

    /// Its processes get a second to end by themselves, and another after SIGTERM.
    pub fn gentle() -> io::Result<Self> {
        Self::start(true)
    }

    fn start(is_gentle: bool) -> io::Result<Self> {
        let warning = if is_gentle { "sleep 1; kill -s TERM 0; sleep 1;" } else { "" };
        let script = format!("trap '' HUP INT TERM; read -r _; {warning} kill -s KILL 0");
        let mut leader = Command::new("/bin/sh");
        leader.args(["-c", &script]).env_clear().current_dir("/");
        leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Ok(Self { leader: leader.spawn()?, is_gentle })
    }

    /// For [`Command::process_group`]. It is never reused, as the leader is not reaped before the drop.
    pub fn id(&self) -> i32 {
        self.leader.id().map_or(0, u32::cast_signed)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(group) = Pid::from_raw(self.id()).filter(|_| !self.is_gentle) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}
