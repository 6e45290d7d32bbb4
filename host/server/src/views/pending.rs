//! What waits for a person.

use std::sync::Arc;

use plane_engine::{Outline, PendingId};
use plane_graph::{
    Failure, NodeId, RunId, Seq, call, effect::Effect, event::PendingKind, file::FileCall, fold::Pending,
    http::HttpCall,
};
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

impl PendingItem {
    /// Every byte of the request, as lines that are not yet safe to show.
    pub fn request_lines(&self) -> Vec<String> {
        let mut text = self.summary.clone().into_bytes();
        let mut add = |parts: &[&[u8]]| text.extend(parts.concat());
        match &self.request {
            Some(call::Request::Effect(Effect::Http(HttpCall::Send(request)))) => {
                request.headers.iter().for_each(|(name, value)| add(&[b"\n", name.as_bytes(), b": ", value]));
                if !request.body.is_empty() {
                    add(&[b"\n\n", &request.body]);
                }
            }
            Some(call::Request::Effect(Effect::File(FileCall::Write { data, .. }))) => add(&[b"\n\n", data]),
            Some(call::Request::Effect(Effect::Http(_) | Effect::File(_) | Effect::Stdin | Effect::Config)) => {}
            Some(call::Request::Effect(effect)) => {
                add(&[b"\n", &serde_json::to_vec_pretty(effect).unwrap_or_default()])
            }
            Some(call::Request::Ask { form: Some(form), .. }) => add(&[b"\nform: ", form.0.as_bytes()]),
            _ => {}
        }
        let readable = |line: &[u8]| {
            line.utf8_chunks().map(|it| format!("{}{}", it.valid(), it.invalid().escape_ascii())).collect()
        };
        text.split(|&byte| byte == b'\n').map(readable).collect()
    }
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
        items.sort_by_key(|item| item.asked.0);
        Ok(items)
    }
}

pub(crate) async fn of(outline: &Outline, most: usize) -> Result<Vec<PendingItem>, Failure> {
    let mut items = Vec::new();
    for pending in outline.facts.pending.iter().take(most) {
        items.push(item(outline, pending).await?);
    }
    Ok(items)
}

pub(super) async fn item(outline: &Outline, &(call, pending): &(Seq, Pending)) -> Result<PendingItem, Failure> {
    let Outline { shape, log, .. } = outline;
    let (detail, request) = (outline.detail(pending.node).await?, log.kept(call).await?);
    Ok(PendingItem {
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
    })
}
