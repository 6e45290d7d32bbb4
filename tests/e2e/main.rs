//! Tests that use `plane` as people do: the real binary, real guests and real signals.

mod agent;
mod audit;
mod cli;
mod configuration;
mod conformance;
mod deliveries;
mod examples;
mod fleet;
mod forks;
mod http;
mod js;
mod models;
mod network;
mod packs;
mod programs;
mod projects;
mod protocols;
mod python;
mod recovery;
mod rust_sdk;
mod sandbox;
mod schedules;
mod script;
pub mod support;
mod switch;
mod tools;
mod web;
