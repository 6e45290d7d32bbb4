//! What differs between providers' APIs. None of it does any I/O.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use plane_graph::model::Usage;
use serde_json::Value;

use super::{
    anthropic::Anthropic,
    bedrock::Bedrock,
    catalog::Model,
    draft::{Draft, items},
    gemini::Gemini,
    openai::OpenAi,
    prompt::Prompt,
    providers::Api,
    setback::Setback,
};

/// A path under the base URL, and a body.
pub(super) type Post = (String, Value);

pub(super) trait Dialect: Sync {
    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        bearer(key).collect()
    }

    fn chat(&self, prompt: &Prompt) -> Post;

    /// Takes in one event of a stream, or a whole reply.
    fn read(&self, event: &Value, draft: &mut Draft) -> Result<(), Setback>;

    fn embedder(&self) -> Option<&dyn Embedder> {
        None
    }
}

pub(super) trait Embedder: Sync {
    /// How many texts one request takes.
    fn batch(&self, model: &Model) -> usize;

    /// How many tokens they may have together.
    fn batch_tokens(&self, _: &Model) -> usize {
        usize::MAX
    }

    /// The first of `texts`, and as many more as are sure to fit in a request with it.
    fn next_batch<'a>(&self, model: &Model, texts: &'a [String]) -> &'a [String] {
        // A token is at least a byte, and a model may add one at each end.
        let totals = texts.iter().scan(0, |total, text| {
            *total += text.len() + 2;
            Some(*total)
        });
        let fitting = totals.take(self.batch(model)).take_while(|&total| total <= self.batch_tokens(model));
        &texts[..fitting.count().max(1)]
    }

    fn embed(&self, model: &Model, texts: &[String]) -> Post;

    /// The vectors in order, and the tokens used.
    fn vectors<'a>(&self, reply: &'a Value) -> (Vec<&'a Value>, Option<u64>);
}

pub(super) fn of(api: Api) -> &'static dyn Dialect {
    match api {
        Api::OpenAi | Api::Scripted => &OpenAi,
        Api::Anthropic => &Anthropic,
        Api::Gemini => &Gemini,
        Api::Bedrock => &Bedrock,
    }
}

pub(super) fn bearer(key: Option<&str>) -> impl Iterator<Item = (&'static str, String)> {
    key.map(|key| ("authorization", format!("Bearer {key}"))).into_iter()
}

/// A model's name as one segment of a path.
pub(super) fn segment(name: &str) -> impl std::fmt::Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(name, RESERVED)
}

/// For the APIs that count cached tokens apart from the rest of the input.
pub(super) fn with_cache(input: u64, output_tokens: u64, cache_read_tokens: u64, cache_write_tokens: u64) -> Usage {
    let input_tokens = input.saturating_add(cache_read_tokens).saturating_add(cache_write_tokens);
    Usage { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens: 0 }
}

pub(super) fn vector(numbers: &Value) -> Option<Vec<f32>> {
    let numbers = items(numbers).iter().map(|number| Some(number.as_f64()? as f32).filter(|it| it.is_finite()));
    numbers.collect::<Option<Vec<_>>>().filter(|vector| !vector.is_empty())
}
