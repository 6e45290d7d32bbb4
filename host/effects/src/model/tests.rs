//! Properties of the readers of streams.

use aws_smithy_eventstream::frame::write_message_to;
use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use bytes::Bytes;
use futures::stream;
use plane_graph::usage::{Consumed, Meter};
use proptest::{
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

use super::{
    Api, Model, PROVIDERS, dialect,
    draft::{Draft, Ending},
    frames,
    remote::gather,
    setback::Setback,
};
use crate::secrets::Scrubber;

const KEY: &str = "sk-0123456789abcdef";

/// The events of a reply with these pieces of text, and one call with these arguments.
fn events(api: Api, pieces: &[String], arguments: &Value) -> Vec<Value> {
    let written = arguments.to_string().chars().map(String::from).collect::<Vec<_>>();
    let each = |parts: &[String], event: fn(&String) -> Value| Vec::from_iter(parts.iter().map(event));
    match api {
        Api::OpenAi | Api::Scripted => [
            each(pieces, |it| json!({ "choices": [{ "delta": { "content": it } }] })),
            vec![json!({ "choices": [{ "delta": { "tool_calls": [{ "id": "a", "function": { "name": "f" } }] } }] })],
            each(&written, |it| json!({ "choices": [{ "delta": { "tool_calls": [{ "function": { "arguments": it } }] } }] })),
            vec![json!({ "choices": [{ "delta": {}, "finish_reason": "tool_calls" }] })],
            vec![json!({ "choices": [], "usage": { "prompt_tokens": 3, "completion_tokens": 4 } })],
        ]
        .concat(),
        Api::Anthropic => [
            vec![json!({ "type": "message_start", "message": { "usage": { "input_tokens": 3, "output_tokens": 1 } } })],
            each(pieces, |it| json!({ "type": "content_block_delta", "delta": { "type": "text_delta", "text": it } })),
            vec![json!({ "type": "content_block_start", "content_block": { "type": "tool_use", "id": "a", "name": "f" } })],
            each(&written, |it| json!({ "type": "content_block_delta", "delta": { "type": "input_json_delta", "partial_json": it } })),
            vec![json!({ "type": "message_delta", "delta": { "stop_reason": "tool_use" }, "usage": { "output_tokens": 4 } })],
        ]
        .concat(),
        Api::Gemini => [
            each(pieces, |it| {
                json!({ "candidates": [{ "content": { "parts": [{ "text": it }] } }], "usageMetadata": { "promptTokenCount": 3 } })
            }),
            vec![json!({
                "candidates": [{
                    "content": { "parts": [{ "functionCall": { "id": "a", "name": "f", "args": arguments } }] },
                    "finishReason": "STOP",
                }],
                "usageMetadata": { "promptTokenCount": 3, "candidatesTokenCount": 4 },
            })],
        ]
        .concat(),
        Api::Bedrock => [
            each(pieces, |it| json!({ "contentBlockDelta": { "delta": { "text": it } } })),
            vec![json!({ "contentBlockStart": { "start": { "toolUse": { "toolUseId": "a", "name": "f" } } } })],
            each(&written, |it| json!({ "contentBlockDelta": { "delta": { "toolUse": { "input": it } } } })),
            vec![json!({ "messageStop": { "stopReason": "tool_use" } })],
            vec![json!({ "metadata": { "usage": { "inputTokens": 3, "outputTokens": 4 } } })],
        ]
        .concat(),
    }
}

fn encode(api: Api, events: &[Value], line_end: &str) -> Vec<u8> {
    let mut body = Vec::new();
    for event in events {
        match event.as_object().and_then(|tagged| tagged.iter().next()).filter(|_| api == Api::Bedrock) {
            Some((kind, payload)) => {
                let kind = Header::new(":event-type", HeaderValue::String(kind.clone().into()));
                write_message_to(&Message::new(payload.to_string()).add_header(kind), &mut body).unwrap();
            }
            None => body.extend(format!(": a comment{line_end}data: {event}{line_end}{line_end}").bytes()),
        }
    }
    body
}

fn read(api: Api, body: &[u8], cuts: &[Index]) -> (Result<Draft, Setback>, Meter) {
    let mut cuts = Vec::from_iter(cuts.iter().map(|cut| cut.index(body.len() + 1)).chain([0, body.len()]));
    cuts.sort_unstable();
    let chunks = Vec::from_iter(cuts.windows(2).map(|ends| Ok(Bytes::copy_from_slice(&body[ends[0]..ends[1]]))));
    let kind = if api == Api::Bedrock { "application/vnd.amazon.eventstream" } else { "text/event-stream" };
    let (meter, mut scrubber) = (Meter::new(None, |_| ()), Scrubber::default());
    scrubber.watch(KEY.as_bytes(), b"(the key)");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    (runtime.block_on(gather(frames::read(kind, stream::iter(chunks)), dialect::of(api), scrubber, &meter)), meter)
}

fn api() -> impl Strategy<Value = Api> {
    prop::sample::select(&[Api::OpenAi, Api::Anthropic, Api::Gemini, Api::Bedrock][..])
}

fn pieces() -> impl Strategy<Value = Vec<String>> {
    prop::collection::vec("(?s).{0,6}", 0..8)
}

fn cuts() -> impl Strategy<Value = Vec<Index>> {
    prop::collection::vec(any::<Index>(), 0..20)
}

/// Puts `other` in place of one of the values inside `value`.
fn replace_within(value: &mut Value, path: &[Index], other: Value) {
    let mut inner: Vec<&mut Value> = match value {
        Value::Array(items) if !items.is_empty() && !path.is_empty() => items.iter_mut().collect(),
        Value::Object(fields) if !fields.is_empty() && !path.is_empty() => fields.values_mut().collect(),
        _ => return *value = other,
    };
    replace_within(inner.swap_remove(path[0].index(inner.len())), &path[1..], other);
}

#[test]
fn a_dated_or_resold_model_resembles_its_plain_name() {
    let resemble = |this, that| Model::new(&PROVIDERS[0], this).resembles(&Model::new(&PROVIDERS[1], that));
    for other in ["claude-opus-4-5-20251101", "anthropic/Claude-Opus-4.5:nitro", "eu.anthropic.claude-opus-4-5-v1:0"] {
        assert!(resemble("claude-opus-4-5", other) && resemble(other, "claude-opus-4-5-latest"), "{other}");
    }
    assert!(resemble("gpt-5.5", "gpt-5.5-2026-04-23") && resemble("gemini-2.0-flash", "models/gemini-2.0-flash-001"));
    for other in ["gpt-5.5", "gpt-5-mini", "gpt-4", "o3"] {
        assert!(!resemble("gpt-5", other), "{other}");
    }
}

#[test]
fn bedrock_is_under_the_domain_of_its_regions_partition() {
    assert_eq!(super::aws::base_url("eu-west-1"), "https://bedrock-runtime.eu-west-1.amazonaws.com");
    assert_eq!(super::aws::base_url("eusc-de-east-1"), "https://bedrock-runtime.eusc-de-east-1.amazonaws.eu");
}

#[test]
fn no_reason_for_stopping_early_is_taken_for_an_end() {
    let gemini = |reason: &str| json!({ "candidates": [{ "finishReason": reason }] });
    let paused = json!({ "type": "message_delta", "delta": { "stop_reason": "pause_turn" } });
    let stopped = json!({ "choices": [{ "delta": { "content": "Half" } }], "x_groq": { "error": "over_capacity" } });
    for (api, event, ending) in [
        (Api::OpenAi, stopped, Ending::Broken("over_capacity".into())),
        (Api::Anthropic, paused, Ending::Broken("pause_turn".into())),
        (Api::Gemini, gemini("CONTINUATION"), Ending::Length),
        (Api::Gemini, gemini("IMAGE_RECITATION"), Ending::Refused("IMAGE_RECITATION".into())),
    ] {
        let body = format!("data: {event}\n\ndata: [DONE]\n\n");
        assert_eq!(read(api, body.as_bytes(), &[]).0.unwrap().ending, Some(ending));
    }
}

#[test]
fn bedrocks_broken_stream_is_asked_for_again_and_a_lone_signature_gets_its_text() {
    let remedy = Setback::reported(&json!({ "type": "modelStreamErrorException" })).remedy;
    assert_eq!(remedy, super::setback::Remedy::Patience(None));
    let signed = json!({ "contentBlockDelta": { "delta": { "reasoningContent": { "signature": "s" } } } });
    let draft = read(Api::Bedrock, &encode(Api::Bedrock, &[signed], ""), &[]).0.unwrap();
    assert_eq!(draft.opaque[0].1, json!({ "text": "", "signature": "s" }));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_reply_is_the_same_however_it_is_cut(
        api in api(), pieces in pieces(), word in ".{0,5}", line_end in "\n|\r\n|\r", cuts in cuts(),
    ) {
        let arguments = json!({ "word": word });
        let (draft, meter) = read(api, &encode(api, &events(api, &pieces, &arguments), &line_end), &cuts);
        let draft = draft.unwrap();
        prop_assert_eq!(&draft.text, &pieces.concat());
        prop_assert_eq!(meter.dials().remarks.partial.clone().unwrap_or_default(), pieces.concat());
        prop_assert_eq!(Vec::from_iter(draft.calls.iter().map(|it| it.arguments.clone())), [arguments.to_string()]);
        prop_assert_eq!(draft.ending, Some(Ending::Whole));
        prop_assert_eq!(draft.usage.map(|(it, _)| (it.input_tokens, it.output_tokens)), Some((3, 4)));
    }

    #[test]
    fn a_stream_that_stops_short_is_never_taken_for_whole(api in api(), pieces in pieces(), end in any::<Index>()) {
        let body = encode(api, &events(api, &pieces, &json!({ "a": 1 })), "\n");
        let (draft, meter) = read(api, &body[..end.index(body.len())], &[]);
        if let Ok(draft @ Draft { ending: Some(_), .. }) = draft {
            prop_assert_eq!((&draft.text, &*draft.calls[0].arguments), (&pieces.concat(), r#"{"a":1}"#));
        }
        let consumed = meter.dials().consumed;
        prop_assert!(!matches!(consumed, Consumed::Known(_)), "the usage is in the last event: {consumed:?}");
    }

    #[test]
    fn a_key_is_scrubbed_however_it_is_spread_over_events(api in api(), at in 0..KEY.len(), cuts in cuts()) {
        let pieces = [format!("é {}", &KEY[..at]), format!("{} é", &KEY[at..])];
        let (draft, meter) = read(api, &encode(api, &events(api, &pieces, &json!({ "key": KEY })), "\n"), &cuts);
        let draft = draft.unwrap();
        prop_assert_eq!((&*draft.text, &*draft.calls[0].arguments), ("é (the key) é", r#"{"key":"(the key)"}"#));
        prop_assert_eq!(meter.dials().remarks.partial.clone(), Some(draft.text));
    }

    #[test]
    fn no_value_or_byte_out_of_place_makes_a_reader_panic(
        api in api(),
        path in prop::collection::vec(any::<Index>(), 1..8),
        other in prop::sample::select(vec![json!(null), json!(-1), json!(u64::MAX), json!("x"), json!([[]]), json!({})]),
        damage in prop::option::of((any::<Index>(), any::<u8>())),
    ) {
        let mut all = Value::from(events(api, &["a".into()], &json!({})));
        replace_within(&mut all, &path, other);
        let mut body = encode(api, all.as_array().unwrap(), "\n");
        if let Some((at, byte)) = damage {
            *at.get_mut(&mut body) = byte;
        }
        if let (Err(setback), _) = read(api, &body, &[]) {
            prop_assert!(setback.failure.message.starts_with("its reply"), "{}", setback.failure);
        }
    }
}
