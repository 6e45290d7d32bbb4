//! Stand-ins for models.

use plane_graph::{
    Failure,
    effect::EffectReply,
    model::{Completion, Embeddings, Message, ModelCall, ModelReply, Role, Stop, ToolProposal, Usage},
    text::shorten,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::present;

/// `docs/testing.md` explains the fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Saying {
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    to: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ToolProposal>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    value: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stop: Option<Stop>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    vectors: Vec<Vec<f32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    repeat: bool,
}

/// The last message, or the texts to embed.
fn last_said(call: &ModelCall) -> String {
    match call {
        ModelCall::Chat(chat) => chat.messages.last().map(|message| message.text.clone()).unwrap_or_default(),
        ModelCall::Embed(embed) => embed.texts.join("\n"),
    }
}

impl Saying {
    /// None if the reply is of another kind.
    pub fn of(call: &ModelCall, reply: EffectReply) -> Option<Self> {
        let asked = Self { model: Some(call.model().into()), to: last_said(call), ..Self::default() };
        let reply = match reply {
            EffectReply::Model(reply) => reply,
            EffectReply::Failed(failure) => return Some(Self { error: Some(failure.message), ..asked }),
            _ => return None,
        };
        let by = Some(<[&str; 2]>::from(reply.author()).join("/"));
        Some(match reply {
            ModelReply::Embed(Embeddings { vectors, usage, .. }) => Self { vectors, usage, by, ..asked },
            ModelReply::Chat(completion) => {
                let Completion { message: Message { text, tool_calls, .. }, value, stop, usage, .. } = *completion;
                Self { text, tool_calls, value, stop: (stop == Stop::Length).then_some(stop), usage, by, ..asked }
            }
        })
    }

    pub fn model(&self) -> &str {
        self.model.as_deref().unwrap_or("default")
    }

    /// Takes the first of `unused` that fits. One for exactly this message comes before the others.
    pub fn answer(unused: &mut Vec<Self>, call: &ModelCall) -> Result<EffectReply, Failure> {
        let last = last_said(call);
        let find = |fits: fn(&str, &str) -> bool| {
            unused.iter().position(|it| it.model() == call.model() && fits(&last, &it.to))
        };
        let index = find(|last, to| last == to).or_else(|| find(|last, to| last.contains(to))).ok_or_else(|| {
            Failure::error(format!("no stand-in is left to {}: {:?}", call.describe(), shorten(&last, 300))).hint(
                format!(r#"if it is right, add {{"model": {}, "text": …}} to "models""#, Value::from(call.model())),
            )
        })?;
        let saying = if unused[index].repeat { unused[index].clone() } else { unused.remove(index) };
        saying.reply_to(call)
    }

    fn reply_to(self, call: &ModelCall) -> Result<EffectReply, Failure> {
        let Self { mut text, tool_calls, value, stop, vectors, by, usage, error, .. } = self;
        if let Some(message) = error {
            return Ok(EffectReply::Failed(Failure::error(message)));
        }
        let (provider, model) = by.as_deref().and_then(|by| by.split_once('/')).unwrap_or(("case", call.model()));
        let (provider, model) = (provider.into(), model.into());
        let ModelCall::Chat(chat) = call else {
            return Ok(EffectReply::Model(ModelReply::Embed(Embeddings { vectors, provider, model, usage })));
        };
        if let Some(schema) = chat.schema.as_ref().filter(|_| tool_calls.is_empty()) {
            let given = value.as_ref().ok_or_else(|| Failure::error(r#"a model's stand-in needs a "value" here"#))?;
            let checked = jsonschema::validator_for(schema).map_err(|error| error.to_string());
            let checked = checked.and_then(|schema| schema.validate(given).map_err(|error| error.to_string()));
            checked.map_err(|why| Failure::error(format!("a model's stand-in does not fit the schema: {why}")))?;
            if text.is_empty() {
                text = given.to_string();
            }
        }
        let stop = stop.unwrap_or(if tool_calls.is_empty() { Stop::End } else { Stop::ToolCalls });
        let message = Message { role: Role::Assistant, text, tool_calls, ..Message::default() };
        Ok(EffectReply::Model(ModelReply::Chat(Completion { message, value, stop, provider, model, usage }.into())))
    }
}
