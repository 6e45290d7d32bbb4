//! A loaded run: its state behind one lock, and the tasks that work on it.
//!
//! Invariant: the state changes only by appending an event, and whatever follows from an event is
//! appended before the lock is let go. A commit takes everything appended, so no crash leaves a
//! transition half made. All else in [`Inner`] is a cache that loading the run makes again.

mod advance;
mod authority;
mod berth;
mod dispatch;
mod fork;
mod keeper;
mod letters;
mod load;
mod node;
mod relay;
mod retry;
mod upgrade;

use std::{
    collections::BTreeSet,
    ops::{Deref, DerefMut},
    sync::Arc,
};

pub(crate) use advance::ready_sources;
pub(crate) use berth::Writing;
pub(crate) use letters::{DEEPEST_CHILD_RUN, Letter, unread};
pub(crate) use load::Open;
pub(crate) use node::Conclusion;
use parking_lot::{Mutex, MutexGuard};
use plane_graph::{
    Digest, Failure, NodeId, RunId, Seq, Time,
    event::{Actor, Birth, Event, Kind, Origin, Payload, Pin, Settings},
    fold::RunState,
    grants::Grants,
    limits::Limits,
    seam::Effects,
    step::{Step, StepOptions},
};
pub(crate) use retry::RetryPlan;
use rustc_hash::FxHashMap;
use smol_str::SmolStr;
use tokio::sync::{Notify, watch};

use crate::{Engine, LoadedPlugin, Log, feed::Feed};

pub(crate) struct Run {
    pub id: RunId,
    pub engine: Engine,
    pub feed: Arc<Feed>,
    pub log: Arc<Log>,
    inner: Mutex<Inner>,
    /// Wakes the keeper.
    keeper: Notify,
    durability: watch::Sender<keeper::Durability>,
    /// Held while letters are read, until their effect is on disk.
    inbox: tokio::sync::Mutex<()>,
    /// For a fork.
    original: tokio::sync::OnceCell<Option<Box<crate::original::Original>>>,
    pub under_way: crate::session::UnderWay,
}

#[derive(Default)]
pub(crate) struct Inner {
    pub state: RunState,
    pub seed: Digest,
    /// For a fork: the seed before each of its cuts.
    earlier_seeds: Vec<Digest>,
    pub settings: Arc<Settings>,
    unsaved: keeper::Unsaved,
    schedule: dispatch::Schedule,
    /// Nodes whose circumstances have changed under the present lock.
    changed: Vec<NodeId>,
    timers: BTreeSet<(Time, NodeId)>,
    timer_of: FxHashMap<NodeId, Time>,
    /// By their position in the state's.
    plugins: Vec<Option<Arc<LoadedPlugin>>>,
    /// The grants under nodes that narrow them.
    narrowed: FxHashMap<NodeId, Arc<Grants>>,
    /// What evicted nodes hold open.
    pub held_open: FxHashMap<NodeId, Arc<dyn Effects>>,
    /// Present in a fleet.
    berth: Option<Box<berth::Berth>>,
    /// Requests that are working on the run, which keep it loaded.
    users: usize,
    /// The run has been let go, and nothing appended will be kept.
    closed: bool,
}

/// The run's lock. Letting go of it first carries out whatever the appended events call for.
pub(crate) struct Guard<'a> {
    pub run: &'a Arc<Run>,
    inner: MutexGuard<'a, Inner>,
}

impl Deref for Guard<'_> {
    type Target = Inner;

    fn deref(&self) -> &Inner {
        &self.inner
    }
}

impl DerefMut for Guard<'_> {
    fn deref_mut(&mut self) -> &mut Inner {
        &mut self.inner
    }
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.settle();
        }
    }
}

impl Run {
    pub fn lock(self: &Arc<Self>) -> Guard<'_> {
        Guard { run: self, inner: self.inner.lock() }
    }

    /// The plugin at this position among the run's.
    pub async fn plugin(self: &Arc<Self>, index: u16) -> Result<Arc<LoadedPlugin>, Failure> {
        let index = usize::from(index);
        let digest = {
            let inner = self.inner.lock();
            match inner.plugins.get(index) {
                Some(Some(plugin)) => return Ok(plugin.clone()),
                _ => inner.state.plugins[index].digest,
            }
        };
        let plugin = self.engine.plugin_in(&**self.log.records(), digest).await?;
        let plugins = &mut self.inner.lock().plugins;
        plugins.resize(plugins.len().max(index + 1), None);
        plugins[index] = Some(plugin.clone());
        Ok(plugin)
    }
}

impl Inner {
    pub fn limits(&self, node: NodeId) -> Limits {
        self.settings.limits.min(&self.state.accounts[self.state.node(node).account as usize].limits)
    }
}

impl Guard<'_> {
    /// Never before the last event, whatever happens to the machine's clock.
    pub fn now(&self) -> Time {
        self.run.engine.0.clock.now().max(self.state.last_event_at)
    }

    pub fn append(&mut self, node: Option<NodeId>, actor: Actor, kind: Kind, value: Payload) -> Seq {
        let event = Event { seq: self.state.len, node, time: self.now(), actor, kind, value };
        self.state.apply(&event).expect("the engine appends only events that fit");
        let (seq, bytes) = (event.seq, event.value.size());
        if !self.closed {
            self.run.log.push(Arc::new(event));
            self.note_unsaved(bytes);
        }
        seq
    }

    /// Appends an event of the host's own.
    pub fn note(&mut self, node: NodeId, kind: Kind) -> Seq {
        self.append(Some(node), Actor::Host, kind, Payload::None)
    }

    pub fn spawn(&mut self, birth: Birth, actor: Actor, step: Payload) -> NodeId {
        let node = NodeId(self.state.nodes.len() as u32);
        self.append(Some(node), actor, Kind::Spawned(Box::new(birth)), step);
        self.touch(node);
        node
    }

    pub fn configure(&mut self, settings: Settings, deadline: Option<Time>, by: Actor) {
        self.append(None, by, Kind::Configured { deadline }, Payload::of(&settings));
        self.settings = Arc::new(settings);
        self.route();
        self.narrowed.clear();
        if let Some(root) = self.state.root() {
            self.touch(root);
        }
    }

    /// Makes the plugin's name mean this build, if it does not already.
    pub fn pin(&mut self, pin: &Pin, by: Actor) {
        if self.state.plugin_named(&pin.name).is_none_or(|index| self.state.plugins[usize::from(index)] != *pin) {
            self.append(None, by, Kind::Pinned(Box::new(pin.clone())), Payload::None);
            self.unsaved.pins.push(pin.digest);
            self.narrowed.clear();
        }
    }

    /// Has the node's situation looked at before the lock is let go.
    pub fn touch(&mut self, node: NodeId) {
        self.changed.push(node);
    }
}

pub(crate) fn birth(origin: Origin, plugin: u16, name: SmolStr, step: &Step) -> Birth {
    let options = (step.options != StepOptions::default()).then(|| Arc::new(step.options.clone()));
    Birth { origin, plugin, name, causes: Box::default(), narrows: step.body.grants.is_some(), options }
}
