//! A compiled plugin, ready to run.
//!
//! Invariant: each node gets a store and an instance of its own, and nothing outlives them.

use std::{mem, sync::Arc};

use async_trait::async_trait;
use plane_graph::{
    Failure, Json,
    description::Description,
    limits::Limit,
    seam::{Exit, Host, Job, Plugin},
    source::Source,
};
use wasmtime::{
    Result, Store,
    component::{Component, ComponentExportIndex, ComponentNamedList, InstancePre, Lift, Lower},
};

use crate::{
    ending,
    machine::Machine,
    node::{self, Outcome},
    state::{MOST_HANDLES, State},
    wasi::Exited,
};

/// What a call may carry beside a value of the largest size, such as names, headers and a label.
const CALL_OVERHEAD_BYTES: u64 = 1 << 20;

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
    Nodes { describe: ComponentExportIndex, run: ComponentExportIndex },
    Command { run: ComponentExportIndex },
}

impl Entry {
    fn of(component: &Component) -> Option<Self> {
        let find = |interface: &str, function| {
            component.get_export_index(Some(&component.get_export_index(None, interface)?), function)
        };
        let nodes = format!("plane:node/nodes@{}", node::VERSION);
        match find(&nodes, "describe").zip(find(&nodes, "run")) {
            Some((describe, run)) => Some(Self::Nodes { describe, run }),
            None => find("wasi:cli/run@0.2.0", "run").map(|run| Self::Command { run }),
        }
    }
}

impl Program {
    pub fn new(machine: Arc<Machine>, component: &Component, description: Description) -> Result<Self, Failure> {
        let linked = machine.links.linker.instantiate_pre(component);
        let linked = linked.map_err(|error| crate::compile::unlinkable(&machine, component, &error))?;
        let entry = Entry::of(component).ok_or_else(|| crate::compile::no_entry(&machine, component))?;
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
        let most_copied = job.limits.get(Limit::Value).saturating_add(CALL_OVERHEAD_BYTES);
        let mut store = Store::new(&self.machine.engine, State::new(job, self.source.clone(), host, &self.machine));
        store.set_hostcall_fuel(most_copied.try_into().unwrap_or(usize::MAX));
        store.set_max_component_handles(MOST_HANDLES);
        store.limiter(|state| &mut state.growth);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|mut store| store.data_mut().meter.interrupt());
        store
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

    async fn run(&self, mut job: Job, host: Arc<dyn Host>) -> Exit {
        let mut store;
        let ended = match &self.entry {
            Entry::Nodes { run, .. } => {
                job.attached = false;
                let params = (job.node_type.to_string(), mem::take(&mut job.input.0));
                store = self.store(job, host);
                let outcome = self.call::<_, (Outcome,)>(&mut store, run, params).await;
                outcome.map(|(outcome,)| outcome.into())
            }
            Entry::Command { run } => {
                store = self.store(job, host);
                self.run_command(&mut store, run).await
            }
        };
        ending::finish(store.data_mut(), ended).await
    }
}
