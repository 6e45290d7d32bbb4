//! Cuts the body of a reply into events.
//!
//! Invariant: the events are the same however the bytes are cut into chunks.

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use bytes::{Bytes, BytesMut};
use futures::{Stream, StreamExt, TryStreamExt, future::ready, stream};
use plane_graph::Failure;
use serde_json::{Value, json};
use sse_stream::SseStream;

use super::setback::{Remedy, Setback};

pub(super) enum Frame {
    Event(Value),
    /// OpenAI's mark of the end.
    Done,
}

pub(super) type Frames<'a> = stream::BoxStream<'a, Result<Frame, Setback>>;

/// `kind` is the body's content type.
pub(super) fn read<'a>(kind: &str, body: impl Stream<Item = Result<Bytes, Failure>> + Send + 'a) -> Frames<'a> {
    if kind.contains("amazon.eventstream") {
        binary(body)
    } else if kind.contains("json") {
        let whole = body.map_err(broken).try_fold(Vec::new(), |mut whole, chunk| {
            whole.extend_from_slice(&chunk);
            ready(Ok(whole))
        });
        stream::once(whole).and_then(|whole| ready(parse(&whole).map(Frame::Event))).boxed()
    } else {
        server_sent(body)
    }
}

fn broken(failure: Failure) -> Setback {
    match failure.kind {
        plane_graph::FailureKind::Error => Setback::cut_off(failure),
        _ => Remedy::Fallback.of(failure),
    }
}

pub(super) fn parse(json: &[u8]) -> Result<Value, Setback> {
    serde_json::from_slice(json).map_err(|error| Setback::malformed(format_args!("it is not JSON: {error}")))
}

fn server_sent<'a>(body: impl Stream<Item = Result<Bytes, Failure>> + Send + 'a) -> Frames<'a> {
    let events = SseStream::from_bytes_stream(body).map_err(|error| match error {
        sse_stream::Error::Body(cause) => cause.downcast().map_or_else(Setback::cut_off, |failure| broken(*failure)),
        other => Setback::malformed(format_args!("it is no stream of events: {other}")),
    });
    let frame = |data: Option<String>| match data.as_deref().map(str::trim) {
        None | Some("") => Ok(None),
        Some("[DONE]") => Ok(Some(Frame::Done)),
        Some(json) => parse(json.as_bytes()).map(|event| Some(Frame::Event(event))),
    };
    events.try_filter_map(move |event| ready(frame(event.data))).boxed()
}

fn binary<'a>(body: impl Stream<Item = Result<Bytes, Failure>> + Send + 'a) -> Frames<'a> {
    let start = (body.boxed(), MessageFrameDecoder::new_with_size_limits(), BytesMut::new());
    let frames = stream::try_unfold(start, async |(mut body, mut decoder, mut unread)| {
        loop {
            if let DecodedFrame::Complete(message) = decoder.decode_frame(&mut unread).map_err(Setback::malformed)? {
                let header = |name: &str| {
                    let found = message.headers().iter().find(|header| header.name().as_str() == name)?;
                    found.value().as_string().ok().map(|text| text.as_str())
                };
                let event = event_in(header, message.payload())?;
                return Ok(Some((Frame::Event(event), (body, decoder, unread))));
            }
            let Some(chunk) = body.try_next().await.map_err(broken)? else { return Ok(None) };
            unread.extend_from_slice(&chunk);
        }
    });
    frames.boxed()
}

fn event_in<'a>(header: impl Fn(&str) -> Option<&'a str>, payload: &[u8]) -> Result<Value, Setback> {
    Ok(match (header(":event-type"), header(":exception-type")) {
        (Some(kind), _) => Value::from_iter([(kind, parse(payload)?)]),
        (None, Some(kind)) => json!({ "error": { "type": kind, "message": parse(payload)?["message"] } }),
        (None, None) => json!({ "error": { "type": header(":error-code"), "message": header(":error-message") } }),
    })
}
