//! What nodes logged, printed and drew, from the end of a log.

use plane_graph::{
    Failure, NodeId, Seq, call,
    event::{CallKind, Kind},
};
use serde::{Deserialize, Serialize};

use super::Surveyor;
use crate::views::{Lines, LogLine, Source};

/// So many events are read in a few milliseconds.
const MOST_SEARCHED: Seq = 20_000;
const MOST_BYTES: u64 = 2 << 20;
const MOST_LINES: usize = 300;

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Notes {
    pub lines: Vec<LogLine>,
    /// The text of each is an A2UI message.
    pub messages: Vec<LogLine>,
    /// Whether there may be earlier ones.
    pub is_partial: bool,
}

impl Notes {
    /// Those of one node, or the latest of all.
    pub(crate) fn only(&self, node: Option<NodeId>) -> Self {
        let pick = |lines: &[LogLine]| {
            Vec::from_iter(lines.iter().filter(|line| node.is_none_or(|node| line.node == node)).cloned())
        };
        let mut lines = pick(&self.lines);
        let earlier = lines.drain(..lines.len().saturating_sub(MOST_LINES)).count();
        Self { lines, messages: pick(&self.messages), is_partial: self.is_partial || earlier > 0 }
    }
}

impl Surveyor {
    pub(crate) async fn notes(&self, only: Option<NodeId>) -> Result<Notes, Failure> {
        let (log, len) = (&self.outline.log, self.outline.facts.len);
        let (start, end) = match only {
            Some(node) => self.outline.detail(node).await.map(|it| (it.step, it.ended.map_or(len, |(seq, _)| seq)))?,
            None => (0, len),
        };
        let mut next = start.max(end.saturating_sub(MOST_SEARCHED));
        let (mut is_partial, mut events) = (next > start, Vec::new());
        while next < end {
            let page = log.page(next).await?;
            next = page.last().map_or(end, |last| last.seq + 1);
            events.extend(page.into_iter().filter(|event| {
                event.seq < end && event.kind == Kind::Called(CallKind::Note) && (only.is_none() || event.node == only)
            }));
        }
        let mut bytes = 0;
        let too_early = events.iter().rposition(|event| {
            bytes = event.value.size().saturating_add(bytes);
            bytes > MOST_BYTES
        });
        is_partial |= too_early.is_some();
        let mut lines = Lines::default();
        for event in &events[too_early.map_or(0, |last| last + 1)..] {
            if let (Some(node), Some(call::Request::Note(note))) = (event.node, log.kept_of(event).await?) {
                lines.add(event, node, self.outline.shape.name(node), note);
            }
        }
        lines.end_all();
        lines.whole.sort_by_key(|line| line.seq);
        let (messages, lines) = lines.whole.into_iter().partition(|line| line.source == Source::Ui);
        Ok(Notes { lines, messages, is_partial })
    }
}
