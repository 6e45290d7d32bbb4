//! A request to a model, and its reply.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::Message;
use crate::{
    Data, Failure, FailureKind, Result,
    bindings::model,
    describe::input_schema,
    input::encode,
    service::{convert, read},
};

/// What a model may propose to call. Calling it is up to the node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub parameters: Value,
}

impl Tool {
    /// A tool whose arguments are the struct `T`, and whose description is that struct's.
    pub fn of<T: Data>(name: impl Into<String>) -> Self {
        let parameters = input_schema::<T>();
        Self { name: name.into(), description: parameters["description"].as_str().unwrap_or("").into(), parameters }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ToolChoice {
    #[default]
    Auto,
    None,
    Required,
    Named(String),
}

#[derive(Clone, Debug, Default, Serialize)]
#[must_use = "a chat does nothing until `.send()`, `.text()` or `.extract()`"]
pub struct Chat {
    model: String,
    messages: Vec<Message>,
    tools: Vec<Tool>,
    tool_choice: ToolChoice,
    schema: Option<Value>,
    max_tokens: Option<u32>,
    temperature: Option<f64>,
    stop: Vec<String>,
}

impl Chat {
    pub(super) fn new(model: &str, messages: Vec<Message>) -> Self {
        Self { model: model.into(), messages, ..Self::default() }
    }

    /// An operator's alias, or a provider's own name for a model.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: model.into(), ..self }
    }

    /// Puts instructions before the messages.
    pub fn system(mut self, text: impl Into<String>) -> Self {
        self.messages.insert(0, Message::system(text));
        self
    }

    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.tools.extend(tools);
        self
    }

    pub fn tool_choice(self, tool_choice: ToolChoice) -> Self {
        Self { tool_choice, ..self }
    }

    /// Has a final answer fit the schema of `T`. [`Completion::parse`] then gives it.
    pub fn output<T: Data>(self) -> Self {
        self.schema(input_schema::<T>())
    }

    /// As [`Self::output`], for a JSON Schema.
    pub fn schema(self, schema: Value) -> Self {
        Self { schema: Some(schema), ..self }
    }

    pub fn max_tokens(self, most: u32) -> Self {
        Self { max_tokens: Some(most), ..self }
    }

    pub fn temperature(self, temperature: f64) -> Self {
        Self { temperature: Some(temperature), ..self }
    }

    /// Ends the answer before this text.
    pub fn stop_at(mut self, text: impl Into<String>) -> Self {
        self.stop.push(text.into());
        self
    }

    pub fn send(self) -> Result<Completion> {
        read(model::chat(&encode(&self)?))
    }

    /// As [`Completion::text`].
    pub fn text(self) -> Result<String> {
        self.send()?.text()
    }

    /// The answer as a `T`.
    pub fn extract<T: Data>(self) -> Result<T> {
        self.output::<T>().send()?.parse()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Completion {
    /// Ready to be added to the next request's messages.
    pub message: Message,
    /// The answer that [`Chat::output`] asked for.
    pub value: Option<Value>,
    pub stop: Stop,
    /// Who answered.
    pub provider: String,
    pub model: String,
    /// None if the provider did not say.
    pub usage: Option<Usage>,
}

impl Completion {
    /// Who answered, as `PROVIDER/MODEL`.
    pub fn author(&self) -> String {
        format!("{}/{}", self.provider, self.model)
    }

    /// The whole answer. One that was cut off is a failure of the kind `Limit`.
    pub fn text(self) -> Result<String> {
        if self.stop != Stop::Length {
            return Ok(self.message.text);
        }
        Err(Failure::untraced(FailureKind::Limit, "the model's answer was cut off")
            .with_hint("raise `max_tokens`, or ask for less")
            .with_data(json!({ "text": self.message.text })))
    }

    /// The answer that [`Chat::output`] asked for.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        convert(self.value.as_ref().unwrap_or(&Value::Null), "the model's answer")
    }
}

/// Why the model stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Stop {
    End,
    ToolCalls,
    /// It reached its most tokens.
    Length,
}

/// `input_tokens` includes those of a cache, and `output_tokens` reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub reasoning_tokens: u64,
}
