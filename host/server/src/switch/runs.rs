//! What `plane switch` reads from the runs' logs.

use std::{collections::BTreeMap, sync::Arc};

use plane_engine::History;
use plane_graph::{
    Digest, Failure, Json, NodeId, RunId, Seq,
    call::{self, Reply},
    effect::{Effect, EffectReply},
    event::{Event, Kind},
    model::{ModelCall, ModelReply},
    usage::{Consumed, Remarks, Spend},
};
use plane_store::RunQuery;
use plane_switch::replay::{
    Attempt,
    plugin::{CASE, IDENTITY},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Runtime,
    api::{Caller, Request},
};

/// Gives the JSON list of the attempts that a replay has finished.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ReadAttempts(pub RunId);

impl Request for ReadAttempts {
    const NAME: &str = "switch-attempts";
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Json;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Json, Failure> {
        let (history, mut attempts) = (runtime.engine.history(self.0).await?, Vec::new());
        for (node, id) in history.state.nodes.iter().zip((0..).map(NodeId)) {
            if node.plugin == 0
                && node.name == CASE
                && let Some(Ok(result)) = history.outcome(id).await?
                && let Ok(attempt) = serde_json::from_str(&result.0)
            {
                let spend = Spend::total(history.state.spending.of_node(id).map(|(_, spend)| spend));
                attempts.push(Attempt { spend, ..attempt });
            }
        }
        Ok(json!(attempts).into())
    }
}

/// Pushes every model call but those of replays, as named batches of JSON Lines in the shape that
/// `--jsonl` reads.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct RecordedCalls;

impl Request for RecordedCalls {
    const NAME: &str = "switch-calls";
    const REPEATABLE: bool = true;
    type Item = (String, String);
    type Reply = ();

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, Self::Item>) -> Result<(), Failure> {
        const BATCH_BYTES: usize = 2 << 20;
        let rows = runtime.engine.search(RunQuery { include_cleared: true, ..RunQuery::default() }, &[]).await?;
        for run in rows.into_iter().filter(|row| row.summary.usage.is_some()).map(|row| row.id) {
            let history = runtime.engine.history(run).await?;
            if history.state.plugins[0].digest == Digest::of(IDENTITY) {
                continue;
            }
            let (attempts, mut batch) = (attempts(&history).await?, None);
            for (index, attempt) in attempts.iter().enumerate() {
                let (_, text) =
                    batch.get_or_insert_with(|| (format!("run {run}, from event {}", attempt.0.seq), String::new()));
                text.extend(line(&history, attempt).await?.map(|line| format!("{line}\n")));
                if let Some(full) = batch.take_if(|(_, text)| text.len() > BATCH_BYTES || index + 1 == attempts.len()) {
                    caller.push(full).await?;
                }
            }
        }
        Ok(())
    }
}

/// A `Reserved` event, and its `Used` unless the attempt was lost or is under way.
type Attempted = (Arc<Event>, Option<Arc<Event>>);

async fn attempts(History { state, log }: &History) -> Result<Vec<Attempted>, Failure> {
    let (mut found, mut next) = (BTreeMap::<Seq, Attempted>::new(), 0);
    while next < state.len {
        let page = log.page(next).await?;
        next = page.last().map_or(state.len, |last| last.seq + 1);
        for event in page.into_iter().filter(|event| event.seq < state.len) {
            match &event.kind {
                Kind::Reserved(_) => _ = found.insert(event.seq, (event, None)),
                // What came before is a copy of the original's.
                Kind::Forked(_) => found.clear(),
                Kind::Used(reading) => _ = found.entry(reading.reserved).and_modify(|it| it.1 = Some(event.clone())),
                _ => {}
            }
        }
    }
    Ok(found.into_values().collect())
}

/// None for a request that was never served. Values that have been erased are left out.
async fn line(History { state, log }: &History, (reserved, used): &Attempted) -> Result<Option<Value>, Failure> {
    let (Kind::Reserved(reservation), Some(id)) = (&reserved.kind, reserved.node) else { return Ok(None) };
    let (node, (provider, model)) = (state.node(id), reservation.model.split_once('/').unwrap_or_default());
    let mut line = json!({
        "id": format!("plane-{}-event-{}", log.run(), reserved.seq),
        "timestamp": reserved.time.to_string(),
        "session": format!("{} {id}", log.run()),
        "workflow": format!("{}/{}", state.plugin(id).name, node.name),
        "provider": provider,
        "model": model,
        "request": match log.kept(reservation.call).await? {
            Some(call::Request::Effect(Effect::Model(ModelCall::Chat(chat)))) => json!(chat),
            _ => json!({ "messages": [] }),
        },
    });
    let Some((used, Kind::Used(reading))) = used.as_ref().map(|used| (used, &used.kind)) else { return Ok(Some(line)) };
    match reading.usage {
        Consumed::Nothing => return Ok(None),
        Consumed::Unknown => {}
        Consumed::Known(usage) => (line["usage"], line["cost"]) = (json!(usage), json!(reading.cost)),
    }
    line["latency_ms"] = json!(used.time.since(reserved.time).as_millis() as u64);
    let remarks: Option<Remarks> = if used.value.size() > 0 { log.kept_of(used).await? } else { None };
    match (remarks.and_then(|remarks| remarks.failure), node.entry(reservation.call).and_then(|entry| entry.answered)) {
        (Some(failure), _) => line["error"] = failure.into(),
        (None, Some(answered)) if log.event(answered).await?.value.size() > 0 => {
            if let Some(Reply::Effect(EffectReply::Model(ModelReply::Chat(completion)))) = log.kept(answered).await? {
                line["response"] = json!(completion.message);
            }
        }
        (None, _) => {}
    }
    Ok(Some(line))
}
