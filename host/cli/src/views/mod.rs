//! The commands that only read, and how they print.
//!
//! Invariant: every line goes through [`text::safe`], so a guest's text stays text.

pub mod diff;
pub mod events;
pub mod graph;
pub mod list;
pub mod logs;
pub mod pending;
pub mod phrases;
pub mod show;
pub mod stream;
pub mod subject;
pub mod usage;
pub mod verify;
pub mod why;

pub use plane_graph::text;
