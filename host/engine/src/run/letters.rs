//! How runs reach each other: child runs and notifications.
//!
//! Invariant: a letter is committed with the event that sends it, and consumed with the events that
//! it causes, so it takes effect exactly once whatever crashes.

use std::sync::Arc;

use plane_graph::{
    Failure, FailureKind, Json, NodeId, RunId, Seq, Time,
    call::Message,
    event::{Actor, CallKind, CancelReason, Kind, Launch, Link, Payload, Settings},
    fold::{Block, EntryKind, RunStatus},
    grants::Service,
    limits::Limit,
    pack,
    step::StepBody,
    text::{shorten, suggest},
    usage::Charge,
    value::{decode, encode},
};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Guard, Inner, RetryPlan, Run};
use crate::{Log, NewRun, history::Ending, log::damaged};

/// How many runs deep child runs may nest.
pub(crate) const DEEPEST_CHILD_RUN: u32 = 32;
/// How many messages may wait unread at one node.
const MAILBOX_SIZE: usize = 100_000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Letter {
    /// Starts a child run, or retries it if it has failed. `Ended` answers it.
    Start(Box<NewRun>, Launch),
    Cancel {
        kill_at: Time,
    },
    Ended {
        from: RunId,
        call: Seq,
        ending: Ending,
        /// All that it has taken from the budgets for models.
        #[serde(default)]
        spent: Charge,
    },
    /// `Receipt` answers it.
    Notify {
        from: Link,
        top: RunId,
        plugin: SmolStr,
        message: Message,
    },
    Receipt {
        call: Seq,
        refusal: Option<Failure>,
    },
}

impl Inner {
    /// The run that the step recorded at `step` stands for.
    pub fn child_run(&self, step: Seq) -> RunId {
        RunId::of_child(&self.seed, step)
    }
}

impl Guard<'_> {
    /// The run that a person started: this one, or its furthest ancestor.
    pub fn top_run(&self) -> RunId {
        self.state.launch.top.map_or(self.run.id, |(top, _)| top)
    }

    pub fn post(&mut self, to: RunId, letter: &Letter) {
        self.unsaved.outbox.push((to, encode(letter)));
        self.hurry();
    }

    /// Sends the notification that `node` made at `call`.
    pub fn notify(&mut self, node: NodeId, call: Seq, to: RunId, message: &Message) {
        let (from, plugin) = (Link { run: self.run.id, call }, self.state.plugin(node).name.clone());
        self.post(to, &Letter::Notify { from, top: self.top_run(), plugin, message: message.clone() });
    }

    /// Tells a run that sent a message what became of it.
    pub fn send_receipt(&mut self, sender: Option<Link>, refusal: Option<Failure>) {
        if let Some(Link { run, call }) = sender {
            self.post(run, &Letter::Receipt { call, refusal });
        }
    }

    pub(super) fn bounce_messages(&mut self, node: NodeId) {
        while let Some(&(message, sender)) = self.state.place_of(node).family.as_ref().and_then(|it| it.mailbox.front())
        {
            self.note(node, Kind::Bounced { message });
            self.send_receipt(sender, Some(unread(self.run.id)));
        }
    }

    pub(super) fn report_to_parent_run(&mut self) {
        let ending = self.state.root().and_then(|root| Ending::of(&self.state, root));
        if let (Some(Link { run, call }), Some(ending)) = (self.state.launch.parent, ending) {
            self.post(run, &Letter::Ended { from: self.run.id, call, ending, spent: self.state.accounts[0].models });
        }
    }

    /// The nodes whose code has not ended, from the root down.
    fn listeners(&self) -> Vec<NodeId> {
        let state = &self.state;
        let mut nodes: Vec<NodeId> = state.root().into_iter().collect();
        let mut next = 0;
        while let Some(&node) = nodes.get(next) {
            next += 1;
            if state.open_children(node) > 0 {
                nodes.extend(state.children(node).filter(|&child| state.node(child).ended.is_none()));
            }
        }
        nodes.retain(|&id| {
            let node = state.node(id);
            node.ended.is_none() && !node.is_own_run() && !matches!(node.block(), Some(Block::Children { .. }))
        });
        nodes
    }

    /// Puts a message in the mailbox of the node that declares it, or of `to`. The run's plugins
    /// must be loaded. `from` is a call in another run, with its plugin.
    pub fn deliver(
        &mut self,
        message: &Message,
        to: Option<NodeId>,
        from: Option<(Link, &str)>,
        by: Actor,
    ) -> Result<Seq, Failure> {
        let run = self.run.id;
        if self.state.status().has_ended() {
            return Err(Failure::error(format!("run {run} has ended, so it takes no commands")));
        }
        self.settings.limits.check(Limit::Value, message.body.0.len() as u64)?;
        let state = &self.state;
        let mut listeners = self.listeners();
        listeners.retain(|&node| to.is_none_or(|to| state.get(to).is_some() && state.holder(to) == node));
        // It is for the run's own pack if it comes from a person or from a user of that pack.
        let first = state.plugins.first().map_or("", |pin| &pin.name);
        let audience = from.map(|(_, sender)| sender).filter(|sender| !pack::serves(first, sender)).unwrap_or(first);
        listeners.retain(|&node| to.is_some() || pack::same_pack(&state.plugin(node).name, audience));
        let from = from.map(|(link, _)| link);
        let plugin = |node: NodeId| self.plugins.get(usize::from(state.node(node).plugin))?.as_ref();
        let mut takers = listeners
            .iter()
            .filter_map(|&node| Some((node, plugin(node)?.check_message(&state.node(node).name, message)?)));
        let Some((node, checked)) = takers.next() else {
            let types = listeners.iter().filter_map(|&node| plugin(node)?.description().node(&state.node(node).name));
            let mut known: Vec<&str> = types.flat_map(|it| &it.commands).map(|command| command.name.as_str()).collect();
            known.sort_unstable();
            known.dedup();
            let problem = format!("no node of run {run} takes the command `{}`", shorten(&message.name, 100));
            return Err(Failure::invalid(problem).hint(suggest(&message.name, known)));
        };
        if let Some((other, _)) = takers.next() {
            let problem = format!("nodes {node} and {other} of run {run} both take the command `{}`", message.name);
            return Err(Failure::invalid(problem).hint("choose one with `--node`"));
        }
        checked?;
        if state.place_of(node).family.as_ref().is_some_and(|family| family.mailbox.len() >= MAILBOX_SIZE) {
            let failure = Failure::new(FailureKind::Limit, format!("node {node} has {MAILBOX_SIZE} unread messages"));
            return Err(failure.hint("send it again once the node has received some"));
        }
        self.touch(node);
        Ok(self.append(Some(node), by, Kind::Delivered { from }, Payload::of(message)))
    }

    fn start_or_retry(&mut self, new: &NewRun, launch: Launch) {
        match self.state.root().map(|root| (root, self.state.status())) {
            None => self.begin(new, launch, Actor::Host),
            Some((_, RunStatus::Running | RunStatus::Waiting)) => {}
            Some((_, RunStatus::Done)) => self.report_to_parent_run(),
            Some((root, RunStatus::Failed | RunStatus::Cancelled)) => {
                self.configure(new.settings.clone(), None, Actor::Host);
                new.plugins.iter().for_each(|pin| self.pin(pin, Actor::Host));
                self.retry(&RetryPlan::of(root), Actor::Host);
            }
        }
    }

    pub fn hear(&mut self, caller: NodeId, call: Seq, outcome: &Result<Json, Failure>) {
        let node = self.state.holder(caller);
        self.note_answer_from_run();
        self.append(Some(node), Actor::Host, Kind::Heard { call, ok: outcome.is_ok() }, Payload::of(outcome));
        self.touch(node);
    }
}

pub(crate) fn unread(run: RunId) -> Failure {
    Failure::error(format!("the message was not received: its node in run {run} ended first"))
}

impl Run {
    pub async fn load_plugins(self: &Arc<Self>) -> Result<(), Failure> {
        let count = self.lock().state.plugins.len() as u16;
        for index in 0..count {
            self.plugin(index).await?;
        }
        Ok(())
    }

    pub async fn read_inbox(self: &Arc<Self>) -> Result<(), Failure> {
        let _reading = self.inbox.lock().await;
        let letters = self.engine.0.store.inbox(self.id).await?;
        let mut read = Ok(());
        for letter in &letters {
            read = self.read_letter(letter).await;
            if read.is_err() {
                break;
            }
        }
        // Until then the store would give the same letters to the next reader.
        if !letters.is_empty() {
            self.durable().await?;
        }
        read
    }

    async fn read_letter(self: &Arc<Self>, letter: &plane_store::Letter) -> Result<(), Failure> {
        let unreadable = |error| damaged(self.id, format_args!("a letter is unreadable: {error}"));
        let mut run = match decode(&letter.body).map_err(unreadable)? {
            Letter::Start(new, launch) => {
                let mut run = self.lock();
                run.start_or_retry(&new, launch);
                run
            }
            Letter::Cancel { kill_at } => {
                let mut run = self.lock();
                if let Some(root) = run.state.root() {
                    run.cancel(root, CancelReason::Operator, kill_at, Actor::Host);
                }
                run
            }
            Letter::Notify { from, top, plugin, message } => {
                self.load_plugins().await?;
                let mut run = self.lock();
                let is_known = run.state.len > 0 && (run.top_run() == top || run.state.plugin_named(&plugin).is_some());
                let stranger = || {
                    Failure::new(
                        FailureKind::Refused,
                        format!("there is no run {} that is linked to this one or uses its plugin", self.id),
                    )
                };
                let delivered = if is_known {
                    run.deliver(&message, None, Some((from, &plugin)), Actor::Host)
                } else {
                    Err(stranger())
                };
                if let Err(refusal) = delivered {
                    run.send_receipt(Some(from), Some(refusal));
                }
                run
            }
            Letter::Receipt { call, refusal } => {
                self.hear(call, refusal.map_or(Ok(Json::null()), Err), Charge::default()).await?
            }
            Letter::Ended { from, call, ending, spent } => {
                let outcome = ending.read(&Log::new(self.engine.0.store.clone(), from)).await?;
                self.hear(call, outcome, spent).await?
            }
        };
        run.unsaved.consumed.push(letter.id);
        Ok(())
    }

    async fn hear(
        self: &Arc<Self>,
        call: Seq,
        outcome: Result<Json, Failure>,
        spent: Charge,
    ) -> Result<Guard<'_>, Failure> {
        // The run may have been purged since it made the call.
        let exists = call < self.lock().state.len;
        let caller = if exists { self.log.event(call).await?.node } else { None };
        let mut run = self.lock();
        if let Some(caller) = caller {
            if spent != run.state.spending.of_child_run(call) {
                run.note(caller, Kind::Spent { call, charge: spent });
            }
            run.hear(caller, call, &outcome);
        }
        Ok(run)
    }

    /// Has the run that a node stands for started, unless the node has done so or has ended.
    pub async fn link(self: &Arc<Self>, id: NodeId) -> Result<(), Failure> {
        let grants = Arc::unwrap_or_clone(self.grants(id).await?);
        let step = self.lock().state.node(id).step;
        let body: StepBody = self.log.value(step).await?;
        let fork = self.fork_for_child(id, &body.input).await?;
        let uses_models = grants.of_service(Service::Model).next().is_some() || fork.is_some();
        if let Some(fleet) = self.engine.fleet().filter(|_| uses_models && !self.lock().is_linked(id)) {
            let budgets = {
                let run = self.lock();
                run.shared_budgets(id, Some(run.child_run(step)))
            };
            fleet.nest(&budgets).await;
        }

        let mut run = self.lock();
        let node = run.state.node(id);
        if run.is_linked(id) || node.ended.is_some() || node.cancel().is_some() || !run.can_go_on(id, run.now()) {
            return Ok(());
        }
        let own = run.state.plugin(id);
        let latest = |name: &str| run.state.plugin_named(name).map(|index| &run.state.plugins[usize::from(index)]);
        let others = run.state.plugins.iter().filter(|pin| pin.name != own.name && latest(&pin.name) == Some(pin));
        let new = NewRun {
            plugins: std::iter::once(own).chain(others).cloned().collect(),
            node: node.name.to_string(),
            input: body.input,
            settings: Settings { grants, limits: run.limits_of_child_run(id), agreed: run.settings.agreed.clone() },
            timeout: None,
            key: None,
            id: None,
            labels: run.state.launch.labels.clone(),
            empty_stdin: false,
            by: String::new(),
        };
        let launch = Launch {
            labels: new.labels.clone(),
            parent: Some(Link { run: self.id, call: step }),
            top: Some((run.top_run(), run.depth() + 1)),
            fork,
            restored: run.state.restored,
            cost_is_default: run.cost_is_default(id),
            ..Launch::default()
        };
        let child = run.child_run(step);
        if node.began_at.is_none() {
            run.note(id, Kind::Began);
        }
        run.note(id, Kind::Called(CallKind::Link(child)));
        run.route_child(child, &new.settings.grants);
        run.post(child, &Letter::Start(Box::new(new), launch));
        run.touch(id);
        Ok(())
    }
}

impl Inner {
    fn is_linked(&self, node: NodeId) -> bool {
        self.state.node(node).record.iter().any(|entry| matches!(entry.kind, EntryKind::Called(CallKind::Link(_))))
    }

    fn depth(&self) -> u32 {
        self.state.launch.top.map_or(0, |(_, depth)| depth)
    }

    pub fn check_depth(&self) -> Result<(), Failure> {
        if self.depth() < DEEPEST_CHILD_RUN {
            return Ok(());
        }
        let failure = Failure::new(FailureKind::Limit, format!("child runs nest at most {DEEPEST_CHILD_RUN} deep"));
        Err(failure.hint("recurse with ordinary nodes, which have no such limit"))
    }
}
