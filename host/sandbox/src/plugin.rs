//! A compiled plugin, ready to run.
//!
//! Invariant: each node gets a store and an instance of its own, which no other node ever runs in.

use std::{mem, sync::Arc, time::Instant};

use async_trait::async_trait;
use plane_graph::{
    Failure, Json,
    description::Description,
    seam::{Exit, Host, Job, Plugin},
    source::Source,
};
use wasmtime::{
    Result, Store,
    component::{Component, ComponentExportIndex, ComponentNamedList, InstancePre, Lift, Lower},
};

use crate::{
    ending,
    instance::{self, Instance, Recipe},
    machine::Machine,
    node,
    state::State,
    wasi::Exited,
};

#[derive(Clone)]
pub struct Program {
    machine: Arc<Machine>,
    linked: InstancePre<State>,
    entry: Entry,
    pub description: Description,
    /// What it runs, if it is an interpreter.
    pub source: Arc<Source>,
}

#[derive(Clone)]
enum Entry {
    Nodes { describe: ComponentExportIndex, recipe: Arc<Recipe> },
    Command { run: ComponentExportIndex },
}

impl Entry {
    fn of(linked: &InstancePre<State>) -> Option<Self> {
        let component = linked.component();
        let find = |interface: &str, function| {
            component.get_export_index(Some(&component.get_export_index(None, interface)?), function)
        };
        let nodes = format!("plane:node/nodes@{}", node::VERSION);
        match find(&nodes, "describe").zip(find(&nodes, "run")) {
            Some((describe, run)) => Some(Self::Nodes { describe, recipe: Recipe::new(linked.clone(), run) }),
            None => find("wasi:cli/run@0.2.0", "run").map(|run| Self::Command { run }),
        }
    }
}

impl Program {
    pub fn new(machine: Arc<Machine>, component: &Component, description: Description) -> Result<Self, Failure> {
        let linked = machine.links.linker.instantiate_pre(component);
        let linked = linked.map_err(|error| crate::compile::unlinkable(&machine, component, &error))?;
        let entry = Entry::of(&linked).ok_or_else(|| crate::compile::no_entry(&machine, component))?;
        Ok(Self { machine, linked, entry, description, source: Arc::default() })
    }

    /// What the plugin's `describe` gives, or none for a command.
    pub async fn describe(&self, job: Job, host: Arc<dyn Host>) -> Option<Exit> {
        let Entry::Nodes { describe, .. } = &self.entry else { return None };
        let mut store = self.store(job, host);
        let text = self.call::<(), (String,)>(&mut store, describe, ()).await;
        Some(ending::finish(store.data_mut(), text.map(|(text,)| Exit::Done(Json(text)))).await)
    }

    fn store(&self, job: Job, host: Arc<dyn Host>) -> Store<State> {
        instance::store(&self.machine, self.state(job, host))
    }

    fn state(&self, job: Job, host: Arc<dyn Host>) -> State {
        State::new(job, self.source.clone(), host, &self.machine)
    }

    async fn run_node(&self, recipe: &Arc<Recipe>, mut job: Job, host: Arc<dyn Host>) -> Exit {
        job.attached = false;
        let params = (job.node_type.to_string(), mem::take(&mut job.input.0));
        let (began, state) = (Instant::now(), self.state(job, host));
        let mut instance = match self.machine.stock.take(recipe) {
            Some(mut instance) => {
                instance.assign(state);
                instance
            }
            None => Instance::new(&self.machine, recipe, state),
        };
        let outcome = match instance.start().await {
            Ok(run) => run.call_async(&mut instance.store, params).await,
            Err(error) => Err(error),
        };
        let exit = ending::finish(instance.store.data_mut(), outcome.map(|(outcome,)| outcome.into())).await;
        self.machine.stock.clear_away(instance, began, &self.machine);
        exit
    }

    async fn call<P, R>(&self, store: &mut Store<State>, export: &ComponentExportIndex, params: P) -> Result<R>
    where
        P: ComponentNamedList + Lower,
        R: ComponentNamedList + Lift + 'static,
    {
        let instance = self.linked.instantiate_async(&mut *store).await?;
        instance.get_typed_func::<P, R>(&mut *store, export)?.call_async(store, params).await
    }

    async fn run_command(&self, store: &mut Store<State>, run: &ComponentExportIndex) -> Result<Exit> {
        let state = store.data_mut();
        state.files.for_command = true;
        if !state.job.attached {
            state.wasi.stdio.pipe(mem::replace(&mut state.job.input, Json::null()), state.memory.charge());
        }
        match self.call::<(), (Result<(), ()>,)>(store, run, ()).await {
            Ok((Ok(()),)) => {}
            Ok((Err(()),)) => return Err(Exited(1).into()),
            Err(error) if matches!(error.downcast_ref(), Some(Exited(0))) => {}
            Err(error) => return Err(error),
        }
        Ok(Exit::Done(store.data_mut().wasi.stdio.result()?))
    }
}

#[async_trait]
impl Plugin for Program {
    fn description(&self) -> &Description {
        &self.description
    }

    async fn run(&self, job: Job, host: Arc<dyn Host>) -> Exit {
        match &self.entry {
            Entry::Nodes { recipe, .. } => self.run_node(recipe, job, host).await,
            Entry::Command { run } => {
                let mut store = self.store(job, host);
                let ended = Box::pin(self.run_command(&mut store, run)).await;
                ending::finish(store.data_mut(), ended).await
            }
        }
    }
}
