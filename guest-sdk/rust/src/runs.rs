//! Other runs. [`Step::own_run`](crate::Step::own_run) starts one.

use crate::{Commands, Failure, Result, bindings::runs};

/// The id of this run.
pub fn current() -> String {
    runs::current()
}

/// The id of the run that started this one, if one did.
pub fn parent() -> Option<String> {
    runs::parent()
}

/// Sends a command to a linked run, or to one of the same plugin, and waits until a node there has
/// received it. It is never received twice.
pub fn notify(run: &str, command: impl Commands) -> Result {
    let (name, body) = command.encode()?;
    runs::notify(run, name, &body).map_err(Failure::lift)
}
