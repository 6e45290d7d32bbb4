//! `wasi:random`.
//!
//! Invariant: the bytes are ChaCha20's on the job's seed. Old records replay only while that holds.

use plane_graph::limits::Limit;
use rand_chacha::{
    ChaCha20Rng,
    rand_core::{Rng, SeedableRng},
};
use wasmtime::Result;

use crate::{link::Links, state::State};

/// Each has a stream of its own, so that a build that adds a hash map still draws the same keys.
const SECURE: usize = 0;
const INSECURE: usize = 1;

pub type Generators = [Option<Box<ChaCha20Rng>>; 2];

fn generator(state: &mut State, stream: usize) -> &mut ChaCha20Rng {
    state.wasi.generators[stream].get_or_insert_with(|| {
        let mut generator = Box::new(ChaCha20Rng::from_seed(state.job.seed.0));
        generator.set_stream(stream as u64);
        generator
    })
}

fn bytes<const STREAM: usize>(state: &mut State, (count,): (u64,)) -> Result<(Vec<u8>,)> {
    state.job.limits.check(Limit::Value, count)?;
    state.job.limits.check(Limit::Memory, count)?;
    let mut bytes = vec![0; u32::try_from(count)? as usize];
    generator(state, STREAM).fill_bytes(&mut bytes);
    Ok((bytes,))
}

fn number<const STREAM: usize>(state: &mut State, (): ()) -> Result<(u64,)> {
    Ok((generator(state, STREAM).next_u64(),))
}

pub fn link(links: &mut Links) -> Result<()> {
    let mut api = links.wasi("random/random")?;
    api.derived("get-random-bytes", bytes::<SECURE>)?;
    api.derived("get-random-u64", number::<SECURE>)?;
    let mut api = links.wasi("random/insecure")?;
    api.derived("get-insecure-random-bytes", bytes::<INSECURE>)?;
    api.derived("get-insecure-random-u64", number::<INSECURE>)?;
    links.wasi("random/insecure-seed")?.derived("insecure-seed", |state, ()| {
        let generator = generator(state, INSECURE);
        Ok(((generator.next_u64(), generator.next_u64()),))
    })
}
