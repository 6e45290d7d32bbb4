//! Tells people what a node is doing. `println!` and `eprintln!` are recorded too.

use std::fmt::Display;

use serde::Serialize;

use crate::{
    Result,
    bindings::report::{self, Level},
    input::encode,
};

pub fn debug(text: impl Display) {
    report::log(Level::Debug, &text.to_string());
}

pub fn info(text: impl Display) {
    report::log(Level::Info, &text.to_string());
}

pub fn warn(text: impl Display) {
    report::log(Level::Warn, &text.to_string());
}

pub fn error(text: impl Display) {
    report::log(Level::Error, &text.to_string());
}

/// Shown to whoever is following the run, and not recorded.
pub fn progress(done: usize, total: impl Into<Option<usize>>, text: impl Display) {
    report::progress(done as u64, total.into().map(|total| total as u64), &text.to_string());
}

/// A structured message for a front end.
pub fn ui(message: impl Serialize) -> Result {
    report::ui(&encode(&message)?);
    Ok(())
}
