//! What waits for a person.

use std::sync::Arc;

use plane_engine::{Outline, PendingId};
use plane_graph::{Failure, NodeId, RunId, call, event::PendingKind};
use plane_store::RunQuery;
use serde::{Deserialize, Serialize};

use super::{ERASED, Stamp, brief::label, events::describe_request, find_run};
use crate::{
    Runtime,
    api::{Caller, Request, Role},
};

/// Up to this many items, a run at work is asked about each rather than read afresh.
const FEW: u64 = 100;

/// The items of one run, or of all, oldest first.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ListPending {
    pub run: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct PendingItem {
    pub id: PendingId,
    pub run: RunId,
    pub kind: PendingKind,
    pub plugin: String,
    pub node: NodeId,
    pub name: String,
    pub label: Option<String>,
    pub asked: Stamp,
    pub deadline: Option<Stamp>,
    /// Why an effect is in doubt, or a secret missing.
    pub why: Option<String>,
    /// The request in a line.
    pub summary: String,
    /// Exactly what the node asked for. It holds placeholders in place of secrets. None if it was erased.
    #[schemars(with = "Option<plane_graph::Json>")]
    pub request: Option<call::Request>,
}

impl Request for ListPending {
    const NAME: &str = "pending";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Vec<PendingItem>;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Vec<PendingItem>, Failure> {
        let engine = &runtime.engine;
        let prefix = match &self.run {
            Some(run) => Some(find_run(engine, run).await?.to_string()),
            None => None,
        };
        let query = RunQuery { prefix, only_pending: true, include_cleared: true, ..RunQuery::default() };
        let mut items = Vec::new();
        for row in engine.store().runs(&query).await?.iter().rev() {
            items.extend(of(&engine.outline(row.id, row.summary.pending <= FEW).await?, usize::MAX).await?);
        }
        Ok(items)
    }
}

pub(crate) async fn of(outline: &Outline, most: usize) -> Result<Vec<PendingItem>, Failure> {
    let Outline { facts, shape, log, .. } = outline;
    let mut items = Vec::new();
    for &(call, pending) in facts.pending.iter().take(most) {
        let (detail, request) = (outline.detail(pending.node).await?, log.kept(call).await?);
        items.push(PendingItem {
            id: PendingId { run: log.run(), asked: pending.asked },
            run: log.run(),
            kind: pending.kind,
            plugin: outline.plugin(&detail)?.name.to_string(),
            node: pending.node,
            name: shape.name(pending.node).into(),
            label: label(log, &detail).await?,
            asked: Stamp(pending.asked_at),
            deadline: pending.deadline.map(Stamp),
            why: log.kept(pending.asked).await?,
            summary: request.as_ref().map_or_else(|| ERASED.into(), describe_request),
            request,
        });
    }
    Ok(items)
}
