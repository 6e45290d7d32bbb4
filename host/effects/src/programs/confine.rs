//! Confines a program: Landlock holds it to its files, and a seccomp filter takes away the
//! calls that Landlock does not cover.
//!
//! Invariant: both bind only the thread that asks for them, and its children. So each program is
//! started by a thread of its own, which then ends.

use std::{
    io,
    path::{Path, PathBuf},
};

use plane_graph::grants::{Access, ProgramTerms};
use tokio::process::{Child, Command};

#[cfg(target_os = "linux")]
pub(super) use self::linux::{check_support, sync};

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) struct Walls {
    pub terms: ProgramTerms,
    /// The node's file grants.
    pub open: Vec<(PathBuf, Access)>,
    /// The program's home and temporary directory.
    pub own: PathBuf,
    /// The only process group that it may be in.
    pub group: i32,
}

impl Walls {
    pub async fn spawn(self, mut command: Command) -> io::Result<Child> {
        let (runtime, (tell, told)) = (tokio::runtime::Handle::current(), tokio::sync::oneshot::channel());
        command.kill_on_drop(true);
        std::thread::Builder::new().spawn(move || {
            let _entered = runtime.enter();
            let _ = tell.send(self.raise().and_then(|()| command.spawn()));
        })?;
        told.await.map_err(io::Error::other)?
    }

    #[cfg(not(target_os = "linux"))]
    fn raise(&self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn check_support() -> Result<(), &'static str> {
    Err("that takes Linux")
}

#[cfg(not(target_os = "linux"))]
pub(super) fn sync(_: &Path) -> io::Result<()> {
    rustix::fs::sync();
    Ok(())
}

#[cfg(target_os = "linux")]
mod linux {
    use std::{collections::BTreeMap, error::Error};

    use landlock::{
        ABI, Access as _, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
        Scope, path_beneath_rules,
    };
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    };

    use super::{Access, Path, Walls, io};

    /// What any program may read and run. The rest of `/etc` may hold credentials.
    const SYSTEM: [&str; 21] = [
        "/usr",
        "/bin",
        "/sbin",
        "/lib",
        "/lib64",
        "/nix/store",
        "/dev/random",
        "/dev/urandom",
        "/dev/zero",
        "/etc/alternatives",
        "/etc/fonts",
        "/etc/gitconfig",
        "/etc/group",
        "/etc/hosts",
        "/etc/ld.so.cache",
        "/etc/localtime",
        "/etc/nsswitch.conf",
        "/etc/passwd",
        "/etc/resolv.conf",
        "/etc/ssl/certs",
        "/etc/ssl/openssl.cnf",
    ];
    /// On x86-64, a call has a second number with this bit set.
    const X32: i64 = 0x4000_0000;

    /// The calls that change the mode, owner, times or attributes of a file that they are given the path of.
    const CHANGES_BY_PATH: &[i64] = &[
        libc::SYS_fchmodat,
        libc::SYS_fchownat,
        libc::SYS_setxattr,
        libc::SYS_lsetxattr,
        libc::SYS_removexattr,
        libc::SYS_lremovexattr,
        // `fchmodat2`, `setxattrat`, `removexattrat` and `file_setattr` have these numbers on every processor.
        452,
        463,
        466,
        469,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chown,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_utime,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_utimes,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_futimesat,
    ];
    /// The same of an open file.
    const CHANGES_WHEN_OPEN: [i64; 5] =
        [libc::SYS_fchmod, libc::SYS_fchown, libc::SYS_fsetxattr, libc::SYS_fremovexattr, libc::SYS_utimensat];

    /// Before its third version, Landlock let a program truncate any file.
    fn required() -> Result<Ruleset, RulesetError> {
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::from_all(ABI::V3))
    }

    pub fn check_support() -> Result<(), &'static str> {
        required().map(drop).map_err(|_| "that takes Linux 6.2 or later, with Landlock switched on")
    }

    /// Puts on disk whatever was written to the file system that holds `path`.
    pub fn sync(path: &Path) -> io::Result<()> {
        Ok(rustix::fs::syncfs(std::fs::File::open(path)?)?)
    }

    impl Walls {
        pub(super) fn raise(&self) -> io::Result<()> {
            self.restrict_files().map_err(io::Error::other)?;
            self.restrict_calls().map_err(io::Error::other)
        }

        fn restrict_files(&self) -> Result<(), RulesetError> {
            let read = AccessFs::from_read(ABI::V3);
            let write = AccessFs::from_all(ABI::V3) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
            let granted = |access| self.open.iter().filter(move |it| it.1 == access).map(|it| &it.0);
            let rules = required()?.set_compatibility(CompatLevel::BestEffort);
            let rules = rules.handle_access(AccessFs::from_all(ABI::V9))?.scope(Scope::from_all(ABI::V6))?;
            (rules.create()?)
                .add_rules(path_beneath_rules(SYSTEM, read))?
                .add_rules(path_beneath_rules(self.terms.needs.iter().chain([&self.terms.path]), read))?
                .add_rules(path_beneath_rules(granted(Access::Read), read))?
                .add_rules(path_beneath_rules(granted(Access::Write).chain([&self.own]), write))?
                .add_rules(path_beneath_rules(["/dev/null"], write))?
                .restrict_self()
                .map(drop)
        }

        /// Landlock does not cover every kind of socket, and one of them leads to plane's own API. Nor does it
        /// cover modes, which are all that keeps other users out of a home.
        fn restrict_calls(&self) -> Result<(), Box<dyn Error + Send + Sync>> {
            let unless = |argument, allowed: &[i32]| {
                let differs = |&value: &i32| {
                    SeccompCondition::new(argument, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, value as u64)
                };
                allowed.iter().map(differs).collect::<Result<_, _>>().and_then(SeccompRule::new).map(|rule| vec![rule])
            };
            let sockets = if self.terms.network { unless(0, &[libc::AF_INET, libc::AF_INET6])? } else { Vec::new() };
            let mut refused = BTreeMap::from([
                (libc::SYS_socket, sockets),
                (libc::SYS_setpgid, unless(1, &[self.group])?),
                (libc::SYS_setsid, Vec::new()),
                (libc::SYS_io_uring_setup, Vec::new()),
                (libc::SYS_add_key, Vec::new()),
                (libc::SYS_keyctl, Vec::new()),
                (libc::SYS_request_key, Vec::new()),
            ]);
            if !self.terms.modes {
                refused.extend(CHANGES_BY_PATH.iter().map(|&call| (call, Vec::new())));
                let has_path = SeccompCondition::new(1, SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0)?;
                refused.insert(libc::SYS_utimensat, vec![SeccompRule::new(vec![has_path])?]);
                if self.open.iter().all(|(_, access)| *access != Access::Write) {
                    refused.extend(CHANGES_WHEN_OPEN.map(|call| (call, Vec::new())));
                }
            }
            refused.extend(refused.clone().into_keys().map(|call| (call | X32, Vec::new())));
            let (refusal, machine) = (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH.try_into()?);
            let filter = BpfProgram::try_from(SeccompFilter::new(refused, SeccompAction::Allow, refusal, machine)?)?;
            Ok(seccompiler::apply_filter(&filter)?)
        }
    }
}
