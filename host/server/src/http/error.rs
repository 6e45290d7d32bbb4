//! Failures as HTTP responses.
//!
//! Invariant: every error is JSON of one shape, and only a fault of the server's own is a 5xx.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, header};
use plane_graph::{Failure, FailureKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug)]
pub struct ApiError {
    pub status: StatusCode,
    pub failure: Failure,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct ErrorBody {
    pub error: Problem,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Problem {
    pub kind: FailureKind,
    /// What happened.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
    /// The field, parameter or header at fault, with dots between the names that lead to it.
    pub field: Option<String>,
}

impl From<Failure> for ErrorBody {
    fn from(Failure { kind, message, hint, .. }: Failure) -> Self {
        let field = field_of(&message);
        Self { error: Problem { kind, message, hint, field } }
    }
}

impl From<ErrorBody> for Failure {
    fn from(ErrorBody { error }: ErrorBody) -> Self {
        Self { hint: error.hint, ..Self::new(error.kind, error.message) }
    }
}

/// A message about a field starts with its name in backquotes and a colon, as [`Failure::context`] puts it.
fn field_of(message: &str) -> Option<String> {
    fn leading(text: &str) -> Option<&str> {
        text.strip_prefix('`')?.split_once("`: ").map(|(name, _)| name).filter(|name| !name.contains('`'))
    }
    let schemas = [("the input of `", "input"), ("the command `", "input"), ("the answer does not fit", "value")];
    let Some((_, whole)) = schemas.into_iter().find(|(start, _)| message.starts_with(start)) else {
        return leading(message).map(String::from);
    };
    let problem = message.split_once(": ")?.1;
    let missing = || problem.strip_prefix('"')?.split_once("\" is a required property").map(|(name, _)| name);
    Some(leading(problem).or_else(missing).map_or(whole.into(), |part| format!("{whole}.{part}")))
}

impl ApiError {
    pub fn new(status: u16, failure: Failure) -> Self {
        Self { status: StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), failure }
    }

    /// A 400 that names the field at fault.
    pub fn invalid(field: &str, problem: impl std::fmt::Display) -> Self {
        Self::new(400, Failure::invalid(format!("`{field}`: {problem}")))
    }
}

impl From<Failure> for ApiError {
    fn from(failure: Failure) -> Self {
        let status = match failure.kind {
            FailureKind::Panic => 500,
            FailureKind::Refused => 403,
            FailureKind::Limit => 422,
            FailureKind::Missing => 404,
            FailureKind::Unavailable => 503,
            FailureKind::Invalid => 400,
            // The request is sound, but does not fit the state of things.
            _ => 409,
        };
        Self::new(status, failure)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(ErrorBody::from(self.failure))).into_response();
        response.headers_mut().extend(match self.status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, HeaderValue::from_static("1"))),
            _ => None,
        });
        response
    }
}

#[test]
fn a_failing_store_is_the_servers_fault() {
    use plane_store::StoreError::{Away, Damaged, Full, Newer, Other};
    for error in [Full, Away("x".into()), Damaged("x".into()), Other("x".into()), Newer { found: 2, known: 1 }] {
        assert_eq!(ApiError::from(Failure::from(error).context("run 7")).status, 503);
    }
}
