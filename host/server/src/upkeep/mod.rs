//! Looks after the store: erasing, retention, backups and restoring.

mod backup;
mod erase;
mod retention;

pub use backup::{BackUp, Release, restore};
pub use erase::{Erase, Erased, ErasedRun};
pub use retention::Retention;
