//! Prints what models write, as it comes.
//!
//! Invariant: one reply has the screen at a time, and the others wait their turn, so none is mixed
//! with another. Every line is indented or names its node, so none can pass for plane's own.

use std::collections::VecDeque;

use console::style;
use plane_graph::{NodeId, Seq};

use super::screen::Screen;
use crate::views::{phrases::title, text::safe};

/// The first has the screen.
#[derive(Default)]
pub struct Replies(VecDeque<Reply>);

struct Reply {
    call: Seq,
    label: String,
    unprinted: String,
    has_ended: bool,
}

impl Replies {
    pub fn add(&mut self, screen: &mut Screen, (node, name): (NodeId, &str), call: Seq, text: &str, last: bool) {
        let index = self.0.iter().rposition(|reply| reply.call == call).unwrap_or_else(|| {
            let label = format!("{}: ", style(safe(&title(node, name, None))).dim().for_stderr());
            self.0.push_back(Reply { call, label, unprinted: String::new(), has_ended: false });
            self.0.len() - 1
        });
        self.0[index].unprinted += text;
        self.0[index].has_ended = last;
        while let Some(first) = self.0.front_mut() {
            let text = std::mem::take(&mut first.unprinted).replace('\r', "").replace('\t', "    ");
            if !text.is_empty() {
                screen.continue_line(&first.label, &Vec::from_iter(text.split('\n').map(safe)).join("\n  "));
            }
            if self.0.pop_front_if(|first| first.has_ended).is_none() {
                return;
            }
            screen.end_line();
        }
    }
}
