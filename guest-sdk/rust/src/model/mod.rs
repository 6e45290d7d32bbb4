//! Language models. The host checks the grant, holds the key, streams the text and records the reply.

mod chat;
mod message;

pub use chat::{Chat, Completion, Stop, Tool, ToolChoice, Usage};
pub use message::{Image, Message, Role, ToolCall};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Data, Result, bindings::model, service::read};

const DEFAULT: &str = "default";

/// Whether the node may use this model, for code that has another way if not.
pub fn is_granted(model: &str) -> Result<bool> {
    Ok(read::<Vec<String>>(model::granted())?.iter().any(|name| name == model || name == "*"))
}

/// The default model's answer.
pub fn prompt(text: impl Into<String>) -> Result<String> {
    chat([Message::user(text)]).text()
}

/// The default model's answer as a `T`, whose schema it is given.
pub fn extract<T: Data>(text: impl Into<String>) -> Result<T> {
    chat([Message::user(text)]).extract()
}

/// A conversation, to be given options and then sent.
pub fn chat(messages: impl IntoIterator<Item: Into<Message>>) -> Chat {
    Chat::new(DEFAULT, messages.into_iter().map(Into::into).collect())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Embeddings {
    /// One for each text, in order.
    pub vectors: Vec<Vec<f32>>,
    pub provider: String,
    pub model: String,
    /// None if the provider did not say.
    pub usage: Option<Usage>,
}

/// A vector for each text, from a model that makes embeddings.
pub fn embed(model: &str, texts: impl IntoIterator<Item: Into<String>>) -> Result<Embeddings> {
    let texts: Vec<String> = texts.into_iter().map(Into::into).collect();
    read(model::embed(&json!({ "model": model, "texts": texts }).to_string()))
}
