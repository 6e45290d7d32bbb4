//! How each event changes a run's state.

use std::sync::Arc;

use super::{
    Account, Block, Cancel, Entry, EntryKind, Family, Live, Node, NodeStatus, Pending, Place, PlaceId, RunState,
};
use crate::{
    NodeId, Seq, Time,
    call::{Sources, Wait},
    effect::Verdict,
    event::{Actor, Answer, Birth, CallKind, Decision, Ending, Event, Kind, Origin, Payload, PendingKind, RULES},
    limits::Limits,
};

/// What an event counts for against the `record` budget, apart from its value.
const EVENT_BYTES: u64 = 256;

/// An event that cannot follow those before it. The state is of no further use.
#[derive(Debug, thiserror::Error)]
#[error("event {seq} does not fit the run: {why}")]
pub struct Misfit {
    pub seq: Seq,
    pub why: &'static str,
}

type Fit<T = ()> = Result<T, &'static str>;

fn require(holds: bool, otherwise: &'static str) -> Fit {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl RunState {
    pub fn apply(&mut self, event: &Event) -> Result<(), Misfit> {
        self.transition(event).map_err(|why| Misfit { seq: event.seq, why })?;
        let bytes = event.value.size().saturating_add(EVENT_BYTES);
        let account = event.node.and_then(|node| self.get(node)).map_or(0, |node| node.account);
        self.charge(account, |account| account.record_bytes = account.record_bytes.saturating_add(bytes));
        self.len += 1;
        self.last_event_at = event.time;
        Ok(())
    }

    fn transition(&mut self, event: &Event) -> Fit {
        require(event.seq == self.len, "it is out of order")?;
        require((event.seq == 0) == matches!(event.kind, Kind::Started(_)), "a run starts once, at its first event")?;
        match &event.kind {
            Kind::Started(launch) => {
                require(launch.rules <= RULES, "a newer plane recorded it")?;
                self.launch = (**launch).clone();
                (self.started_at, self.restored) = (event.time, launch.restored);
                self.open_account(None, Limits::NONE);
            }
            Kind::Configured { deadline } => {
                (self.settings, self.deadline) = (event.seq, *deadline);
                self.configurations.push(event.seq);
            }
            Kind::Pinned(pin) => {
                require(self.plugins.len() < u16::MAX.into(), "the run has too many plugins")?;
                self.plugins.push((**pin).clone());
            }
            Kind::Spawned(birth) => self.spawned(event, birth)?,
            Kind::Began => {
                let node = self.living(event.node)?;
                self.node_mut(node).began_at = Some(event.time);
                self.node_mut(node).cuts_before = self.cuts.len() as u16;
                self.set_block(node, None);
            }
            Kind::Called(kind) => self.called(self.living(event.node)?, event, *kind)?,
            Kind::Waited { wait, deadline } => self.waited(self.living(event.node)?, event.seq, wait, *deadline)?,
            Kind::Attempted { call, class, disk_bytes, .. } => {
                let node = self.living(event.node)?;
                let entry = self.entry_mut(node, *call)?;
                (entry.attempted, entry.class) = (Some(event.seq), Some(*class));
                self.decided.remove(call);
                if matches!(self.node(node).block(), Some(Block::Postponed { .. })) {
                    self.set_block(node, None);
                }
                let charge =
                    |account: &mut Account| account.disk_bytes = account.disk_bytes.saturating_add(*disk_bytes);
                self.charge(self.node(node).account, charge);
            }
            &Kind::Asked { call, kind, deadline } => {
                let node = self.living(event.node)?;
                self.entry_mut(node, call)?;
                // Waiting for a secret does not undo what a person has said about the same attempt.
                if kind != PendingKind::Secret {
                    self.decided.remove(&call);
                }
                self.pending.insert(call, Pending { asked: event.seq, asked_at: event.time, node, kind, deadline });
                if !matches!(self.node(node).block(), Some(Block::Children { .. })) {
                    self.set_block(node, Some(Block::Person(call)));
                }
            }
            Kind::Decided { call, decision } => {
                let pending = self.pending.remove(call).ok_or("nothing was asked")?;
                if *decision != Decision::Supplied || !self.decided.contains_key(call) {
                    self.decided.insert(*call, (*decision, event.seq));
                }
                self.decisions.push((*call, event.seq));
                let node = self.holder(pending.node);
                let notifies =
                    self.node(node).entry(*call).is_some_and(|it| it.kind == EntryKind::Called(CallKind::Notify));
                if self.node(node).block() == Some(&Block::Person(*call)) {
                    self.set_block(node, notifies.then_some(Block::Run(*call)));
                }
            }
            Kind::Heard { call, ok } => {
                self.heard.insert(*call, (event.seq, *ok));
                if let Some(node) = event.node.filter(|&node| self.get(node).is_some()) {
                    self.unblock(node, &Block::Run(*call));
                }
            }
            Kind::Answered { call, answer } => self.answered(self.living(event.node)?, event.seq, *call, answer)?,
            Kind::Delivered { from } => {
                let node = self.living(event.node)?;
                self.family_mut(node).mailbox.push_back((event.seq, *from));
            }
            Kind::Bounced { message } => {
                self.take_message(self.known(event.node)?, *message)?;
            }
            &Kind::Cancelling { reason, kill_at } => {
                let node = self.living(event.node)?;
                let cancel = self.live_mut(node).cancel.get_or_insert(Cancel { reason, kill_at, landed: false });
                (cancel.reason, cancel.kill_at) = (reason, kill_at);
            }
            Kind::Returned { ok } => {
                let node = self.living(event.node)?;
                self.note_outcome(node, event);
                self.set_block(node, Some(Block::Children { ok: *ok }));
            }
            Kind::Ended(ending) => self.ended(self.living(event.node)?, event, *ending)?,
            Kind::Cleared => self.cleared = true,
            Kind::Erased(events) => self.erased += events.len() as u64,
            Kind::Restored => {
                self.restored = true;
                // Leave to send again may have been used since.
                self.decided.retain(|_, (decision, _)| *decision != Decision::Again);
            }
            Kind::Released => self.restored = false,
            Kind::Forked(of) => {
                require(self.launch.fork.is_some(), "its run is not a fork")?;
                require(self.cuts.len() < u16::MAX.into(), "the run has been forked too often")?;
                self.cut(event, *of);
            }
            &Kind::Recalled { call, from, class } => {
                self.entry_mut(self.living(event.node)?, call)?.class = class;
                self.recalled.insert(from);
            }
            &Kind::Postponed { call, until } => {
                let node = self.living(event.node)?;
                require(self.entry_mut(node, call)?.answered.is_none(), "its call has an answer already")?;
                self.set_block(node, Some(Block::Postponed { call, until }));
            }
            Kind::Reserved(reservation) => self.reserved(self.known(event.node)?, event.seq, reservation),
            Kind::Used(reading) => self.used(reading)?,
            &Kind::Spent { call, charge } => self.child_run_spent(self.known(event.node)?, call, charge),
        }
        Ok(())
    }

    fn spawned(&mut self, event: &Event, birth: &Birth) -> Fit {
        let id = NodeId(self.nodes.len() as u32);
        require(event.node == Some(id), "its node is not the next")?;
        require(usize::from(birth.plugin) < self.plugins.len(), "its plugin is not pinned")?;
        require(birth.causes.iter().all(|&cause| cause < id), "a cause is not an earlier node")?;
        require((id == NodeId::ROOT) == (birth.origin == Origin::Root), "a run has one root, its first node")?;
        let mut node = Node {
            name: birth.name.clone(),
            plugin: birth.plugin,
            status: NodeStatus::Queued,
            origin: birth.origin,
            parent: None,
            place: PlaceId(self.places.len() as u32),
            causes: Arc::default(),
            informed_by: None,
            options: birth.options.clone(),
            narrowed_by: None,
            account: 0,
            seeded_by: id,
            cuts_before: self.cuts.len() as u16,
            attempt: 1,
            step: event.seq,
            outcome: None,
            exit: None,
            spawned_at: event.time,
            began_at: None,
            ended: None,
            record: Vec::new(),
            inherited: 0,
            live: None,
        };
        let mut block = None;
        match birth.origin {
            Origin::Root => self.open_place(id, &node),
            Origin::Child(parent) => {
                let parent = self.living(Some(parent))?;
                self.record(parent, event.seq, EntryKind::Spawn(id));
                (node.narrowed_by, node.account) = (self.node(parent).narrowed_by, self.node(parent).account);
                node.parent = Some(parent);
                node.causes = self.causes_of_child(parent, &birth.causes);
                let family = self.family_mut(parent);
                family.children.push(node.place);
                family.open += 1;
                self.open_place(id, &node);
            }
            Origin::Next(before) => {
                let before = self.living(Some(before))?;
                self.retire(before, event, NodeStatus::Continued);
                self.node_mut(before).exit = Some(event.seq);
                let before_node = self.node(before);
                let informed_by = before_node.informed_by.iter().flat_map(|nodes| nodes.iter());
                let causes =
                    if birth.causes.is_empty() { informed_by.collect() } else { Vec::from_iter(&birth.causes) };
                node.causes = std::iter::once(before).chain(causes.into_iter().copied()).collect();
                (node.parent, node.place) = (before_node.parent, before_node.place);
                (node.narrowed_by, node.account) = (before_node.narrowed_by, before_node.account);
                require(before_node.cancel().is_none(), "a cancelled node has no successor")?;
                self.places[node.place.0 as usize].holder = id;
            }
            Origin::Retry { of, live_from, not_before, attempt } => {
                self.inherit(&mut node, of, live_from)?;
                node.attempt = attempt;
                self.places[node.place.0 as usize].holder = id;
                let open_call = node.record.last().filter(|last| last.answered.is_none());
                block = open_call.and_then(|entry| self.awaited_for(entry)).or(not_before.map(Block::Backoff));
            }
            Origin::Upgrade(before) => self.hand_over(self.living(Some(before))?, id, &mut node, event)?,
        }
        if !matches!(birth.origin, Origin::Retry { .. } | Origin::Upgrade(_)) {
            node.narrowed_by = birth.narrows.then_some(id).or(node.narrowed_by);
            node.account = self.account_under(node.account, &node)?;
        }
        if !matches!(birth.origin, Origin::Next(_) | Origin::Upgrade(_)) {
            self.charge(node.account, |account| account.nodes += 1);
        }
        self.nodes.push(node);
        self.live_nodes += 1;
        if block.is_some() {
            self.set_block(id, block);
        }
        Ok(())
    }

    fn open_place(&mut self, id: NodeId, node: &Node) {
        let background = node.options.as_ref().is_some_and(|options| options.background);
        let (handled_at, reported_at, family) = (None, None, None);
        self.places.push(Place { first: id, holder: id, background, joined: false, handled_at, reported_at, family });
    }

    fn causes_of_child(&mut self, parent: NodeId, named: &[NodeId]) -> Arc<[NodeId]> {
        let family = self.family_mut(parent);
        let causes = match (named, &family.received[..], &family.last_causes) {
            ([], [], Some(last)) => last.clone(),
            ([], [], None) => Arc::from([parent]),
            ([], received, _) => received.into(),
            (named, ..) => named.into(),
        };
        family.received.clear();
        family.last_causes = Some(causes.clone());
        causes
    }

    /// Gives a retry the place of `of`, as it stood when `of` was about to make the call `live_from`.
    fn inherit(&mut self, node: &mut Node, of: NodeId, live_from: Seq) -> Fit {
        let failed = self.get(of).ok_or("it retries no node")?;
        require(self.holder(of) == of, "its node has been retried already")?;
        require(matches!(failed.status, NodeStatus::Failed | NodeStatus::Cancelled), "its node has not failed")?;
        let supervisor = self.supervisor(of).map(|parent| self.living(Some(parent))).transpose()?;
        let before = failed.record.iter().take_while(|entry| entry.call < live_from);
        node.record = before.copied().filter(Entry::is_heritable).collect();
        // A write whose result is open is left to its class, like one that a crash cut short.
        if let Some(last) = node.record.last_mut()
            && (last.is_write() || last.kind == EntryKind::Called(CallKind::Notify))
            && last.verdict.is_none_or(|verdict| verdict == Verdict::Unclear)
        {
            (last.answered, last.verdict) = (None, None);
        }
        node.inherited = node.record.len() as u32;
        node.causes = Arc::from([of]);
        (node.parent, node.place, node.step) = (failed.parent, failed.place, failed.step);
        (node.narrowed_by, node.account, node.options) = (failed.narrowed_by, failed.account, failed.options.clone());
        if node.inherited > 0 {
            node.seeded_by = failed.seeded_by;
        }

        let place = node.place;
        if let Some(supervisor) = supervisor {
            let family = self.family_mut(supervisor);
            family.open += 1;
            // A policy retries at once, so the place is last in line; a person's retry starts from
            // a parent that has just been retried, whose line holds no failure that gets here.
            if family.unreported.back() == Some(&place) {
                family.unreported.pop_back();
            }
            if self.place(place).joined {
                self.count_in_join(supervisor, false, -1);
            }
        }
        self.rewind_children(of, live_from);
        Ok(())
    }

    /// Gives an upgrade all that `before` has: its record, its wait, its seed and its start.
    fn hand_over(&mut self, before: NodeId, id: NodeId, node: &mut Node, event: &Event) -> Fit {
        let old = self.node_mut(before);
        require(old.has_code_to_run(), "its node is ending")?;
        let record: Vec<Entry> = old.record.iter().copied().filter(Entry::is_heritable).collect();
        *node = Node {
            plugin: node.plugin,
            origin: node.origin,
            causes: Arc::from([before]),
            seeded_by: if old.began_at.is_some() || !record.is_empty() { old.seeded_by } else { id },
            spawned_at: event.time,
            inherited: record.len() as u32,
            record,
            ..old.clone()
        };
        (old.status, old.ended, old.live) = (NodeStatus::Continued, Some((event.seq, event.time)), None);
        self.live_nodes -= 1;
        self.places[node.place.0 as usize].holder = id;
        if let Some(item) = node.block().and_then(Block::call).and_then(|call| self.pending.get_mut(&call)) {
            item.node = id;
        }
        Ok(())
    }

    /// What an unanswered call that a retry inherits is still waiting for.
    fn awaited_for(&self, entry: &Entry) -> Option<Block> {
        if self.pending.contains_key(&entry.call) {
            return Some(Block::Person(entry.call));
        }
        let unheard = entry.kind == EntryKind::Called(CallKind::Notify) && !self.heard.contains_key(&entry.call);
        unheard.then_some(Block::Run(entry.call))
    }

    /// Forgets what the holder of a place learnt of its children from `live_from` on.
    fn rewind_children(&mut self, of: NodeId, live_from: Seq) {
        let Some(mut family) = self.places[self.nodes[of.0 as usize].place.0 as usize].family.take() else { return };
        family.children.retain(|&child| self.node(self.place(child).first).step < live_from);
        for child in &family.children {
            let place = &mut self.places[child.0 as usize];
            place.handled_at = place.handled_at.filter(|&call| call < live_from);
            place.reported_at = place.reported_at.filter(|&call| call < live_from);
        }
        let unreported = family.children.iter().copied().filter(|&child| {
            let place = self.place(child);
            place.reported_at.is_none() && !self.needs_retry(place.holder)
        });
        let mut unreported: Vec<PlaceId> = unreported.collect();
        unreported.sort_by_key(|&child| self.node(self.place(child).holder).ended);
        family.unreported = unreported.into();
        self.places[self.nodes[of.0 as usize].place.0 as usize].family = Some(family);
    }

    /// Whether the retry of a node's parent retries it too: it did not succeed, and the part of
    /// the record that the parent inherits does not deal with that.
    pub fn needs_retry(&self, node: NodeId) -> bool {
        matches!(self.node(node).status, NodeStatus::Failed | NodeStatus::Cancelled)
            && self.place_of(node).handled_at.is_none()
    }

    fn called(&mut self, node: NodeId, event: &Event, kind: CallKind) -> Fit {
        self.record(node, event.seq, EntryKind::Called(kind));
        match kind {
            CallKind::Note => {
                let live = self.live_mut(node);
                live.output_bytes = live.output_bytes.saturating_add(event.value.size());
            }
            CallKind::Cancel(child) => {
                self.child_place_mut(node, child)?.handled_at.get_or_insert(event.seq);
            }
            CallKind::Notify => self.set_block(node, Some(Block::Run(event.seq))),
            CallKind::Link(_) => {
                let step = self.node(node).step;
                self.heard.remove(&step);
                self.set_block(node, Some(Block::Run(step)));
            }
            CallKind::Clock(_)
            | CallKind::Setting
            | CallKind::Effect
            | CallKind::Continuation
            | CallKind::Question
            | CallKind::Load
            | CallKind::Respond(_)
            | CallKind::Failed => {}
        }
        Ok(())
    }

    fn waited(&mut self, node: NodeId, call: Seq, wait: &Wait, deadline: Option<Time>) -> Fit {
        self.record(node, call, EntryKind::Wait);
        self.set_block(node, None);
        let (mut succeeded, mut failed) = (0, 0);
        if let Wait::Join { nodes, .. } = wait {
            for &member in nodes {
                let place = self.child_place_mut(node, member)?;
                require(!place.joined, "a join names a node twice")?;
                place.joined = true;
                let status = self.node(self.holder(member)).status;
                succeeded += u32::from(status == NodeStatus::Done);
                failed += u32::from(status.has_ended() && status != NodeStatus::Done);
            }
        }
        self.set_block(node, Some(Block::Wait { call, wait: wait.clone(), deadline, succeeded, failed }));
        Ok(())
    }

    fn answered(&mut self, node: NodeId, seq: Seq, call: Seq, answer: &Answer) -> Fit {
        let decision = self.decided.remove(&call).map(|(decision, _)| decision);
        let entry = self.entry_mut(node, call)?;
        require(entry.answered.is_none(), "its call has an answer already")?;
        entry.answered = Some(seq);
        entry.verdict = match answer {
            Answer::Reply(verdict) => Some(*verdict),
            Answer::Cancelled => None,
            _ => Some(Verdict::Applied),
        };
        entry.irrevocable = match answer {
            Answer::Received(message) => message.is_some(),
            Answer::Reply(_) if entry.kind == EntryKind::Called(CallKind::Question) => {
                decision.is_some_and(|decision| decision != Decision::Expired)
            }
            _ => matches!(decision, Some(Decision::Rejected | Decision::Happened)),
        };
        match answer {
            Answer::Reply(Verdict::Refused) => self.refusals.push(seq),
            Answer::Joined(received) => self.joined(node, call, received)?,
            Answer::Ended(Some(child)) => {
                self.child_place_mut(node, *child)?.reported_at.get_or_insert(call);
                self.skip_reported(node);
            }
            Answer::Received(Some(message)) => self.take_message(node, *message)?,
            Answer::Cancelled => {
                self.live_mut(node).cancel.as_mut().ok_or("its node was not cancelled")?.landed = true;
            }
            Answer::Reply(_) | Answer::DigestOnly | Answer::Ended(None) | Answer::Received(None) | Answer::Ready(_) => {
            }
        }
        // An effect that was begun may end while its node waits for something else.
        if self.node(node).block().and_then(Block::call) == Some(call) {
            self.set_block(node, None);
        }
        Ok(())
    }

    fn joined(&mut self, node: NodeId, call: Seq, received: &[NodeId]) -> Fit {
        let Some(Block::Wait { wait: Wait::Join { nodes: members, need }, succeeded, .. }) = self.node(node).block()
        else {
            return Err("its node is not in a join");
        };
        let decided_a_race = succeeded >= need && (*succeeded as usize) < members.len();
        for member in members.clone() {
            let place = self.child_place_mut(node, member)?;
            place.handled_at.get_or_insert(call);
            place.reported_at.get_or_insert(call);
        }
        for &child in received {
            require(self.get(child).is_some_and(|child| child.ended.is_some()), "it receives an unfinished node")?;
        }
        self.entry_mut(node, call)?.irrevocable = decided_a_race;
        self.family_mut(node).received.extend(received);
        self.skip_reported(node);
        Ok(())
    }

    fn ended(&mut self, node: NodeId, event: &Event, ending: Ending) -> Fit {
        require(self.open_children(node) == 0, "its node has unfinished children")?;
        if event.value != Payload::None {
            self.note_outcome(node, event);
        }
        require(self.node(node).outcome.is_some(), "its node has no outcome")?;
        let status = match ending {
            Ending::Done => NodeStatus::Done,
            Ending::Failed => NodeStatus::Failed,
            Ending::Cancelled => NodeStatus::Cancelled,
        };
        self.retire(node, event, status);
        self.node_mut(node).live = None;
        let Some(supervisor) = self.supervisor(node) else { return Ok(()) };
        let place = self.node(node).place;
        let (joined, reported) = (self.place(place).joined, self.place(place).reported_at.is_some());
        let family = self.family_mut(supervisor);
        family.open = family.open.checked_sub(1).ok_or("its node's parent has no such child")?;
        if !reported {
            family.unreported.push_back(place);
        }
        if joined {
            self.count_in_join(supervisor, ending == Ending::Done, 1);
        }
        Ok(())
    }

    fn note_outcome(&mut self, node: NodeId, event: &Event) {
        let node = self.node_mut(node);
        node.outcome = Some(event.seq);
        if event.actor == Actor::Plugin {
            node.exit = Some(event.seq);
        }
    }

    fn retire(&mut self, id: NodeId, event: &Event, status: NodeStatus) {
        self.set_block(id, None);
        self.live_nodes -= 1;
        let place = self.node(id).place;
        let received = self.places[place.0 as usize].family.as_mut().map(|family| {
            family.last_causes = None;
            std::mem::take(&mut family.received)
        });
        let node = self.node_mut(id);
        node.status = status;
        node.ended = Some((event.seq, event.time));
        node.informed_by = received.filter(|received| !received.is_empty()).map(Arc::from);
        node.record.shrink_to_fit();
        node.live.take_if(|live| live.cancel.is_none());
    }

    /// The one place where a living node's status changes.
    pub(super) fn set_block(&mut self, id: NodeId, block: Option<Block>) {
        let before = match (&mut self.node_mut(id).live, block) {
            (None, None) => None,
            (live, block) => std::mem::replace(&mut live.get_or_insert_default().block, block),
        };
        match before {
            Some(Block::Wait { wait: Wait::Join { nodes, .. }, .. }) => {
                for member in nodes {
                    let place = self.node(member).place;
                    self.places[place.0 as usize].joined = false;
                }
            }
            // A doubt outlasts its node, but nobody is left to hear any other answer.
            Some(Block::Person(call)) if self.node(id).block() != Some(&Block::Person(call)) => {
                let Some(&Pending { kind, asked, .. }) = self.pending.get(&call) else { return self.restate(id) };
                if kind != PendingKind::InDoubt {
                    self.pending.remove(&call);
                }
                // No receipt will come for a notification that was only proposed.
                if kind == PendingKind::Proposal {
                    self.heard.insert(call, (asked, false));
                }
            }
            _ => {}
        }
        self.restate(id);
    }

    fn restate(&mut self, id: NodeId) {
        let node = self.node_mut(id);
        let was_waiting = node.status == NodeStatus::Waiting;
        node.status = match node.block() {
            // A request in flight is work, though a poll waits for it.
            Some(Block::Wait { wait: Wait::Any(Sources { effect: true, .. }), .. }) => NodeStatus::Running,
            Some(_) => NodeStatus::Waiting,
            None if node.began_at.is_some() => NodeStatus::Running,
            None => NodeStatus::Queued,
        };
        let is_waiting = node.status == NodeStatus::Waiting;
        self.blocked_nodes = self.blocked_nodes + u32::from(is_waiting) - u32::from(was_waiting);
    }

    fn unblock(&mut self, node: NodeId, from: &Block) {
        if self.node(node).block() == Some(from) {
            self.set_block(node, None);
        }
    }

    fn count_in_join(&mut self, node: NodeId, success: bool, by: i32) {
        if let Some(Block::Wait { succeeded, failed, .. }) = &mut self.live_mut(node).block {
            let count = if success { succeeded } else { failed };
            *count = count.saturating_add_signed(by);
        }
    }

    fn skip_reported(&mut self, node: NodeId) {
        while self.unreported_child(node).is_some_and(|child| self.place_of(child).reported_at.is_some()) {
            self.family_mut(node).unreported.pop_front();
        }
    }

    fn take_message(&mut self, node: NodeId, message: Seq) -> Fit {
        let first = self.family_mut(node).mailbox.pop_front();
        require(first.is_some_and(|(delivered, _)| delivered == message), "its message is not the next")
    }

    fn record(&mut self, node: NodeId, call: Seq, kind: EntryKind) {
        let entry =
            Entry { call, kind, answered: None, attempted: None, class: None, verdict: None, irrevocable: false };
        self.node_mut(node).record.push(entry);
    }

    /// The account for a step under `parent`: a new one if the step lowers a limit.
    fn account_under(&mut self, parent: u32, node: &Node) -> Fit<u32> {
        let Some(options) = node.options.as_ref().filter(|options| !options.limits.is_empty()) else {
            return Ok(parent);
        };
        let inherited = self.accounts[parent as usize].limits;
        let limits = Limits::NONE.with(&options.limits).map_err(|_| "a limit is unreadable")?.min(&inherited);
        Ok(if limits == inherited { parent } else { self.open_account(Some(parent), limits) })
    }

    fn open_account(&mut self, parent: Option<u32>, limits: Limits) -> u32 {
        let models = Default::default();
        self.accounts.push(Account { parent, limits, nodes: 0, disk_bytes: 0, record_bytes: 0, models });
        self.accounts.len() as u32 - 1
    }

    pub(super) fn charge(&mut self, account: u32, add: impl Fn(&mut Account)) {
        let mut next = Some(account);
        while let Some(account) = next.and_then(|index| self.accounts.get_mut(index as usize)) {
            add(account);
            next = account.parent;
        }
    }

    fn known(&self, node: Option<NodeId>) -> Fit<NodeId> {
        node.filter(|&node| self.get(node).is_some()).ok_or("it names no node")
    }

    fn living(&self, node: Option<NodeId>) -> Fit<NodeId> {
        node.filter(|&node| self.get(node).is_some_and(|node| node.ended.is_none())).ok_or("it names no living node")
    }

    fn node_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0 as usize]
    }

    fn live_mut(&mut self, id: NodeId) -> &mut Live {
        self.node_mut(id).live.get_or_insert_default()
    }

    fn family_mut(&mut self, node: NodeId) -> &mut Family {
        let place = self.node(node).place;
        self.places[place.0 as usize].family.get_or_insert_default()
    }

    fn entry_mut(&mut self, node: NodeId, call: Seq) -> Fit<&mut Entry> {
        let node = self.node_mut(node);
        let index = node.entry_index(call).ok_or("its node made no such call")?;
        Ok(&mut node.record[index])
    }

    fn child_place_mut(&mut self, parent: NodeId, child: NodeId) -> Fit<&mut Place> {
        require(self.is_child(parent, child), "it names another node's child")?;
        let place = self.node(child).place;
        Ok(&mut self.places[place.0 as usize])
    }

    /// Whether `child` is an id that `spawn` gave to `parent` or to an earlier holder of its place.
    pub fn is_child(&self, parent: NodeId, child: NodeId) -> bool {
        self.get(child).is_some_and(|node| matches!(node.origin, Origin::Child(_)))
            && self.supervisor(child) == Some(self.holder(parent))
    }
}

impl Block {
    /// The call that waits.
    pub fn call(&self) -> Option<Seq> {
        match *self {
            Self::Wait { call, .. } | Self::Postponed { call, .. } | Self::Person(call) | Self::Run(call) => Some(call),
            Self::Backoff(_) | Self::Children { .. } => None,
        }
    }
}
