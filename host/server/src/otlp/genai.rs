//! The attributes of OpenTelemetry's conventions for generative AI.
//!
//! Invariant: a span has usage only for attempts that its own run made, so sums over spans count once.

use std::collections::HashMap;

use plane_graph::{
    Seq,
    event::{Event, Kind},
    model::{ModelCall, ModelReply, Stop},
    text::shorten,
    usage::{Consumed, Spend},
};

use super::messages::{Attribute, CLIENT_KIND, Span};

const LONGEST_NAME: usize = 200;

/// The model calls that have no answer yet.
#[derive(Default)]
pub struct Attempts {
    by_call: HashMap<Seq, Tried>,
    /// The call of each reservation that has not been read.
    calls: HashMap<Seq, Seq>,
}

#[derive(Default)]
pub struct Tried {
    count: u64,
    /// The latest, as `PROVIDER/MODEL`.
    model: String,
    known: Spend,
}

impl Attempts {
    pub fn note(&mut self, event: &Event) {
        match &event.kind {
            Kind::Reserved(reservation) => {
                let tried = self.by_call.entry(reservation.call).or_default();
                (tried.count, tried.model) = (tried.count + 1, reservation.model.to_string());
                self.calls.insert(event.seq, reservation.call);
            }
            Kind::Used(reading) => {
                let tried = self.calls.remove(&reading.reserved).and_then(|call| self.by_call.get_mut(&call));
                if let (Some(tried), Consumed::Known(usage)) = (tried, reading.usage) {
                    tried.known += Spend::of(usage, reading.cost);
                }
            }
            _ => {}
        }
    }

    pub fn take(&mut self, call: Seq) -> Option<Tried> {
        self.by_call.remove(&call)
    }
}

/// The conventions' name for a provider, where they have one that is not plane's.
fn well_known(provider: &str) -> &str {
    match provider {
        "gemini" => "gcp.gemini",
        "bedrock" => "aws.bedrock",
        "grok" => "x_ai",
        "mistral" => "mistral_ai",
        other => other,
    }
}

/// Gives the span's name. `tried` is none for a call that was refused, or that a fork recalled.
pub fn describe_call(span: &mut Span, call: &ModelCall, tried: Option<Tried>) -> String {
    let operation = if matches!(call, ModelCall::Chat(_)) { "chat" } else { "embeddings" };
    let (provider, model) = tried.as_ref().and_then(|tried| tried.model.split_once('/')).unzip();
    let model = shorten(model.unwrap_or(call.model()), LONGEST_NAME);
    span.kind = CLIENT_KIND;
    span.attributes.extend([
        Attribute::text("gen_ai.operation.name", operation),
        Attribute::text("gen_ai.request.model", &model),
        Attribute::text("plane.model.alias", shorten(call.model(), LONGEST_NAME)),
    ]);
    span.attributes.extend(provider.map(|provider| Attribute::text("gen_ai.provider.name", well_known(provider))));
    if let ModelCall::Chat(chat) = call {
        span.attributes.extend(chat.max_tokens.map(|most| Attribute::number("gen_ai.request.max_tokens", most)));
        span.attributes.extend(chat.temperature.map(|it| Attribute::real("gen_ai.request.temperature", it)));
        span.attributes.extend(chat.schema.is_some().then(|| Attribute::text("gen_ai.output.type", "json")));
    }
    if let Some(Tried { count, known, .. }) = tried {
        let counts = [
            ("gen_ai.usage.input_tokens", known.input_tokens),
            ("gen_ai.usage.output_tokens", known.output_tokens),
            ("gen_ai.usage.cache_read.input_tokens", known.cache_read_tokens),
            ("gen_ai.usage.cache_creation.input_tokens", known.cache_write_tokens),
            ("gen_ai.usage.reasoning.output_tokens", known.reasoning_tokens),
        ];
        let counts = counts.into_iter().filter(|_| known.calls > 0);
        span.attributes.extend(counts.map(|(key, count)| Attribute::number(key, count)));
        span.attributes.extend(known.cost.map(|cost| Attribute::real("plane.model.cost", cost.units())));
        span.attributes.push(Attribute::number("plane.model.attempts", count));
    }
    format!("{operation} {model}")
}

pub fn describe_reply(span: &mut Span, reply: &ModelReply) {
    span.attributes.push(Attribute::text("gen_ai.response.model", shorten(reply.author().1, LONGEST_NAME)));
    if let ModelReply::Chat(completion) = reply {
        let reason = match completion.stop {
            Stop::End => "stop",
            Stop::ToolCalls => "tool_call",
            Stop::Length => "length",
        };
        span.attributes.push(Attribute::list_of_one("gen_ai.response.finish_reasons", reason));
    }
}
