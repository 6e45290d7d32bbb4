//! Shows the fleet and its backlog.

use std::{collections::BTreeMap, sync::Arc};

use plane_graph::Failure;
use plane_store::{Backlog, Member, MemberRow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Runtime,
    api::{Caller, Request, Role},
    fleet::SharedStore,
    views::Stamp,
};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ListWorkers;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Roster {
    /// The database, without its password.
    pub store: String,
    /// The queue of the runs that stay on the machine that answers.
    pub machine: String,
    pub workers: Vec<WorkerRow>,
    pub queues: Vec<QueueRow>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct WorkerRow {
    pub name: String,
    pub machine: String,
    pub queues: Vec<String>,
    /// How many runs it owns, and how many it has at work at most.
    pub runs: u64,
    pub concurrency: usize,
    pub since: Stamp,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct QueueRow {
    pub name: String,
    /// Runs that wait only for a worker.
    pub ready: u64,
    /// Runs that wait for a timer.
    pub sleeping: u64,
    /// How many processes serve it.
    pub workers: usize,
}

impl Request for ListWorkers {
    const NAME: &str = "list-workers";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Roster;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Roster, Failure> {
        let (Some(fleet), Some(store)) = (runtime.engine.fleet(), runtime.home.shared_store()) else {
            return Err(SharedStore::lacking("the store is this machine's own, so it has no workers"));
        };
        let (members, backlog) = tokio::try_join!(fleet.members(), fleet.backlog())?;
        let mut waiting =
            BTreeMap::from_iter(members.iter().flat_map(|row| &row.member.queues).map(|name| (name, (0, 0))));
        waiting.extend(backlog.iter().map(|Backlog { queue, ready, timed }| (queue, (*ready, *timed))));
        let queues = Vec::from_iter(waiting.into_iter().map(|(name, (ready, sleeping))| {
            let workers = members.iter().filter(|row| row.member.machine == *name || row.member.queues.contains(name));
            QueueRow { name: name.clone(), ready, sleeping, workers: workers.count() }
        }));
        let row = |MemberRow { member: Member { name, machine, queues, most, .. }, joined, runs }| {
            (!queues.is_empty()).then_some(WorkerRow {
                name,
                machine,
                queues,
                runs,
                concurrency: most,
                since: Stamp(joined),
            })
        };
        let workers = members.into_iter().filter_map(row).collect();
        Ok(Roster { store: store.to_string(), machine: fleet.member().machine.clone(), workers, queues })
    }
}

/// Whether anything takes the runs of this queue.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct IsServed(pub String);

impl Request for IsServed {
    const NAME: &str = "is-served";
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = bool;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<bool, Failure> {
        runtime.is_served(&self.0).await
    }
}
