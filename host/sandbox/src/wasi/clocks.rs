//! `wasi:clocks`.
//!
//! Invariant: both clocks are the node's recorded one. An instant is nanoseconds since the Unix
//! epoch, so it keeps its meaning when the node resumes in another process.

use std::time::Duration;

use plane_graph::Time;
use wasmtime::{
    Result,
    component::{ComponentType, Lift, Lower},
};

use crate::{io::Pollable, link::Links, state::State};

const NANOS_PER_TICK: u64 = 1000;

#[derive(ComponentType, Lift, Lower)]
#[component(record)]
pub struct Datetime {
    pub seconds: u64,
    pub nanoseconds: u32,
}

impl From<Duration> for Datetime {
    fn from(span: Duration) -> Self {
        Self { seconds: span.as_secs(), nanoseconds: span.subsec_nanos() }
    }
}

pub fn link(links: &mut Links) -> Result<()> {
    let mut api = links.wasi("clocks/wall-clock")?;
    api.recorded("now", async |state: &mut State, (): ()| {
        Ok((Datetime::from(state.now().await?.since(Time::default())),))
    })?;
    api.derived("resolution", |_, ()| Ok((Datetime::from(Duration::from_nanos(NANOS_PER_TICK)),)))?;

    let mut api = links.wasi("clocks/monotonic-clock")?;
    api.recorded("now", async |state: &mut State, (): ()| Ok((state.now().await?.0.saturating_mul(NANOS_PER_TICK),)))?;
    api.derived("resolution", |_, ()| Ok((NANOS_PER_TICK,)))?;
    api.derived("subscribe-instant", |state, (nanos,): (u64,)| {
        Ok((state.table.push(Pollable::Timer(Time(nanos.div_ceil(NANOS_PER_TICK))))?,))
    })?;
    api.recorded("subscribe-duration", async |state: &mut State, (nanos,): (u64,)| {
        let timer = match nanos.div_ceil(NANOS_PER_TICK) {
            0 => Pollable::Ready,
            micros => Pollable::Timer(state.now().await?.after(Duration::from_micros(micros))),
        };
        Ok((state.table.push(timer)?,))
    })
}
