//! File calls and their replies.

use serde::{Deserialize, Serialize};

/// A granted directory, as a guest sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub path: String,
    pub writable: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FileCall {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FileReply {}

impl FileCall {
    pub fn describe(&self) -> String {
        match *self {}
    }

    pub fn same_meaning(&self, recorded: &Self) -> bool {
        self == recorded
    }
}
