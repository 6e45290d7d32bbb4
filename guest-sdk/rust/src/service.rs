//! What the calls to models, tools, agents, programs and mail share: JSON in, and JSON out.

use serde::de::DeserializeOwned;

use crate::{Failure, Result, bindings::types, input::decode};

pub(crate) fn read<T: DeserializeOwned>(reply: Result<String, types::Failure>) -> Result<T> {
    decode(&reply.map_err(Failure::lift)?, "the host's reply")
}

/// `what` names the value for the failure.
pub(crate) fn convert<T: DeserializeOwned>(value: &serde_json::Value, what: &str) -> Result<T> {
    T::deserialize(value).map_err(|error| Failure::invalid(format!("{what} does not fit its type: {error}")))
}
