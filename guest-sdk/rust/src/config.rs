//! Typed configuration.
//!
//! The host gives dotted keys, with a string as its own text and any other value as JSON.
//! Invariant: the field's type decides which a value is, so the string "123" stays a string.

use std::collections::BTreeMap;

use serde::{
    Deserializer,
    de::{IntoDeserializer, Visitor, value::MapDeserializer},
    forward_to_deserialize_any,
};
use serde_json::{Error, Value};

use crate::{Data, Failure, Result, bindings, describe::input_schema};

/// A plugin's settings.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not configuration",
    note = "put `#[plane::config]` on the struct"
)]
pub trait Config: Data {}

/// The bundled defaults of one `#[plane::config]` struct.
pub struct Defaults(pub fn() -> Value);

inventory::collect!(Defaults);

/// Reads the settings: the bundled defaults, overridden by the operator's.
pub fn config<C: Config>() -> Result<C> {
    let pairs =
        bindings::config::get_all().map_err(|error| Failure::new(error).context("reading the configuration"))?;
    let mut root = Setting::default();
    for (key, text) in pairs {
        let setting = key.split('.').fold(&mut root, |table, part| table.fields.entry(part.into()).or_default());
        setting.text = Some(text);
    }
    serde_path_to_error::deserialize(root).map_err(|error| {
        Failure::invalid(format!("the configuration does not fit: {error}"))
            .with_hint("`plane config` shows each value and where it came from")
    })
}

pub fn defaults<C: Config>() -> Value {
    defaults_of(&input_schema::<C>())
}

fn defaults_of(schema: &Value) -> Value {
    match (schema.get("default"), schema["properties"].as_object()) {
        (Some(default), _) => without_nulls(default.clone()),
        (None, Some(fields)) if schema["type"] == "object" => {
            without_nulls(fields.iter().map(|(name, field)| (name.clone(), defaults_of(field))).collect())
        }
        _ => Value::Null,
    }
}

/// An absent setting has no key, since its text could not be told from the string "null".
fn without_nulls(value: Value) -> Value {
    let Value::Object(fields) = value else { return value };
    fields.into_iter().filter(|(_, field)| !field.is_null()).map(|(name, field)| (name, without_nulls(field))).collect()
}

/// A value, or else a table.
#[derive(Default)]
struct Setting {
    text: Option<String>,
    fields: BTreeMap<String, Setting>,
}

impl IntoDeserializer<'_, Error> for Setting {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! deserialize_as_text {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            match self.text {
                Some(text) => visitor.visit_string(text),
                None => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Setting {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.text {
            Some(text) => serde_json::from_str(&text).unwrap_or(Value::String(text)).deserialize_any(visitor),
            None => MapDeserializer::new(self.fields.into_iter()).deserialize_any(visitor),
        }
    }

    deserialize_as_text!(deserialize_char deserialize_str deserialize_string deserialize_identifier);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.text {
            Some(text) => visitor.visit_enum(text.into_deserializer()),
            None => serde::de::value::MapAccessDeserializer::new(MapDeserializer::new(self.fields.into_iter()))
                .deserialize_enum(name, variants, visitor),
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 bytes byte_buf unit unit_struct seq tuple tuple_struct map
        struct ignored_any
    }
}
