//! `wasi:io/poll`.
//!
//! Invariant: a pollable becomes ready only by a reply, so a replay finds the same ones ready.

use std::sync::Arc;

use plane_graph::{
    Time,
    call::{Call, Deadline, Reply, Sources, Wait},
    effect::Effect,
};
use wasmtime::{Result, component::Resource, ensure};

use crate::{
    link::Links,
    state::{State, unexpected},
};

/// Something that effects make ready, such as a response or the next chunk of a body.
pub trait Awaited: Send + Sync {
    fn is_ready(&self, state: &State) -> bool;

    /// Whether no effect can help until the guest does something, such as finish a request's body.
    fn waits_for_guest(&self) -> bool {
        false
    }

    /// The next effect that it needs. Asked only when it is not ready, once for each `receive`.
    fn effect(&self, state: &mut State) -> Result<Effect>;

    /// Takes that effect's reply, which may be a `Reply::Failed`.
    fn receive(&self, state: &mut State, reply: Reply) -> Result<()>;
}

#[derive(Clone)]
pub enum Pollable {
    Ready,
    /// Ready once the node's clock has reached this time.
    Timer(Time),
    ChildEnded,
    MessageArrived,
    Effect(Arc<dyn Awaited>),
}

impl Pollable {
    /// `found` is what this poll's own wait found. Children and messages can be taken, so an
    /// earlier poll's findings say nothing.
    fn is_ready(&self, state: &State, found: Sources) -> bool {
        match self {
            Self::Ready => true,
            Self::Timer(due) => *due <= state.clock,
            Self::ChildEnded => found.child,
            Self::MessageArrived => found.message,
            Self::Effect(awaited) => awaited.is_ready(state),
        }
    }

    pub async fn block(&self, state: &mut State) -> Result<()> {
        poll(state, std::slice::from_ref(self), true).await.map(drop)
    }

    /// Lets it make progress, without waiting for it.
    pub async fn check(&self, state: &mut State) -> Result<bool> {
        Ok(!poll(state, std::slice::from_ref(self), false).await?.is_empty())
    }
}

/// What the pollables that are not ready wait for.
#[derive(Default)]
struct Pending {
    sources: Sources,
    timer: Option<Time>,
    /// Effects are made one at a time, so only the first.
    awaited: Option<Arc<dyn Awaited>>,
}

impl Pending {
    fn of(state: &State, pollables: &[Pollable]) -> Self {
        let mut pending = Self::default();
        for pollable in pollables.iter().filter(|pollable| !pollable.is_ready(state, Sources::default())) {
            match pollable {
                Pollable::Ready => {}
                Pollable::Timer(due) => pending.timer = Some(pending.timer.map_or(*due, |first| first.min(*due))),
                Pollable::ChildEnded => pending.sources.child = true,
                Pollable::MessageArrived => pending.sources.message = true,
                Pollable::Effect(awaited) if awaited.waits_for_guest() => {}
                Pollable::Effect(awaited) => {
                    pending.sources.effect = true;
                    pending.awaited.get_or_insert_with(|| awaited.clone());
                }
            }
        }
        pending
    }
}

fn ready(state: &State, pollables: &[Pollable], found: Sources) -> Vec<u32> {
    (0..).zip(pollables).filter(|(_, pollable)| pollable.is_ready(state, found)).map(|(index, _)| index).collect()
}

/// The indexes of the ready pollables. The others get a turn even if some are ready from the start,
/// or an event loop that always has work would starve them.
async fn poll(state: &mut State, pollables: &[Pollable], block: bool) -> Result<Vec<u32>> {
    // C libraries poll a file's stream around each write, which must not flush it.
    if pollables.iter().all(|pollable| pollable.is_ready(state, Sources::default())) {
        return Ok(ready(state, pollables, Sources::default()));
    }
    loop {
        // Flushing may finish the effect that was begun, and so change what is ready.
        state.flush_writes().await?;
        let waits = block && !pollables.iter().any(|pollable| pollable.is_ready(state, Sources::default()));
        let Pending { sources, timer, awaited } = Pending::of(state, pollables);
        let raced = timer.is_some() || sources.child || sources.message;
        let mut found = Sources::default();
        match awaited {
            None if !raced => {
                ensure!(!waits, "the node waits for a response before it has finished the request's body")
            }
            None if !waits && sources == Sources::default() => drop(state.now().await?),
            Some(_) if waits && !raced && state.has_begun() => state.finish_begun().await?,
            Some(awaited) if waits && !raced => state.perform(&*awaited).await?,
            Some(awaited) if !state.has_begun() => {
                state.begin(awaited).await?;
                continue;
            }
            _ => found = wait(state, sources, if waits { timer } else { Some(Time::default()) }).await?,
        }
        let ready = ready(state, pollables, found);
        if !block || !ready.is_empty() {
            return Ok(ready);
        }
    }
}

async fn wait(state: &mut State, sources: Sources, until: Option<Time>) -> Result<Sources> {
    let (found, time) = match state.call(Call::Wait(Wait::Any(sources), until.map(Deadline::At))).await? {
        Reply::Ready(found, time) => (found, time),
        other => return Err(unexpected(other)),
    };
    state.clock = state.clock.max(time);
    if sources.effect && found.effect {
        state.finish_begun().await?;
    }
    Ok(found)
}

pub fn link(links: &mut Links) -> Result<()> {
    type This = Resource<Pollable>;
    let mut api = links.wasi("io/poll")?;
    api.resource::<Pollable>("pollable")?;
    api.recorded("[method]pollable.ready", async |state: &mut State, (this,): (This,)| {
        Ok((state.table.get(&this)?.clone().check(state).await?,))
    })?;
    api.recorded("[method]pollable.block", async |state: &mut State, (this,): (This,)| {
        state.table.get(&this)?.clone().block(state).await
    })?;
    api.recorded("poll", async |state: &mut State, (list,): (Vec<This>,)| {
        ensure!(!list.is_empty(), "`poll` was given nothing to wait for");
        let pollables: Result<Vec<_>, _> = list.iter().map(|each| state.table.get(each).cloned()).collect();
        Ok((poll(state, &pollables?, true).await?,))
    })
}
