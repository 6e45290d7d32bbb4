//! Wasmtime, as plane sets it up.
//!
//! Invariant: the compiling child and the runtime get their engines from here, so code that one
//! makes and tries is code that the other can run.

use std::{num::NonZeroUsize, sync::Arc};

use plane_graph::Failure;
use wasmtime::{Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig, Result};

use crate::{
    compute::Ticker,
    link::Links,
    memory::{Budget, MOST_TABLE_ELEMENTS},
    stock::{MOST_IN_STOCK, Stock},
};

pub const STACK_BYTES: usize = 1 << 20;
/// The host answers a call on the guest's own stack, above its frames.
const HOST_STACK_BYTES: usize = 2 << 20;
const BACKTRACE_FRAMES: usize = 20;

/// The most that one plugin may need. The pool has this much beyond its slots, so that a sandbox
/// that is alone always fits.
pub const MOST_MEMORIES: u32 = 16;
pub const MOST_TABLES: u32 = 64;
pub const MOST_MODULES: u32 = 512;
/// What Python and JavaScript plugins need.
pub const USUAL_TABLES: u32 = 4;

pub struct Machine {
    pub engine: Engine,
    pub links: Links,
    pub ticker: Arc<Ticker>,
    pub budget: Arc<Budget>,
    pub stock: Stock,
}

impl Machine {
    pub fn new(slots: u32, memory_budget: u64) -> Result<Arc<Self>, Failure> {
        let set_up = || -> Result<Arc<Self>> {
            let engine = Engine::new(&config(slots.saturating_add(MOST_IN_STOCK)))?;
            let (links, ticker) = (Links::all(&engine)?, Ticker::start(&engine)?);
            let (stock, introduce) = Stock::start()?;
            let machine = Arc::new(Self { engine, links, ticker, budget: Budget::new(memory_budget), stock });
            introduce.send(Arc::downgrade(&machine))?;
            Ok(machine)
        };
        set_up().map_err(|error| {
            Failure::error(format!("cannot set up sandboxes: {error:#}"))
                .hint("each reserves 4 GiB of address space, though not of memory, so lift any `ulimit -v`")
        })
    }
}

fn config(slots: u32) -> Config {
    let mut config = Config::new();
    config
        .epoch_interruption(true)
        .cranelift_nan_canonicalization(true)
        .relaxed_simd_deterministic(true)
        .wasm_memory64(false)
        .max_wasm_stack(STACK_BYTES)
        .async_stack_size(STACK_BYTES + HOST_STACK_BYTES)
        .wasm_backtrace_max_frames(NonZeroUsize::new(BACKTRACE_FRAMES))
        // Traces name functions only. Both of these would slow the loading of code.
        .generate_address_map(false)
        .native_unwind_info(false)
        .allocation_strategy(InstanceAllocationStrategy::Pooling(pool(slots)));
    config
}

fn pool(slots: u32) -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(slots)
        .total_stacks(slots)
        .total_memories(slots.saturating_add(MOST_MEMORIES))
        .max_memories_per_component(MOST_MEMORIES)
        .max_memories_per_module(MOST_MEMORIES)
        .total_tables(slots.saturating_mul(USUAL_TABLES).saturating_add(MOST_TABLES))
        .max_tables_per_component(MOST_TABLES)
        .max_tables_per_module(MOST_TABLES)
        .table_elements(MOST_TABLE_ELEMENTS)
        .total_core_instances(slots.saturating_mul(MOST_MODULES))
        .max_core_instances_per_component(MOST_MODULES)
        .max_core_instance_size(32 << 20)
        .max_component_instance_size(64 << 20)
        // Resetting the few pages that a node touched is much quicker than giving them back.
        .linear_memory_keep_resident(2 << 20)
        .table_keep_resident(256 << 10)
        .pagemap_scan(Enabled::Auto)
        .max_unused_warm_slots(16);
    pool
}
