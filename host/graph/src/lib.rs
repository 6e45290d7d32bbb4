//! The vocabulary of plane: calls, events, their fold, the hash chain and grants.
//!
//! Invariant: this crate does no I/O and reads no clock. The sandbox, the effects and the store
//! know each other only through the plain data and the traits in here.

pub mod agent;
pub mod call;
pub mod chain;
pub mod description;
pub mod effect;
pub mod event;
pub mod failure;
pub mod file;
pub mod fold;
pub mod grants;
pub mod http;
pub mod ids;
pub mod key;
pub mod limits;
pub mod mail;
pub mod model;
pub mod outline;
pub mod pack;
pub mod program;
pub mod schema;
mod schemas;
pub mod seal;
pub mod seam;
pub mod source;
pub mod step;
pub mod text;
pub mod tool;
pub mod usage;
pub mod value;

pub use failure::{Failure, FailureKind};
pub use ids::{Digest, NodeId, RunId, Seq, Time};
pub use value::{Blob, Json};
