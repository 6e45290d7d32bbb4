//! The tools, prompts and resources that MCP's conformance suite asks a server for, by their names.

use std::{collections::BTreeMap, time::Duration};

use plane::{Failure, Result, Value, json, report};

/// The first bytes of a PNG file and of a WAV file. The suite decodes neither.
const PNG: &str = "iVBORw0KGgo=";
const WAV: &str = "UklGRg==";
const PAUSE: Duration = Duration::from_millis(50);

#[plane::config]
struct Settings {
    mcp: Declared,
}

#[plane::data]
struct Declared {
    #[plane(default = prompts())]
    prompts: Vec<String>,
    #[plane(default = resources())]
    resources: BTreeMap<String, String>,
}

fn prompts() -> Vec<String> {
    let endings = ["simple_prompt", "prompt_with_arguments", "prompt_with_embedded_resource", "prompt_with_image"];
    endings.map(|ending| format!("test_{ending}")).into()
}

fn resources() -> BTreeMap<String, String> {
    let paths = [
        ("text", "static-text"),
        ("binary", "static-binary"),
        ("data", "template/{id}/data"),
        ("watched", "watched-resource"),
    ];
    paths.map(|(node, path)| (format!("{node}_resource"), format!("test://{path}"))).into()
}

#[plane::data]
struct Content {
    content: Vec<Value>,
}

fn image() -> Value {
    json!({ "type": "image", "data": PNG, "mimeType": "image/png" })
}

fn embedded(uri: &str) -> Value {
    json!({ "type": "resource", "resource": { "uri": uri, "mimeType": "text/plain", "text": "Embedded." } })
}

#[plane::node]
fn test_simple_text() -> String {
    "Plain text.".into()
}

#[plane::node]
fn test_image_content() -> Content {
    Content { content: vec![image()] }
}

#[plane::node]
fn test_audio_content() -> Content {
    Content { content: vec![json!({ "type": "audio", "data": WAV, "mimeType": "audio/wav" })] }
}

#[plane::node]
fn test_embedded_resource() -> Content {
    Content { content: vec![embedded("test://embedded")] }
}

#[plane::node]
fn test_multiple_content_types() -> Content {
    Content { content: vec![json!({ "type": "text", "text": "Three kinds." }), image(), embedded("test://mixed")] }
}

#[plane::node]
fn test_tool_with_logging() -> Result {
    ["started", "working", "done"].into_iter().try_for_each(|text| {
        report::info(text);
        plane::sleep(PAUSE)
    })
}

#[plane::node]
fn test_tool_with_progress() -> Result {
    [0, 50, 100].into_iter().try_for_each(|done| {
        report::progress(done, 100, "");
        plane::sleep(PAUSE)
    })
}

#[plane::node]
fn test_reconnection() -> Result {
    plane::sleep(PAUSE)
}

#[plane::node]
fn test_error_handling() -> Result {
    Err(Failure::new("it always fails"))
}

#[plane::data]
struct Account {
    username: String,
    email: String,
}

#[plane::node]
fn test_elicitation(message: String) -> Result<Account> {
    plane::ask_form(message)
}

#[plane::data]
enum Status {
    Active,
    Inactive,
    Pending,
}

#[plane::data]
struct Profile {
    #[plane(default = "John Doe")]
    name: String,
    #[plane(default = 30)]
    age: u32,
    #[plane(default = 95.5)]
    score: f64,
    #[plane(default = Status::Active)]
    status: Status,
    #[plane(default = true)]
    verified: bool,
}

#[plane::node]
fn test_elicitation_sep1034_defaults() -> Result<Profile> {
    plane::ask_form("Your profile?")
}

fn titled() -> Value {
    json!([{ "const": "value1", "title": "First" }, { "const": "value2", "title": "Second" }])
}

#[plane::data]
#[serde(rename_all = "camelCase")]
struct Choices {
    #[schemars(extend("enum" = ["option1", "option2"]))]
    untitled_single: String,
    #[schemars(extend("oneOf" = titled()))]
    titled_single: String,
    #[schemars(extend("enum" = ["opt1", "opt2"], "enumNames" = ["One", "Two"]))]
    legacy_enum: String,
    #[schemars(extend("items" = { "type": "string", "enum": ["option1", "option2"] }))]
    untitled_multi: Vec<String>,
    #[schemars(extend("items" = { "anyOf": titled() }))]
    titled_multi: Vec<String>,
}

#[plane::node]
fn test_elicitation_sep1330_enums() -> Result<Choices> {
    plane::ask_form("Your choices?")
}

#[plane::data]
#[schemars(extend(
    "$schema" = "https://json-schema.org/draft/2020-12/schema",
    "$defs" = { "address": { "type": "object" } },
))]
struct Resident {
    #[schemars(extend("$ref" = "#/$defs/address"))]
    address: Value,
}

#[plane::node]
fn json_schema_2020_12_tool(resident: Resident) -> Value {
    resident.address
}

#[plane::node]
fn test_simple_prompt(status: Option<Status>) -> String {
    format!("The status is {}.", json!(status))
}

#[plane::node]
fn test_prompt_with_arguments(arg1: String, arg2: String) -> String {
    format!("Compare {arg1} with {arg2}.")
}

#[plane::data]
#[serde(rename_all = "camelCase")]
struct Embedding {
    resource_uri: String,
}

#[plane::node]
fn test_prompt_with_embedded_resource(embedding: Embedding) -> Value {
    json!([{ "role": "user", "content": embedded(&embedding.resource_uri) }])
}

#[plane::node]
fn test_prompt_with_image() -> Value {
    json!([{ "role": "user", "content": image() }])
}

#[plane::node]
fn text_resource() -> String {
    "Static text.".into()
}

#[plane::node]
fn binary_resource() -> Value {
    json!({ "mimeType": "image/png", "blob": PNG })
}

#[plane::node]
fn data_resource(id: u32) -> Value {
    json!({ "id": id })
}

#[plane::node]
fn watched_resource() -> String {
    "Watched.".into()
}
