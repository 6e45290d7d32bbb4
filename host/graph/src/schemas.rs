//! The JSON Schemas of the types that write their own JSON, or hold some that do.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::{
    Blob, Digest, Json, RunId,
    grants::{Grants, SecretGrant},
    key::PublicKey,
};

macro_rules! schemas {
    ($($name:ident: $schema:tt,)*) => {$(
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

schemas! {
    RunId: { "type": "string", "pattern": "^[0-9a-hjkmnp-tv-z]{16}$" },
    Digest: { "type": "string", "pattern": "^[0-9a-f]{64}$", "description": "A BLAKE3 hash." },
    PublicKey: { "type": "string", "pattern": "^[0-9a-f]{64}$" },
    Grants: { "type": "object", "description": "Grants, as the command line has parsed them." },
    SecretGrant: { "type": "object", "description": "A secret's name, source and host, without its value." },
    Json: { "description": "Any JSON." },
    Blob: {
        "description": "Bytes: a string if they are UTF-8.",
        "anyOf": [
            { "type": "string" },
            { "type": "object", "properties": { "base64": { "type": "string" } }, "required": ["base64"] }
        ]
    },
}
