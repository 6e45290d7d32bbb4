//! A temporary home and working directory, and the `plane` commands run in them.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::{Output, Running, wait_for, wait_until};

pub struct TestHome {
    /// `PLANE_HOME`.
    pub path: PathBuf,
    /// Where commands run. It is empty at first, and does not hold the home.
    pub work: PathBuf,
    /// A link of the test's own to the binary, which a rebuild during the test leaves alone.
    pub program: PathBuf,
    /// `PLANE_STORE`, unless it is empty.
    pub store: String,
    _directories: [TempDir; 2],
}

impl TestHome {
    pub fn new() -> Self {
        Self::named("home")
    }

    /// A home at `name` inside a temporary directory.
    pub fn named(name: &str) -> Self {
        let shared = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let (root, bin) = (TempDir::new().unwrap(), TempDir::new_in(shared).unwrap());
        let real_root = root.path().canonicalize().unwrap();
        let (path, work, program) = (real_root.join(name), real_root.join("work"), bin.path().join("plane"));
        // Homes share their compiled code, so that each guest is compiled once.
        let cache = shared.join("plane-cache");
        for directory in [&path, &work, &cache] {
            fs::create_dir_all(directory).unwrap();
        }
        symlink(&cache, path.join("cache")).unwrap();
        fs::hard_link(env!("CARGO_BIN_EXE_plane"), &program).unwrap();
        Self { path, work, program, store: String::new(), _directories: [root, bin] }
    }

    /// `plane` with these arguments, for a test that sets more before [`Running::start`].
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(args).current_dir(&self.work).env("PLANE_HOME", &self.path).env("PLANE_USER", "tester");
        for proxy in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
            command.env_remove(proxy).env_remove(proxy.to_uppercase());
        }
        // No test may reach a real provider with a developer's keys, or ask a cloud who it is.
        for name in plane_effects::model::KeyVariables::from_env().0.keys() {
            command.env_remove(name);
        }
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        command.env("PLANE_STORE", &self.store).env_remove("PGPASSWORD");
        command.env_remove("PLANE_SERVER").stdin(Stdio::null());
        command
    }

    /// Runs `plane` to its end, whatever its exit status.
    #[track_caller]
    pub fn plane(&self, args: &[&str]) -> Output {
        self.spawn(args).finish()
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::start(&mut self.command(args))
    }

    /// What a command that must succeed prints with `--json`.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        self.plane(&[&["--json"], args].concat()).ok().json()
    }

    /// The result of `plane run ARGS`, which must succeed.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Value {
        self.plane(&[&["run"], args].concat()).ok().json()
    }

    /// The id that `plane run -d ARGS` prints.
    #[track_caller]
    pub fn detach(&self, args: &[&str]) -> String {
        self.plane(&[&["run", "-d"], args].concat()).ok().stdout.trim().into()
    }

    /// What `plane show` gives once the run has this status.
    #[track_caller]
    pub fn wait_for_status(&self, run: &str, status: &str) -> Value {
        wait_for(&format!("run {run} to be {status}"), || {
            let shown = self.json(&["show", run]);
            let ended = ["done", "failed", "cancelled"].iter().any(|end| shown["status"] == *end);
            assert!(shown["status"] == status || !ended, "the run was to be {status}: {shown:#}");
            (shown["status"] == status).then_some(shown)
        })
    }

    /// What `plane pending` lists once it has at least `count` items.
    #[track_caller]
    pub fn wait_for_pending(&self, count: usize) -> Vec<Value> {
        let listed = || self.json(&["pending"]).as_array().filter(|items| items.len() >= count).cloned();
        wait_for(&format!("{count} pending items"), listed)
    }

    /// Writes a file in the working directory, and gives its whole path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.work.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path.to_str().unwrap().into()
    }

    /// Replaces `config.toml`.
    pub fn configure(&self, toml: &str) {
        let draft = self.path.join("config.new");
        fs::write(&draft, toml).unwrap();
        fs::rename(draft, self.path.join("config.toml")).unwrap();
    }

    /// None if no runtime answers. It starts none.
    pub fn runtime_pid(&self) -> Option<i32> {
        let status: Value = serde_json::from_str(&self.plane(&["runtime", "status", "--json"]).stdout).ok()?;
        status["pid"].as_i64().map(|pid| pid as i32)
    }

    /// SIGKILLs the runtime and waits until it is gone. False if there was none.
    pub fn kill_runtime(&self) -> bool {
        let Some(pid) = self.runtime_pid() else { return false };
        let killed = kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).is_ok();
        wait_until("the runtime to die", || self.runtime_pid() != Some(pid));
        killed
    }
}

impl Default for TestHome {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for TestHome {
    fn drop(&mut self) {
        self.kill_runtime();
        if std::thread::panicking() {
            eprintln!("runtime.log: {}", fs::read_to_string(self.path.join("runtime.log")).unwrap_or_default());
        }
    }
}
