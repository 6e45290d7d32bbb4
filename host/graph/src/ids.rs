//! Names for runs, nodes, contents and instants.

use std::{fmt, str::FromStr, sync::LazyLock, time::Duration};

use data_encoding::{Encoding, HEXLOWER_PERMISSIVE, Specification};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::{Blob, Failure};

/// An event's position in its run's log, from 0.
pub type Seq = u64;

/// A node's number within its run, in order of creation. Edges always point to lower numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(transparent)]
pub struct NodeId(pub u32);

impl NodeId {
    pub const ROOT: Self = Self(0);
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Microseconds since the Unix epoch.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(transparent)]
pub struct Time(pub u64);

impl Time {
    /// The end of the year 9998: it fits SQL integers, and calendars in every time zone.
    pub const MAX: Self = Self(253_370_764_799_000_000);

    pub fn after(self, span: Duration) -> Self {
        let micros = u64::try_from(span.as_micros()).unwrap_or(u64::MAX);
        Self(self.0.saturating_add(micros).min(Self::MAX.0))
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let since_epoch = Duration::from_micros(self.0.min(Self::MAX.0));
        humantime::format_rfc3339_micros(std::time::UNIX_EPOCH + since_epoch).fmt(f)
    }
}

/// Crockford's alphabet has no letters that people mistake for digits.
static BASE32: LazyLock<Encoding> = LazyLock::new(|| {
    let mut specification = Specification::new();
    specification.symbols.push_str("0123456789abcdefghjkmnpqrstvwxyz");
    specification.translate.from.push_str("ABCDEFGHJKMNPQRSTVWXYZ");
    specification.translate.to.push_str("abcdefghjkmnpqrstvwxyz");
    specification.encoding().expect("32 distinct symbols")
});

/// Defines an id of fixed length: text for people and JSON, bytes in the log.
macro_rules! byte_id {
    ($(#[$doc:meta])* $name:ident, $length:expr, $encoding:expr, $what:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; $length]);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&$encoding.encode(&self.0))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = Failure;

            fn from_str(text: &str) -> Result<Self, Failure> {
                let bytes = $encoding.decode(text.as_bytes()).ok();
                let bytes = bytes.and_then(|bytes| bytes.try_into().ok());
                bytes.map(Self).ok_or_else(|| Failure::invalid(format!("`{text}` is not {}", $what)))
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() {
                    serializer.collect_str(self)
                } else {
                    serializer.serialize_bytes(&self.0)
                }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if deserializer.is_human_readable() {
                    String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
                } else {
                    Blob::deserialize(deserializer)?[..].try_into().map(Self).map_err(D::Error::custom)
                }
            }
        }
    };
}

byte_id!(
    /// Eighty random bits, so that a short prefix is unique.
    RunId, 10, BASE32, "a run id"
);
byte_id!(
    /// A BLAKE3 hash.
    Digest, 32, HEXLOWER_PERMISSIVE, "a digest"
);
byte_id!(
    /// The public half of a [`crate::key::Key`].
    PublicKey, 32, HEXLOWER_PERMISSIVE, "a public key of 64 hexadecimal digits"
);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }

    /// A value that follows from this one and `index`, and tells nothing of the others.
    pub fn derive(&self, index: u64) -> Self {
        Self(blake3::keyed_hash(&self.0, &index.to_le_bytes()).into())
    }
}

impl RunId {
    /// The one run that `--key` names.
    pub fn for_key(key: &str) -> Self {
        Self::derived("plane run key", key.as_bytes())
    }

    /// The child run of the step recorded at `step`. Starting it twice thus gives one run.
    pub fn of_child(seed: &Digest, step: Seq) -> Self {
        Self::derived("plane child run", &seed.derive(step).0)
    }

    fn derived(context: &str, material: &[u8]) -> Self {
        let bytes = blake3::derive_key(context, material);
        Self(std::array::from_fn(|index| bytes[index]))
    }
}
