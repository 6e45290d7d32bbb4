//! Ed25519 keys, which sign seals and packs.
//!
//! Invariant: a signature names its purpose, so one that was made for a seal holds for nothing else.

use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};

pub use crate::ids::PublicKey;

pub type Signature = [u8; 64];

pub struct Key {
    pair: Ed25519KeyPair,
    public: PublicKey,
}

impl Key {
    /// `seed` is the private key of RFC 8032: any 32 random bytes.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        let pair = Ed25519KeyPair::from_seed_unchecked(seed).expect("any 32 bytes are a seed");
        let public = PublicKey(pair.public_key().as_ref().try_into().expect("a public key has 32 bytes"));
        Self { pair, public }
    }

    pub fn public(&self) -> PublicKey {
        self.public
    }

    /// `purpose` is a constant such as `plane seal`.
    pub fn sign(&self, purpose: &str, message: &[u8]) -> Signature {
        self.pair.sign(&blake3::derive_key(purpose, message)).as_ref().try_into().expect("a signature has 64 bytes")
    }
}

impl PublicKey {
    pub fn has_signed(&self, purpose: &str, message: &[u8], signature: &[u8]) -> bool {
        UnparsedPublicKey::new(&ED25519, self.0).verify(&blake3::derive_key(purpose, message), signature).is_ok()
    }
}
