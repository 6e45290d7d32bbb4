//! Makes a route and its description from the types of its handler.

use std::{any::type_name, sync::Arc};

use axum::{
    Json,
    extract::{FromRequestParts, Path, Request},
    response::{IntoResponse, Response},
    routing::{MethodFilter, MethodRouter, on},
};
use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use plane_graph::{Failure, RunId};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    Runtime,
    access::Access,
    api::{FindRun, Role},
    http::{ApiError, Params, body::parse_object, read_body},
    views::Subject,
};

/// What a handler is given.
pub struct Given<Query = Nothing, Body = Nothing> {
    pub access: Access,
    /// The one part of the path that varies, if there is one.
    pub name: String,
    pub headers: HeaderMap,
    pub query: Query,
    pub body: Body,
}

impl<Query, Body> Given<Query, Body> {
    pub fn subject(&self) -> Subject {
        Subject::Stored(self.name.clone())
    }

    pub fn run(&self) -> impl Future<Output = Result<RunId, Failure>> + use<'_, Query, Body> {
        self.access.call(FindRun(self.name.clone()))
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

pub trait Input: Sized + Send + Sync + 'static {
    fn read(body: Bytes) -> Result<Self, Failure>;
    /// OpenAPI's `requestBody`.
    fn describe(generator: &mut SchemaGenerator) -> Option<Value>;
}

impl<T: DeserializeOwned + JsonSchema + Send + Sync + 'static> Input for T {
    fn read(body: Bytes) -> Result<Self, Failure> {
        parse_object(&body)
    }

    fn describe(generator: &mut SchemaGenerator) -> Option<Value> {
        (T::schema_id() != Nothing::schema_id()).then(|| {
            let content = json!({ "application/json": { "schema": generator.subschema_for::<T>() } });
            json!({ "required": Self::read(Bytes::new()).is_err(), "content": content })
        })
    }
}

pub struct Wasm(pub Bytes);

impl Input for Wasm {
    fn read(body: Bytes) -> Result<Self, Failure> {
        Ok(Self(body))
    }

    fn describe(_: &mut SchemaGenerator) -> Option<Value> {
        let schema = json!({ "type": "string", "format": "binary" });
        Some(json!({ "required": true, "content": { "application/octet-stream": { "schema": schema } } }))
    }
}

pub trait Output: IntoResponse + 'static {
    /// OpenAPI's `responses`, without the errors.
    fn describe(generator: &mut SchemaGenerator) -> Value;
}

pub fn response(description: &str, kind: &str, schema: impl Serialize) -> Value {
    json!({ "description": description, "content": { kind: { "schema": schema } } })
}

impl<T: Serialize + JsonSchema + 'static> Output for Json<T> {
    fn describe(generator: &mut SchemaGenerator) -> Value {
        json!({ "200": response("Done", "application/json", generator.subschema_for::<T>()) })
    }
}

/// 201 if it is new, and 200 if it was there already.
pub struct Made<T>(pub bool, pub T);

impl<T: Serialize> IntoResponse for Made<T> {
    fn into_response(self) -> Response {
        (if self.0 { StatusCode::CREATED } else { StatusCode::OK }, Json(self.1)).into_response()
    }
}

impl<T: Serialize + JsonSchema + 'static> Output for Made<T> {
    fn describe(generator: &mut SchemaGenerator) -> Value {
        let mut of = |description| response(description, "application/json", generator.subschema_for::<T>());
        json!({ "201": of("Made"), "200": of("It was there already") })
    }
}

/// A response that is not JSON: server-sent events, or else a file.
pub struct Raw<const IS_STREAM: bool>(pub Response);

impl<const IS_STREAM: bool> Raw<IS_STREAM> {
    pub const KIND: &str = if IS_STREAM { "text/event-stream" } else { "application/octet-stream" };
}

impl<const IS_STREAM: bool> IntoResponse for Raw<IS_STREAM> {
    fn into_response(self) -> Response {
        self.0
    }
}

impl<const IS_STREAM: bool> Output for Raw<IS_STREAM> {
    fn describe(_: &mut SchemaGenerator) -> Value {
        let mut responses = json!({ "200": response("Done", Self::KIND, json!({})) });
        if IS_STREAM {
            responses["204"] = json!({ "description": "The run has ended, and has no more events" });
        }
        responses
    }
}

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    /// Any one will do.
    pub roles: &'static [Role],
    pub summary: &'static str,
    /// The handler's own.
    pub name: &'static str,
    pub query: fn(&mut SchemaGenerator) -> Schema,
    pub body: fn(&mut SchemaGenerator) -> Option<Value>,
    pub responses: fn(&mut SchemaGenerator) -> Value,
    pub handler: MethodRouter<Arc<Runtime>>,
}

impl Route {
    /// Any one of `roles` will do. The requests that `handle` makes check them again; they are checked
    /// first here so that no body is read for nothing.
    pub fn new<Query, Body, Reply, Handle, Handling>(
        method: Method,
        path: &'static str,
        roles: &'static [Role],
        summary: &'static str,
        handle: Handle,
    ) -> Self
    where
        Query: DeserializeOwned + JsonSchema + Send + 'static,
        Body: Input,
        Reply: Output,
        Handle: Fn(Given<Query, Body>) -> Handling + Copy + Send + Sync + 'static,
        Handling: Future<Output = Result<Reply, ApiError>> + Send,
    {
        let handler = move |access: Access, request: Request| async move {
            access.identity.require_any(roles)?;
            let (mut parts, body) = request.into_parts();
            let body = read_body(body).await?;
            let name = match path.split(['{', '}']).nth(1) {
                Some(field) => {
                    let name = Path::from_request_parts(&mut parts, &()).await;
                    name.map_err(|_| ApiError::invalid(field, "it is not UTF-8"))?.0
                }
                None => String::new(),
            };
            let Params(query) = Params::from_request_parts(&mut parts, &()).await?;
            handle(Given { access, name, headers: parts.headers, query, body: Body::read(body)? }).await
        };
        let filter = MethodFilter::try_from(method.clone()).expect("the table has only the usual methods");
        let name = type_name::<Handle>().rsplit("::").next().unwrap_or_default();
        let (query, body, responses) = (Query::json_schema, Body::describe, Reply::describe);
        Self { method, path, roles, summary, name, query, body, responses, handler: on(filter, handler) }
    }
}
