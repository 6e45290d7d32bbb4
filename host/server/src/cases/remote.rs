//! Stand-ins for tools and agents.
//!
//! Invariant: one stands for all that lay between a node's call and the reply that the node saw: a
//! server's questions, and the wait for an agent's task.

use std::collections::{BTreeMap, HashMap, HashSet};

use plane_graph::{
    Failure,
    agent::{AgentAnswer, AgentCall, AgentMessage, AgentReply},
    effect::{EffectReply, Verdict},
    grants::{Grants, Service, ServiceGrant, Target},
    seam::Acted,
    text::shorten,
    tool::{Tool, ToolCall, ToolReply, ToolResult},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::difference;

/// `docs/tools.md` explains the fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Tools {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    listed: Vec<Tool>,
    calls: Vec<Use>,
    /// While a run is saved: the servers' questions, which are no part of the case.
    #[serde(skip)]
    pub asked: HashSet<String>,
}

/// `docs/remote-agents.md` explains the fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Agents {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    cards: BTreeMap<String, Value>,
    messages: Vec<Turn>,
    /// While a run is saved: the last message to each task, by the task's id.
    #[serde(skip)]
    awaited: HashMap<String, AgentMessage>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Use {
    tool: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    arguments: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    result: Option<ToolResult>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Turn {
    url: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    answer: Option<AgentAnswer>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

fn replied(error: Option<String>, reply: EffectReply) -> Acted {
    match error {
        Some(message) => Acted::Replied(EffectReply::Failed(Failure::error(message)), Verdict::NotApplied),
        None => Acted::Replied(reply, Verdict::Applied),
    }
}

fn unforeseen(call: String, details: Option<String>, list: &str) -> Failure {
    let details = details.map(|details| format!(": {}", shorten(&details, 300))).unwrap_or_default();
    Failure::error(format!("no stand-in is left to {call}{details}")).hint(format!("if it is right, add one to {list}"))
}

impl Tools {
    pub fn is_empty(&self) -> bool {
        self.listed.is_empty() && self.calls.is_empty()
    }

    /// They are granted, so that a step that narrows its grants is refused as it really would be.
    pub fn grants(&self) -> Result<Vec<ServiceGrant>, Failure> {
        let names = self.listed.iter().map(|tool| &tool.name).chain(self.calls.iter().map(|call| &call.tool));
        names.map(|name| ServiceGrant::parse(Service::Tool, name, false)).collect()
    }

    /// An error is a call that the case did not foresee. `all` are the case's grants, and `grants` the node's.
    pub fn answer(&mut self, call: &ToolCall, grants: &Grants, all: &Grants) -> Result<Acted, Failure> {
        let found = match call {
            ToolCall::List { server } => {
                let is_wanted = |tool: &&Tool| {
                    server.as_ref().is_none_or(|server| tool.name.starts_with(&format!("{server}/")))
                        && grants.service_access(Service::Tool, &tool.name).is_ok()
                };
                let tools = self.listed.iter().filter(is_wanted).cloned().collect();
                return Ok(replied(None, EffectReply::Tool(ToolReply::Listed(tools))));
            }
            ToolCall::Use { tool, .. }
                if let [Ok(_), Err(refusal)] = [all, grants].map(|it| it.service_access(Service::Tool, tool)) =>
            {
                return Ok(Acted::Failed(refusal));
            }
            ToolCall::Use { tool, arguments } => self.calls.iter().position(|it| {
                it.tool == *tool && it.arguments.as_ref().is_none_or(|it| difference(it, arguments).is_none())
            }),
            ToolCall::Answer(_) | ToolCall::Withdraw(_) => None,
        };
        let index = found.ok_or_else(|| unforeseen(call.describe(), call.details(), r#"the "calls" of "tools""#))?;
        let Use { result, error, .. } = self.calls.remove(index);
        Ok(replied(error, EffectReply::Tool(ToolReply::Used(result.unwrap_or_default()))))
    }

    /// A call that may have changed something, and was never made.
    pub fn unsent(&self) -> Option<String> {
        let only_reads = |name: &str| self.listed.iter().any(|tool| tool.name == name && tool.read_only);
        self.calls.iter().find(|call| !only_reads(&call.tool)).map(|call| format!("a call to the tool {}", call.tool))
    }

    pub fn note(&mut self, call: ToolCall, reply: EffectReply) {
        let (tool, arguments) = match (call, &reply) {
            (ToolCall::Use { tool, arguments }, _) => (tool, Some(arguments)),
            (ToolCall::Answer(answers), _) => (answers.tool, Some(answers.arguments)),
            (_, EffectReply::Tool(ToolReply::Listed(tools))) => {
                self.listed.retain(|known| tools.iter().all(|tool| tool.name != known.name));
                return self.listed.extend_from_slice(tools);
            }
            _ => return,
        };
        let (result, error) = match reply {
            EffectReply::Tool(ToolReply::Asks(inquiry)) => {
                return self.asked.extend(inquiry.questions.into_iter().map(|question| question.prompt));
            }
            EffectReply::Tool(ToolReply::Used(result)) => (Some(result), None),
            EffectReply::Failed(failure) => (None, Some(failure.message)),
            _ => return,
        };
        self.calls.push(Use { tool, arguments, result, error });
    }
}

impl Agents {
    pub fn is_empty(&self) -> bool {
        self.cards.is_empty() && self.messages.is_empty()
    }

    pub fn grants(&self) -> Result<Vec<ServiceGrant>, Failure> {
        let urls = self.cards.keys().chain(self.messages.iter().map(|message| &message.url));
        urls.map(|url| ServiceGrant::parse(Service::Agent, &Target::new("GET", url)?.origin.to_string(), false))
            .collect()
    }

    /// As [`Tools::answer`].
    pub fn answer(&mut self, call: &AgentCall, grants: &Grants, all: &Grants) -> Result<Acted, Failure> {
        let target = Target::new("POST", call.url())?;
        if let [Ok(_), Err(refusal)] = [all, grants].map(|it| it.agent_access(&target)) {
            return Ok(Acted::Failed(refusal));
        }
        let found = match call {
            AgentCall::Card { url } => self.cards.get(url).map(|card| (None, AgentReply::Card(card.clone()))),
            AgentCall::Send(sent) => {
                let fits = |it: &Turn| it.url == sent.url && it.text.as_ref().is_none_or(|text| *text == sent.text);
                let turn = self.messages.iter().position(fits).map(|index| self.messages.remove(index));
                turn.map(|turn| (turn.error, AgentReply::Answer(Box::new(turn.answer.unwrap_or_default()))))
            }
            AgentCall::Await(_) | AgentCall::Cancel(_) => Some((None, AgentReply::Cancelled)),
        };
        let (error, reply) = found.ok_or_else(|| unforeseen(call.describe(), call.details(), r#""agents""#))?;
        Ok(replied(error, EffectReply::Agent(reply)))
    }

    pub fn unsent(&self) -> Option<String> {
        self.messages.first().map(|message| format!("a message to the agent {}", message.url))
    }

    pub fn note(&mut self, call: AgentCall, reply: EffectReply) {
        let sent = match (call, &reply) {
            (AgentCall::Card { url }, EffectReply::Agent(AgentReply::Card(card))) => {
                self.cards.insert(url, card.clone());
                return;
            }
            (AgentCall::Send(sent), EffectReply::Agent(AgentReply::Working(task))) => {
                self.awaited.insert(task.id.clone(), *sent);
                return;
            }
            (AgentCall::Send(sent), _) => Some(*sent),
            (AgentCall::Await(task), _) => self.awaited.get(&task.id).cloned(),
            _ => None,
        };
        let (answer, error) = match reply {
            EffectReply::Agent(AgentReply::Answer(answer)) => (Some(*answer), None),
            EffectReply::Failed(failure) => (None, Some(failure.message)),
            _ => return,
        };
        self.messages.extend(sent.map(|sent| Turn { url: sent.url, text: Some(sent.text), answer, error }));
    }
}
