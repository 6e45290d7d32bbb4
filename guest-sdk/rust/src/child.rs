//! A child that has been started.

use std::{fmt, marker::PhantomData};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Failure, Raw, Result,
    bindings::{graph, runs},
    input::decode,
};

/// Names a child as the cause of a later step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct NodeId(pub(crate) u32);

/// A child whose result is a `T`. If it is dropped, the node still waits for it before it ends,
/// and fails if the child does. It may be part of the input that [`next`](crate::next) passes on.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(transparent, bound = "")]
#[schemars(bound = "", rename = "Child")]
pub struct Child<T> {
    id: NodeId,
    #[serde(skip)]
    output: PhantomData<fn() -> T>,
}

impl<T> Child<T> {
    pub(crate) fn new(id: NodeId) -> Self {
        Self { id, output: PhantomData }
    }

    pub fn id(&self) -> NodeId {
        self.id
    }

    pub fn wait(self) -> Result<T>
    where
        T: DeserializeOwned,
    {
        parse(&outcome(self.id)??)
    }

    /// Waits for the result, and leaves it unparsed.
    pub fn wait_raw(self) -> Result<Raw<T>> {
        outcome(self.id)?.map(Raw::from_json)
    }

    /// Cancels the child and its descendants. Does nothing to one that has ended.
    pub fn cancel(&self) -> Result {
        graph::cancel(self.id.0).map_err(Failure::lift)
    }

    /// The id of the run that a child started with [`own_run`](crate::Step::own_run) stands for.
    pub fn run_id(&self) -> Result<String> {
        runs::of_child(self.id.0).map_err(Failure::lift)
    }
}

impl<T> fmt::Debug for Child<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Child({})", self.id.0)
    }
}

/// The outer failure is the caller's own, such as its cancellation; the inner one is the child's.
pub(crate) fn outcome(child: NodeId) -> Result<Result<String>> {
    let ended = graph::join(&[child.0], 1).map_err(Failure::lift)?.pop();
    Ok(ended.expect("a join gives every member's outcome").outcome.map_err(Failure::lift))
}

pub(crate) fn parse<T: DeserializeOwned>(result: &str) -> Result<T> {
    decode(result, "the child's result")
}
