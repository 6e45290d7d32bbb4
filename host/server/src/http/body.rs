//! Reads bodies and query strings, with errors that name the field.

use std::{
    error::Error,
    fmt::{self, Display},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::extract::{FromRequest, FromRequestParts, Request};
use bytes::Bytes;
use futures::StreamExt;
use http::request::Parts;
use http_body_util::{BodyExt, LengthLimitError};
use plane_graph::{Failure, FailureKind, text::shorten};
use serde::de::DeserializeOwned;

use super::ApiError;

/// How long a client may pause in the middle of a body.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A JSON body, whatever its `Content-Type`, since `curl -d` calls it a form. None stands for `{}`.
pub struct Body<T>(pub T);

/// A query string.
pub struct Params<T>(pub T);

pub(super) fn too_large() -> ApiError {
    let failure = Failure::new(FailureKind::Limit, "`body`: it is larger than this server takes");
    ApiError::new(413, failure.hint("send less, or have the operator raise `server.max-body` in config.toml"))
}

/// How many bytes are being read of the bodies that came without a token, as hooks' deliveries do.
#[derive(Default)]
pub(super) struct Intake(Arc<AtomicU64>);

/// One body's part of the [`Intake`].
struct Share {
    total: Arc<AtomicU64>,
    own: u64,
}

#[derive(Debug)]
struct Crowded;

impl Intake {
    /// Fails `body` once it is no longer small, and all of them together are over `most`.
    pub fn bound(&self, body: axum::body::Body, most: u64) -> axum::body::Body {
        let mut share = Share { total: self.0.clone(), own: 0 };
        axum::body::Body::from_stream(body.into_data_stream().map(move |chunk| {
            let chunk = chunk?;
            share.add(chunk.len() as u64, most)?;
            Ok::<_, axum::BoxError>(chunk)
        }))
    }
}

impl Share {
    fn add(&mut self, bytes: u64, most: u64) -> Result<(), Crowded> {
        const SMALL: u64 = 64 << 10;
        self.own += bytes;
        if self.total.fetch_add(bytes, Relaxed) + bytes > most && self.own > SMALL { Err(Crowded) } else { Ok(()) }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.total.fetch_sub(self.own, Relaxed);
    }
}

impl Display for Crowded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("`body`: the server is reading too many large ones")
    }
}

impl Error for Crowded {}

/// The guard has limited its size.
pub async fn read_body(mut body: axum::body::Body) -> Result<Bytes, ApiError> {
    let stalled = |_| {
        let problem = format!("`body`: no more of it came within {} seconds", LONGEST_PAUSE.as_secs());
        ApiError::new(408, Failure::new(FailureKind::Timeout, problem).hint("send it again, without a pause"))
    };
    let mut whole = Vec::new();
    while let Some(frame) = tokio::time::timeout(LONGEST_PAUSE, body.frame()).await.map_err(stalled)? {
        let frame = frame.map_err(|error| {
            let mut causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
            match causes.find(|it| it.is::<LengthLimitError>() || it.is::<Crowded>()) {
                Some(cause) if cause.is::<LengthLimitError>() => too_large(),
                Some(cause) => {
                    ApiError::new(429, Failure::new(FailureKind::Limit, cause.to_string()).hint("try again"))
                }
                None => ApiError::invalid("body", &error),
            }
        })?;
        whole.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
    }
    Ok(whole.into())
}

pub(crate) fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Failure> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let mut reader = serde_json::Deserializer::from_slice(bytes);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| match error.inner().is_data() {
        true => misread("body", error.path(), error.inner()),
        false => Failure::invalid(format!("`body`: it is not JSON: {}", error.inner())),
    })?;
    reader.end().map_err(|error| Failure::invalid(format!("`body`: it is not JSON: {error}")))?;
    Ok(value)
}

pub(super) fn parse_object<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Failure> {
    match bytes.trim_ascii() {
        b"" => parse_json(b"{}"),
        // Serde would take its items for the fields, in order.
        [b'[', ..] => Err(Failure::invalid("`body`: it must be an object, not an array")),
        bytes => parse_json(bytes),
    }
}

/// `whole` stands for the field where the fault is with none of them.
fn misread(whole: &str, path: &dyn Display, error: &dyn Display) -> Failure {
    let (path, problem) = (path.to_string(), error.to_string());
    let missing = problem.strip_prefix("missing field `").and_then(|rest| rest.split('`').next());
    let names = Vec::from_iter([Some(&*path).filter(|path| *path != "."), missing].into_iter().flatten());
    let field = if names.is_empty() { whole.into() } else { names.join(".").replace('`', "'") };
    Failure::invalid(format!("`{}`: {}", shorten(&field, 100), shorten(&problem, 400)))
}

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        Ok(Self(parse_object(&read_body(request.into_body()).await?)?))
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let pairs = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let read = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs));
        Ok(Self(read.map_err(|error| misread("query", error.path(), error.inner()))?))
    }
}
