use std::{
    fs,
    os::unix::fs::PermissionsExt,
    process::{Command, Stdio},
    sync::{Mutex, mpsc},
};

use super::{paths, start};
use crate::support::{Response, Running, TestHome, TestServer};

#[test]
fn a_full_disk_holds_effects_back_until_there_is_room() {
    let mut home = TestHome::new();
    // The home goes on a small disk, which only processes in this namespace see.
    let mount = r#"cache=$(readlink "$0/cache") && mount -t tmpfs -o size=16m,mode=700 tmpfs "$0" && ln -s "$cache" "$0/cache"
                   echo "mounted: $?"; exec cat"#;
    let mut unshare = Command::new("unshare");
    let holder = Running::start(unshare.args(["-rm", "sh", "-c", mount]).arg(&home.path).stdin(Stdio::piped()));
    crate::support::wait_until("the mount", || !(holder.stdout() + &holder.stderr()).is_empty());
    if holder.stdout() != "mounted: 0\n" {
        return eprintln!("skipped, as this machine allows no private mounts: {}", holder.stderr());
    }
    let enter = format!("exec nsenter -t {} -U -m --preserve-credentials", holder.pid());
    let wrapper = home.write("plane", format!("#!/bin/sh\n{enter} '{}' \"$@\"\n", home.program.display()));
    fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755)).unwrap();
    home.program = wrapper.into();
    let filler = format!("/proc/{}/root{}/filler", holder.pid(), home.path.display());

    let (open_gate, gate) = mpsc::channel::<()>();
    let gate = Mutex::new(gate);
    let server = TestServer::start(move |_| {
        let _ = gate.lock().unwrap().recv();
        Response::ok("fine")
    });
    let run = start(&home, &server, &["crash_gated"]);
    server.wait_for_requests(1);
    assert_eq!(fs::write(&filler, vec![1; 16 << 20]).unwrap_err().kind(), std::io::ErrorKind::StorageFull);
    let follower = home.spawn(&["follow", &run]);
    drop(open_gate);
    follower.wait_for("is full");
    home.plane(&["run", crate::support::guest("guests"), "crash_sleeper"])
        .exits(1)
        .says("is full")
        .says("free some space");
    assert_eq!(paths(&server), ["/gate"]);

    fs::remove_file(filler).unwrap();
    assert_eq!(follower.finish().ok().json(), "fine");
    assert_eq!(paths(&server), ["/gate", "/pay"]);
    home.plane(&["verify"]).ok();
    home.kill_runtime();
}
