//! The messages of OTLP's trace service that plane sends, in both of the protocol's encodings.
//!
//! In JSON, ids are hexadecimal and 64-bit numbers are strings.

use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize, Serializer};

use super::protobuf::{self, Fields, Message};

pub const INTERNAL_KIND: u64 = 1;
pub const CLIENT_KIND: u64 = 3;
const ERROR_STATUS: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Encoding {
    Protobuf,
    Json,
}

/// `ExportTraceServiceRequest`.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Traces {
    resource_spans: Vec<ResourceSpans>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct ResourceSpans {
    resource: Resource,
    scope_spans: Vec<ScopeSpans>,
}

#[derive(Default, Serialize)]
struct Resource {
    attributes: Vec<Attribute>,
}

#[derive(Default, Serialize)]
struct ScopeSpans {
    scope: Scope,
    spans: Vec<Span>,
}

#[derive(Default, Serialize)]
struct Scope {
    name: String,
    version: String,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Span {
    #[serde(serialize_with = "hex")]
    pub trace_id: Vec<u8>,
    #[serde(serialize_with = "hex")]
    pub span_id: Vec<u8>,
    #[serde(serialize_with = "hex", skip_serializing_if = "Vec::is_empty")]
    pub parent_span_id: Vec<u8>,
    pub name: String,
    pub kind: u64,
    #[serde(serialize_with = "text")]
    pub start_time_unix_nano: u64,
    #[serde(serialize_with = "text")]
    pub end_time_unix_nano: u64,
    pub attributes: Vec<Attribute>,
    pub links: Vec<Link>,
    pub dropped_links_count: u64,
    pub status: Status,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    #[serde(serialize_with = "hex")]
    pub trace_id: Vec<u8>,
    #[serde(serialize_with = "hex")]
    pub span_id: Vec<u8>,
}

#[derive(Default, Serialize)]
pub struct Status {
    #[serde(skip_serializing_if = "String::is_empty")]
    message: String,
    code: u64,
}

/// `KeyValue`.
#[derive(Default, Serialize)]
pub struct Attribute {
    pub key: String,
    value: AnyValue,
}

/// Exactly one is present.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct AnyValue {
    #[serde(skip_serializing_if = "Option::is_none")]
    string_value: Option<String>,
    #[serde(serialize_with = "optional_text", skip_serializing_if = "Option::is_none")]
    int_value: Option<u64>,
}

impl Traces {
    pub fn new(attributes: Vec<Attribute>, spans: Vec<Span>) -> Self {
        let scope = Scope { name: "plane".into(), version: env!("CARGO_PKG_VERSION").into() };
        let (resource, scope_spans) = (Resource { attributes }, vec![ScopeSpans { scope, spans }]);
        Self { resource_spans: vec![ResourceSpans { resource, scope_spans }] }
    }

    pub fn encode(&self, encoding: Encoding) -> Vec<u8> {
        match encoding {
            Encoding::Protobuf => protobuf::encode(self),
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
        Self { key: key.into(), value: AnyValue { string_value: Some(value.to_string()), int_value: None } }
    }

    pub fn number(key: &str, value: impl Into<u64>) -> Self {
        Self { key: key.into(), value: AnyValue { string_value: None, int_value: Some(value.into()) } }
    }
}

impl Message for Traces {
    fn write(&self, out: &mut Fields) {
        out.messages(1, &self.resource_spans);
    }
}

impl Message for ResourceSpans {
    fn write(&self, out: &mut Fields) {
        out.messages(1, [&self.resource]).messages(2, &self.scope_spans);
    }
}

impl Message for Resource {
    fn write(&self, out: &mut Fields) {
        out.messages(1, &self.attributes);
    }
}

impl Message for ScopeSpans {
    fn write(&self, out: &mut Fields) {
        out.messages(1, [&self.scope]).messages(2, &self.spans);
    }
}

impl Message for Scope {
    fn write(&self, out: &mut Fields) {
        out.bytes(1, &self.name).bytes(2, &self.version);
    }
}

impl Message for Span {
    fn write(&self, out: &mut Fields) {
        out.bytes(1, &self.trace_id).bytes(2, &self.span_id).bytes(4, &self.parent_span_id).bytes(5, &self.name);
        out.number(6, self.kind).fixed(7, self.start_time_unix_nano).fixed(8, self.end_time_unix_nano);
        out.messages(9, &self.attributes).messages(13, &self.links).number(14, self.dropped_links_count);
        out.messages(15, [&self.status]);
    }
}

impl Message for Link {
    fn write(&self, out: &mut Fields) {
        out.bytes(1, &self.trace_id).bytes(2, &self.span_id);
    }
}

impl Message for Status {
    fn write(&self, out: &mut Fields) {
        out.bytes(2, &self.message).number(3, self.code);
    }
}

impl Message for Attribute {
    fn write(&self, out: &mut Fields) {
        out.bytes(1, &self.key).messages(2, [&self.value]);
    }
}

impl Message for AnyValue {
    fn write(&self, out: &mut Fields) {
        match &self.string_value {
            Some(text) => out.bytes(1, text),
            None => out.number(3, self.int_value.unwrap_or_default()),
        };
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
