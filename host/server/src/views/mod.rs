//! What plane tells of its runs: requests that only read, and their replies.
//!
//! Invariant: a view is computed from the log alone, in time linear in its length and without
//! recursion, and loads only the values that it shows. Text in it is as guests wrote it; whoever
//! prints it makes it safe.

mod bodies;
mod brief;
mod diff;
mod events;
mod graph;
mod list;
mod logs;
mod mentions;
mod pending;
mod plot;
mod show;
mod subject;
mod survey;
mod tree;
mod usage;
mod verify;
mod why;

pub use brief::{Brief, Glimpse};
pub use diff::{Comparison, Diff, Mismatch, Totals};
pub(crate) use events::tagged;
pub use events::{EventRow, Events};
pub use graph::{Drawing, Figure, Graph, Vertex};
pub use list::{FollowList, List, Listed, status_named};
pub(crate) use logs::{Lines, printed};
pub use logs::{LogLine, Logs, Source};
pub use mentions::Mention;
pub(crate) use pending::of as pending_of;
pub use pending::{ListPending, PendingItem};
use plane_graph::Time;
pub use plot::TurningPoint;
use serde::{Deserialize, Serialize, Serializer};
pub use show::{NodeRow, Refusal, Show, Shown};
pub(crate) use subject::find_node_in;
pub use subject::{Subject, find_run};
pub(crate) use survey::Surveyor;
pub use survey::{
    Card, Closeup, EVENTS_PER_PAGE, EventLine, Exchange, Few, Focus, Group, GroupCloseup, Loaded, MEMBERS_PER_PAGE,
    NodeCloseup, Notes, Sketch, Span, Stage, Survey, Surveyed, Tile,
};
pub(crate) use tree::of as tree_of;
pub use tree::{Branch, Twig};
pub use usage::{Account, Share, Usage};
pub use verify::{LatestHead, SignedHead, Verify};
pub use why::{Act, Passage, Story, Why};

/// Stands for a value that has been erased.
const ERASED: &str = "(erased)";

/// An instant. In JSON output it is written as in RFC 3339.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(transparent)]
#[schemars(extend("format" = "date-time"))]
pub struct Stamp(#[schemars(with = "String")] pub Time);

impl Serialize for Stamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.collect_str(&self.0) } else { self.0.serialize(serializer) }
    }
}
