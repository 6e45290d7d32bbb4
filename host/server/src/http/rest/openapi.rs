//! The OpenAPI document, made from the table of routes and the list of requests.

use std::sync::LazyLock;

use axum::Json;
use schemars::{SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::route::{Given, Route, response};
use crate::{
    api::{Entry, REQUESTS},
    hooks::Receipt,
    http::{ApiError, error::ErrorBody, metrics::EXPOSITION, requests::LINES},
};

pub async fn describe_api(_: Given) -> Result<Json<&'static Value>, ApiError> {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(document);
    Ok(Json(&DOCUMENT))
}

fn document() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let (generator, mut paths) = (&mut settings.into_generator(), json!({}));
    for route in super::table() {
        paths[route.path][route.method.as_str().to_lowercase()] = of_route(&route, generator);
    }
    let fine = |kind| json!({ "200": response("Done", kind, json!({})) });
    paths["/healthz"]["get"] = json!({
        "operationId": "check_health", "tags": ["operating"], "summary": "Say whether the store answers",
        "security": [], "responses": fine("application/json"),
    });
    paths["/metrics"]["get"] = json!({
        "operationId": "scrape_metrics", "tags": ["operating"], "summary": "Give the metrics, for Prometheus",
        "x-roles": ["view"], "responses": fine(EXPOSITION),
    });
    let receipt = response("Taken, now or before", "application/json", generator.subschema_for::<Receipt>());
    paths["/hooks/{name}"]["post"] = json!({
        "operationId": "deliver_webhook", "tags": ["hooks"], "summary": "Deliver a signed webhook",
        "security": [], "parameters": [in_path("name")], "responses": { "200": receipt },
        "requestBody": { "content": { "application/json": { "schema": {} } } },
    });
    for entry in REQUESTS.iter() {
        paths[format!("/api/requests/{}", entry.name)]["post"] = of_request(entry, generator);
    }
    let error = response("It was not done", "application/json", generator.subschema_for::<ErrorBody>());
    let methods = paths.as_object_mut().into_iter().flat_map(Map::values_mut).filter_map(Value::as_object_mut);
    for operation in methods.flat_map(Map::values_mut) {
        operation["responses"]["default"] = json!({ "$ref": "#/components/responses/Error" });
    }
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "plane",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "An operation's `x-roles` are those of which a token needs one. `admin` has them all.",
        },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "responses": { "Error": error },
            "schemas": generator.take_definitions(true),
        },
    })
}

fn in_path(name: &str) -> Value {
    let mut parameter = json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } });
    if name == "run" {
        parameter["description"] = "A run's id, the start of one, or `last`.".into();
    }
    parameter
}

fn of_route(route: &Route, generator: &mut SchemaGenerator) -> Value {
    let query = (route.query)(generator);
    let fields = query.get("properties").and_then(Value::as_object).into_iter().flatten();
    let in_query = fields.map(|(name, schema)| json!({ "name": name, "in": "query", "schema": without_null(schema) }));
    let parameters = Vec::from_iter(route.path.split(['{', '}']).nth(1).map(in_path).into_iter().chain(in_query));
    let mut operation = json!({
        "operationId": route.name, "tags": [route.path.split(['/', '.']).nth(2)], "summary": route.summary,
        "x-roles": route.roles, "parameters": parameters, "responses": (route.responses)(generator),
    });
    if let Some(body) = (route.body)(generator) {
        operation["requestBody"] = body;
    }
    operation
}

/// A query string can leave a parameter out, but has no way to write `null`.
fn without_null(schema: &Value) -> Value {
    let mut schema = schema.as_object().cloned().unwrap_or_default();
    schema.retain(|keyword, value| !(keyword == "default" && value.is_null()));
    if let Some(Value::Array(types)) = schema.get("type") {
        schema["type"] = types[0].clone();
    }
    if let Some(Value::Array(choices)) = schema.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
    }
    schema.into()
}

fn of_request(entry: &Entry, generator: &mut SchemaGenerator) -> Value {
    let [request, item, reply] = (entry.schemas)(generator);
    let done = if entry.has_items {
        let line = |name: &str, schema| json!({ "type": "object", "properties": { name: schema }, "required": [name] });
        let lines =
            json!({ "anyOf": [line("item", item), line("reply", reply), generator.subschema_for::<ErrorBody>()] });
        response("One of these on each line: the items, and last the reply or an error", LINES, lines)
    } else {
        response("Done", "application/json", reply)
    };
    json!({
        "operationId": format!("request_{}", entry.name.replace('-', "_")), "tags": ["requests"],
        "summary": format!("The request `{}`, as the command line makes it", entry.name),
        "x-roles": entry.roles, "responses": { "200": done },
        "requestBody": { "content": { "application/json": { "schema": request } } },
    })
}
