//! A value that is passed on without being parsed.

use std::{borrow::Cow, fmt, marker::PhantomData};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned, ser::Error};
use serde_json::value::RawValue;

use crate::{
    Result,
    input::{decode, encode},
};

/// The JSON of a `T`. It fits wherever a node takes a `T`, so a parent that only hands one child's
/// result to the next neither parses nor writes it.
pub struct Raw<T> {
    pub(crate) json: String,
    of: PhantomData<fn() -> T>,
}

impl<T> Raw<T> {
    pub(crate) fn from_json(json: String) -> Self {
        Self { json, of: PhantomData }
    }

    pub fn new(value: &T) -> Result<Self>
    where
        T: Serialize,
    {
        encode(value).map(Self::from_json)
    }

    pub fn parse(&self) -> Result<T>
    where
        T: DeserializeOwned,
    {
        decode(&self.json, "the value")
    }
}

impl<T> Clone for Raw<T> {
    fn clone(&self) -> Self {
        Self::from_json(self.json.clone())
    }
}

impl<T> fmt::Debug for Raw<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.json)
    }
}

impl<T> Serialize for Raw<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.json).map_err(S::Error::custom)?.serialize(serializer)
    }
}

impl<'de, T> Deserialize<'de> for Raw<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(|raw| Self::from_json(Box::<str>::from(raw).into()))
    }
}

impl<T: JsonSchema> JsonSchema for Raw<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}
