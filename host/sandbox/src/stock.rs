//! Clears sandboxes away and makes new ones on another thread, which for a brief node is most of its cost.
//!
//! Invariant: a sandbox from stock has run no node, and its start-up called no import. So no guest can tell it
//! from one that was made on the spot. Checked by `tests/sandbox/stock.rs`.

use std::{
    io, mem,
    pin::pin,
    sync::{Arc, Weak, mpsc},
    task::{Context, Poll, Waker},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::{
    instance::{Instance, Recipe},
    machine::Machine,
    state::State,
};

/// The most sandboxes in stock, used and new together. The pool has room for them beyond its slots.
/// Each has pages of its own, so with more they would take turns in the processor's cache.
pub const MOST_IN_STOCK: u32 = 16;
/// Waking a thread costs about as much as a sandbox, so it is woken for this many.
const BATCH: usize = 4;
const KEPT_FOR: Duration = Duration::from_millis(50);
/// A node that takes longer would gain little, and may have touched much memory, which in stock no budget counts.
const BRIEF: Duration = Duration::from_millis(2);

pub struct Stock {
    shelves: Mutex<Shelves>,
    tender: Thread,
}

/// Each entry has the time when it was put there.
#[derive(Default)]
struct Shelves {
    new: Vec<(Instant, Instance)>,
    used: Vec<(Instant, Instance)>,
    /// With those that the tender has in hand.
    count: u32,
    tender_is_idle: bool,
}

impl Stock {
    /// Its thread begins once it has been sent the machine.
    pub fn start() -> io::Result<(Self, mpsc::Sender<Weak<Machine>>)> {
        let (introduce, introduced) = mpsc::channel::<Weak<Machine>>();
        let tend = move || -> Option<()> {
            let machine = introduced.recv().ok()?;
            loop {
                let is_idle = machine.upgrade().map(|machine| machine.stock.tend(&machine))?;
                if is_idle { thread::park() } else { thread::park_timeout(KEPT_FOR) }
            }
        };
        let tender = thread::Builder::new().name("plane-stock".into()).spawn(tend)?.thread().clone();
        Ok((Self { shelves: Mutex::default(), tender }, introduce))
    }

    pub fn take(&self, recipe: &Arc<Recipe>) -> Option<Instance> {
        let mut shelves = self.shelves.lock();
        let position = shelves.new.iter().rposition(|(_, instance)| Arc::ptr_eq(&instance.recipe, recipe))?;
        shelves.count -= 1;
        Some(shelves.new.remove(position).1)
    }

    /// Takes a sandbox whose node `began` then and has ended. A batch of them is replaced, one for one.
    pub fn clear_away(&self, mut instance: Instance, began: Instant, machine: &Machine) {
        let now = Instant::now();
        if !instance.is_standard() || now - began > BRIEF {
            return;
        }
        instance.assign(State::vacant(machine));
        let mut shelves = self.shelves.lock();
        if shelves.count < MOST_IN_STOCK {
            shelves.count += 1;
            shelves.used.push((now, instance));
            if mem::take(&mut shelves.tender_is_idle) || shelves.used.len() == BATCH {
                drop(shelves);
                self.tender.unpark();
            }
        }
    }

    /// Says whether the stock is empty.
    fn tend(&self, machine: &Machine) -> bool {
        let batch = {
            let used = &mut self.shelves.lock().used;
            if used.len() >= BATCH { mem::take(used) } else { Vec::new() }
        };
        for (_, used) in batch {
            let recipe = used.recipe.clone();
            drop(used);
            match make(&recipe, machine) {
                Some(new) => self.shelves.lock().new.push((Instant::now(), new)),
                None => self.shelves.lock().count -= 1,
            }
        }

        let now = Instant::now();
        let stale: Vec<_> = {
            let Shelves { new, used, .. } = &mut *self.shelves.lock();
            let is_stale = |(since, _): &mut (Instant, Instance)| now.duration_since(*since) >= KEPT_FOR;
            new.extract_if(.., is_stale).chain(used.extract_if(.., is_stale)).collect()
        };
        let cleared = stale.into_iter().map(drop).count() as u32;
        let mut shelves = self.shelves.lock();
        shelves.count -= cleared;
        shelves.tender_is_idle = shelves.count == 0;
        shelves.tender_is_idle
    }
}

impl Drop for Stock {
    fn drop(&mut self) {
        self.tender.unpark();
    }
}

/// Gives up if the start meets a tick, which is all that it could wait for.
fn make(recipe: &Arc<Recipe>, machine: &Machine) -> Option<Instance> {
    let mut instance = Instance::new(machine, recipe, State::vacant(machine));
    let started = pin!(instance.start()).poll(&mut Context::from_waker(Waker::noop()));
    instance.assign(State::vacant(machine));
    (matches!(started, Poll::Ready(Ok(_))) && instance.is_standard()).then_some(instance)
}
