//! Starts runs.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use plane_graph::{
    Digest, Failure, NodeId, RunId, Seq,
    event::{Actor, Kind, Launch, Origin, Payload, Pin, RULES, Settings},
    fold::RunState,
    step::{Step, StepBody},
};
use plane_store::StoreError;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::{
    Engine, History, Log, Outcome, Until,
    run::{Guard, Open, birth},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewRun {
    /// Plugins that have been added. The first offers `node`, and its nodes can call the others'.
    pub plugins: Vec<Pin>,
    pub node: String,
    /// For a plain command, the array of its arguments.
    pub input: plane_graph::Json,
    pub settings: Settings,
    /// Wall-clock time for the whole run.
    pub timeout: Option<Duration>,
    /// Starting twice with one key gives one run.
    pub key: Option<String>,
    /// Lets a caller send the same start again, if it has no key. By default it is random.
    pub id: Option<RunId>,
    pub labels: BTreeMap<String, String>,
    /// A plain command's standard input is empty, unless a client supplies it.
    pub empty_stdin: bool,
    /// Who starts it.
    pub by: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Started {
    pub run: RunId,
    /// False if the key or id already named a run.
    pub created: bool,
}

impl NewRun {
    /// The id that the run will have, if that is already decided.
    pub fn known_id(&self) -> Option<RunId> {
        self.key.as_deref().map(RunId::for_key).or(self.id)
    }
}

impl Engine {
    /// Checks the input, starts the run, and returns once its start is on disk.
    pub async fn start(&self, new: NewRun) -> Result<Started, Failure> {
        if self.fleet().is_some() {
            return Box::pin(self.start_shared(&new)).await;
        }
        let (run, started) = self.launch(&new, false).await?;
        run.acknowledge().await?;
        Ok(started)
    }

    /// A run that exists already is only read, since another member may own it. A new one that goes
    /// to a queue is let go in its first commit.
    async fn start_shared(&self, new: &NewRun) -> Result<Started, Failure> {
        const TRY_EVERY: Duration = Duration::from_millis(100);
        let mut tries = 0..30;
        loop {
            if let Some(id) = new.known_id().filter(|_| new.key.is_some() || tries.start > 0) {
                let History { state, log } = History::read(Arc::new(Log::new(self.0.store.clone(), id))).await?;
                if let Some(first) = First::of(&state) {
                    return first.check(new, &log).await.map(|()| Started { run: id, created: false });
                }
            }
            let (open, started) = self.launch(new, true).await?;
            let run = Arc::clone(&open);
            drop(open);
            match run.acknowledge().await {
                // Another member has just started it, or this one is about to renew its lease.
                Err(failure) if failure == StoreError::Fenced.into() && tries.next().is_some() => {
                    tokio::time::sleep(TRY_EVERY).await;
                }
                acknowledged => return acknowledged.map(|()| started),
            }
        }
    }

    /// Starts a run and waits for its outcome. A short run thus costs one commit.
    pub async fn run(&self, new: NewRun, until: Until) -> Result<(Started, Outcome), Failure> {
        self.launch_and_await(&new, until, false).await
    }

    /// The same, for a start that no earlier engine is thought to have seen, which saves looking for
    /// its id in the store. If the id is there after all, the first commit is refused before anything
    /// has left, and the stored run is awaited.
    pub async fn run_unseen(&self, new: NewRun, until: Until) -> Result<(Started, Outcome), Failure> {
        match self.launch_and_await(&new, until, new.key.is_none()).await {
            Err(failure) if failure == StoreError::Fenced.into() => Box::pin(self.run(new, until)).await,
            ended => ended,
        }
    }

    async fn launch_and_await(&self, new: &NewRun, until: Until, unseen: bool) -> Result<(Started, Outcome), Failure> {
        if self.fleet().is_some() {
            let _news = new.known_id().map(|id| self.feed(id));
            let started = Box::pin(self.start_shared(new)).await?;
            return Ok((started, Box::pin(self.outcome(started.run, until)).await?));
        }
        let (run, started) = self.launch(new, unseen).await?;
        let feed = run.feed.clone();
        drop(run);
        Ok((started, feed.outcome(until).await?))
    }

    async fn launch(&self, new: &NewRun, unseen: bool) -> Result<(Open, Started), Failure> {
        let first = new.plugins.first().ok_or_else(|| Failure::invalid("a run needs a plugin"))?;
        let plugin = self.plugin(first.digest).await?;
        new.settings.limits.check(plane_graph::limits::Limit::Value, new.input.0.len() as u64)?;
        plugin.check_input(&new.node, &new.input)?;
        let run = match new.known_id() {
            Some(id) if !unseen => self.open(id).await?,
            id => self.create(id.unwrap_or_else(|| RunId(rand::random()))).await,
        };
        let (key, labels, empty_stdin) = (new.key.clone(), new.labels.clone(), new.empty_stdin);
        let launch = Launch { key, labels, empty_stdin, ..Launch::default() };
        let existing = {
            let mut locked = run.lock();
            let existing = First::of(&locked.state);
            if existing.is_none() {
                locked.begin(new, launch, Actor::Person(new.by.as_str().into()));
            }
            existing
        };
        let started = Started { run: run.id, created: existing.is_none() };
        if let Some(existing) = existing {
            existing.check(new, &run.log).await?;
        }
        Ok((run, started))
    }
}

/// The first node of a run that exists.
struct First {
    plugin: SmolStr,
    node: SmolStr,
    step: Seq,
}

impl First {
    fn of(state: &RunState) -> Option<Self> {
        let root = state.get(NodeId::ROOT)?;
        Some(Self { plugin: state.plugin(NodeId::ROOT).name.clone(), node: root.name.clone(), step: root.step })
    }

    /// Refuses a start whose key names this run, unless it asks for the same.
    async fn check(self, new: &NewRun, log: &Log) -> Result<(), Failure> {
        let (Some(key), Self { plugin, node, step }) = (&new.key, self) else { return Ok(()) };
        let taken = |how: &str| Failure::invalid(format!("the key `{key}` already names run {}, {how}", log.run()));
        if new.plugins.first().is_none_or(|first| first.name != plugin) {
            return Err(taken(&format!("of another plugin, `{plugin}`")).hint("use another key"));
        }
        if !(node == new.node && log.value::<StepBody>(step).await?.input.same_meaning(&new.input)) {
            return Err(taken("which has another node or input")
                .hint("use another key, or give the same input to get that run"));
        }
        Ok(())
    }
}

impl Guard<'_> {
    /// Appends a run's first events.
    pub(crate) fn begin(&mut self, new: &NewRun, launch: Launch, by: Actor) {
        let seed = Digest(rand::random());
        let launch = Kind::Started(Box::new(Launch { rules: RULES, ..launch }));
        self.append(None, by.clone(), launch, Payload::of(&seed));
        self.seed = seed;
        self.configure(new.settings.clone(), new.timeout.map(|span| self.now().after(span)), by.clone());
        for pin in &new.plugins {
            self.pin(pin, by.clone());
        }
        let step = Step::new(new.node.as_str(), new.input.clone());
        self.spawn(birth(Origin::Root, 0, step.node_type.clone(), &step), by, Payload::of(&step.body));
    }
}
