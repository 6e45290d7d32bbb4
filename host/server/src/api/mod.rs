//! The one API. Every face of plane is a client of it.
//!
//! A request is a type that implements [`Request`] and has a line in [`REQUESTS`]. If it derives
//! `JsonSchema`, the OpenAPI document shows its fields.
//!
//! Invariant: a request is served to its end even if its client leaves, so no change is left half
//! made. One that only waits watches [`Caller::gone`].

mod caller;
mod entry;
mod follow;
pub(crate) mod fork;
pub(crate) mod input;
mod operate;
mod plugins;
mod runs;
mod runtime;
mod stirs;
mod tidy;

use std::sync::{Arc, LazyLock};

pub use caller::Caller;
pub(crate) use entry::{Entry, dispatch};
pub use follow::{Follow, Followed, Frame, Halt, Happening, News, Relay, Report, Standing, StartAndFollow, Watch};
pub use fork::{FindForkFiles, FindForkPoint, Fork};
pub use input::FeedInput;
pub use operate::{
    Await, AwaitDelivery, Cancel, Decide, FindRun, ListCommands, ListSecrets, Replay, Resume, Retry, Secrets,
    SendCommand, Upgrade,
};
use plane_graph::Failure;
pub use plugins::{AddPlugin, FindPlugin, Plugin};
pub use runs::{Nonce, Start, StartAndAwait};
pub use runtime::{Status, Stop, Vitals};
use serde::{Serialize, de::DeserializeOwned};
pub use stirs::{Stir, Stirs, Streamed};
pub use tidy::{Clear, Purge, Select, Selection};

use crate::Runtime;
pub use crate::access::{Identity, Role};

pub trait Request: Serialize + DeserializeOwned + Send + Sync + 'static {
    const NAME: &str;
    /// What a token needs. One that names a file, a grant or a plugin of the caller's choice stays an
    /// admin's, unless [`Self::admit`] refuses that part to others.
    const ROLE: Role = Role::Admin;
    /// Another role that gets as far as [`Self::admit`].
    const OR_ROLE: Option<Role> = None;
    /// Whether serving it twice does no more than serving it once. If so, a client sends it again
    /// when the runtime dies before the first part of its answer.
    const REPEATABLE: bool;
    /// Pushed ahead of the reply; `()` if nothing is.
    type Item: Serialize + DeserializeOwned + Send + Sync + 'static;
    type Reply: Serialize + DeserializeOwned + Send + 'static;

    /// Comes before [`Self::serve`], for the checks that depend on what is asked, and by whom.
    fn admit(&mut self, _: &Arc<Runtime>, _: &Identity) -> impl Future<Output = Result<(), Failure>> + Send {
        async { Ok(()) }
    }

    fn serve(
        self,
        runtime: &Arc<Runtime>,
        caller: &mut Caller<'_, Self::Item>,
    ) -> impl Future<Output = Result<Self::Reply, Failure>> + Send;
}

pub(crate) static REQUESTS: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    entry::requests![
        runtime::Status,
        runtime::Stop,
        plugins::FindPlugin,
        plugins::AddPlugin,
        runs::Start,
        runs::StartAndAwait,
        follow::StartAndFollow,
        follow::Follow,
        follow::Relay,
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
        crate::callers::AnswerQuestion,
        crate::callers::FindAnswer,
        crate::cases::SaveCase,
        crate::config::ShowConfig,
        crate::packs::OpenPack,
        crate::packs::Needs,
        crate::packs::ListPacks,
        crate::packs::ChangePack,
        crate::schedule::AddSchedule,
        crate::schedule::ListSchedules,
        crate::schedule::PauseSchedule,
        crate::schedule::RemoveSchedule,
        crate::switch::runs::ReadAttempts,
        crate::switch::runs::RecordedCalls,
        crate::views::List,
        crate::views::FollowList,
        crate::views::Show,
        crate::views::Events,
        crate::views::Logs,
        crate::views::Why,
        crate::views::Graph,
        crate::views::Survey,
        stirs::Stirs,
        crate::web::OpenPage,
        crate::web::ExportPage,
        crate::views::Diff,
        crate::views::Usage,
        crate::views::ListPending,
        crate::views::Verify,
        crate::views::LatestHead,
        crate::export::Export,
        crate::export::Download,
        crate::otlp::Spans,
        crate::upkeep::Erase,
        crate::upkeep::BackUp,
        crate::upkeep::Release,
        crate::access::CreateToken,
        crate::access::FindOwnName,
        crate::access::ListTokens,
        crate::access::RevokeToken,
        crate::fleet::ListWorkers,
        crate::fleet::IsServed,
        crate::fleet::SyncPacks,
        crate::http::Listen,
        crate::hooks::AddHook,
        crate::hooks::ListHooks,
        crate::hooks::RemoveHook,
        crate::offers::ListOffers,
        crate::offers::FindOffer,
    ]
});
