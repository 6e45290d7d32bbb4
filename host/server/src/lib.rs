//! plane's runtime, its one API, and a client of it.
//!
//! Invariant: one runtime owns a home, and everything else reaches the home's runs through the API.

mod a2a;
pub mod a2ui;
pub mod access;
mod agui;
pub mod api;
pub mod callers;
pub mod cases;
mod client;
pub mod config;
pub mod export;
mod family;
pub mod fleet;
mod home;
pub mod hooks;
pub mod http;
pub mod layout;
pub mod mcp;
pub mod offers;
pub mod otlp;
pub mod packs;
pub mod permissions;
mod runtime;
pub mod schedule;
pub mod schema;
mod server;
pub mod serverless;
mod supplies;
pub mod switch;
pub mod upkeep;
pub mod views;
pub mod web;
mod wire;

pub use client::{Answer, Client, ClientError, Launch, Next, Remote};
pub use home::Home;
pub use runtime::Runtime;
pub use server::{Leaving, Server, Tenure, signalled};
