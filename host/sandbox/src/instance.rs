//! One sandbox of a plugin that offers nodes, which may be started before its node is known.

use std::sync::Arc;

use plane_graph::limits::Limit;
use wasmtime::{
    Result, Store,
    component::{ComponentExportIndex, InstancePre, TypedFunc},
};

use crate::{
    machine::{Machine, USUAL_TABLES},
    node::Outcome,
    state::{MOST_HANDLES, State},
};

/// What a call may carry beside a value of the largest size, such as names, headers and a label.
const CALL_OVERHEAD_BYTES: u64 = 1 << 20;

/// Takes the node type and its input.
type Run = TypedFunc<(String, String), (Outcome,)>;

pub fn store(machine: &Machine, state: State) -> Store<State> {
    let mut store = Store::new(&machine.engine, state);
    store.set_max_component_handles(MOST_HANDLES);
    store.limiter(|state| &mut state.growth);
    store.epoch_deadline_callback(|mut store| store.data_mut().meter.interrupt());
    fit_to_job(&mut store);
    store
}

fn fit_to_job(store: &mut Store<State>) {
    let most_copied = store.data().job.limits.get(Limit::Value).saturating_add(CALL_OVERHEAD_BYTES);
    store.set_hostcall_fuel(most_copied.try_into().unwrap_or(usize::MAX));
    store.set_epoch_deadline(1);
}

pub struct Recipe {
    linked: InstancePre<State>,
    run: ComponentExportIndex,
    /// It takes no more than a slot's share of the pool.
    is_modest: bool,
}

impl Recipe {
    pub fn new(linked: InstancePre<State>, run: ComponentExportIndex) -> Arc<Self> {
        let needs = linked.component().resources_required();
        let is_modest = needs.is_some_and(|needs| needs.num_memories <= 1 && needs.num_tables <= USUAL_TABLES);
        Arc::new(Self { linked, run, is_modest })
    }
}

pub struct Instance {
    pub store: Store<State>,
    pub recipe: Arc<Recipe>,
    started: Option<Started>,
}

struct Started {
    run: Run,
    /// Of the memories and tables that it began with.
    bytes: u64,
    has_imported: bool,
}

impl Instance {
    pub fn new(machine: &Machine, recipe: &Arc<Recipe>, state: State) -> Self {
        Self { store: store(machine, state), recipe: recipe.clone(), started: None }
    }

    /// Gives it to another job, and lets go of all that the last one held.
    pub fn assign(&mut self, state: State) {
        *self.store.data_mut() = state;
        fit_to_job(&mut self.store);
    }

    /// Starts it, or else charges its job for what starting it took.
    pub async fn start(&mut self) -> Result<Run> {
        if let Some(Started { run, bytes, .. }) = self.started {
            return self.store.data_mut().growth.0.grow(bytes).map(|()| run);
        }
        let instance = self.recipe.linked.instantiate_async(&mut self.store).await?;
        let run = instance.get_typed_func(&mut self.store, self.recipe.run)?;
        let State { growth, has_imported, .. } = self.store.data();
        self.started = Some(Started { run, bytes: growth.0.bytes(), has_imported: *has_imported });
        Ok(run)
    }

    /// Whether others like it can be kept in stock: having asked nothing, they all start alike.
    pub fn is_standard(&self) -> bool {
        self.recipe.is_modest && self.started.as_ref().is_some_and(|started| !started.has_imported)
    }
}
