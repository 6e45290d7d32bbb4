//! Picks the events that a person who watches should hear of.
//!
//! Invariant: apart from what nodes themselves print, the reports are bounded however large the run.

use std::collections::HashSet;

use plane_engine::Watched;
use plane_graph::{
    Digest, Failure, Seq,
    call::{self, Level, Note, Reply},
    effect::Verdict,
    event::{Answer, CallKind, Ending, Event, Kind},
    fold::RunState,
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
    /// The plugin and type of the live node that was met last.
    last_met: Option<(u16, String)>,
}

impl<'a> Narrator<'a> {
    pub async fn new(
        runtime: &'a Runtime,
        watched: &Watched,
        next: Seq,
        command: bool,
        tells_endings: bool,
    ) -> Result<Self, Failure> {
        let (lines, refusals, takes_commands) = (Lines::default(), HashSet::new(), Some(false));
        let tells_endings = tells_endings && !command;
        let mut narrator =
            Self { runtime, next, command, tells_endings, endings: 0, lines, refusals, takes_commands, last_met: None };
        for (plugin, name) in watched.live_types(None) {
            narrator.meet(plugin, &name).await?;
        }
        Ok(narrator)
    }

    async fn meet(&mut self, plugin: Digest, name: &str) -> Result<(), Failure> {
        let plugin = self.runtime.engine.plugin(plugin).await?;
        let takes = plugin.description().node(name).is_some_and(|node| !node.commands.is_empty());
        self.takes_commands = self.takes_commands.map(|another_does| another_does || takes);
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
        watched: &Watched,
        event: &Event,
        reports: &mut Vec<Report>,
    ) -> Result<(), Failure> {
        self.next = event.seq + 1;
        let (log, Some(id), mut ended) = (watched.log(), event.node, None) else { return Ok(()) };
        let is_command = || self.command && watched.read(|state| state.node(id).parent.is_none());
        match &event.kind {
            Kind::Spawned(birth) if self.takes_commands == Some(false) => {
                let is_met = |(plugin, name): &(u16, String)| *plugin == birth.plugin && *name == birth.name;
                let live_in = |state: &RunState| {
                    (state.node(id).ended.is_none() && !state.node(id).is_own_run()).then(|| state.plugin(id).digest)
                };
                if !self.last_met.as_ref().is_some_and(is_met)
                    && let Some(plugin) = watched.read(live_in)
                {
                    self.last_met = Some((birth.plugin, birth.name.to_string()));
                    self.meet(plugin, &birth.name).await?;
                }
            }
            Kind::Called(CallKind::Note) => match log.kept_of(event).await? {
                Some(call::Request::Note(Note::Stdout(bytes))) if is_command() => {
                    reports.push(Report::Output { stderr: false, bytes });
                }
                Some(call::Request::Note(Note::Stderr(bytes))) if is_command() => {
                    reports.push(Report::Output { stderr: true, bytes });
                }
                Some(call::Request::Note(Note::Log(Level::Debug, _))) => {}
                Some(call::Request::Note(note)) => self.lines.add(event, id, &watched.name(id), note),
                _ => {}
            },
            Kind::Answered { answer: Answer::Reply(Verdict::Refused), .. } if self.refusals.len() < MOST_REFUSALS => {
                if let Some(Reply::Failed(refusal)) = log.kept_of(event).await?
                    && self.refusals.insert(refusal.hint.clone().unwrap_or_else(|| refusal.message.clone()))
                {
                    reports.push(Report::Refused(refusal));
                }
            }
            Kind::Ended(ending) => {
                self.lines.end_node(id);
                let most = MOST_NODES + if *ending == Ending::Failed { MOST_FAILURES } else { 0 };
                let of_child = |state: &RunState| state.node(id).parent.map(|_| Detail::of(state, id));
                if self.tells_endings
                    && self.endings < most
                    && let Some(detail) = watched.read(of_child)
                {
                    self.endings += 1;
                    ended = Some(Brief::named(log, id, &watched.name(id), &detail).await?);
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
