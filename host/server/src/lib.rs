//! plane's runtime, its one API, and a client of it.
//!
//! Invariant: one runtime owns a home, and everything else reaches the home's runs through the API.

pub mod a2ui;
pub mod access;
pub mod api;
pub mod cases;
mod client;
pub mod config;
pub mod export;
mod home;
pub mod http;
pub mod offers;
pub mod otlp;
pub mod packs;
pub mod permissions;
mod runtime;
pub mod schedule;
pub mod schema;
mod server;
mod supplies;
pub mod upkeep;
pub mod views;
mod wire;

pub use client::{Answer, Client, ClientError, Launch, Next};
pub use home::Home;
pub use runtime::Runtime;
pub use server::{Leaving, Server, Tenure, signalled};
