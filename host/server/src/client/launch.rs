//! Starts a runtime for a client that found none, or an older one.
//!
//! Invariant: a runtime in the background keeps nothing of the command that started it: no pipe,
//! terminal or directory, and no variable but those listed here and those for OpenTelemetry.

use std::{fs::File, os::fd::AsFd, path::PathBuf, process::Stdio};

use plane_graph::Failure;
use tokio::{io::AsyncReadExt, process::Command};

use super::{Client, ClientError, welcomed};
use crate::{Home, Server, Tenure, api::Stop, runtime::LINGER_VARIABLE, wire::Meeting};

/// What a client does when no runtime listens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Launch {
    /// Starts a process that outlives the client.
    Background,
    /// Serves the API in this process, until [`Client::close`].
    Foreground,
    Never,
}

/// The variables that say where the system keeps things, and the runtime's own.
const INHERITED: [&str; 8] =
    ["HOME", "PATH", "TMPDIR", "TZDIR", "SSL_CERT_FILE", "SSL_CERT_DIR", "RUST_BACKTRACE", LINGER_VARIABLE];
/// In either case. A run that resumes after a crash must not go around the operator's proxy.
const PROXIES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];

impl Client {
    /// The hidden subcommand of `plane` that calls [`Server::run_in_background`].
    pub const BACKGROUND_COMMAND: &str = "__runtime";

    /// Returns when a runtime listens, or the one that was started has been killed.
    pub(super) async fn launch(&self) -> Result<(), Failure> {
        let start_lock = self.0.home.lock_start().await?;
        if let Some(mut wire) = self.greet(Meeting::RetireIfOlder).await?
            && welcomed(&mut wire).await
        {
            self.0.idle.lock().push(wire);
            return Ok(());
        }
        if self.0.launch == Launch::Background {
            return self.spawn(start_lock).await;
        }
        let server = Server::open(self.0.home.clone(), self.0.program.clone(), Tenure::Foreground).await?;
        *self.0.hosted.lock() = Some(server);
        Ok(())
    }

    /// The child's standard input is the lock, which thus holds even if this process dies. Its
    /// standard output ends when it listens, after a failure if there was one.
    async fn spawn(&self, start_lock: File) -> Result<(), Failure> {
        let shared = &self.0;
        let log = shared.home.open_log();
        close_fds::set_fds_cloexec_threadsafe(3, &[]);
        let spawned = Command::new(&shared.program)
            .arg(Self::BACKGROUND_COMMAND)
            .env_clear()
            .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .envs(std::env::vars_os().filter(|(name, _)| PROXIES.iter().any(|proxy| name.eq_ignore_ascii_case(proxy))))
            .envs(std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"OTEL_")))
            .env("PLANE_HOME", shared.home.path())
            .envs(shared.home.shared_store().into_iter().flat_map(|store| store.variables()))
            .current_dir("/")
            .stdin(start_lock)
            .stdout(Stdio::piped())
            .stderr(log.map_err(|error| shared.home.failure(&error))?)
            .spawn();
        let unstarted = |error| Failure::error(format!("cannot start {}: {error}", shared.program.display()));
        let mut report = Vec::new();
        if let Some(mut pipe) = spawned.map_err(unstarted)?.stdout.take() {
            pipe.read_to_end(&mut report).await.map_err(unstarted)?;
        }
        serde_json::from_slice(&report).map_or(Ok(()), Err)
    }

    /// Stops the home's runtime and waits until it has let go of the home. False if there was none.
    /// Only for a client that launches none.
    pub async fn stop(&self) -> Result<bool, Failure> {
        let _no_successor = self.0.home.lock_start().await?;
        match self.call(&Stop).await {
            Err(ClientError::Absent) => Ok(false),
            Err(ClientError::Failed(failure)) => Err(failure),
            Ok(()) | Err(ClientError::Lost) => self.0.home.lock_runtime().await.map(|_| true),
        }
    }

    /// Stops the runtime that this client hosts, if it does.
    pub async fn close(&self) {
        let hosted = self.0.hosted.lock().take();
        if let Some(server) = hosted {
            server.hand_over().await;
        }
    }
}

impl Server {
    /// Takes the home for a runtime that lasts until it is told to stop. One that was started on
    /// demand makes way for it.
    pub async fn open_service(home: Home, program: PathBuf) -> Result<Self, Failure> {
        let _start_lock = home.lock_start().await?;
        let client = Client::new(home.clone(), program.clone(), Launch::Never);
        if let Some(mut wire) = client.greet(Meeting::Succeed).await?
            && welcomed(&mut wire).await
        {
            return Err(Failure::error(format!("another runtime serves {}", home.path().display()))
                .hint("stop it with `plane runtime stop`"));
        }
        Self::open(home, program, Tenure::Service).await
    }

    /// The other side of [`Client::spawn`]. Returns when the runtime has stopped.
    pub async fn run_in_background(program: PathBuf, after_work: fn()) {
        // It fails only for a group leader, which has left its starter's signals behind already.
        let _ = rustix::process::setsid();
        std::panic::set_hook(Box::new(|panic| crate::runtime::complain(panic)));
        let opened = async { Self::open(Home::from_environment()?, program, Tenure::OnDemand).await }.await;
        if let Err(failure) = &opened {
            crate::runtime::complain(format_args!("cannot start: {failure}"));
            let _ = serde_json::to_writer(std::io::stdout(), failure);
            let _ = std::io::Write::flush(&mut std::io::stdout());
        }
        let _ = rustix::fs::flock(std::io::stdin().as_fd(), rustix::fs::FlockOperation::Unlock);
        let _ = File::create("/dev/null").map(rustix::stdio::dup2_stdout);
        if let Ok(server) = opened {
            server.stopped(after_work).await;
        }
    }
}
