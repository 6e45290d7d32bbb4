//! Describes a node to start, and starts it.

use std::{fmt::Display, marker::PhantomData, time::Duration};

use serde::de::DeserializeOwned;

use crate::{
    Args, Child, Failure, NodeId, NodeType, Outcome, Result,
    bindings::{graph, types},
    wait::millis,
};

/// Runs a node as a child and waits for its result.
pub fn call<N: NodeType<Output: DeserializeOwned>>(node: N, args: impl Args<N::Params>) -> Result<N::Output> {
    step(node, args).call()
}

/// Starts a child and goes on.
pub fn spawn<N: NodeType>(node: N, args: impl Args<N::Params>) -> Result<Child<N::Output>> {
    step(node, args).spawn()
}

/// Return this to hand the node's place, mailbox and unfinished children to a successor with an
/// empty record. An endless loop written this way never gets slower to resume.
pub fn next<N: NodeType>(node: N, args: impl Args<N::Params>) -> Result<Outcome<N::Output>> {
    step(node, args).next()
}

/// A node with its arguments, to be given options and then started.
pub fn step<N: NodeType>(node: N, args: impl Args<N::Params>) -> Step<N::Output> {
    let node = node.node();
    let step = args.into_input(node.keys).map(|input| types::Step {
        node_type: node.name.into_owned(),
        input,
        label: None,
        causes: Vec::new(),
        retry: None,
        timeout_ms: None,
        grants: None,
        limits: Vec::new(),
        background: false,
        own_run: false,
    });
    Step { step, output: PhantomData }
}

/// A node that has not been started yet, and whose result is a `T`.
#[must_use = "a step does nothing until `.call()` or `.spawn()`"]
pub struct Step<T> {
    /// Arguments that have no JSON form fail the start, so that options chain without `?`.
    step: Result<types::Step>,
    output: PhantomData<fn() -> T>,
}

impl<T> Step<T> {
    fn with(mut self, change: impl FnOnce(&mut types::Step)) -> Self {
        if let Ok(step) = &mut self.step {
            change(step);
        }
        self
    }

    /// Tells this node from its siblings in views.
    pub fn label(self, label: impl Display) -> Self {
        self.with(|step| step.label = Some(label.to_string()))
    }

    /// Names a child that led to this step. Without any, the causes are the children whose results
    /// were taken since the last start.
    pub fn caused_by(self, cause: NodeId) -> Self {
        self.with(|step| step.causes.push(cause.0))
    }

    /// Wall-clock time for each attempt.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|step| step.timeout_ms = Some(millis(timeout)))
    }

    pub fn retry(self, policy: Retry) -> Self {
        self.with(|step| step.retry = Some(policy.0))
    }

    /// Keeps only these of the caller's grants: `read=PATH`, `write=PATH`, `net=HOST-OR-URL`,
    /// `env=NAME`, `secret=NAME`, `model=NAME`, `tool=SERVER[/TOOL]`, `agent=URL`, `exec=PROGRAM` and
    /// `mail=ADDRESS`.
    pub fn grants(self, grants: impl IntoIterator<Item: Into<String>>) -> Self {
        self.with(|step| step.grants.get_or_insert_default().extend(grants.into_iter().map(Into::into)))
    }

    /// Keeps none of the caller's grants.
    pub fn no_grants(self) -> Self {
        self.with(|step| step.grants = Some(Vec::new()))
    }

    /// Lowers a limit, as `--max-NAME AMOUNT` would: `.limit("memory", "64MiB")`.
    pub fn limit(self, name: &str, amount: impl Display) -> Self {
        self.with(|step| step.limits.push(format!("{name}={amount}")))
    }

    /// Has the child cancelled, rather than awaited, when the caller returns.
    pub fn background(self) -> Self {
        self.with(|step| step.background = true)
    }

    /// Runs the node as a linked child run with a log of its own.
    pub fn own_run(self) -> Self {
        self.with(|step| step.own_run = true)
    }

    /// Starts the child and goes on.
    pub fn spawn(self) -> Result<Child<T>> {
        start(&self.lower()?).map(Child::new)
    }

    /// Starts the child and waits for its result.
    pub fn call(self) -> Result<T>
    where
        T: DeserializeOwned,
    {
        self.spawn()?.wait()
    }

    /// As [`next`], with this step's options.
    pub fn next(self) -> Result<Outcome<T>> {
        Ok(Outcome::Next(Box::new(self)))
    }

    pub(crate) fn lower(self) -> Result<types::Step> {
        self.step
    }
}

pub(crate) fn start(step: &types::Step) -> Result<NodeId> {
    graph::spawn(step).map(NodeId).map_err(Failure::lift)
}

/// When a failed node is tried again. No retry repeats a write that succeeded.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Retry(types::RetryPolicy);

impl Retry {
    /// At most `attempts` in all. The pauses start at a second and double up to a minute.
    pub fn attempts(attempts: u32) -> Self {
        Self(types::RetryPolicy { attempts, delay_ms: 1_000, factor: 2, max_delay_ms: 60_000 })
    }

    /// The first pause. It raises the longest one if need be.
    pub fn delay(mut self, delay: Duration) -> Self {
        self.0.delay_ms = millis(delay);
        self.0.max_delay_ms = self.0.max_delay_ms.max(self.0.delay_ms);
        self
    }

    /// How many times longer each pause is than the one before.
    pub fn factor(mut self, factor: u32) -> Self {
        self.0.factor = factor;
        self
    }

    /// The longest pause.
    pub fn max_delay(mut self, max_delay: Duration) -> Self {
        self.0.max_delay_ms = millis(max_delay);
        self
    }
}
