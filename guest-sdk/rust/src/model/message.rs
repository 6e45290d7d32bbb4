//! The messages of a conversation. They can pass between nodes, and leave out what is empty.

use base64::{Engine, prelude::BASE64_STANDARD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Result, service::convert};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    System,
    #[default]
    User,
    Assistant,
    Tool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Message {
    pub role: Role,
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// What the model proposes. Nothing has been called.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// The call that this answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    /// The tool failed, and `text` says why.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    /// What the provider wants back with its own message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Value>,
}

impl Message {
    fn new(role: Role, text: impl Into<String>) -> Self {
        Self { role, text: text.into(), ..Self::default() }
    }

    pub fn system(text: impl Into<String>) -> Self {
        Self::new(Role::System, text)
    }

    pub fn user(text: impl Into<String>) -> Self {
        Self::new(Role::User, text)
    }

    pub fn assistant(text: impl Into<String>) -> Self {
        Self::new(Role::Assistant, text)
    }

    /// Adds the bytes of an image, whose `media_type` is such as `image/png`.
    #[must_use]
    pub fn with_image(mut self, media_type: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        self.images.push(Image { media_type: media_type.into(), base64: BASE64_STANDARD.encode(bytes) });
        self
    }
}

impl From<&Self> for Message {
    fn from(message: &Self) -> Self {
        message.clone()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

/// A call that the model proposes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// A string if the model wrote something that is not JSON.
    pub arguments: Value,
}

impl ToolCall {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        convert(&self.arguments, &format!("what the model gave `{}`", self.name))
    }

    /// The message that gives the model this call's result.
    pub fn result(&self, text: impl Into<String>) -> Message {
        Message { tool_call_id: Some(self.id.clone()), ..Message::new(Role::Tool, text) }
    }

    /// The message that tells the model why this call failed.
    pub fn error(&self, text: impl Into<String>) -> Message {
        Message { is_error: true, ..self.result(text) }
    }
}
