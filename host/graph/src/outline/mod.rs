//! What views need of a fold, in a form that loads quickly however many nodes the run has.
//!
//! Invariant: it follows from the fold alone, and so holds no value. The same fold gives the same
//! bytes, which lets a saved outline be checked.

mod detail;
mod shape;

use bytes::Bytes;
pub use detail::{Deed, Detail};
use serde::{Deserialize, Serialize};
pub use shape::Shape;

use crate::{
    NodeId, Seq,
    event::Pin,
    fold::{Outlay, Pending, RunState, Summary},
    value::{decode, encode},
};

/// The parts of a saved outline are its [`Facts`], its [`Shape`], and pages of [`Detail`]s.
pub const FACTS_PART: u32 = 0;
pub const SHAPE_PART: u32 = 1;
const FIRST_PAGE: u32 = 2;
const NODES_PER_PAGE: u32 = 512;

/// What is known of a run as a whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    pub len: Seq,
    pub summary: Summary,
    /// The node whose outcome is the run's.
    pub root: Option<NodeId>,
    pub plugins: Vec<Pin>,
    /// These and the next are as in [`RunState`].
    pub configurations: Vec<Seq>,
    pub decisions: Vec<(Seq, Seq)>,
    pub refusals: Vec<Seq>,
    pub pending: Vec<(Seq, Pending)>,
    pub erased: u64,
    pub restored: bool,
    #[serde(default)]
    pub outlays: Vec<Outlay>,
}

impl Facts {
    pub fn of(state: &RunState) -> Self {
        Self {
            len: state.len,
            summary: state.summary(),
            root: state.root(),
            plugins: state.plugins.clone(),
            configurations: state.configurations.clone(),
            decisions: state.decisions.clone(),
            refusals: state.refusals.clone(),
            pending: state.pending.iter().map(|(&call, &item)| (call, item)).collect(),
            erased: state.erased,
            restored: state.restored,
            outlays: state.outlays(),
        }
    }

    /// The `Configured` event that was in force at `seq`.
    pub fn settings_at(&self, seq: Seq) -> Option<Seq> {
        self.configurations.iter().copied().rfind(|&configured| configured <= seq)
    }
}

/// None past the last part.
pub fn part(state: &RunState, number: u32) -> Option<Bytes> {
    match number {
        FACTS_PART => Some(encode(&Facts::of(state))),
        SHAPE_PART => Some(Shape::of(state).encode()),
        _ => {
            let first = (number - FIRST_PAGE).checked_mul(NODES_PER_PAGE)?;
            let ids = (first..state.nodes.len() as u32).take(NODES_PER_PAGE as usize);
            let details: Vec<_> = ids.map(|id| Detail::of(state, NodeId(id))).collect();
            (!details.is_empty()).then(|| lz4_flex::block::compress_prepend_size(&encode(&details)).into())
        }
    }
}

/// The part that holds a node's detail, and its position there.
pub fn page_of(node: NodeId) -> (u32, usize) {
    (FIRST_PAGE + node.0 / NODES_PER_PAGE, (node.0 % NODES_PER_PAGE) as usize)
}

pub fn read_page(part: &[u8]) -> Option<Vec<Detail>> {
    decode(&lz4_flex::block::decompress_size_prepended(part).ok()?).ok()
}
