//! What the model is shown: the task, and the latest turns.
//!
//! Invariant: a turn is kept or left out whole, so every proposal that is shown has its result.

use std::collections::VecDeque;

use plane::{
    Result, Value, json,
    model::{Message, ToolCall},
};

/// The bytes of one result that the model is shown. The node's own result stays whole.
pub const LONGEST_RESULT: usize = 20_000;

#[plane::data]
pub struct History {
    task: String,
    /// The bytes that `turns` may have.
    room: usize,
    left_out: usize,
    turns: VecDeque<Vec<Message>>,
}

impl History {
    pub fn new(task: String, room: usize) -> Self {
        Self { task, room, left_out: 0, turns: VecDeque::new() }
    }

    /// An empty one with the same room.
    pub fn for_task(&self, task: &str) -> Self {
        Self::new(task.into(), self.room)
    }

    pub fn messages(&self) -> impl Iterator<Item = Message> {
        let task = match self.left_out {
            0 => self.task.clone(),
            count => format!("{}\n\n(Your first {count} turns of work on this are no longer shown.)", self.task),
        };
        [Message::user(task)].into_iter().chain(self.turns.iter().flatten().cloned())
    }

    /// When it is full it is halved, so that the requests in between share their start, which providers cache.
    pub fn add(&mut self, proposing: Message, results: Vec<Message>) {
        self.turns.push_back(Vec::from_iter([proposing].into_iter().chain(results)));
        let size = |turn: &Vec<Message>| json!(turn).to_string().len();
        let mut bytes: usize = self.turns.iter().map(size).sum();
        let most = if bytes > self.room { self.room / 2 } else { self.room };
        while bytes > most && self.turns.len() > 1 {
            bytes -= self.turns.pop_front().as_ref().map_or(0, size);
            self.left_out += 1;
        }
    }
}

/// Replaces a provider's random ids, so that `plane diff` finds two runs alike for as long as they propose the same.
/// A message that the provider wants back as it was keeps them. Mistral takes only nine letters and digits.
pub fn renumber(proposing: &mut Message, turn: u32) {
    if proposing.opaque.is_none() {
        proposing.tool_calls.iter_mut().enumerate().for_each(|(index, call)| call.id = format!("{turn:05}c{index:03}"));
    }
}

/// The message that answers a proposal.
pub fn tell(proposal: &ToolCall, outcome: Result<Value>) -> Message {
    match outcome {
        Ok(Value::String(text)) if !text.is_empty() => proposal.result(clip(text)),
        Ok(value) => proposal.result(clip(value.to_string())),
        Err(failure) => {
            let printed = failure.data.as_ref().and_then(|data| data["output"].as_str()).unwrap_or_default();
            proposal.error(clip(format!("{failure}\n{printed}").trim_end().into()))
        }
    }
}

fn clip(mut text: String) -> String {
    let kept = text.floor_char_boundary(LONGEST_RESULT);
    if let cut @ 1.. = text.len() - kept {
        text.replace_range(kept.., &format!("\n[{cut} more bytes are not shown]"));
    }
    text
}
