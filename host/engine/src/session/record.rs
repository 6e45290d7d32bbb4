//! Matches a node's calls with its record, and turns recorded answers into replies.
//!
//! Invariant: a node's own record must match exactly. An inherited one may come from another build,
//! so only its effects, waits and starts must match, and by meaning.

use plane_graph::{
    Digest, Failure, FailureKind, NodeId, Seq,
    call::{Reply, Request, Wait},
    event::{Answer, CallKind, Event, Kind},
    fold::{Entry, EntryKind, Node},
    limits::Limit,
    pack,
    seam::Exit,
    step::{Step, StepBody},
    text::{shorten, where_they_part},
};

use super::{Answered, Caller, Mode, Stop};
use crate::{history::Ending, log::damaged};

/// How far a sandbox has come in the record that its node had when it started.
pub(super) struct Cursor {
    inherited: std::ops::Range<usize>,
    own: std::ops::Range<usize>,
}

impl Cursor {
    pub fn new(node: &Node) -> Self {
        let inherited = node.inherited as usize;
        Self { inherited: 0..inherited, own: inherited..node.record.len() }
    }

    fn inherits(&self) -> bool {
        self.inherited.end > 0
    }

    pub fn has_inherited_left(&self) -> bool {
        !self.inherited.is_empty()
    }

    pub fn has_own_left(&self) -> bool {
        !self.own.is_empty()
    }

    /// Where in the record the next call is.
    pub fn upcoming(&self) -> Option<usize> {
        self.inherited.clone().chain(self.own.clone()).next()
    }

    pub fn is_at_end(&self) -> bool {
        !self.has_inherited_left() && !self.has_own_left()
    }
}

/// A call that has a place in the record.
#[derive(Clone, Copy)]
pub(super) enum Made<'a> {
    Spawn(&'a Step),
    Wait(&'a Wait),
    Request(&'a Request),
}

impl Made<'_> {
    /// Says which call it is, without any of its values.
    pub fn name(self) -> String {
        match self {
            Self::Spawn(step) => format!("start `{}`", shorten(&step.node_type, 100)),
            Self::Wait(Wait::Join { nodes, need }) => {
                let listed: Vec<String> = nodes.iter().take(8).map(NodeId::to_string).collect();
                let rest = if nodes.len() > listed.len() { ", …" } else { "" };
                format!("join {need} of the nodes {}{rest}", listed.join(", "))
            }
            Self::Wait(Wait::NextEnded) => "wait for a child".into(),
            Self::Wait(Wait::Receive) => "receive a message".into(),
            Self::Wait(Wait::Sleep) => "sleep".into(),
            Self::Wait(Wait::Any(_)) => "poll".into(),
            Self::Request(Request::Effect(effect)) => effect.describe(),
            Self::Request(Request::Unstarted { what }) => what.clone(),
            Self::Request(Request::Note(_)) => "print or log".into(),
            Self::Request(Request::Environment) => "read the environment".into(),
            Self::Request(Request::Mounts) => "list the granted directories".into(),
            Self::Request(Request::Cancel(node)) => format!("cancel node {node}"),
            Self::Request(Request::Ask { .. }) => "ask".into(),
            Self::Request(Request::Approve { .. }) => "ask for approval".into(),
            Self::Request(Request::Respond { .. }) => "reply".into(),
            Self::Request(Request::Notify { .. }) => "notify".into(),
            Self::Request(Request::Load(_)) => "load a plugin".into(),
            Self::Request(Request::Describe(_)) => "look up a node type".into(),
            Self::Request(Request::Check { .. }) => "check a value".into(),
            Self::Request(Request::Models) => "list the granted models".into(),
        }
    }

    fn details(self) -> String {
        match self {
            Self::Spawn(step) => serde_json::to_string(&step.body).unwrap_or_else(|_| step.body.input.to_string()),
            Self::Wait(wait) => serde_json::to_string(wait).unwrap_or_default(),
            Self::Request(request) => serde_json::to_string(request).unwrap_or_default(),
        }
    }

    pub fn is_heritable(self) -> bool {
        use Request::{Check, Describe, Environment, Models, Mounts, Note};
        !matches!(self, Self::Request(Note(_) | Environment | Mounts | Models | Describe(_) | Check { .. }))
    }
}

/// A call read back from the log.
enum Recorded {
    Spawn(Box<Step>),
    Wait(Wait),
    Request(Request),
    Clock,
}

impl Recorded {
    fn as_made(&self) -> Option<Made<'_>> {
        match self {
            Self::Spawn(step) => Some(Made::Spawn(step)),
            Self::Wait(wait) => Some(Made::Wait(wait)),
            Self::Request(request) => Some(Made::Request(request)),
            Self::Clock => None,
        }
    }

    fn matches(&self, made: Made<'_>, exactly: bool) -> bool {
        match (self, made) {
            (Self::Request(Request::Unstarted { what }), Made::Spawn(_) | Made::Wait(_)) => *what == made.name(),
            (Self::Spawn(recorded), Made::Spawn(step)) => {
                let is_same_type = match (recorded.node_type.split_once('/'), step.node_type.split_once('/')) {
                    (Some((plugin, name)), Some((written, made))) => name == made && pack::answers_to(plugin, written),
                    (recorded, _) => recorded.is_some_and(|(_, name)| name == step.node_type),
                };
                let is_same_rest = match exactly {
                    true => {
                        (&recorded.body, &recorded.options, &recorded.causes)
                            == (&step.body, &step.options, &step.causes)
                    }
                    false => recorded.body.input.same_meaning(&step.body.input),
                };
                is_same_type && is_same_rest
            }
            (Self::Wait(recorded), Made::Wait(wait)) => recorded == wait,
            (Self::Request(recorded), Made::Request(request)) => {
                recorded == request || (!exactly && means_the_same(request, recorded))
            }
            _ => false,
        }
    }
}

fn means_the_same(made: &Request, recorded: &Request) -> bool {
    match (made, recorded) {
        (Request::Effect(this), Request::Effect(that)) => this.same_meaning(that),
        (Request::Ask { prompt: this, .. }, Request::Ask { prompt: that, .. }) => this == that,
        (Request::Approve { action, params, .. }, Request::Approve { action: approved, params: with, .. }) => {
            action == approved && params.same_meaning(with)
        }
        (Request::Respond { message: this, .. }, Request::Respond { message: that, .. }) => this == that,
        (Request::Notify { run, message }, Request::Notify { run: to, message: sent }) => {
            run == to && message.name == sent.name && message.body.same_meaning(&sent.body)
        }
        _ => false,
    }
}

/// Shows both calls from just before where they part.
fn divergence(seq: Seq, recorded: &Recorded, made: Option<Made<'_>>) -> Stop {
    let recorded = recorded.as_made();
    let details = [recorded, made].map(|call| call.map(Made::details).unwrap_or_default());
    let details = where_they_part([&details[0], &details[1]], 160);
    let show = |call: Option<Made<'_>>, excerpt: &str, otherwise: &str| {
        call.map_or(otherwise.into(), |call| format!("{}  {excerpt}", shorten(&call.name(), 200)))
    };
    let message = format!(
        "the node departs from its record at event {seq}\n  recorded: {}\n  now:      {}",
        show(recorded, &details[0], "read the clock"),
        show(made, &details[1], "return"),
    );
    let hint =
        format!("use a build that makes the recorded call, or run live from there with `plane retry --from {seq}`");
    Stop::Fail(Failure::new(FailureKind::Diverged, message).hint(hint))
}

impl Caller {
    fn entry_at(&self, index: usize) -> Entry {
        self.run.lock().state.node(self.node).record[index]
    }

    /// The entry as it stands now.
    pub(super) fn entry(&self, call: Seq) -> Answered<Entry> {
        let entry = self.run.lock().state.node(self.node).entry(call).copied();
        Ok(entry.ok_or_else(|| damaged(self.run.id, format_args!("call {call} is not in its node's record")))?)
    }

    /// The event that recorded this reading of the clock, if one did.
    pub(super) fn recorded_reading(&mut self, read: u64) -> Option<Seq> {
        let is_inherited = self.cursor.has_inherited_left();
        let next = if is_inherited { self.cursor.inherited.clone() } else { self.cursor.own.clone() }.next()?;
        let entry = self.entry_at(next);
        matches!(entry.kind, EntryKind::Called(CallKind::Clock(recorded)) if recorded <= read).then(|| {
            if is_inherited { &mut self.cursor.inherited } else { &mut self.cursor.own }.next();
            entry.call
        })
    }

    /// The entry that records this call, or none if the record has ended.
    pub(super) async fn recall(&mut self, made: Made<'_>) -> Answered<Option<Entry>> {
        if made.is_heritable() {
            self.clock.restart_count();
        }
        if self.cursor.is_at_end() { Ok(None) } else { Box::pin(self.match_next(made)).await }
    }

    async fn match_next(&mut self, made: Made<'_>) -> Answered<Option<Entry>> {
        let inherited = if made.is_heritable() { self.next_inherited() } else { None };
        let exactly = inherited.is_none();
        let Some(entry) = inherited.or_else(|| self.cursor.own.next().map(|index| self.entry_at(index))) else {
            return Ok(None);
        };
        let recorded = self.read_call(entry).await?;
        if recorded.matches(made, exactly) {
            Ok(Some(entry))
        } else {
            Err(divergence(entry.call, &recorded, Some(made)))
        }
    }

    /// Passes over readings of the clock that this build did not make.
    pub(super) fn next_inherited(&mut self) -> Option<Entry> {
        loop {
            let index = self.cursor.inherited.next()?;
            let entry = self.entry_at(index);
            if !matches!(entry.kind, EntryKind::Called(CallKind::Clock(_))) {
                return Some(entry);
            }
        }
    }

    /// A node may not succeed while its record holds calls that it has not made.
    pub(super) async fn check_nothing_is_left(&mut self) -> Answered<()> {
        match self.next_inherited().or_else(|| self.cursor.own.next().map(|index| self.entry_at(index))) {
            Some(entry) => Err(divergence(entry.call, &self.read_call(entry).await?, None)),
            None => Ok(()),
        }
    }

    /// A retry that inherits a cancellation, and does nothing after it, has only tidied up again. Whatever
    /// it returns was no result the first time, and is none now.
    pub(super) fn check_more_than_cleanup(&self, exit: &Exit) -> Answered<()> {
        let is_own_failure = matches!(exit, Exit::Failed(failure) if failure.kind != FailureKind::Cancelled);
        if self.mode != Mode::Live || !self.cursor.inherits() || is_own_failure {
            return Ok(());
        }
        let run = self.run.lock();
        let node = run.state.node(self.node);
        let (inherited, own) = node.record.split_at(node.inherited as usize);
        let went_on = own.iter().any(|entry| entry.is_write() || matches!(entry.kind, EntryKind::Spawn(_)));
        match inherited.iter().find(|entry| entry.answered.is_some() && entry.verdict.is_none()) {
            Some(Entry { call, .. }) if !went_on && node.cancel().is_none() => {
                let message =
                    format!("`{}` cleaned up after it was cancelled, and a retry cannot undo that", node.name);
                let hint = format!(
                    "`plane retry {} --from SEQ` runs it live from event {call}, or from an earlier call whose work \
                     the cleaning up undid",
                    self.run.id
                );
                Err(Stop::Fail(Failure::error(message).hint(hint)))
            }
            _ => Ok(()),
        }
    }

    async fn read_call(&self, entry: Entry) -> Answered<Recorded> {
        let log = &self.run.log;
        let event = log.event(entry.call).await?;
        Ok(match &event.kind {
            Kind::Spawned(birth) => {
                let body: StepBody = log.value_of(&event).await?;
                let state = &self.run.lock().state;
                Recorded::Spawn(Box::new(Step {
                    node_type: [&state.plugins[usize::from(birth.plugin)].name, "/", &birth.name].into_iter().collect(),
                    causes: birth.causes.iter().map(|&cause| state.place_of(cause).first).collect(),
                    body,
                    options: birth.options.as_deref().cloned().unwrap_or_default(),
                }))
            }
            Kind::Waited { wait, .. } => Recorded::Wait(wait.clone()),
            Kind::Called(CallKind::Clock(_)) => Recorded::Clock,
            _ => Recorded::Request(log.value_of(&event).await?),
        })
    }

    /// The reply that the `Answered` event at `seq` gives to the call `made`.
    pub(super) async fn reply(&mut self, seq: Seq, made: Made<'_>) -> Answered {
        let event = self.run.log.event(seq).await?;
        let Event { kind: Kind::Answered { answer, .. }, .. } = &*event else {
            return Err(damaged(self.run.id, format_args!("event {seq} is not an answer")).into());
        };
        if made.is_heritable() {
            self.clock.move_to(event.time);
        }
        let log = &self.run.log;
        Ok(match (answer, made) {
            (Answer::Cancelled, _) => Reply::Failed(Failure::cancelled()),
            (Answer::Joined(received), Made::Wait(Wait::Join { nodes, .. })) => self.outcomes(nodes, received).await?,
            (Answer::Ended(child), _) => Reply::Ended(*child),
            (Answer::Received(Some(message)), _) => Reply::Message(Some((*message, log.value(*message).await?))),
            (Answer::Received(None), _) => Reply::Message(None),
            (Answer::Ready(_), Made::Wait(Wait::Sleep)) => Reply::Done,
            (Answer::Ready(sources), _) => Reply::Ready(*sources, self.clock.now()),
            (Answer::DigestOnly, Made::Request(Request::Effect(effect))) => {
                let digest: Digest = log.value_of(&event).await?;
                Box::pin(self.read_again(effect, digest)).await?
            }
            _ => log.value_of(&event).await?,
        })
    }

    async fn outcomes(&self, members: &[NodeId], received: &[NodeId]) -> Answered {
        let (endings, limits) = {
            let run = self.run.lock();
            let ending = |&node: &NodeId| Some((run.state.place_of(node).first, Ending::of(&run.state, node)?));
            (received.iter().filter_map(ending).collect::<Vec<_>>(), run.limits(self.node))
        };
        let mut outcomes = Vec::with_capacity(members.len());
        let mut bytes = 0;
        for (member, ending) in endings {
            let outcome = ending.read(&self.run.log).await?;
            // What could never fit in the guest is not piled up in the host first.
            bytes += outcome.as_ref().map_or_else(|failure| failure.message.len(), |result| result.0.len()) as u64;
            limits.check(Limit::Memory, bytes).map_err(Stop::Fail)?;
            outcomes.push((member, outcome));
        }
        if outcomes.len() < members.len() {
            let ended: rustc_hash::FxHashSet<NodeId> = outcomes.iter().map(|&(member, _)| member).collect();
            let rest = members.iter().filter(|member| !ended.contains(member));
            outcomes.extend(rest.map(|&member| (member, Err(Failure::cancelled()))));
        }
        Ok(Reply::Joined(outcomes))
    }
}
