//! One module for each command, with its flags and what it does. The views are in `crate::views`.

pub mod build;
pub mod config;
pub mod inspect;
pub mod run;
pub mod runtime;
pub mod schedule;
