//! Aider's chat history. One call is one `Tokens:` line, whose figures are rounded or estimated.
//!
//! The history lacks the files that were sent, so it serves discovery and not replay.

use std::{io::BufRead, path::Path};

use plane_graph::model::Role;

use super::{
    chat,
    doc::Doc,
    input::{Input, Ration, unreadable},
    shard::Shard,
};
use crate::record::{Fidelity, Key, Kind, Message, Record, Usage};

pub const RUN: &str = "# aider chat started at";
const NOTICES: [&str; 4] = ["Tokens:", "Applied edit", "Creating empty file", "Commit "];

#[derive(Default)]
struct Run {
    /// The record for its next call.
    next: Record,
    prompt: String,
    answer: String,
    records: u64,
}

pub fn read(input: Input, path: &Path, shard: &mut Shard) {
    let workflow = Some(chat::project("aider", &path.parent().unwrap_or(path).to_string_lossy(), false));
    let (mut run, ration) = (Run::default(), Ration::default());
    for (line, number) in input.into_reader(&ration).split(b'\n').zip(1..) {
        ration.renew();
        shard.position = ("line", number);
        let line = match &line {
            Ok(line) => String::from_utf8_lossy(line),
            Err(error) => return shard.skip(unreadable(error)),
        };
        let Some(started) = line.strip_prefix(RUN).map(str::trim) else {
            run.take(line.trim_end_matches('\r'), shard);
            continue;
        };
        run.store(None, shard);
        let (session, time) = (started.into(), Doc::Text(started.into()).time());
        let next = Record {
            fidelity: Fidelity::DiscoveryOnly,
            session,
            time,
            workflow: workflow.clone(),
            ..Record::default()
        };
        run = Run { next, ..Run::default() };
    }
    run.store(None, shard);
}

impl Run {
    fn take(&mut self, line: &str, shard: &mut Shard) {
        // An answer's own headings and quotations start alike, but do not end in two spaces.
        let is_aiders = line.ends_with("  ") || self.answer.is_empty();
        if let Some(typed) = line.strip_prefix("#### ").filter(|_| is_aiders).map(str::trim_end) {
            if !self.answer.is_empty() {
                self.store(None, shard);
            }
            let is_command =
                typed.starts_with('/') && !["/ask ", "/code ", "/architect "].iter().any(|it| typed.starts_with(it));
            if !is_command {
                chat::append(&mut self.prompt, typed);
            }
        } else if let Some(notice) = line.strip_prefix("> ")
            && (is_aiders || NOTICES.iter().any(|known| notice.starts_with(known)))
        {
            if let Some(model) = notice.strip_prefix("Model: ").or(notice.strip_prefix("Main model: ")) {
                self.next.model = model.split_whitespace().next().map(String::from);
            } else if let Some(figures) = notice.strip_prefix("Tokens: ") {
                self.store(Some(figures), shard);
            }
        } else if !self.answer.is_empty() || !line.trim().is_empty() {
            self.answer.extend([line, "\n"]);
        }
    }

    /// Without figures, nothing says how many calls the answer took.
    fn store(&mut self, figures: Option<&str>, shard: &mut Shard) {
        let (prompt, answer) = (std::mem::take(&mut self.prompt), std::mem::take(&mut self.answer));
        if figures.is_none() && answer.is_empty() {
            return;
        }
        let mut tip = self.next.content.request;
        if !prompt.is_empty() {
            tip = Some(shard.message(tip, &Message::new(Role::User, prompt)));
        }
        let figure = |name: &str| {
            let number =
                figures?.split_once(name)?.0.split_whitespace().last()?.trim_start_matches('$').replace(',', "");
            let (digits, unit) = number.strip_suffix('k').map_or((&*number, 1.0), |digits| (digits, 1000.0));
            Some(digits.parse::<f64>().ok()? * unit)
        };
        let [input_tokens, output_tokens] = [" sent", " received"].map(|name| figure(name).map(|it| it.round() as u64));
        self.records += 1;
        self.next.content.request = tip;
        let turn = tip.and_then(|tip| tip.turn).unwrap_or_default();
        let index = shard.push(Record {
            id: Key::of(&["aider", &self.next.session]).and(turn.0).and(self.records),
            kind: if figures.is_some() { Kind::Call } else { Kind::Task },
            approximate: Usage { input_tokens, output_tokens, ..Usage::default() },
            cost: figure(" message"),
            ..self.next.clone()
        });
        self.next.content.request = shard.reply(index, tip, &[Message::new(Role::Assistant, answer.trim_end())]);
    }
}
