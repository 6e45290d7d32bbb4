//! The messages of OTLP's trace service that plane sends, in both of the protocol's encodings.
//!
//! In JSON, ids are hexadecimal and 64-bit numbers are strings.

use data_encoding::HEXLOWER;
use prost::Message;
use serde::{Deserialize, Serialize, Serializer};

pub const INTERNAL_KIND: u64 = 1;
pub const CLIENT_KIND: u64 = 3;
const ERROR_STATUS: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum Encoding {
    Protobuf,
    Json,
}

/// `ExportTraceServiceRequest`.
#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Traces {
    #[prost(message, repeated, tag = "1")]
    resource_spans: Vec<ResourceSpans>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct ResourceSpans {
    #[prost(message, required, tag = "1")]
    resource: Resource,
    #[prost(message, repeated, tag = "2")]
    scope_spans: Vec<ScopeSpans>,
}

#[derive(Message, Serialize)]
struct Resource {
    #[prost(message, repeated, tag = "1")]
    attributes: Vec<Attribute>,
}

#[derive(Message, Serialize)]
struct ScopeSpans {
    #[prost(message, required, tag = "1")]
    scope: Scope,
    #[prost(message, repeated, tag = "2")]
    spans: Vec<Span>,
}

#[derive(Message, Serialize)]
struct Scope {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    version: String,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Span {
    #[serde(serialize_with = "hex")]
    #[prost(bytes, tag = "1")]
    pub trace_id: Vec<u8>,
    #[serde(serialize_with = "hex")]
    #[prost(bytes, tag = "2")]
    pub span_id: Vec<u8>,
    #[serde(serialize_with = "hex", skip_serializing_if = "Vec::is_empty")]
    #[prost(bytes, tag = "4")]
    pub parent_span_id: Vec<u8>,
    #[prost(string, tag = "5")]
    pub name: String,
    #[prost(uint64, tag = "6")]
    pub kind: u64,
    #[serde(serialize_with = "text")]
    #[prost(fixed64, tag = "7")]
    pub start_time_unix_nano: u64,
    #[serde(serialize_with = "text")]
    #[prost(fixed64, tag = "8")]
    pub end_time_unix_nano: u64,
    #[prost(message, repeated, tag = "9")]
    pub attributes: Vec<Attribute>,
    #[prost(message, repeated, tag = "13")]
    pub links: Vec<Link>,
    #[prost(uint64, tag = "14")]
    pub dropped_links_count: u64,
    #[prost(message, required, tag = "15")]
    pub status: Status,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    #[serde(serialize_with = "hex")]
    #[prost(bytes, tag = "1")]
    pub trace_id: Vec<u8>,
    #[serde(serialize_with = "hex")]
    #[prost(bytes, tag = "2")]
    pub span_id: Vec<u8>,
}

#[derive(Message, Serialize)]
pub struct Status {
    #[serde(skip_serializing_if = "String::is_empty")]
    #[prost(string, tag = "2")]
    message: String,
    #[prost(uint64, tag = "3")]
    code: u64,
}

/// `KeyValue`.
#[derive(Message, Serialize)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(message, required, tag = "2")]
    value: AnyValue,
}

/// Exactly one is present.
#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct AnyValue {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[prost(string, optional, tag = "1")]
    string_value: Option<String>,
    #[serde(serialize_with = "optional_text", skip_serializing_if = "Option::is_none")]
    #[prost(uint64, optional, tag = "3")]
    int_value: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[prost(double, optional, tag = "4")]
    double_value: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[prost(message, optional, tag = "5")]
    array_value: Option<ArrayValue>,
}

#[derive(Message, Serialize)]
struct ArrayValue {
    #[prost(message, repeated, tag = "1")]
    values: Vec<AnyValue>,
}

impl Traces {
    pub fn new(attributes: Vec<Attribute>, spans: Vec<Span>) -> Self {
        let scope = Scope { name: "plane".into(), version: env!("CARGO_PKG_VERSION").into() };
        let (resource, scope_spans) = (Resource { attributes }, vec![ScopeSpans { scope, spans }]);
        Self { resource_spans: vec![ResourceSpans { resource, scope_spans }] }
    }

    pub fn encoded(&self, encoding: Encoding) -> Vec<u8> {
        match encoding {
            Encoding::Protobuf => self.encode_to_vec(),
            Encoding::Json => serde_json::to_vec(self).expect("plain data encodes"),
        }
    }
}

impl Status {
    pub fn error(message: String) -> Self {
        Self { message, code: ERROR_STATUS }
    }
}

impl Attribute {
    pub fn text(key: impl Into<String>, value: impl ToString) -> Self {
        Self { key: key.into(), value: AnyValue { string_value: Some(value.to_string()), ..AnyValue::default() } }
    }

    pub fn number(key: &str, value: impl Into<u64>) -> Self {
        Self { key: key.into(), value: AnyValue { int_value: Some(value.into()), ..AnyValue::default() } }
    }

    pub fn real(key: &str, value: f64) -> Self {
        Self { key: key.into(), value: AnyValue { double_value: Some(value), ..AnyValue::default() } }
    }

    pub fn list_of_one(key: &str, text: &str) -> Self {
        let array_value = Some(ArrayValue { values: vec![Self::text(key, text).value] });
        Self { key: key.into(), value: AnyValue { array_value, ..AnyValue::default() } }
    }
}

fn hex<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&HEXLOWER.encode(bytes))
}

fn text<S: Serializer>(number: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(number)
}

fn optional_text<S: Serializer>(number: &Option<u64>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&number.unwrap_or_default())
}
