//! Makes cases of chosen turns.

use std::collections::{BTreeMap, BTreeSet};

use plane_graph::{
    Failure,
    model::{Role, ToolChoice, ToolOffer, ToolProposal},
};
use rustc_hash::FxHashMap;
use serde_json::{Map, Value, json};

use super::{Baseline, Case, Coverage, Fixture, Request, Step, checks, conversation, pick::Turn};
use crate::{
    State,
    history::{History, Messages},
    map::Workflow,
    record::{Kind, Message, Record},
};

/// The runnings of tools, by session.
pub type Executions<'a> = FxHashMap<&'a str, Vec<&'a Record>>;

pub fn executions(history: &History) -> Executions<'_> {
    let mut all = Executions::default();
    for record in history.records.iter().filter(|record| record.kind == Kind::Tool) {
        all.entry(&record.session).or_default().push(record);
    }
    all
}

pub struct Builder<'a> {
    history: &'a History,
    executions: &'a Executions<'a>,
    workflow: &'a Workflow,
    messages: Messages<'a>,
}

impl<'a> Builder<'a> {
    pub fn new(state: &'a State, history: &'a History, executions: &'a Executions, workflow: &'a Workflow) -> Self {
        Self { history, executions, workflow, messages: Messages::new(state) }
    }

    pub fn cases(&mut self, turns: &[(Coverage, Turn)]) -> Result<Vec<Case>, Failure> {
        let cases = turns.iter().filter_map(|(coverage, turn)| self.case(*coverage, turn).transpose());
        let mut cases = cases.collect::<Result<Vec<_>, _>>()?;
        self.complete_tools(&mut cases);
        Ok(cases)
    }

    /// All that was said up to the turn's end. Its last whole request has most of it.
    fn transcript(&mut self, turn: &Turn) -> Result<Vec<Message>, Failure> {
        let whole = turn.calls.iter().rposition(|call| call.content.request.is_some_and(|link| link.turn.is_some()));
        let mut said = Vec::new();
        for call in &turn.calls[whole.unwrap_or(0)..] {
            said.extend(self.messages.request(call)?);
            said.extend(self.messages.reply(call)?);
        }
        Ok(said)
    }

    /// None if the user's message had no text.
    fn case(&mut self, coverage: Coverage, turn: &Turn) -> Result<Option<Case>, Failure> {
        let (first, app) = (turn.calls[0], &self.history.app);
        let declared = turn.group.declared.as_ref().and_then(|name| app.workflows.get(name));
        let mut said = self.transcript(turn)?;
        let mut unsent =
            BTreeSet::from_iter(said.iter().filter(|it| it.role != Role::Assistant).flat_map(|it| it.omitted.clone()));
        let mut system = self.messages.prompt(first)?;
        if let Some(given) =
            self.workflow.system_prompt.as_ref().or(declared.map(|it| &it.system_prompt).filter(|_| system.is_empty()))
        {
            system.clone_from(given);
        }
        let opening = said.iter().rposition(Message::opens_turn).unwrap_or(0);
        let asked = opening + said[opening..].iter().take_while(|it| it.role != Role::Assistant).count();
        let (rest, has_text) = (said.split_off(asked), said[opening..].iter().any(|it| !it.text.is_empty()));
        let (messages, rest) = (conversation::tidy(said, &mut system), conversation::tidy(rest, &mut String::new()));
        if !has_text || messages.last().is_none_or(|last| last.role != Role::User) {
            return Ok(None);
        }

        let mut tools = self.messages.tools(first)?;
        if tools.is_empty() {
            tools.extend(declared.iter().flat_map(|it| &it.tools).filter_map(|name| app.tools.get(name).cloned()));
        }
        unsent.extend(
            tools.extract_if(.., |tool| tool.parameters.is_null()).map(|tool| format!("built-in tool {}", tool.name)),
        );
        let mut request = Request { system, messages: conversation::answer_all(messages), tools, ..Request::default() };
        let mut settings = first.settings.clone();
        if let Some(format) = declared.and_then(|it| it.response_format.clone()) {
            settings.entry("response_format").or_insert(format);
        }
        unsent.extend(
            settings.iter().filter(|(name, value)| request.set(name, value).is_none()).map(|(name, _)| name.clone()),
        );

        let error = turn.calls.iter().find_map(|call| call.error.clone());
        let mut case = Case {
            id: format!("{}-{:012x}", self.workflow.id, first.id.0 >> 16),
            workflow: self.workflow.id.clone(),
            coverage,
            origin: format!("{}, {}", first.file, first.position),
            fidelity: first.fidelity,
            unsent: unsent.into_iter().collect(),
            request,
            fixtures: self.fixtures(&rest, first)?,
            baseline: Baseline { model: first.model.clone(), error, steps: self.steps(&rest, turn) },
            ..Case::default()
        };
        case.checks = checks::propose(&case);
        Ok(Some(case))
    }

    /// A trace may lack the turn's first calls, so steps and calls are paired from the end.
    fn steps(&self, said: &[Message], turn: &Turn) -> Vec<Step> {
        let replies = said.iter().filter(|message| message.role == Role::Assistant);
        let mut steps = Vec::from_iter(replies.map(|it| Step {
            text: it.text.clone(),
            tool_calls: it.tool_calls.clone(),
            ..Step::default()
        }));
        for (step, call) in
            steps.iter_mut().rev().zip(turn.calls.iter().rev().filter(|call| !call.content.reply.is_empty()))
        {
            (step.usage, step.latency_ms) = (call.usage, call.latency_ms);
            step.cost = call.cost.or_else(|| self.history.app.cost(call.model.as_ref()?, &call.usage));
        }
        steps
    }

    fn fixtures(&mut self, said: &[Message], first: &Record) -> Result<Vec<Fixture>, Failure> {
        let fixture = |call: &ToolProposal, result: &Message| Fixture {
            tool: call.name.clone(),
            arguments: call.arguments.clone(),
            result: result.text.clone().into(),
            is_error: result.is_error,
        };
        let mut fixtures = Vec::new();
        for call in said.iter().flat_map(|message| &message.tool_calls) {
            if let Some(result) = said.iter().find(|message| message.tool_call_id.as_ref() == Some(&call.id)) {
                fixtures.push(fixture(call, result));
                continue;
            }
            let executions = self.executions.get(&*first.session).into_iter().flatten();
            for execution in executions.filter(|execution| execution.tool_calls.contains(&call.name)) {
                if let [asked, result] = &self.messages.reply(execution)?[..]
                    && asked.tool_calls.iter().any(|ran| ran.arguments == call.arguments)
                {
                    fixtures.push(fixture(call, result));
                    break;
                }
            }
        }
        Ok(fixtures)
    }

    /// Offers each tool that a case calls. Where no offer was recorded, it offers all of the workflow's.
    fn complete_tools(&self, cases: &mut [Case]) {
        let calls_of = |case: &Case| {
            let earlier = case.request.messages.iter().flat_map(|message| &message.tool_calls);
            Vec::from_iter(earlier.chain(super::tool_calls(&case.baseline.steps)).cloned())
        };
        let mut seen = BTreeMap::<String, Map<String, Value>>::new();
        for call in cases.iter().flat_map(calls_of) {
            let properties = seen.entry(call.name).or_default();
            properties.extend(
                call.arguments.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), shape(value))),
            );
        }
        for case in cases {
            let mut names = BTreeSet::from_iter(calls_of(case).into_iter().map(|call| call.name));
            if case.request.tools.is_empty() {
                names.extend(self.workflow.tools.iter().cloned());
            }
            names.retain(|name| case.request.tools.iter().all(|tool| tool.name != *name));
            for name in names {
                let tool = self.history.app.tools.get(&name).cloned().unwrap_or_else(|| {
                    case.guessed_tools.push(name.clone());
                    let parameters =
                        json!({ "type": "object", "properties": seen.get(&name).cloned().unwrap_or_default() });
                    ToolOffer { name, description: String::new(), parameters }
                });
                case.request.tools.push(tool);
            }
        }
    }
}

/// The JSON Schema of the value's type.
pub fn shape(value: &Value) -> Value {
    match value {
        Value::Null => json!({}),
        Value::Bool(_) => json!({ "type": "boolean" }),
        Value::Number(_) => json!({ "type": "number" }),
        Value::String(_) => json!({ "type": "string" }),
        Value::Array(items) => json!({ "type": "array", "items": items.first().map_or(json!({}), shape) }),
        Value::Object(_) => json!({ "type": "object" }),
    }
}

impl Request {
    /// None if the setting cannot be sent.
    fn set(&mut self, name: &str, value: &Value) -> Option<()> {
        let number = || value.as_f64().or_else(|| value.as_str()?.parse().ok());
        match name {
            "temperature" => self.temperature = Some(number()?),
            "max_tokens" => self.max_tokens = Some(number().filter(|most| *most >= 1.0)? as u32),
            "stop" => {
                self.stop =
                    serde_json::from_value(if value.is_array() { value.clone() } else { json!([value]) }).ok()?
            }
            "response_format" if value["type"] == "text" => {}
            "response_format" => {
                let places = [&value["json_schema"]["schema"], &value["schema"]];
                let bare = value.get("properties").or(value.get("items")).map(|_| value);
                self.schema = Some(places.into_iter().find(|schema| schema.is_object()).or(bare)?.clone());
            }
            "tool_choice" => {
                let named =
                    [&value["function"]["name"], &value["name"], &value["named"]].into_iter().find_map(Value::as_str);
                self.tool_choice = match (named, value.as_str().or(value["type"].as_str())) {
                    (Some(name), _) => ToolChoice::Named(name.into()),
                    (_, Some("none")) => ToolChoice::None,
                    (_, Some("required" | "any")) => ToolChoice::Required,
                    _ => return None,
                };
            }
            _ => return None,
        }
        Some(())
    }
}
