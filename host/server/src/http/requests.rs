//! `POST /api/requests/{name}`: any request of the API, as the CLI makes it.
//!
//! A failure before the first part of the answer is an HTTP error. One after it is the answer's last part.

use std::convert::Infallible;

use axum::{
    body::Body,
    extract::{Path, Request as HttpRequest},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream::BoxStream};
use http::header;
use plane_graph::{Failure, text::shorten};
use serde::Serialize;

use super::{ApiError, body::parse_json, error::ErrorBody, read_body};
use crate::{
    Next,
    access::Access,
    api::{AddPlugin, Entry, Request},
    wire::{Part, append_frame},
};

/// Frames as on the socket.
pub(crate) const FRAMES: &str = "application/vnd.plane.frames";
pub(super) const LINES: &str = "application/x-ndjson";
/// Above what the compiler takes, so that it is the compiler that says so.
const LARGEST_UPLOAD: u64 = 258 << 20;
const DEEPEST: usize = 128;
const PARTS_AT_ONCE: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    /// The reply alone.
    Json,
    /// `{"item": …}` on each line, and `{"reply": …}` or `{"error": …}` on the last.
    Lines,
    Frames,
}

/// The parts of an answer, each with whether it is the last.
pub(crate) type Encoded = BoxStream<'static, Result<(Vec<u8>, bool), Failure>>;

/// How large a body may be whatever the operator's limit: only an admin's plugin or pack has such leave.
pub(super) fn upload_limit(path: &str, access: &Access) -> u64 {
    let request = path.strip_prefix("/api/requests/").unwrap_or_default();
    let is_upload = [AddPlugin::NAME, crate::packs::ChangePack::NAME].contains(&request) || path == "/api/plugins";
    if is_upload && access.identity.is_admin() { LARGEST_UPLOAD } else { 0 }
}

pub(crate) fn encoded<R: Request>(access: &Access, format: Format, body: &[u8]) -> Result<Encoded, Failure> {
    let request: R = if format == Format::Frames {
        let mut reader = rmp_serde::Deserializer::from_read_ref(body);
        reader.set_max_depth(DEEPEST);
        R::deserialize(&mut reader).map_err(|error| Failure::invalid(format!("`body`: {error}")))?
    } else {
        // A request with no fields is `null`, and one whose fields all have defaults may be `{}`.
        match body.trim_ascii() {
            b"" | b"{}" => parse_json(b"null").or_else(|_| parse_json(b"{}"))?,
            body => parse_json(body)?,
        }
    };
    let encode = move |part: Result<Next<R>, Failure>| match part? {
        Next::Item(item) => Ok((format.encode(&Part::<_, R::Reply>::Item(item))?, false)),
        Next::Reply(reply) => Ok((format.encode(&Part::<R::Item, _>::Reply(reply))?, true)),
    };
    Ok(access.stream(request).map(encode).boxed())
}

impl Format {
    fn encode<Item: Serialize, Reply: Serialize>(self, part: &Part<Item, Reply>) -> Result<Vec<u8>, Failure> {
        let mut bytes = Vec::new();
        if self == Self::Frames {
            return append_frame(&mut bytes, part).map(|()| bytes);
        }
        let (opening, closing): (&[u8], &[u8]) = match part {
            Part::Item(_) => (b"{\"item\":", b"}\n"),
            Part::Reply(_) if self == Self::Lines => (b"{\"reply\":", b"}\n"),
            Part::Reply(_) | Part::Failed(_) => (b"", b"\n"),
        };
        bytes.extend(opening);
        let written = match part {
            Part::Item(item) => serde_json::to_writer(&mut bytes, item),
            Part::Reply(reply) => serde_json::to_writer(&mut bytes, reply),
            Part::Failed(failure) => serde_json::to_writer(&mut bytes, &ErrorBody::from(failure.clone())),
        };
        written.map_err(|error| Failure::error(format!("the answer cannot be written as JSON: {error}")))?;
        bytes.extend(closing);
        Ok(bytes)
    }
}

pub(super) async fn serve(
    access: Access,
    Path(name): Path<String>,
    request: HttpRequest,
) -> Result<Response, ApiError> {
    let entry = Entry::named(&name).ok_or_else(|| {
        Failure::missing(format!("there is no request `{}`", shorten(&name, 80)))
            .hint("/api/openapi.json lists them; the server may be another release than its client")
    })?;
    access.identity.require_any(&entry.roles)?;
    let (format, kind) = match request.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == FRAMES) {
        true => (Format::Frames, FRAMES),
        false if entry.has_items => (Format::Lines, LINES),
        false => (Format::Json, "application/json"),
    };
    let mut parts = (entry.over_http)(&access, format, &read_body(request.into_body()).await?)?;
    let body = match parts.next().await.transpose()?.unwrap_or((Vec::new(), true)) {
        (reply, true) => Body::from(reply),
        first => {
            let failed = move |failure| format.encode(&Part::<(), ()>::Failed(failure)).unwrap_or_default();
            let all = futures::stream::iter([Ok(first)]).chain(parts).map(move |it| it.map_or_else(failed, |it| it.0));
            Body::from_stream(all.ready_chunks(PARTS_AT_ONCE).map(|parts| Ok::<_, Infallible>(parts.concat())))
        }
    };
    Ok(([(header::CONTENT_TYPE, kind)], body).into_response())
}
