//! Looks after the store: erasing, retention, backups and restoring.

mod backup;
mod erase;
mod fork_files;
mod retention;

pub(crate) use backup::hold_back;
pub use backup::{BackUp, Release, restore};
pub use erase::{Erase, Erased, ErasedRun};
pub use retention::Retention;
