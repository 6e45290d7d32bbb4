//! Calls to language models, in one shape for every provider. Guests send and get these as JSON.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::shorten;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ModelCall {
    Chat(Box<Chat>),
    Embed(Embed),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ModelReply {
    Chat(Box<Completion>),
    Embed(Embeddings),
}

fn default_model() -> String {
    "default".into()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Chat {
    /// An operator's alias, or a provider's own name for a model.
    #[serde(default = "default_model")]
    pub model: String,
    pub messages: Vec<Message>,
    /// What the model may propose to call. The host calls none of them.
    pub tools: Vec<ToolOffer>,
    pub tool_choice: ToolChoice,
    /// A JSON Schema that a final answer must fit. It then comes as [`Completion::value`].
    pub schema: Option<Value>,
    pub max_tokens: Option<u32>,
    pub temperature: Option<f64>,
    pub stop: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    System,
    #[default]
    User,
    Assistant,
    /// The result of the call [`Message::tool_call_id`].
    Tool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Message {
    pub role: Role,
    pub text: String,
    pub images: Vec<Image>,
    pub tool_calls: Vec<ToolProposal>,
    pub tool_call_id: Option<String>,
    /// The tool failed, and `text` says why.
    pub is_error: bool,
    /// What the provider wants back with its own message, such as signed reasoning.
    pub opaque: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    pub base64: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolOffer {
    pub name: String,
    #[serde(default)]
    pub description: String,
    /// A JSON Schema.
    pub parameters: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ToolChoice {
    #[default]
    Auto,
    None,
    Required,
    Named(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolProposal {
    pub id: String,
    pub name: String,
    /// A string if the model wrote something that is not JSON.
    pub arguments: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    /// Ready to be added to the next request's messages.
    pub message: Message,
    /// The answer, checked against [`Chat::schema`].
    pub value: Option<Value>,
    pub stop: Stop,
    /// Who answered.
    pub provider: String,
    pub model: String,
    /// None if the provider did not say.
    pub usage: Option<Usage>,
}

/// Why the model stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stop {
    End,
    ToolCalls,
    /// It reached [`Chat::max_tokens`].
    Length,
}

/// `input_tokens` includes those read from and written to a cache, and `output_tokens` reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub reasoning_tokens: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Embed {
    #[serde(default = "default_model")]
    pub model: String,
    pub texts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Embeddings {
    /// One for each text, in order.
    pub vectors: Vec<Vec<f32>>,
    pub provider: String,
    pub model: String,
    pub usage: Option<Usage>,
}

impl ModelCall {
    pub fn model(&self) -> &str {
        match self {
            Self::Chat(chat) => &chat.model,
            Self::Embed(embed) => &embed.model,
        }
    }

    pub fn describe(&self) -> String {
        let verb = if matches!(self, Self::Chat(_)) { "ask" } else { "embed with" };
        format!("{verb} the model {}", shorten(self.model(), 200))
    }
}

impl ModelReply {
    /// What it says, without who said it, or the ids of its proposals.
    pub fn gist(&self) -> String {
        match self {
            Self::Chat(completion) => completion.message.gist(),
            Self::Embed(Embeddings { vectors, .. }) => format!("{} vectors", vectors.len()),
        }
    }

    /// The provider and its model.
    pub fn author(&self) -> (&str, &str) {
        match self {
            Self::Chat(completion) => (&completion.provider, &completion.model),
            Self::Embed(embeddings) => (&embeddings.provider, &embeddings.model),
        }
    }

    pub fn describe(&self) -> String {
        let (provider, model) = self.author();
        format!("{provider}/{model}: {}", self.gist())
    }
}

impl Message {
    /// Its text, and then the tools that it proposes to call.
    pub fn gist(&self) -> String {
        let calls = self.tool_calls.iter().map(|call| format!("{}({})", call.name, call.arguments));
        Vec::from_iter(Some(self.text.clone()).filter(|text| !text.is_empty()).into_iter().chain(calls)).join(" ")
    }
}
