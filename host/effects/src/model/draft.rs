//! A reply while it arrives, and the checks that make it an answer.
//!
//! Invariant: a reply that is unfinished, refused or unlike its schema is a failure, never an answer.

use plane_graph::{
    Digest, Failure, Json,
    model::{Completion, Message, Role, Stop, ToolProposal, Usage},
    schema::Schema,
    text::shorten,
};
use serde_json::{Value, json};

use super::{
    prompt::{ANSWER_TOOL, Prompt, WRAPPER_KEY, sendable},
    setback::{Remedy, Setback},
};

/// Of tool calls, and of blocks of reasoning.
const MOST_PARTS: usize = 1024;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Draft {
    pub text: String,
    pub calls: Vec<Call>,
    /// What the provider wants back, each part with its place in the reply.
    pub opaque: Vec<(u64, Value)>,
    pub refusal: String,
    pub ending: Option<Ending>,
    /// The provider has said that nothing follows.
    pub is_closed: bool,
    pub model: Option<String>,
    /// With the provider's own words for it.
    pub usage: Option<(Usage, Value)>,
    /// As much of those words as has come.
    pub early_usage: Value,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Call {
    pub index: u64,
    pub id: String,
    pub name: String,
    pub arguments: String,
}

#[derive(Debug, PartialEq)]
pub(super) enum Ending {
    Whole,
    Length,
    /// With the provider's reason.
    Refused(String),
    Broken(String),
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// Adds to a string that may not be there yet.
pub(super) fn append(to: &mut Value, more: &Value) {
    match to {
        Value::String(so_far) => so_far.push_str(text(more)),
        _ => *to = text(more).into(),
    }
}

impl Draft {
    pub fn call_at(&mut self, index: u64) -> Option<&mut Call> {
        self.calls.iter_mut().rfind(|call| call.index == index)
    }

    /// The object that is kept for the part at `index`.
    pub fn opaque_at(&mut self, index: u64) -> &mut Value {
        let position = self.opaque.iter().rposition(|(known, _)| *known == index).unwrap_or_else(|| {
            self.opaque.push((index, json!({})));
            self.opaque.len() - 1
        });
        &mut self.opaque[position].1
    }

    pub fn bytes_beside_text(&self) -> u64 {
        let reasoning = self.opaque.iter().filter_map(|(_, part)| part.as_object()).flat_map(|part| part.values());
        let arguments = self.calls.iter().map(|call| call.arguments.as_str());
        arguments.chain(reasoning.map(text)).map(|written| written.len() as u64).sum()
    }

    pub fn check_size(&self) -> Result<(), Setback> {
        match self.calls.len().max(self.opaque.len()) > MOST_PARTS {
            true => {
                Err(Setback::malformed(format_args!("it has more than {MOST_PARTS} tool calls or blocks of reasoning")))
            }
            false => Ok(()),
        }
    }

    /// `too_long` is the failure if the model ran out of tokens, and the node did not choose how many.
    pub fn finish(self, prompt: &Prompt, schema: Option<&Schema>, too_long: Failure) -> Result<Completion, Setback> {
        let Prompt { chat, model, .. } = *prompt;
        let is_as_asked = chat.max_tokens.is_some_and(|asked| u64::from(asked) == prompt.max_tokens);
        let stop = match self.ending {
            None => return Err(Setback::cut_off("it ended before the model had finished")),
            Some(Ending::Refused(why)) => return Err(refused(&why)),
            Some(_) if !self.refusal.is_empty() => return Err(refused(&self.refusal)),
            Some(Ending::Broken(why)) => return Err(Setback::malformed(format_args!("it stopped with `{why}`"))),
            Some(Ending::Length) if is_as_asked && schema.is_none() && self.calls.is_empty() => Stop::Length,
            Some(Ending::Length) => return Err(Remedy::None.of(too_long)),
            Some(Ending::Whole) => Stop::End,
        };
        let (mut said, mut answer, mut tool_calls) = (self.text, None, Vec::new());
        for (position, Call { id, name, arguments, .. }) in self.calls.into_iter().enumerate() {
            if name.is_empty() {
                return Err(Setback::malformed("a tool call has no name"));
            } else if name == ANSWER_TOOL && schema.is_some() {
                answer = Some(arguments);
                continue;
            }
            let offered = chat.tools.iter().find(|tool| sendable(&tool.name) == name);
            // It must differ from those of earlier turns, and be the same each time.
            let made_up = || format!("{:.9}", Digest::of(format!("{} {position}", chat.messages.len()).as_bytes()));
            tool_calls.push(ToolProposal {
                id: if id.is_empty() { made_up() } else { id },
                name: offered.map_or(name, |tool| tool.name.clone()),
                arguments: match arguments.trim() {
                    "" => json!({}),
                    written => serde_json::from_str(written).unwrap_or_else(|_| written.into()),
                },
            });
        }
        let value = match schema.filter(|_| tool_calls.is_empty()) {
            Some(schema) => Some(checked(answer.as_ref().unwrap_or(&said), prompt.is_wrapped, schema)?),
            None => None,
        };
        if let Some(value) = value.as_ref().filter(|_| answer.is_some() || prompt.is_wrapped) {
            said = value.to_string();
        }
        let stop = if tool_calls.is_empty() { stop } else { Stop::ToolCalls };
        let kept = Vec::from_iter(self.opaque.into_iter().map(|(_, part)| part));
        let opaque = (!kept.is_empty()).then(|| json!({ model.provider.name: kept }));
        Ok(Completion {
            message: Message { role: Role::Assistant, text: said, tool_calls, opaque, ..Message::default() },
            value,
            stop,
            provider: model.provider.name.into(),
            model: self.model.unwrap_or_else(|| model.name.clone()),
            usage: self.usage.map(|(usage, _)| usage),
        })
    }
}

fn refused(why: &str) -> Setback {
    Remedy::None.of(Failure::error(format!("it refused to answer: {}", shorten(why, 500))))
}

fn checked(written: &str, is_wrapped: bool, schema: &Schema) -> Result<Value, Setback> {
    let unfit = |why: String| {
        let failure = Failure::invalid(format!("its answer {}", shorten(&why, 500)));
        Remedy::None.of(Failure { data: Some(json!({ "text": written }).into()), ..failure })
    };
    // Models like to put JSON in a Markdown fence.
    let fenced = written.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let bare = fenced.map_or(written, |inside| inside.trim_start_matches("json"));
    let mut value: Value = serde_json::from_str(bare).map_err(|error| unfit(format!("is not JSON: {error}")))?;
    if let Some(inner) = value.get_mut(WRAPPER_KEY).filter(|_| is_wrapped) {
        value = inner.take();
    }
    schema.check(&Json(value.to_string())).map_err(|fault| unfit(format!("does not fit the schema: {fault}")))?;
    Ok(value)
}
