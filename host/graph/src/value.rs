//! The values that calls and events carry, and their encoding in the log.
//!
//! Invariant: the log's encoding is MessagePack with variants by name and fields by position, so
//! a stored type may gain variants anywhere and `#[serde(default)]` fields at its end, and may
//! change in no other way.

use std::{fmt, ops::Deref};

use bytes::Bytes;
use data_encoding::BASE64;
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{DeserializeOwned, Error as _},
    ser::Error as _,
};
use serde_json::{Value, value::RawValue};

use crate::{Failure, FailureKind};

/// In all the arrays and objects of one document.
const MOST_ITEMS: usize = 10_000_000;
/// Room for the deepest JSON inside any stored type. The library's own limit can exhaust a thread's stack.
const DEEPEST: usize = 200;

pub fn encode<T: Serialize + ?Sized>(value: &T) -> Bytes {
    rmp_serde::to_vec(value).expect("plain data encodes").into()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, rmp_serde::decode::Error> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
    reader.set_max_depth(DEEPEST);
    T::deserialize(&mut reader)
}

/// The digest of `bytes` or, if they are JSON, of what they say.
pub fn meaning(bytes: &[u8]) -> crate::Digest {
    let Ok(mut value) = serde_json::from_slice::<Value>(bytes) else { return crate::Digest::of(bytes) };
    value.sort_all_objects();
    crate::Digest::of(value.to_string().as_bytes())
}

/// The text of a JSON document, exactly as it was written. In JSON output it stands as itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Json(pub String);

impl Json {
    pub fn null() -> Self {
        Self("null".into())
    }

    pub fn parse(&self) -> Result<Value, Failure> {
        // Each item takes at least two bytes of text, and about a hundred once it is parsed.
        if self.0.len() > 2 * MOST_ITEMS && self.item_marks() > MOST_ITEMS {
            let message = format!("JSON has at most {MOST_ITEMS} items; pass it in parts, or as a file");
            return Err(Failure::new(FailureKind::Limit, message));
        }
        serde_json::from_str(&self.0).map_err(|error| match error.to_string() {
            why if why.starts_with("recursion limit") => {
                Failure::invalid("JSON nests at most 127 deep; make it flatter")
            }
            why => Failure::invalid(format!("not valid JSON: {why}")),
        })
    }

    /// Counts the marks that come before an item of an array or an object.
    fn item_marks(&self) -> usize {
        let (mut in_string, mut escaped, mut marks) = (false, false, 0);
        for byte in self.0.bytes() {
            match byte {
                _ if escaped => escaped = false,
                b'\\' => escaped = true,
                b'"' => in_string = !in_string,
                b',' | b'[' | b'{' if !in_string => marks += 1,
                _ => {}
            }
        }
        marks
    }

    /// Equal but for spacing, escapes and the order of keys.
    pub fn same_meaning(&self, other: &Self) -> bool {
        self == other || matches!((self.parse(), other.parse()), (Ok(this), Ok(that)) if this == that)
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self(value.to_string())
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return serializer.serialize_str(&self.0);
        }
        // In valid JSON a line end is only ever spacing, and output is often one document a line.
        let raw: &RawValue = serde_json::from_str(&self.0).map_err(S::Error::custom)?;
        let one_line = RawValue::from_string(raw.get().replace(['\n', '\r'], " "));
        one_line.map_err(S::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            Ok(Self(Box::<str>::from(Box::<RawValue>::deserialize(deserializer)?).into()))
        } else {
            String::deserialize(deserializer).map(Self)
        }
    }
}

/// Bytes. In JSON output they are a string if they are UTF-8, and `{"base64": …}` otherwise.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Blob(pub Bytes);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum ReadableBlob {
    Text(String),
    Binary { base64: String },
}

impl<T: Into<Bytes>> From<T> for Blob {
    fn from(bytes: T) -> Self {
        Self(bytes.into())
    }
}

impl Deref for Blob {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return serializer.serialize_bytes(self);
        }
        match std::str::from_utf8(self) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => ReadableBlob::Binary { base64: BASE64.encode(self) }.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return Bytes::deserialize(deserializer).map(Self);
        }
        match ReadableBlob::deserialize(deserializer)? {
            ReadableBlob::Text(text) => Ok(text.into()),
            ReadableBlob::Binary { base64 } => {
                BASE64.decode(base64.as_bytes()).map(Self::from).map_err(D::Error::custom)
            }
        }
    }
}
