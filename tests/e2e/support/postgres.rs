//! A real PostgreSQL on loopback, which lasts no longer than the process that started it.

use std::{
    fs,
    net::TcpListener,
    os::unix::{
        fs::{MetadataExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

pub const PASSWORD: &str = "hunter2-of-the-store";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// Debian keeps the server's programs off the path.
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let releases = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|it| it.path().join("bin"));
    let on_path = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>();
    let initdb = on_path.into_iter().chain(releases).find_map(|it| it.join("initdb").canonicalize().ok());
    initdb.expect("PostgreSQL is missing; tests/run installs it").parent().unwrap().into()
});

pub struct Database {
    pub directory: PathBuf,
    pub port: u16,
    /// Stops the server and removes its files once its input ends.
    janitor: Child,
    databases: AtomicU32,
}

impl Database {
    /// For tests that leave the server alone.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Database> = LazyLock::new(|| Database::start(""));
        &SHARED
    }

    /// `settings` are lines of `postgresql.conf`.
    pub fn start(settings: &str) -> Self {
        let directory = tempfile::Builder::new().prefix("plane-postgres").tempdir().unwrap().keep();
        fs::write(directory.join("password"), PASSWORD).unwrap();
        if fs::metadata(&directory).unwrap().uid() == 0 {
            chown(&directory, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let tidy = r#"read -r _; "$0" stop --pgdata data --mode immediate; rm -rf "$PWD""#;
        let mut janitor = as_owner(&directory, "/bin/sh");
        janitor.args(["-c", tidy]).arg(PROGRAMS.join("pg_ctl")).process_group(0);
        let janitor = janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self { directory, port, janitor, databases: AtomicU32::new(0) };
        let layout = "--username plane --pwfile password --auth scram-sha-256 --encoding UTF8 --no-locale --no-sync";
        server.control("initdb", layout);
        let own = format!(
            "listen_addresses = '127.0.0.1'\nport = {port}\nunix_socket_directories = ''\nmax_connections = 300"
        );
        server.configure(&format!("{own}\n{settings}"));
        server.resume();
        server
    }

    /// Takes effect when the server next starts.
    pub fn configure(&self, settings: &str) {
        let file = self.directory.join("data/postgresql.conf");
        fs::write(&file, format!("{}\n{settings}\n", fs::read_to_string(&file).unwrap())).unwrap();
    }

    fn control(&self, program: &str, arguments: &str) {
        let mut command = as_owner(&self.directory, PROGRAMS.join(program));
        let output = command.args(arguments.split(' ')).args(["--pgdata", "data"]).output().unwrap();
        let log = fs::read_to_string(self.directory.join("log")).unwrap_or_default();
        assert!(output.status.success(), "{program} {arguments}: {}\n{log}", String::from_utf8_lossy(&output.stderr));
    }

    /// As a power cut would.
    pub fn crash(&self) {
        self.control("pg_ctl", "stop --mode immediate");
    }

    pub fn resume(&self) {
        self.control("pg_ctl", "start --wait --timeout 300 --log log");
    }

    pub fn url_of(&self, database: &str) -> String {
        format!("postgres://plane:{PASSWORD}@127.0.0.1:{}/{database}", self.port)
    }

    /// The URL of a new, empty database.
    pub fn create(&self) -> String {
        let name = format!("store{}", self.databases.fetch_add(1, Ordering::Relaxed));
        sql(&self.url_of("postgres"), &format!("CREATE DATABASE {name}"));
        self.url_of(&name)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        _ = self.janitor.wait();
    }
}

/// A command of the directory's owner, in that directory.
pub fn as_owner(directory: &Path, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let (mut command, owner) = (Command::new(program), fs::metadata(directory).unwrap());
    command.current_dir(directory).uid(owner.uid()).gid(owner.gid());
    command
}

/// Copies a store as the manual says to back it up.
pub fn dump_and_restore(from: &str, to: &str) {
    let copy = r#""$0/pg_dump" --schema plane "$1" | "$0/psql" --no-psqlrc --set ON_ERROR_STOP=1 "$2""#;
    let output = Command::new("sh").args(["-c", copy]).arg(&*PROGRAMS).args([from, to]).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// What the statements print, without headings.
pub fn sql(url: &str, statements: &str) -> String {
    let arguments = ["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--command", statements, url];
    let output = Command::new(PROGRAMS.join("psql")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{statements}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().into()
}
