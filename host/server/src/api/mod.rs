//! The one API. Every face of plane is a client of it.
//!
//! A request is a type that implements [`Request`] and has a line in [`REQUESTS`].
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
pub(crate) use fork::kept_export;
pub use fork::{FindForkFiles, FindForkPoint, Fork};
pub use input::FeedInput;
pub use operate::{
    Await, AwaitDelivery, Cancel, Decide, FindRun, ListCommands, ListSecrets, Replay, Resume, Retry, Secrets,
    SendCommand, Upgrade,
};
use plane_graph::Failure;
pub use plugins::{AddPlugin, FindPlugin, Plugin};
pub(crate) use runs::check_names;
pub use runs::{Nonce, Start, StartAndAwait};
pub use runtime::{Status, Stop, Vitals};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
pub use stirs::{Stir, Stirs, Streamed};
pub use tidy::{Clear, Purge, Select, Selection};

use crate::Runtime;
pub use crate::access::{Identity, Role};

pub trait Request: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static {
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
    type Item: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static;
    type Reply: Serialize + DeserializeOwned + JsonSchema + Send + 'static;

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
    vec![
        Entry::of::<runtime::Status>(),
        Entry::of::<runtime::Stop>(),
        Entry::of::<plugins::FindPlugin>(),
        Entry::of::<plugins::AddPlugin>(),
        Entry::of::<runs::Start>(),
        Entry::of::<runs::StartAndAwait>(),
        Entry::of::<follow::StartAndFollow>(),
        Entry::of::<follow::Follow>(),
        Entry::of::<follow::Relay>(),
        Entry::of::<fork::FindForkPoint>(),
        Entry::of::<fork::Fork>(),
        Entry::of::<fork::FindForkFiles>(),
        Entry::of::<input::FeedInput>(),
        Entry::of::<operate::FindRun>(),
        Entry::of::<operate::Await>(),
        Entry::of::<operate::Cancel>(),
        Entry::of::<operate::ListSecrets>(),
        Entry::of::<operate::Retry>(),
        Entry::of::<operate::Resume>(),
        Entry::of::<operate::Decide>(),
        Entry::of::<operate::ListCommands>(),
        Entry::of::<operate::SendCommand>(),
        Entry::of::<operate::AwaitDelivery>(),
        Entry::of::<operate::Replay>(),
        Entry::of::<operate::Upgrade>(),
        Entry::of::<tidy::Select>(),
        Entry::of::<tidy::Clear>(),
        Entry::of::<tidy::Purge>(),
        Entry::of::<crate::callers::AnswerQuestion>(),
        Entry::of::<crate::callers::FindAnswer>(),
        Entry::of::<crate::cases::SaveCase>(),
        Entry::of::<crate::config::ShowConfig>(),
        Entry::of::<crate::packs::OpenPack>(),
        Entry::of::<crate::packs::Needs>(),
        Entry::of::<crate::packs::ListPacks>(),
        Entry::of::<crate::packs::ChangePack>(),
        Entry::of::<crate::schedule::AddSchedule>(),
        Entry::of::<crate::schedule::ListSchedules>(),
        Entry::of::<crate::schedule::PauseSchedule>(),
        Entry::of::<crate::schedule::RemoveSchedule>(),
        Entry::of::<crate::switch::runs::ReadAttempts>(),
        Entry::of::<crate::switch::runs::RecordedCalls>(),
        Entry::of::<crate::views::List>(),
        Entry::of::<crate::views::FollowList>(),
        Entry::of::<crate::views::Show>(),
        Entry::of::<crate::views::Events>(),
        Entry::of::<crate::views::Logs>(),
        Entry::of::<crate::views::Why>(),
        Entry::of::<crate::views::Graph>(),
        Entry::of::<crate::views::Survey>(),
        Entry::of::<stirs::Stirs>(),
        Entry::of::<crate::web::OpenPage>(),
        Entry::of::<crate::web::ExportPage>(),
        Entry::of::<crate::views::Diff>(),
        Entry::of::<crate::views::Usage>(),
        Entry::of::<crate::views::ListPending>(),
        Entry::of::<crate::views::Verify>(),
        Entry::of::<crate::views::LatestHead>(),
        Entry::of::<crate::export::Export>(),
        Entry::of::<crate::export::Download>(),
        Entry::of::<crate::otlp::Spans>(),
        Entry::of::<crate::upkeep::Erase>(),
        Entry::of::<crate::upkeep::BackUp>(),
        Entry::of::<crate::upkeep::Release>(),
        Entry::of::<crate::access::CreateToken>(),
        Entry::of::<crate::access::FindOwnName>(),
        Entry::of::<crate::access::ListTokens>(),
        Entry::of::<crate::access::RevokeToken>(),
        Entry::of::<crate::fleet::ListWorkers>(),
        Entry::of::<crate::fleet::IsServed>(),
        Entry::of::<crate::fleet::SyncPacks>(),
        Entry::of::<crate::http::Listen>(),
        Entry::of::<crate::hooks::AddHook>(),
        Entry::of::<crate::hooks::ListHooks>(),
        Entry::of::<crate::hooks::RemoveHook>(),
        Entry::of::<crate::offers::ListOffers>(),
        Entry::of::<crate::offers::FindOffer>(),
    ]
});
