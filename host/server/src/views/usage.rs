//! What model calls have used, by run, node type and model.

use std::{collections::BTreeMap, sync::Arc};

use plane_engine::Log;
use plane_graph::{Failure, RunId, usage::Spend};
use plane_store::RunQuery;
use serde::{Deserialize, Serialize};

use super::{find_run, subject::outline};
use crate::{
    Runtime,
    api::{Caller, Request, Role},
};

#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Usage {
    /// One run, with its child runs. Without it, all that `query` finds count.
    pub run: Option<String>,
    pub query: RunQuery,
}

#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Account {
    pub total: Spend,
    /// Each list has the most tokens first. A child run has a row of its own.
    pub runs: Vec<Share>,
    /// Each is named `PLUGIN/NODE`.
    pub nodes: Vec<Share>,
    /// Each is named `PROVIDER/MODEL`.
    pub models: Vec<Share>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Share {
    pub name: String,
    pub usage: Spend,
}

impl Request for Usage {
    const NAME: &str = "usage";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Account;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Account, Failure> {
        let (engine, store) = (&runtime.engine, runtime.engine.store());
        let runs = match &self.run {
            Some(name) => family(runtime, find_run(engine, name).await?).await?,
            None => {
                let rows = store.runs(&RunQuery { include_cleared: true, ..self.query }).await?;
                rows.into_iter().filter(|row| row.summary.usage.is_some()).map(|row| row.id).collect()
            }
        };
        let (mut total, mut sums) = (Spend::default(), [const { BTreeMap::<String, Spend>::new() }; 3]);
        for run in runs {
            for outlay in outline(engine, Log::new(store.clone(), run).into(), true).await?.facts.outlays {
                total += outlay.spend;
                let names = [run.to_string(), format!("{}/{}", outlay.plugin, outlay.node), outlay.model.into()];
                sums.iter_mut().zip(names).for_each(|(sums, name)| *sums.entry(name).or_default() += outlay.spend);
            }
        }
        let [runs, nodes, models] = sums.map(|sums| {
            let mut shares = Vec::from_iter(sums.into_iter().map(|(name, usage)| Share { name, usage }));
            shares.sort_by_key(|it| std::cmp::Reverse(it.usage.input_tokens.saturating_add(it.usage.output_tokens)));
            shares
        });
        Ok(Account { total, runs, nodes, models })
    }
}

/// Those of `top` and its descendants that have called a model.
async fn family(runtime: &Runtime, top: RunId) -> Result<Vec<RunId>, Failure> {
    let store = runtime.engine.store();
    let since = store.indexed(top).await?.map(|indexed| indexed.summary.started);
    let later = store.runs(&RunQuery { since, include_cleared: true, ..RunQuery::default() }).await?;
    let parents = BTreeMap::from_iter(later.iter().filter_map(|row| Some((row.id, row.summary.parent?))));
    let is_family = |id: &RunId| std::iter::successors(Some(id), |id| parents.get(id)).any(|&id| id == top);
    Ok(later.iter().filter(|row| row.summary.usage.is_some()).map(|row| row.id).filter(is_family).collect())
}
