//! Keeps credentials away from guests and from the log.
//!
//! Invariant: a value enters a request only in `swap`, after the intent has been formed, and every
//! byte of a reply passes a [`Filter`] before the engine sees it.

mod capture;
mod filter;
#[cfg(test)]
mod fuzz;
mod keyring;
mod scrub;
pub(crate) mod source;
mod swap;
mod vault;

pub(crate) use self::{
    filter::Filter,
    keyring::Keyring,
    scrub::Scrubber,
    swap::{Swapped, swap},
    vault::{Vault, Vaults},
};
pub use self::{source::SecretValue, swap::basic_credentials};
