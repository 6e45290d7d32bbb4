//! The one API. Every face of plane is a client of it.
//!
//! A request is a type that implements [`Request`] and has a line in [`dispatch`].
//!
//! Invariant: a request is served to its end even if its client leaves, so no change is left half
//! made. One that only waits watches [`Caller::gone`].

mod follow;
pub(crate) mod fork;
pub(crate) mod input;
mod operate;
mod plugins;
mod runs;
mod runtime;
mod tidy;

use std::{marker::PhantomData, sync::Arc};

pub use follow::{Follow, Followed, Frame, News, Report, StartAndFollow, Watch};
pub use fork::{FindForkFiles, FindForkPoint, Fork};
pub use input::FeedInput;
pub use operate::{
    Await, AwaitDelivery, Cancel, Decide, FindRun, ListCommands, ListSecrets, Replay, Resume, Retry, Secrets,
    SendCommand, Upgrade,
};
use plane_graph::Failure;
pub use plugins::{AddPlugin, FindPlugin, Plugin};
pub use runs::{Start, StartAndAwait};
pub use runtime::{Status, Stop, Vitals};
use serde::{Serialize, de::DeserializeOwned};
pub use tidy::{Clear, Purge, Select, Selection};

use crate::{
    Runtime,
    wire::{self, Part, Wire, mismatch},
};

pub trait Request: Serialize + DeserializeOwned + Send + Sync {
    const NAME: &str;
    /// Whether serving it twice does no more than serving it once. If so, a client sends it again
    /// when the runtime dies before the first part of its answer.
    const REPEATABLE: bool;
    /// Pushed ahead of the reply; `()` if nothing is.
    type Item: Serialize + DeserializeOwned + Send + Sync;
    type Reply: Serialize + DeserializeOwned + Send;

    fn serve(
        self,
        runtime: &Arc<Runtime>,
        caller: &mut Caller<'_, Self::Item>,
    ) -> impl Future<Output = Result<Self::Reply, Failure>> + Send;
}

pub(crate) async fn dispatch(name: &str, body: wire::Frame, runtime: &Arc<Runtime>, user: &str, wire: &mut Wire) {
    macro_rules! requests {
        ($($request:ty,)*) => {
            match name {
                // Boxed, so that a connection takes the memory of its own request, not of the largest.
                $(<$request>::NAME => Box::pin(answer::<$request>(body, runtime, user, wire)).await,)*
                _ => Err(mismatch(format!("there is no request `{name}`"))),
            }
        };
    }
    let answered = requests![
        runtime::Status,
        runtime::Stop,
        plugins::FindPlugin,
        plugins::AddPlugin,
        runs::Start,
        runs::StartAndAwait,
        follow::StartAndFollow,
        follow::Follow,
        fork::FindForkPoint,
        fork::Fork,
        fork::FindForkFiles,
        input::FeedInput,
        operate::FindRun,
        operate::Await,
        operate::Cancel,
        operate::ListSecrets,
        operate::Retry,
        operate::Resume,
        operate::Decide,
        operate::ListCommands,
        operate::SendCommand,
        operate::AwaitDelivery,
        operate::Replay,
        operate::Upgrade,
        tidy::Select,
        tidy::Clear,
        tidy::Purge,
        crate::cases::SaveCase,
        crate::config::ShowConfig,
        crate::packs::OpenPack,
        crate::packs::Needs,
        crate::schedule::AddSchedule,
        crate::schedule::ListSchedules,
        crate::schedule::PauseSchedule,
        crate::schedule::RemoveSchedule,
        crate::views::List,
        crate::views::Show,
        crate::views::Events,
        crate::views::Logs,
        crate::views::Why,
        crate::views::Graph,
        crate::views::Diff,
        crate::views::ListPending,
        crate::views::Verify,
        crate::views::LatestHead,
        crate::export::Export,
        crate::otlp::Spans,
        crate::upkeep::Erase,
        crate::upkeep::BackUp,
        crate::upkeep::Release,
    ];
    if let Err(failure) = answered {
        // A failure is plain text, so it can always be queued.
        let _ = wire.queue(&Part::<(), ()>::Failed(failure));
    }
}

async fn answer<R: Request>(
    body: wire::Frame,
    runtime: &Arc<Runtime>,
    user: &str,
    wire: &mut Wire,
) -> Result<(), Failure> {
    let reply = body.decode::<R>()?.serve(runtime, &mut Caller { user, wire, item: PhantomData }).await?;
    wire.queue(&Part::<(), _>::Reply(reply))
}

/// The client of the request being served.
pub struct Caller<'a, Item> {
    /// The person whom decisions are recorded as made by.
    pub user: &'a str,
    wire: &'a mut Wire,
    item: PhantomData<Item>,
}

impl<Item: Serialize> Caller<'_, Item> {
    /// Sends an item, gathered with others until [`Self::flush`] or the reply. It waits for a slow
    /// client, and fails if the client has left.
    pub async fn push(&mut self, item: Item) -> Result<(), Failure> {
        self.wire.queue(&Part::<_, ()>::Item(item))?;
        if self.wire.is_full() { self.flush().await } else { Ok(()) }
    }

    pub async fn flush(&mut self) -> Result<(), Failure> {
        self.wire.flush().await.map_err(|_| left())
    }

    /// Gives up on `work` if the client leaves.
    pub async fn waits_for<T>(&mut self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        tokio::select! {
            biased;
            done = work => done,
            gone = self.gone() => Err(gone),
        }
    }

    /// Waits for the client to leave.
    pub async fn gone(&mut self) -> Failure {
        self.wire.stirred().await;
        left()
    }
}

fn left() -> Failure {
    Failure::error("the client has left")
}
