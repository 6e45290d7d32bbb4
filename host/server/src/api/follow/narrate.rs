//! Picks the events that a person who watches should hear of.
//!
//! Invariant: apart from what nodes themselves print, the reports are bounded however large the run.

use std::collections::HashSet;

use plane_engine::History;
use plane_graph::{
    Failure, NodeId, Seq,
    call::{self, Level, Note, Reply},
    effect::Verdict,
    event::{Answer, CallKind, Event, Kind},
    fold::{NodeStatus, RunState},
    outline::Detail,
};

use super::{News, Report};
use crate::{
    Runtime,
    api::Caller,
    views::{Brief, Lines},
};

const MOST_NODES: usize = 100;
/// Beyond the first nodes.
const MOST_FAILURES: usize = 100;
const MOST_REFUSALS: usize = 20;

pub(super) struct Narrator<'a> {
    runtime: &'a Runtime,
    /// The first event that has not been narrated.
    pub next: Seq,
    command: bool,
    tells_endings: bool,
    endings: usize,
    lines: Lines,
    refusals: HashSet<String>,
    /// Whether a live node takes commands, if the client has yet to hear so.
    takes_commands: Option<bool>,
}

impl<'a> Narrator<'a> {
    pub async fn new(
        runtime: &'a Runtime,
        state: &RunState,
        next: Seq,
        command: bool,
        tells_endings: bool,
    ) -> Result<Self, Failure> {
        let (lines, refusals, takes_commands) = (Lines::default(), HashSet::new(), Some(false));
        let tells_endings = tells_endings && !command;
        let mut narrator = Self { runtime, next, command, tells_endings, endings: 0, lines, refusals, takes_commands };
        for node in (0..state.nodes.len() as u32).map(NodeId) {
            narrator.meet(state, node).await?;
        }
        Ok(narrator)
    }

    async fn meet(&mut self, state: &RunState, id: NodeId) -> Result<(), Failure> {
        let node = state.node(id);
        let is_like_last = id.0 > 0 && {
            let last = state.node(NodeId(id.0 - 1));
            last.ended.is_none() && (&last.name, last.plugin) == (&node.name, node.plugin)
        };
        if self.takes_commands == Some(false) && node.ended.is_none() && !node.is_own_run() && !is_like_last {
            let plugin = self.runtime.engine.plugin(state.plugin(id).digest).await?;
            self.takes_commands = Some(plugin.description().node(&node.name).is_some_and(|it| !it.commands.is_empty()));
        }
        Ok(())
    }

    pub async fn tell(&mut self, caller: &mut Caller<'_, News>, reports: &mut Vec<Report>) -> Result<(), Failure> {
        reports.extend(self.takes_commands.take_if(|takes| *takes).map(|_| Report::TakesCommands));
        for report in reports.drain(..) {
            caller.push(News { next: self.next, report }).await?;
        }
        Ok(())
    }

    pub async fn narrate(
        &mut self,
        history: &History,
        event: &Event,
        reports: &mut Vec<Report>,
    ) -> Result<(), Failure> {
        self.next = event.seq + 1;
        let (History { state, log }, Some(id)) = (history, event.node) else { return Ok(()) };
        let (node, mut ended) = (state.node(id), None);
        match &event.kind {
            Kind::Spawned(_) => self.meet(state, id).await?,
            Kind::Called(CallKind::Note) => match log.kept_of(event).await? {
                Some(call::Request::Note(Note::Stdout(bytes))) if self.command && node.parent.is_none() => {
                    reports.push(Report::Output { stderr: false, bytes });
                }
                Some(call::Request::Note(Note::Stderr(bytes))) if self.command && node.parent.is_none() => {
                    reports.push(Report::Output { stderr: true, bytes });
                }
                Some(call::Request::Note(Note::Log(Level::Debug, _))) => {}
                Some(call::Request::Note(note)) => self.lines.add(event, id, &node.name, note),
                _ => {}
            },
            Kind::Answered { answer: Answer::Reply(Verdict::Refused), .. } if self.refusals.len() < MOST_REFUSALS => {
                if let Some(Reply::Failed(refusal)) = log.kept_of(event).await?
                    && self.refusals.insert(refusal.hint.clone().unwrap_or_else(|| refusal.message.clone()))
                {
                    reports.push(Report::Refused(refusal));
                }
            }
            Kind::Ended(_) => {
                self.lines.end_node(id);
                let most = MOST_NODES + if node.status == NodeStatus::Failed { MOST_FAILURES } else { 0 };
                if self.tells_endings && node.parent.is_some() && self.endings < most {
                    self.endings += 1;
                    ended = Some(Brief::named(log, id, &node.name, &Detail::of(state, id)).await?);
                }
            }
            _ => {}
        }
        reports.extend(self.lines.whole.drain(..).map(Report::Line));
        reports.extend(ended.map(|brief| Report::Ended(brief.into())));
        Ok(())
    }

    /// Gives what was printed without a line end.
    pub fn finish(&mut self, reports: &mut Vec<Report>) {
        self.lines.end_all();
        reports.extend(self.lines.whole.drain(..).map(Report::Line));
    }
}
