//! `wasi:filesystem`, over file calls and a private `/tmp`.
//!
//! Invariant: a descriptor is a number and a path, and nothing is open on the host's side of it. So
//! a replay opens no file, and what a guest sees follows from the replies alone.

mod api;
mod bundled;
mod descriptors;
mod names;
mod paths;
mod reads;
mod tmp;
mod types;
mod writes;

use plane_graph::{
    FailureKind, Time,
    call::Reply,
    effect::{Effect, EffectReply},
    file::{FileCall, FileError, FileReply, Mount},
};
use slab::Slab;
use wasmtime::Result;

pub use self::api::link;
use self::{
    descriptors::Open,
    names::Lookups,
    paths::Side,
    reads::Blocks,
    tmp::Tmp,
    types::Fault,
    writes::{Buffer, flush},
};
use crate::{
    state::{State, unexpected},
    wasi::flush_output,
};

/// One sandbox's files. It costs nothing until the guest uses one.
#[derive(Default)]
pub struct Files {
    /// The guest is a plain command, written for any WASI host.
    pub for_command: bool,
    mounts: Option<Vec<Mount>>,
    /// Whether a grant has a directory of its own where the guest's `/tmp` would be.
    tmp_is_granted: Option<bool>,
    open: Slab<Open>,
    buffer: Buffer,
    blocks: Blocks,
    lookups: Lookups,
    tmp: Option<Tmp>,
}

impl Files {
    /// On other hosts, a command that was given no directory finds that no file exists.
    fn seems_empty(&self) -> bool {
        self.for_command && self.mounts.as_ref().is_some_and(Vec::is_empty)
    }
}

/// Comes before each call other than a file's. While that is answered, others may change files.
pub async fn flush_writes(state: &mut State) -> Result<()> {
    state.files.blocks.age();
    state.files.lookups = Lookups::default();
    flush(state, None).await.map(drop)
}

async fn perform(state: &mut State, side: Side, call: FileCall) -> Result<FileReply, Fault> {
    state.files.lookups.forget_last();
    let reply = match side {
        Side::Private => {
            if state.files.tmp.is_none() || !call.only_reads() {
                state.now().await?;
            }
            let (limits, memory, now) = (&state.job.limits, &state.memory, nanos(state.clock));
            state.files.tmp.get_or_insert_with(|| Tmp::new(limits, memory.charge_host(), now)).perform(call, now)?
        }
        Side::Bundled => bundled::perform(&state.source, call)?,
        Side::Granted => {
            flush_output(state).await?;
            flush(state, None).await?;
            ask_host(state, call).await?
        }
    };
    match reply {
        FileReply::Error(error) => Err(error.into()),
        reply => Ok(reply),
    }
}

/// It leaves buffered writes where they are.
async fn ask_host(state: &mut State, call: FileCall) -> Result<FileReply, Fault> {
    match state.call_unflushed(Effect::File(call).into()).await? {
        Reply::Effect(EffectReply::File(reply)) => Ok(reply),
        Reply::Failed(failure) if failure.kind == FailureKind::Refused && state.files.seems_empty() => {
            Ok(FileReply::Error(FileError::NotFound))
        }
        Reply::Failed(failure) => Err(Fault::Code(failure.kind.into())),
        other => Err(unexpected(other).into()),
    }
}

fn nanos(time: Time) -> u64 {
    time.0.saturating_mul(1000)
}

fn misfit(reply: FileReply) -> Fault {
    unexpected(Reply::Effect(EffectReply::File(reply))).into()
}
