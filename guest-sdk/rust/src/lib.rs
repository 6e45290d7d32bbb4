//! Write plane's nodes as ordinary Rust functions. `docs/rust-sdk.md` is the manual.
//!
//! Invariant: every node starts in a fresh instance, so nothing here allocates or calls the host
//! until the author's code asks for it, and a plugin imports only the interfaces that it uses.

pub mod agents;
mod bindings;
mod child;
mod config;
mod describe;
pub mod exec;
mod failure;
pub mod http;
mod input;
mod join;
mod load;
pub mod mail;
mod message;
pub mod model;
mod node;
mod pipeline;
mod plugin;
mod raw;
pub mod report;
pub mod runs;
pub mod schemas;
mod service;
mod step;
pub mod tools;
mod wait;

pub use child::{Child, NodeId};
pub use config::{Config, config};
pub use failure::{Context, Details, Failure, FailureKind, Result};
pub use input::{Arg, Args};
pub use join::{AsFinished, all, all_settled, as_finished, quorum, race};
pub use load::{load, load_bytes};
pub use message::{Commands, Message, receive, receive_within};
pub use node::{AnyInput, Data, Node, NodeType, Outcome, done, named};
pub use pipeline::{Pipeline, map};
pub use plane_sdk_macros::{commands, config, data, node};
pub use raw::Raw;
pub use serde_json::{Value, json};
pub use step::{Retry, Step, call, next, spawn, step};
pub use wait::{approve, approve_within, ask, ask_form, ask_form_within, ask_within, sleep};

/// What the macros' output refers to.
#[doc(hidden)]
pub mod __private {
    pub use inventory;
    pub use schemars;
    pub use serde;

    pub use crate::{
        config::{Defaults, defaults},
        describe::{CommandType, Package, Schemas, Settings, input_schema, output_schema},
        input::{decode, encode},
        node::{Ending, Is, Otherwise, Returns, WholeInput, declared},
        plugin::{Plugin, Registration, Returned, finish, parse_input},
    };
}
