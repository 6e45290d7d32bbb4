//! Tests that use `plane` as people do: the real binary, real guests and real signals.

mod audit;
mod cli;
mod configuration;
mod conformance;
mod examples;
mod forks;
mod js;
mod network;
mod packs;
mod projects;
mod python;
mod recovery;
mod rust_sdk;
mod sandbox;
mod schedules;
pub mod support;
