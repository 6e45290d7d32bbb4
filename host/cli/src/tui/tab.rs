//! What is known of one run.

use std::{
    collections::{HashSet, VecDeque},
    sync::{Arc, atomic::AtomicU64},
    time::{Duration, Instant},
};

use plane_engine::PendingId;
use plane_graph::{NodeId, RunId, event::PendingKind, text::shorten};
use plane_server::{
    Client,
    api::{Frame, Report},
    views::PendingItem,
};
use tokio::{sync::mpsc::Sender, task::JoinSet};

use super::{News, feeds};
use crate::{attach::log_line, context::explain, views::text::safe};

const MOST_LINES: usize = 5_000;
/// A longer line goes on in the next, so that drawing it stays quick.
const LONGEST_LINE: usize = 4_000;
/// Nobody has read an item that has been on the screen for less, so what they type was for another.
const TIME_TO_READ: Duration = Duration::from_millis(250);
const MARGIN: &str = "  | ";

/// The latest lines of text, all safe to draw.
#[derive(Default)]
pub struct Transcript {
    /// Each with the node whose text may still be added to it.
    pub lines: VecDeque<(Option<NodeId>, String)>,
    /// How many lines lie below the screen.
    pub back: usize,
}

impl Transcript {
    pub fn say(&mut self, text: &str) {
        text.lines().for_each(|line| self.push(None, safe(&shorten(line, 10 * LONGEST_LINE)).into()));
    }

    /// Adds what a model or a command writes, behind a margin.
    pub fn stream(&mut self, node: NodeId, text: &str) {
        for part in text.split_inclusive('\n') {
            let is_open = |(writer, line): &(_, String)| *writer == Some(node) && line.len() < LONGEST_LINE;
            let index = self.lines.iter().rev().take(50).position(is_open).unwrap_or_else(|| {
                self.push(Some(node), MARGIN.into());
                0
            });
            let index = self.lines.len() - 1 - index;
            let (writer, line) = &mut self.lines[index];
            *line += &safe(&shorten(part.trim_end_matches(['\r', '\n']), 10 * LONGEST_LINE).replace('\t', "    "));
            writer.take_if(|_| part.ends_with('\n'));
        }
    }

    fn push(&mut self, writer: Option<NodeId>, line: String) {
        if writer.is_none() {
            self.lines.iter_mut().rev().take(50).for_each(|(writer, _)| *writer = None);
        }
        self.lines.push_back((writer, line));
        self.lines.drain(..self.lines.len().saturating_sub(MOST_LINES));
        self.scroll((self.back > 0).into());
    }

    pub fn scroll(&mut self, up: isize) {
        self.back = self.back.saturating_add_signed(up).min(self.lines.len().saturating_sub(1));
    }
}

pub struct Tab {
    pub run: RunId,
    pub name: String,
    pub frame: Option<Frame>,
    pub transcript: Transcript,
    pub takes_commands: bool,
    pub pending_count: u64,
    pending: Vec<PendingItem>,
    /// Decided here, though the runtime may not have said so yet.
    decided: HashSet<PendingId>,
    /// The item that has been drawn, and since when.
    shown: Option<(PendingId, Instant)>,
    next: Arc<AtomicU64>,
    feed: JoinSet<()>,
}

impl Tab {
    pub fn new(run: RunId, name: String) -> Self {
        Self {
            run,
            name,
            frame: None,
            transcript: Transcript::default(),
            takes_commands: false,
            pending_count: 0,
            pending: Vec::new(),
            decided: HashSet::new(),
            shown: None,
            next: Arc::default(),
            feed: JoinSet::new(),
        }
    }

    /// Does nothing if it is following already.
    pub fn follow(&mut self, client: &Client, tell: &Sender<News>) {
        self.feed.try_join_next();
        if self.feed.is_empty() {
            self.feed.spawn(feeds::run(client.clone(), tell.clone(), self.run, self.next.clone()));
        }
    }

    pub fn report(&mut self, report: Report) {
        match report {
            Report::Frame(frame) => self.frame = Some(frame),
            Report::Pending { oldest, count } => {
                self.decided.retain(|id| oldest.iter().any(|item| item.id == *id));
                (self.pending, self.pending_count) = (oldest, count);
            }
            Report::TakesCommands => self.takes_commands = true,
            Report::Line(line) => self.transcript.say(&log_line(&line)),
            Report::Output { bytes, .. } => self.transcript.stream(NodeId::ROOT, &String::from_utf8_lossy(&bytes)),
            Report::Tokens { node, text, last, .. } => {
                self.transcript.stream(node, &(text + if last { "\n" } else { "" }))
            }
            Report::Refused(refusal) => self.transcript.say(&explain("refused", &refusal)),
            Report::Stalled(why) => self.transcript.say(&explain("stalled", &why)),
            Report::Attached { .. } | Report::WantsInput | Report::Ended(_) => {}
        }
    }

    /// The item that is to be on the screen.
    pub fn item(&self) -> Option<&PendingItem> {
        let mut open = self.pending.iter().filter(|item| !self.decided.contains(&item.id));
        open.clone().find(|item| crate::attach::is_askable(item)).or_else(|| open.next())
    }

    pub fn note_drawn(&mut self, is_current: bool) {
        let id = self.item().map(|item| item.id).filter(|_| is_current);
        self.shown = id.map(|id| self.shown.filter(|shown| shown.0 == id).unwrap_or((id, Instant::now())));
    }

    /// The item that a line which was begun at `began` can be meant for.
    pub fn item_read_by(&self, began: Instant) -> Option<&PendingItem> {
        let (id, since) = self.shown?;
        let wait = |item: &PendingItem| match item.kind {
            PendingKind::Question => Duration::ZERO,
            _ => TIME_TO_READ,
        };
        self.item().filter(|item| item.id == id && since + wait(item) <= began)
    }

    pub fn note_decided(&mut self, item: PendingId) {
        self.decided.insert(item);
    }
}
