//! The stages of `plane switch`, as the command line and the MCP server both offer them.
//!
//! All but the requests in [`runs`] works in the client's process, which has the person's files and keys.

mod devin;
mod import;
mod replay;
pub(crate) mod runs;
mod tools;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use bytes::Bytes;
pub use import::{ImportOptions, import};
use plane_graph::{
    Digest, Failure,
    seam::{Plugin, Sandbox},
};
use plane_switch::{
    Edits, State,
    cases::{self, Picked},
    import::Outcome,
    map::{self, Workflows},
    profile,
    replay::plugin::{IDENTITY, Replayer},
    report::{self, Report},
    state::PAGE,
};
pub use replay::{News, ReplayOptions, Replayed, Target, replay, targets};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use tools::tools;

use crate::{Client, runtime::blocking};

/// A sandbox that also knows the replay, which is built in.
pub(crate) struct WithReplay<S>(pub S);

#[async_trait]
impl<S: Sandbox> Sandbox for WithReplay<S> {
    async fn cached(&self, digest: Digest) -> Option<Arc<dyn Plugin>> {
        if digest == Digest::of(IDENTITY) { Some(Arc::new(Replayer::default())) } else { self.0.cached(digest).await }
    }

    async fn compile(&self, digest: Digest, wasm: Bytes) -> Result<Arc<dyn Plugin>, Failure> {
        self.0.compile(digest, wasm).await
    }
}

/// Does a stage's work on the state in `directory`, away from the threads that serve.
pub async fn with_state<T: Send + 'static>(
    directory: &Path,
    work: impl FnOnce(&State) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let state = State::open(directory)?;
    blocking(move || work(&state)).await
}

#[derive(Clone, Copy, Default, clap::Args, Deserialize, JsonSchema)]
#[command(about = None, long_about = None)]
#[serde(default)]
pub struct EditOptions {
    /// Keep what a person has changed in the file
    #[arg(long)]
    keep_edits: bool,
    /// Start afresh, and leave a copy of the edited file
    #[arg(long, conflicts_with = "keep_edits")]
    discard_edits: bool,
}

impl From<EditOptions> for Edits {
    fn from(options: EditOptions) -> Self {
        match (options.keep_edits, options.discard_edits) {
            (true, _) => Self::Keep,
            (false, true) => Self::Discard,
            (false, false) => Self::Refuse,
        }
    }
}

#[derive(Clone, Copy, Default, clap::Args, Deserialize, JsonSchema)]
#[command(about = None, long_about = None)]
#[serde(default)]
pub struct CaseOptions {
    /// The most cases for each workflow [default: 12]
    #[arg(long, value_name = "N")]
    per_workflow: Option<std::num::NonZeroUsize>,
    #[command(flatten)]
    #[serde(flatten)]
    edits: EditOptions,
}

impl CaseOptions {
    pub fn pick(self, state: &State) -> Result<Picked, Failure> {
        cases::cases(state, self.per_workflow.map_or(cases::USUAL_PER_WORKFLOW, Into::into), self.edits.into())
    }
}

#[derive(Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[command(about = None, long_about = None)]
#[serde(default)]
pub struct RunOptions {
    /// Use synthetic traces and a mock target, offline
    #[arg(long)]
    demo: bool,
    #[command(flatten)]
    #[serde(flatten)]
    import: ImportOptions,
    #[command(flatten)]
    #[serde(flatten)]
    cases: CaseOptions,
    #[command(flatten)]
    #[serde(flatten)]
    pub replay: ReplayOptions,
}

#[derive(Serialize)]
pub struct Ran {
    /// None if no source was named.
    pub import: Option<Outcome>,
    #[serde(flatten)]
    pub map: Workflows,
    pub cases: Picked,
    pub replay: Replayed,
    /// None while the replay goes on.
    pub report: Option<Report>,
    pub page: PathBuf,
}

/// Every stage in turn. Edits are kept unless they are to be discarded.
pub async fn run(
    client: &Client,
    directory: &Path,
    options: RunOptions,
    tell: &(dyn Fn(News) + Sync),
) -> Result<Ran, Failure> {
    let RunOptions { demo, import: sources, mut cases, replay: mut replaying } = options;
    if demo {
        if !sources.is_empty() {
            return Err(Failure::invalid("the demo has its own traces").hint("leave out `--demo` to import yours"));
        }
        replaying.use_demo();
    }
    replaying.target()?;
    let import = match demo || !sources.is_empty() {
        true => Some(import::with_demo(client, directory, &sources, demo).await?),
        false => None,
    };
    cases.edits.keep_edits = !cases.edits.discard_edits;
    let (map, cases) = with_state(directory, move |state| {
        profile::profile(state)?;
        Ok((map::map(state, cases.edits.into())?, cases.pick(state)?))
    })
    .await?;
    let replay = replay(client, directory, &replaying, tell).await?;
    let report = if replay.finished { Some(with_state(directory, report::report).await?) } else { None };
    Ok(Ran { import, map, cases, replay, report, page: directory.join(PAGE) })
}
