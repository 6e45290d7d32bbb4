//! Gathers the evidence for a move to another model provider. `docs/switch.md` is its manual.
//!
//! Each stage is a module that reads the files of the ones before it from the [`State`].
//!
//! Invariant: nothing here reaches a network. A replay leaves the host only as a node's model calls.

pub mod cases;
pub mod demo;
mod edits;
mod groups;
mod history;
pub mod import;
pub mod map;
pub mod profile;
pub mod record;
pub mod redact;
pub mod replay;
pub mod report;
pub mod state;
pub mod status;

pub use edits::Edits;
pub use state::State;

/// The companion skill, for a coding agent.
pub const SKILL: &str = include_str!("../SKILL.md");
