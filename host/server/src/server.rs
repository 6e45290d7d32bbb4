//! The life of a runtime: it takes the home, serves the socket, and stops.
//!
//! Invariant: it stops listening before it stops the engine, and holds the home's lock until the
//! engine has stopped, so two runtimes never act for one home.

use std::{fs::File, path::PathBuf, sync::Arc, time::Duration};

use plane_graph::Failure;
use serde::{Deserialize, Serialize};
use tokio::{
    net::{UnixListener, UnixStream},
    signal::unix::{SignalKind, signal},
    sync::watch,
    task::{JoinHandle, JoinSet},
};

use crate::{
    Home, Runtime,
    access::Identity,
    api,
    wire::{Greeting, Hello, Meeting, Wire},
};

/// How long writes under way get to end, so that a planned stop leaves none in doubt.
pub(crate) const LAST_WRITES: Duration = Duration::from_secs(30);
/// How long requests in progress get to send their replies once the engine has stopped.
const LAST_WORDS: Duration = Duration::from_secs(2);
/// By then a run that has stopped has left memory, unless it is very large.
const LULL: Duration = Duration::from_secs(2);

/// Who decides when a runtime ends.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Tenure {
    /// It exits when idle, and makes way for a newer build.
    OnDemand,
    /// It lasts as long as the command that hosts it.
    Foreground,
    /// It lasts until it is told to stop.
    Service,
}

/// Why a runtime is stopping.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum Leaving {
    /// A person wants no runtime, so attached clients let go.
    Stopped,
    /// Attached clients carry on with the next runtime.
    HandingOver,
}

pub struct Server {
    runtime: Arc<Runtime>,
    task: JoinHandle<()>,
}

impl Server {
    /// Waits for any runtime that is on its way out. The caller holds `start.lock`.
    pub(crate) async fn open(home: Home, program: PathBuf, tenure: Tenure) -> Result<Self, Failure> {
        let lock = home.lock_runtime().await?;
        let runtime = Runtime::open(home, program, tenure, Default::default()).await?;
        let listener = runtime.home.listen()?;
        Ok(Self { runtime: runtime.clone(), task: tokio::spawn(serve(runtime, listener, lock)) })
    }

    /// Serves until a client or a signal stops it, or it is idle. `after_work` is called in the lull
    /// that follows any work.
    pub async fn stopped(mut self, after_work: fn()) {
        let tidy = async {
            loop {
                self.runtime.worked.notified().await;
                tokio::time::sleep(LULL).await;
                after_work();
            }
        };
        tokio::select! {
            () = tidy => {}
            _ = &mut self.task => return,
            () = signalled(SignalKind::terminate()) => {}
            () = signalled(SignalKind::interrupt()) => {}
        }
        self.hand_over().await;
    }

    pub async fn hand_over(self) {
        self.runtime.leave(Leaving::HandingOver);
        let _ = self.task.await;
    }
}

pub async fn signalled(kind: SignalKind) {
    match signal(kind) {
        Ok(mut signals) => drop(signals.recv().await),
        // The signal keeps its default action.
        Err(_) => std::future::pending().await,
    }
}

async fn serve(runtime: Arc<Runtime>, listener: UnixListener, lock: File) {
    let mut connections = JoinSet::new();
    let (closing, closed) = watch::channel(());
    let chores = runtime.start_chores();
    loop {
        tokio::select! {
            biased;
            _ = runtime.leaving() => break,
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => drop(connections.spawn(converse(stream, runtime.clone(), closed.clone()))),
                // Out of descriptors, most likely: the client stays in the queue until some are free.
                Err(error) => {
                    crate::runtime::complain(format_args!("cannot accept a client: {error}"));
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            },
            Some(_) = connections.join_next() => runtime.worked.notify_one(),
            () = runtime.rested(), if connections.is_empty() && runtime.tenure == Tenure::OnDemand => {
                runtime.leave(Leaving::HandingOver);
            }
        }
    }
    drop(chores);
    runtime.home.remove_socket();
    drop((listener, closing));
    runtime.engine.shut_down(LAST_WRITES).await;
    let said = async {
        while connections.join_next().await.is_some() {}
        runtime.listener.drained().await;
    };
    let _ = tokio::time::timeout(LAST_WORDS, said).await;
    connections.shutdown().await;
    // Whatever is left, the next runtime seals and sends.
    let _ = runtime.engine.seal().await;
    runtime.finish_exporting().await;
    drop(lock);
}

async fn converse(stream: UnixStream, runtime: Arc<Runtime>, mut closed: watch::Receiver<()>) -> Option<()> {
    let mut wire = Wire::new(stream);
    let hello: Hello = wire.receive().await.ok()?.decode().ok()?;
    let outranked = hello.build > runtime.build || hello.meeting == Meeting::Succeed;
    let outdated = outranked && runtime.tenure == Tenure::OnDemand;
    if outdated && matches!(hello.meeting, Meeting::RetireIfOlder | Meeting::Succeed) {
        runtime.leave(Leaving::HandingOver);
    }
    if runtime.is_leaving() || (outdated && hello.meeting != Meeting::Serve) {
        wire.queue(&Greeting::Declined).ok()?;
        return wire.flush().await.ok();
    }
    wire.queue(&Greeting::Welcome).ok()?;
    let identity = Identity::owner(hello.user);
    loop {
        wire.flush().await.ok()?;
        tokio::select! {
            biased;
            () = wire.stirred() => {}
            _ = closed.changed() => return None,
        }
        let name: String = wire.receive().await.ok()?.decode().ok()?;
        let body = wire.receive().await.ok()?;
        api::dispatch(&name, body, &runtime, &identity, &mut wire).await;
    }
}
