//! Signed statements of where runs' logs ended, chained to one another.
//!
//! Invariant: a seal covers every byte of the one before it, signature included, so one valid
//! signature vouches for the whole chain up to it.

use std::{fmt, str::FromStr};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    Digest, Failure, RunId, Time,
    chain::Head,
    key::{Key, PublicKey, Signature},
    text::shorten,
    value::{decode, encode},
};

const PURPOSE: &str = "plane seal";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seal {
    /// The chain before it.
    pub after: Tip,
    pub time: Time,
    /// How far the store's changes had been read.
    pub position: u64,
    pub act: Act,
    pub runs: Vec<(RunId, Head)>,
    pub signer: PublicKey,
}

/// What became of a seal's runs. A name is that of the person who did it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Act {
    /// They ended, or began to wait.
    Rested,
    /// The seal is their tombstone.
    Purged(String),
    Exported(String),
    /// Values were erased from their export.
    Erased(String),
}

/// The end of a chain of seals: how many it has, and the hash of the last. As text, `COUNT:HASH`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Tip {
    pub count: u64,
    pub hash: Digest,
}

impl Tip {
    /// The tip once `seal` has been added.
    #[must_use]
    pub fn with(self, seal: &[u8]) -> Self {
        Self { count: self.count.saturating_add(1), hash: Digest::of(seal) }
    }
}

impl fmt::Display for Tip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.count, self.hash)
    }
}

impl FromStr for Tip {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let parts = text.trim().split_once(':');
        let tip = parts.and_then(|(count, hash)| Some(Self { count: count.parse().ok()?, hash: hash.parse().ok()? }));
        tip.ok_or_else(|| {
            Failure::invalid(format!("`{}` is not a head", shorten(text, 100))).hint("`plane store head` prints one")
        })
    }
}

impl Seal {
    /// The stored form. `key` must be the signer's.
    pub fn sign(&self, key: &Key) -> Bytes {
        let body = encode(self);
        [&body[..], &key.sign(PURPOSE, &body)].concat().into()
    }

    /// Reads the stored form, without checking its signature.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        decode(split(bytes)?.0).ok()
    }

    /// Whether the stored form that this was read from bears its signer's signature.
    pub fn is_signed(&self, bytes: &[u8]) -> bool {
        split(bytes).is_some_and(|(body, signature)| self.signer.has_signed(PURPOSE, body, signature))
    }
}

fn split(bytes: &[u8]) -> Option<(&[u8], &Signature)> {
    bytes.split_last_chunk()
}
