//! Takes many items through the same stages.
//!
//! Invariant: an item enters its next stage as soon as it leaves one, and that node's cause is the
//! item's own previous node.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use crate::{Result, Step, bindings::types, child::parse, join::Watch, step::start};

type Stage<'a> = Box<dyn FnMut(&str) -> Result<types::Step> + 'a>;

/// Runs one step for each item, in parallel.
pub fn map<'a, I: IntoIterator<IntoIter: 'a>, T>(
    items: I,
    mut step: impl FnMut(I::Item) -> Step<T> + 'a,
) -> Pipeline<'a, T> {
    let entries = Box::new(items.into_iter().map(move |item| step(item).lower()));
    Pipeline { entries, stages: Vec::new(), in_flight: usize::MAX, own_runs: false, output: PhantomData }
}

/// See [`map`]. Each item ends as a `T`.
#[must_use = "a pipeline does nothing until `.all()` or `.all_settled()`"]
pub struct Pipeline<'a, T> {
    entries: Box<dyn Iterator<Item = Result<types::Step>> + 'a>,
    stages: Vec<Stage<'a>>,
    in_flight: usize,
    own_runs: bool,
    output: PhantomData<fn() -> T>,
}

impl<'a, T: DeserializeOwned> Pipeline<'a, T> {
    /// Adds a stage, which takes each item's result from the one before.
    pub fn then<U>(self, mut step: impl FnMut(T) -> Step<U> + 'a) -> Pipeline<'a, U> {
        let Self { entries, mut stages, in_flight, own_runs, .. } = self;
        stages.push(Box::new(move |result| step(parse(result)?).lower()));
        Pipeline { entries, stages, in_flight, own_runs, output: PhantomData }
    }

    /// Works on at most this many items at a time, and on at least one.
    pub fn at_most(mut self, items: usize) -> Self {
        self.in_flight = items.max(1);
        self
    }

    /// Runs every step as a child run, so that the workers of a fleet share them.
    pub fn own_runs(self) -> Self {
        Self { own_runs: true, ..self }
    }

    /// Every item's result, in order. The first failure cancels the rest and is returned.
    pub fn all(self) -> Result<Vec<T>> {
        self.run(|result| result)
    }

    /// Lets every item finish, and gives each one's result or failure, in order.
    pub fn all_settled(self) -> Result<Vec<Result<T>>> {
        self.run(Ok)
    }

    fn run<R>(mut self, keep: impl Fn(Result<T>) -> Result<R>) -> Result<Vec<R>> {
        let mut watch = Watch::new();
        let results = self.drive(&mut watch, keep);
        if watch.len() > 0 {
            watch.cancel_rest()?;
        }
        results
    }

    /// Tags each child with its item and the number of stages that the item has entered.
    fn drive<R>(&mut self, watch: &mut Watch<(usize, usize)>, keep: impl Fn(Result<T>) -> Result<R>) -> Result<Vec<R>> {
        let (mut results, own_runs): (Vec<Option<R>>, _) = (Vec::new(), self.own_runs);
        let start = |step: types::Step| start(&types::Step { own_run: step.own_run || own_runs, ..step });
        loop {
            for step in self.entries.by_ref().take(self.in_flight - watch.len()) {
                watch.add(start(step?)?, (results.len(), 0));
                results.push(None);
            }
            let Some((child, (item, stage), outcome)) = watch.next()? else {
                return Ok(results.into_iter().flatten().collect());
            };
            match (outcome, self.stages.get_mut(stage)) {
                (Ok(result), Some(next_stage)) => match next_stage(&result) {
                    Ok(mut step) => {
                        step.causes.push(child.0);
                        watch.add(start(step)?, (item, stage + 1));
                    }
                    Err(failure) => results[item] = Some(keep(Err(failure))?),
                },
                (outcome, _) => results[item] = Some(keep(outcome.and_then(|result| parse(&result)))?),
            }
        }
    }
}
