//! A fresh home with its runtime, and what can be read off them.

use std::{
    convert::Infallible,
    error::Error,
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use http_body_util::{BodyExt, Empty};
use hyper::{body::Bytes, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use plane_engine::Until;
use plane_graph::event::Pin;
use plane_server::{
    Client, Home, Launch,
    api::{Start, StartAndAwait, Status},
    fleet::{Duty, SharedStore},
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::postgres::{Database, sql};

pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;

const PLANE: &str = env!("CARGO_BIN_EXE_plane");

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn command(home: &Path, store: &str, args: &[&str]) -> Command {
    let mut command = Command::new(PLANE);
    command.args(args).env("PLANE_HOME", home).env("PLANE_STORE", store).stdin(Stdio::null());
    command
}

fn plane(home: &Path, store: &str, args: &[&str]) -> Outcome<String> {
    output(&mut command(home, store, args))
}

/// What a command prints, if it succeeds.
pub fn output(command: &mut Command) -> Outcome<String> {
    let output = command.output()?;
    if !output.status.success() {
        return Err(format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

/// What all samples share: the guest, and the cache that holds its compiled code.
pub struct Bench {
    /// Under `target`, and so on a real disk.
    directory: PathBuf,
    pub wasm: String,
    /// With its default settings, so it syncs every commit.
    pub database: Option<Database>,
}

impl Bench {
    pub fn build(guest: &Path, on_postgres: bool) -> Outcome<Self> {
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bench");
        fs::create_dir_all(directory.join("cache"))?;
        let wasm = directory.with_extension("wasm").display().to_string();
        plane(&directory, "", &["build", &repository().join(guest).display().to_string(), "-o", &wasm])?;
        // Compiles it, so that no sample has that in its memory.
        plane(&directory, "", &["inspect", &wasm])?;
        plane(&directory, "", &["runtime", "stop"])?;
        Ok(Self { directory, wasm, database: on_postgres.then(|| Database::start("")) })
    }
}

/// Dropping it stops its runtime.
pub struct Rig {
    home: TempDir,
    pub client: Client,
    pin: Pin,
    /// `PLANE_STORE`, which may be empty.
    pub store: String,
    pub workers: Vec<Child>,
}

impl Rig {
    pub async fn new(bench: &Bench) -> Outcome<Self> {
        let home = TempDir::new_in(&bench.directory)?;
        std::os::unix::fs::symlink(bench.directory.join("cache"), home.path().join("cache"))?;
        let store = bench.database.as_ref().map(Database::create);
        let shared = store.as_deref().map(SharedStore::at).transpose()?;
        let client = Client::new(Home::open(home.path())?.with_store(shared), PLANE.into(), Launch::Background);
        let pin = client.add_plugin(bench.wasm.as_ref()).await?.pin;
        let mut rig = Self { home, client, pin, store: store.unwrap_or_default(), workers: Vec::new() };
        rig.employ(bench.database.iter().count(), Duty::default().most as u32).map(|()| rig)
    }

    /// Replaces the workers with `count` new ones.
    pub fn employ(&mut self, count: usize, concurrency: u32) -> Outcome {
        for mut worker in self.workers.drain(..) {
            kill_process(Pid::from_child(&worker), Signal::TERM)?;
            worker.wait()?;
        }
        for _ in 0..count {
            let mut command = self.command(&["worker", "--concurrency", &concurrency.to_string()]);
            let mut worker = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
            let output = worker.stdout.take().ok_or("no pipe")?;
            self.workers.push(worker);
            BufReader::new(output).lines().next().ok_or("a worker did not start")??;
        }
        Ok(())
    }

    pub fn plane(&self, args: &[&str]) -> Outcome<String> {
        plane(self.home.path(), &self.store, args)
    }

    pub fn command(&self, args: &[&str]) -> Command {
        command(self.home.path(), &self.store, args)
    }

    pub fn start(&self, node: &str, input: Value) -> Start {
        Start::new(vec![self.pin.clone()], node, input.into())
    }

    /// Returns when the run's result is on disk, and is `expected`.
    pub async fn run(&self, start: Start, expected: u64) -> Outcome {
        let (_, outcome) = self.client.call(&StartAndAwait { start, until: Until::Ended }).await?;
        match outcome.result {
            Some(Ok(result)) if result.parse()? == expected => Ok(()),
            other => Err(format!("the result is {other:?}, not {expected}").into()),
        }
    }

    pub async fn pid(&self) -> Outcome<u32> {
        Ok(self.client.call(&Status).await?.pid)
    }

    /// The runtime's `VmRSS` or `VmHWM`.
    pub async fn megabytes(&self, field: &str) -> Outcome<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid().await?))?;
        let line = status.lines().find(|line| line.starts_with(field));
        Ok(line.and_then(|line| line.split_whitespace().nth(1)).ok_or("no such field")?.parse::<u64>()? / 1024)
    }

    pub async fn ticks(&self) -> Outcome<u64> {
        ticks_of(self.pid().await?)
    }

    /// The size of the store, as it would be after a checkpoint.
    pub fn stored_bytes(&self) -> Outcome<u64> {
        if !self.store.is_empty() {
            return Ok(sql(&self.store, "SELECT pg_database_size(current_database())").parse()?);
        }
        let flags = rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY;
        let store = rusqlite::Connection::open_with_flags(self.client.home().store(), flags)?;
        let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        Ok(store.query_one(size, [], |row| row.get::<_, i64>(0))?.cast_unsigned())
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if let Err(error) = self.employ(0, 0).and_then(|()| self.plane(&["runtime", "stop"])) {
            eprintln!("{error}");
        }
    }
}

/// The time that a process has spent computing, in the system's hundredths of a second.
pub fn ticks_of(pid: u32) -> Outcome<u64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    Ok(stat.split(' ').skip(13).take(2).map(str::parse::<u64>).sum::<Result<_, _>>()?)
}

/// Starts a loopback server that answers every request with an empty 200 after `delay`, and gives its address.
pub async fn serve(delay: Duration) -> Outcome<String> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?.to_string();
    let answer = move |request: hyper::Request<hyper::body::Incoming>| async move {
        let _ = request.collect().await;
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        Ok::<_, Infallible>(hyper::Response::new(Empty::<Bytes>::new()))
    };
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(answer)));
        }
    });
    Ok(address)
}
