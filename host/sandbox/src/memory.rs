//! Counts the memory that sandboxes hold.
//!
//! Invariant: a guest never learns how much room the host has. Passing its own limit is a failure
//! that every replay meets at the same place; passing the host's budget only stops the sandbox, to
//! be run again.

use std::{
    fs,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use plane_graph::{Failure, FailureKind, limits::Limit};
use wasmtime::{Error, ResourceLimiter, Result};

pub const MOST_TABLE_ELEMENTS: usize = 500_000;

/// The memory of the machine, or of this process's control group if that is less.
pub fn of_process() -> u64 {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own = groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
    let root = Path::new("/sys/fs/cgroup");
    let files = Path::new(own).ancestors().map(|group| root.join(group).join("memory.max"));
    let files = files.chain([root.join("memory/memory.limit_in_bytes")]);
    let limits = files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
    limits.fold(of_machine(), u64::min)
}

#[cfg(target_os = "linux")]
fn of_machine() -> u64 {
    let machine = rustix::system::sysinfo();
    machine.totalram * u64::from(machine.mem_unit)
}

/// A small computer's.
#[cfg(not(target_os = "linux"))]
fn of_machine() -> u64 {
    8 << 30
}

/// Other sandboxes hold the room that this one needs.
#[derive(Debug, thiserror::Error)]
#[error("other sandboxes hold the memory that this one needs")]
pub struct Crowded;

/// What all sandboxes together may hold.
pub struct Budget {
    most: u64,
    held: AtomicU64,
}

impl Budget {
    pub fn new(most: u64) -> Arc<Self> {
        Arc::new(Self { most, held: AtomicU64::new(0) })
    }
}

/// What one sandbox holds.
pub struct Account {
    budget: Arc<Budget>,
    limit: u64,
    held: AtomicU64,
    /// The part of `held` that counts against `limit`.
    limited: AtomicU64,
}

impl Account {
    pub fn new(budget: Arc<Budget>, limit: u64) -> Arc<Self> {
        Arc::new(Self { budget, limit, held: AtomicU64::new(0), limited: AtomicU64::new(0) })
    }

    /// An empty charge against the node's `memory` limit and the host's budget.
    pub fn charge(self: &Arc<Self>) -> Charge {
        Charge { account: self.clone(), limited: true, bytes: 0 }
    }

    /// An empty charge against the host's budget alone, for what has a limit of its own.
    pub fn charge_host(self: &Arc<Self>) -> Charge {
        Charge { account: self.clone(), limited: false, bytes: 0 }
    }
}

/// Bytes that count as held until this is dropped.
pub struct Charge {
    account: Arc<Account>,
    limited: bool,
    bytes: u64,
}

impl Charge {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Call it before allocating. An error must stop the guest.
    pub fn grow(&mut self, bytes: u64) -> Result<()> {
        let Account { budget, limit, held, limited } = &*self.account;
        if self.limited {
            if limited.load(Relaxed).saturating_add(bytes) > *limit {
                return Err(Limit::Memory.exceeded(*limit).into());
            }
            limited.fetch_add(bytes, Relaxed);
        }
        self.bytes += bytes;
        let own = held.fetch_add(bytes, Relaxed) + bytes;
        let all = budget.held.fetch_add(bytes, Relaxed) + bytes;
        if all > budget.most && all > own { Err(Crowded.into()) } else { Ok(()) }
    }

    pub fn shrink(&mut self, bytes: u64) {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        if self.limited {
            self.account.limited.fetch_sub(bytes, Relaxed);
        }
        self.account.held.fetch_sub(bytes, Relaxed);
        self.account.budget.held.fetch_sub(bytes, Relaxed);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.shrink(self.bytes);
    }
}

/// Charges all of a guest's memories and tables together.
pub struct Growth(pub Charge);

impl ResourceLimiter for Growth {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        self.0.grow((desired - current) as u64).map(|()| true)
    }

    /// The host itself has no memory left. A guest that went on would take a path that no replay does.
    fn memory_grow_failed(&mut self, error: Error) -> Result<()> {
        Err(error)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        if desired > MOST_TABLE_ELEMENTS {
            let message = format!("over the `table` limit: a table holds at most {MOST_TABLE_ELEMENTS} functions");
            return Err(Failure::new(FailureKind::Limit, message).into());
        }
        let bytes = |elements| elements * size_of::<usize>();
        self.memory_growing(bytes(current), bytes(desired), maximum.map(|most| bytes(most.min(MOST_TABLE_ELEMENTS))))
    }
}
