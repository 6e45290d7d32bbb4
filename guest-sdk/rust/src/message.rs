//! Commands from people, and notifications from other runs.

use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use crate::{Failure, Result, bindings::wait, describe::CommandType, input::encode, report, wait::millis};

/// An enum with a variant for each command that a node takes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a set of commands",
    note = "put `#[plane::commands]` on the enum"
)]
pub trait Commands: Sized {
    #[doc(hidden)]
    fn describe() -> Vec<CommandType>;

    /// None if no variant has this name.
    #[doc(hidden)]
    fn decode(name: &str, body: &str) -> Result<Option<Self>>;

    #[doc(hidden)]
    fn encode(self) -> Result<(&'static str, String)>;
}

/// A command that has been received.
pub struct Message<C> {
    pub command: C,
    id: u64,
}

impl<C> Message<C> {
    /// Answers whoever sent the command. They stop waiting at the node's next `receive`.
    pub fn reply(&self, body: impl Serialize) -> Result {
        wait::reply(self.id, &encode(&body)?).map_err(Failure::lift)
    }
}

/// Waits for the next command. The node declares them with `#[plane::node(commands = C)]`.
pub fn receive<C: Commands>() -> Result<Message<C>> {
    Ok(take(None)?.expect("a wait without a deadline ends with a message"))
}

/// As [`receive`], but gives none when the time runs out.
pub fn receive_within<C: Commands>(timeout: Duration) -> Result<Option<Message<C>>> {
    take(Some(millis(timeout)))
}

fn take<C: Commands>(timeout_ms: Option<u64>) -> Result<Option<Message<C>>> {
    while let Some(wait::Message { id, name, body }) = wait::receive(timeout_ms).map_err(Failure::lift)? {
        match C::decode(&name, &body) {
            Ok(Some(command)) => return Ok(Some(Message { command, id })),
            Ok(None) => {
                return Err(Failure::invalid(format!("`{}` has no command `{name}`", std::any::type_name::<C>()))
                    .with_hint("receive the type that the node declares with `commands = …`"));
            }
            // A schema cannot say all that a type demands, and a sender's mistake must not end the node.
            Err(misfit) => {
                report::warn(&misfit.message);
                Message { command: (), id }.reply(json!({ "error": misfit.message }))?;
            }
        }
    }
    Ok(None)
}
