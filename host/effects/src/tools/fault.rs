//! What went wrong with a request to a server, and how far the request got.
//!
//! Invariant: a request counts as not applied only if it was never written or was plainly turned down.

use plane_graph::{Failure, FailureKind, text::shorten};
use rmcp::{
    ServiceError,
    model::{ErrorCode, ErrorData},
    service::ClientInitializeError,
    transport::{DynamicTransportError, auth::AuthError, streamable_http_client::StreamableHttpError},
};

use super::veil::Veil;

#[derive(Clone, Debug)]
pub(super) struct Fault {
    pub why: String,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    NotApplied,
    /// The server says that the request is wrong.
    Invalid,
    /// It wants credentials, or better ones, and says so in this challenge.
    Unauthorized(String),
    /// It answered, with an error or with something that is not MCP.
    Unclear,
    Lost,
    TimedOut,
}

impl Fault {
    pub fn new(kind: Kind, why: impl Into<String>) -> Self {
        Self { why: why.into(), kind }
    }

    /// Makes it fit to show and to record.
    pub fn veiled(self, veil: &Veil) -> Self {
        let kind = match self.kind {
            Kind::Unauthorized(challenge) => Kind::Unauthorized(veil.text(challenge)),
            kind => kind,
        };
        Self { why: shorten(&veil.text(self.why), 1000), kind }
    }

    pub fn failure(&self, server: &str) -> Failure {
        let message = format!("the MCP server `{server}`: {}", self.why);
        match &self.kind {
            Kind::Invalid => Failure::invalid(message),
            Kind::TimedOut => Failure::new(FailureKind::Timeout, message).hint("raise it with `--max-effect-time`"),
            Kind::Unclear => Failure::error(message),
            _ => Failure::error(message).hint(format!("check `[tools.{server}]` with `plane tools {server}`")),
        }
    }
}

impl From<ErrorData> for Fault {
    fn from(error: ErrorData) -> Self {
        let is_wrong =
            [ErrorCode::INVALID_PARAMS, ErrorCode::INVALID_REQUEST, ErrorCode::METHOD_NOT_FOUND].contains(&error.code);
        let why = format!("it gave the error {}: {}", error.code.0, error.message);
        Self::new(if is_wrong { Kind::Invalid } else { Kind::Unclear }, why)
    }
}

impl From<ServiceError> for Fault {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => error.into(),
            ServiceError::TransportSend(error) => error.into(),
            ServiceError::TransportClosed => Self::new(Kind::Lost, "the connection ended before it replied"),
            other => Self::new(Kind::Lost, other.to_string()),
        }
    }
}

impl From<ClientInitializeError> for Fault {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => (*fallback).into(),
            ClientInitializeError::TransportError { error, .. } => error.into(),
            ClientInitializeError::JsonRpcError(error) => error.into(),
            ClientInitializeError::ConnectionClosed(_) => ServiceError::TransportClosed.into(),
            error @ ClientInitializeError::NoCompatibleProtocolVersion { .. } => {
                Self::new(Kind::Unclear, error.to_string())
            }
            _ => Self::new(Kind::Unclear, "its first reply is not MCP"),
        }
    }
}

impl From<DynamicTransportError> for Fault {
    fn from(error: DynamicTransportError) -> Self {
        use StreamableHttpError as Http;
        let by_status = |status: u16, why: String| match status {
            401 => Self::new(Kind::Unauthorized(String::new()), why),
            300..500 | 503 if status != 408 => Self::new(Kind::NotApplied, why),
            _ => Self::new(Kind::Unclear, why),
        };
        let http = match error.error.downcast::<Http<reqwest::Error>>() {
            Ok(http) => *http,
            Err(unwritten) => return Self::new(Kind::NotApplied, format!("cannot write to it: {unwritten}")),
        };
        match http {
            Http::AuthRequired(it) => {
                Self::new(Kind::Unauthorized(it.www_authenticate_header), "it wants credentials (HTTP 401)")
            }
            Http::InsufficientScope(it) => {
                Self::new(Kind::Unauthorized(it.www_authenticate_header), "it wants more rights (HTTP 403)")
            }
            Http::Auth(error) => error.into(),
            Http::Client(error) => {
                let kind = if error.is_connect() || error.is_builder() { Kind::NotApplied } else { Kind::Lost };
                Self::new(kind, crate::http::explain(&error.without_url()))
            }
            Http::HttpStatus(it) => by_status(it.status, it.to_string()),
            Http::UnexpectedServerResponse(text) => match text.strip_prefix("HTTP ").and_then(status_in) {
                Some(status) => by_status(status, text.into()),
                // It quotes a piece of the reply, which may end in a piece of a secret.
                None => Self::new(Kind::Unclear, "its reply is not MCP"),
            },
            error @ (Http::UnexpectedContentType(_) | Http::ResponseBodyTooLarge { .. }) => {
                Self::new(Kind::Unclear, error.to_string())
            }
            error @ Http::ReservedHeaderConflict(_) => Self::new(Kind::NotApplied, error.to_string()),
            other => Self::new(Kind::Lost, other.to_string()),
        }
    }
}

impl From<AuthError> for Fault {
    fn from(error: AuthError) -> Self {
        Self::new(Kind::NotApplied, format!("the login does not work: {error}"))
    }
}

fn status_in(text: &str) -> Option<u16> {
    text.get(..3)?.parse().ok()
}
