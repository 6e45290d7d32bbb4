//! One module for each command, with its flags and what it does. The views are in `crate::views`.

pub mod build;
pub mod cancel;
pub mod config;
pub mod decide;
pub mod export;
pub mod follow;
pub mod fork;
pub mod init;
pub mod inspect;
pub mod manual;
pub mod replay;
pub mod resume;
pub mod retry;
pub mod run;
pub mod runtime;
pub mod schedule;
pub mod send;
pub mod serve;
pub mod store;
pub mod test;
pub mod tidy;
pub mod token;
pub mod upgrade;
mod watch;
