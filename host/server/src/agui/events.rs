//! What a run does, as AG-UI's events.
//!
//! Invariant: every step and message that a stream opens is closed before it ends, as clients demand.

use std::collections::BTreeMap;

use plane_graph::{Failure, Json, NodeId, RunId, Seq, call::Progress, fold::RunStatus};
use serde_json::{Value, json};

use super::Interrupt;
use crate::{
    api::{Happening, Standing},
    callers::{Question, explain},
    views::{LogLine, Source},
};

/// Where front ends look for A2UI.
const SURFACE: &str = "a2ui-surface";
const OPERATIONS: &str = "a2ui_operations";

pub(super) struct Translator {
    pub events: Vec<Value>,
    thread: String,
    /// The client's id for this request. It begins the id of each message, since a client appends
    /// to a message that it knows.
    turn: String,
    run: RunId,
    state: Value,
    steps: BTreeMap<NodeId, String>,
    /// The message that answers each open call to a model: its id, and its text so far.
    writing: BTreeMap<Seq, (String, String)>,
    messages: u64,
    last_said: Option<String>,
}

impl Translator {
    /// `state` is the client's, which is kept beside the key `plane`.
    pub fn new(thread: String, turn: String, run: RunId, state: Value) -> Self {
        let started = json!({ "type": "RUN_STARTED", "threadId": thread, "runId": turn, "protocolVersion": "1.0" });
        let mut state = if state.is_object() { state } else { json!({}) };
        state["plane"] = json!({ "run": run, "status": RunStatus::Running });
        let events = vec![started, json!({ "type": "STATE_SNAPSHOT", "snapshot": state })];
        let (steps, writing) = Default::default();
        Self { events, thread, turn, run, state, steps, writing, messages: 0, last_said: None }
    }

    pub fn hear(&mut self, happening: Happening) {
        match happening {
            Happening::Attached => {}
            Happening::Began { node, name } => {
                let name = format!("{name} #{node}");
                if self.steps.insert(node, name.clone()).is_none() {
                    self.events.push(json!({ "type": "STEP_STARTED", "stepName": name }));
                }
            }
            Happening::Ended(node) => self.end_step(node),
            Happening::Line(line) => self.line(line),
            Happening::Progress(Progress { done, total, text }) => {
                self.set("progress", json!({ "done": done, "total": total, "text": text }));
            }
            Happening::Text { call, text, last } => self.write(call, &text, last),
            Happening::ToolUsed { call, tool, arguments } => {
                let id = format!("{}.{call}", self.run);
                self.events.extend([
                    json!({ "type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": tool }),
                    json!({ "type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": arguments.0 }),
                    json!({ "type": "TOOL_CALL_END", "toolCallId": id }),
                ]);
            }
            Happening::ToolAnswered { call, text } => {
                let (call, id) = (format!("{}.{call}", self.run), self.new_id());
                let result =
                    json!({ "type": "TOOL_CALL_RESULT", "messageId": id, "toolCallId": call, "content": text });
                self.events.push(result);
            }
            Happening::Stands(now) => self.snapshot(&now),
        }
    }

    pub fn halt(&mut self, standing: Standing) {
        let result = standing.result.as_ref().and_then(|it| it.as_ref().ok()?.parse().ok()).filter(|it| !it.is_null());
        self.close();
        // A chat shows only messages.
        match &result {
            Some(Value::String(text)) if self.last_said.as_ref() != Some(text) => self.write(standing.next, text, true),
            Some(data) if !data.is_string() && self.last_said.is_none() => {
                self.write(standing.next, &format!("{data:#}"), true)
            }
            _ => {}
        }
        self.snapshot(&standing);
        let outcome = match &standing.result {
            Some(_) if standing.status == RunStatus::Cancelled => json!({ "type": "cancelled" }),
            Some(Err(failure)) => return self.fail(failure),
            Some(Ok(_)) => json!({ "type": "success" }),
            None => {
                let interrupts = Vec::from_iter(standing.questions().map(|question| interrupt(&standing, question)));
                json!({ "type": "interrupt", "interrupts": interrupts })
            }
        };
        let mut last =
            json!({ "type": "RUN_FINISHED", "threadId": self.thread, "runId": self.turn, "outcome": outcome });
        if let Some(result) = result {
            last["result"] = result;
        }
        self.events.push(last);
    }

    pub fn fail(&mut self, failure: &Failure) {
        self.close();
        self.events.push(json!({ "type": "RUN_ERROR", "message": explain(failure), "code": failure.kind }));
    }

    fn close(&mut self) {
        Vec::from_iter(self.writing.keys().copied()).into_iter().for_each(|call| self.write(call, "", true));
        Vec::from_iter(self.steps.keys().rev().copied()).into_iter().for_each(|node| self.end_step(node));
    }

    fn end_step(&mut self, node: NodeId) {
        self.events.extend(self.steps.remove(&node).map(|name| json!({ "type": "STEP_FINISHED", "stepName": name })));
    }

    fn new_id(&mut self) -> String {
        self.messages += 1;
        format!("{}-{}", self.turn, self.messages)
    }

    fn write(&mut self, call: Seq, text: &str, last: bool) {
        if !text.is_empty() {
            let (id, so_far) = self.writing.remove(&call).unwrap_or_else(|| {
                let id = self.new_id();
                self.events.push(json!({ "type": "TEXT_MESSAGE_START", "messageId": id, "role": "assistant" }));
                (id, String::new())
            });
            self.events.push(json!({ "type": "TEXT_MESSAGE_CONTENT", "messageId": id, "delta": text }));
            self.writing.insert(call, (id, so_far + text));
        }
        if last && let Some((id, whole)) = self.writing.remove(&call) {
            self.events.push(json!({ "type": "TEXT_MESSAGE_END", "messageId": id }));
            self.last_said = Some(whole);
        }
    }

    fn line(&mut self, LogLine { source, node, name, text, .. }: LogLine) {
        if source != Source::Ui {
            let value = json!({ "node": name, "level": source, "text": text });
            return self.events.push(json!({ "type": "CUSTOM", "name": "plane.log", "value": value }));
        }
        let Ok(message) = Json(text).parse() else { return };
        let surface = message.as_object().into_iter().flatten().find_map(|(_, body)| body["surfaceId"].as_str());
        let Some(id) = surface.map(|surface| format!("{}-{node}-{surface}", self.run)) else {
            return self.events.push(json!({ "type": "CUSTOM", "name": "plane.ui", "value": message }));
        };
        let mut event = json!({ "messageId": id, "activityType": SURFACE });
        if message.get("createSurface").is_some() {
            (event["type"], event["content"]) = ("ACTIVITY_SNAPSHOT".into(), json!({ OPERATIONS: [message] }));
        } else {
            let added = json!({ "op": "add", "path": format!("/{OPERATIONS}/-"), "value": message });
            (event["type"], event["patch"]) = ("ACTIVITY_DELTA".into(), json!([added]));
        }
        self.events.push(event);
    }

    fn set(&mut self, key: &str, value: Value) {
        let change = json!({ "op": "add", "path": format!("/plane/{key}"), "value": value });
        self.events.push(json!({ "type": "STATE_DELTA", "delta": [change] }));
        self.state["plane"][key] = value;
    }

    fn snapshot(&mut self, now: &Standing) {
        let state = &mut self.state["plane"];
        (state["status"], state["waitsFor"]) = (json!(now.status), now.waits().into());
        (state["nodes"], state["endedNodes"]) = (now.nodes.into(), now.ended_nodes.into());
        self.events.push(json!({ "type": "STATE_SNAPSHOT", "snapshot": self.state }));
    }
}

fn interrupt(standing: &Standing, question: Question) -> Value {
    let id = Interrupt { at: standing.bookmark(), question: question.id }.to_string();
    let mut interrupt = json!({ "id": id, "reason": "input_required", "message": question.prompt });
    if question.schema.is_object() {
        interrupt["responseSchema"] = question.schema;
    }
    if let Some(deadline) = question.deadline {
        interrupt["expiresAt"] = json!(deadline);
    }
    interrupt
}
