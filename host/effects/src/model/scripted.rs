//! A model whose replies come from a file, for examples and tests.
//!
//! Invariant: a reply follows from the request and the file alone, so it is the same after a restart.

use std::{path::Path, time::Duration};

use plane_graph::{
    Digest, Failure,
    model::{Chat, Embeddings, Role, Usage},
    text::{decode, shorten},
    usage::{Consumed, Meter},
};
use serde::Deserialize;
use serde_json::Value;
use tokio::io::AsyncReadExt;

use super::{
    catalog::Model,
    draft::{Call, Draft, Ending},
    prompt::Prompt,
    setback::{Remedy, Setback},
};

const LARGEST_FILE: u64 = 16 << 20;
const DIMENSIONS: usize = 64;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Line {
    /// A part of the last message, in any letter case.
    when: Option<String>,
    /// Counts the assistant's messages, this one included.
    turn: Option<usize>,
    /// `{last}` stands for the last message.
    text: String,
    /// JSON, in place of the text.
    value: Option<Value>,
    tool_calls: Vec<Proposal>,
    error: Option<String>,
    /// Before each word.
    delay_ms: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Proposal {
    name: String,
    arguments: Option<Value>,
}

async fn read(file: &Path) -> Result<Vec<Line>, Failure> {
    let unreadable = |why: &dyn std::fmt::Display| {
        Failure::invalid(format!("cannot read {}: {why}", file.display()))
            .hint(r#"it is a JSON array of replies, like ["Hello.", {"when": "bye", "text": "Goodbye."}]"#)
    };
    let mut bytes = Vec::new();
    let opened = tokio::fs::File::open(file).await.map_err(|error| unreadable(&error))?;
    opened.take(LARGEST_FILE + 1).read_to_end(&mut bytes).await.map_err(|error| unreadable(&error))?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(unreadable(&"it is larger than 16 MiB"));
    }
    let text = decode(&bytes).map_err(|failure| failure.context(file.display()))?;
    let lines: Vec<Value> = serde_json::from_str(&text).map_err(|error| unreadable(&error))?;
    let line = |(number, line)| match line {
        Value::String(text) => Ok(Line { text, ..Line::default() }),
        other => serde_json::from_value(other).map_err(|error| unreadable(&format_args!("reply {number}: {error}"))),
    };
    (1..).zip(lines).map(line).collect()
}

/// The first whose conditions hold. Else those that have none take turns, and the last goes on.
fn choose(lines: Vec<Line>, chat: &Chat, last: &str) -> Result<Line, Failure> {
    let turn = 1 + chat.messages.iter().filter(|message| message.role == Role::Assistant).count();
    let (plain, conditional): (Vec<_>, Vec<_>) =
        lines.into_iter().partition(|it| it.when.is_none() && it.turn.is_none());
    let said = last.to_lowercase();
    let holds = |line: &Line| {
        line.turn.is_none_or(|own| own == turn)
            && line.when.as_ref().is_none_or(|part| said.contains(&part.to_lowercase()))
    };
    conditional.into_iter().find(holds).or_else(|| plain.into_iter().take(turn).next_back()).ok_or_else(|| {
        Failure::error(format!("its script has no reply for turn {turn}, to {:?}", shorten(last, 200)))
            .hint("add one with `when` or `turn`, or one with neither")
    })
}

fn words(text: &str) -> u64 {
    text.split_whitespace().count() as u64
}

/// A word counts as a token.
pub(super) async fn chat(prompt: &Prompt<'_>, meter: &Meter) -> Result<Draft, Setback> {
    let failed = |failure| Remedy::Fallback.of(failure);
    let unnamed = || Failure::invalid("it has no script").hint("give it a `file` in config.toml");
    let lines = read(prompt.model.file.as_ref().ok_or_else(|| failed(unnamed()))?).await.map_err(failed)?;
    let last = prompt.dialogue().last().map_or("", |message| &message.text);
    let line = choose(lines, prompt.chat, last).map_err(failed)?;
    if let Some(message) = line.error {
        return Err(failed(Failure::error(message)));
    }
    meter.dials().consumed = Consumed::Unknown;
    let whole = line.value.map_or_else(|| line.text.replace("{last}", last), |value| value.to_string());
    let (mut draft, mut output_tokens) = (Draft { ending: Some(Ending::Whole), ..Draft::default() }, 0);
    for word in whole.split_inclusive(char::is_whitespace) {
        if output_tokens + words(word) > prompt.max_tokens {
            draft.ending = Some(Ending::Length);
            break;
        }
        if line.delay_ms > 0 {
            tokio::time::sleep(Duration::from_millis(line.delay_ms)).await;
        }
        meter.show(word);
        draft.text += word;
        output_tokens += words(word);
    }
    for Proposal { name, arguments } in line.tool_calls {
        let arguments = arguments.map(|arguments| arguments.to_string()).unwrap_or_default();
        output_tokens = prompt.max_tokens.min(output_tokens + 1 + words(&arguments));
        draft.calls.push(Call { name, arguments, ..Call::default() });
    }
    let input_tokens = prompt.chat.messages.iter().map(|message| words(&message.gist())).sum();
    let usage = Usage { input_tokens, output_tokens, ..Usage::default() };
    meter.dials().consumed = Consumed::Known(usage);
    Ok(Draft { usage: Some((usage, Value::Null)), ..draft })
}

/// Texts that share words get vectors that are near each other.
pub(super) fn embed(model: &Model, texts: &[String], meter: &Meter) -> Embeddings {
    let vector = |text: &String| {
        let mut counts = vec![0.0_f32; DIMENSIONS];
        for word in text.to_lowercase().split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
            counts[usize::from(Digest::of(word.as_bytes()).0[0]) % DIMENSIONS] += 1.0;
        }
        let length = counts.iter().map(|count| count * count).sum::<f32>().sqrt().max(1.0);
        counts.into_iter().map(|count| count / length).collect()
    };
    let usage = Usage { input_tokens: texts.iter().map(|text| words(text)).sum(), ..Usage::default() };
    meter.dials().consumed = Consumed::Known(usage);
    let (provider, model) = (model.provider.name.into(), model.name.clone());
    Embeddings { vectors: texts.iter().map(vector).collect(), provider, model, usage: Some(usage) }
}
