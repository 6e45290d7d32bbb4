//! Starts children and child runs.

use std::sync::Arc;

use plane_graph::{
    Failure, FailureKind, Json, NodeId, RunId,
    call::{Reply, WhichRun},
    event::{Actor, Birth, Origin, Payload},
    fold::{EntryKind, RunState},
    grants::Grants,
    limits::{Limit, Limits},
    pack,
    step::Step,
    text::{shorten, suggest},
};

use super::{Answered, Caller, Mode, Stop, record::Made};
use crate::run::{Run, birth};

const LONGEST_LABEL: usize = 1000;

pub(super) fn check_child(state: &RunState, parent: NodeId, child: NodeId) -> Result<(), Failure> {
    if state.is_child(parent, child) {
        Ok(())
    } else {
        Err(Failure::invalid(format!("node {child} is not a child of this node")))
    }
}

impl Run {
    /// The birth of the node that `starter` asks for. The outer error is the host's own trouble.
    pub(crate) async fn check_step(
        self: &Arc<Self>,
        starter: NodeId,
        step: &Step,
        origin: Origin,
    ) -> Result<Result<Birth, Failure>, Failure> {
        let (own, mut birth) = match self.resolve(starter, step, origin) {
            Ok(resolved) => resolved,
            Err(failure) => return Ok(Err(failure)),
        };
        if birth.plugin != own {
            let starters = self.plugin(own).await?;
            birth.narrows |= starters.description().grants.is_some() || starters.description().pack.is_some();
            let [from, to] =
                [own, birth.plugin].map(|index| self.lock().state.plugins[usize::from(index)].name.clone());
            if !pack::same_pack(&from, &to) {
                let refusal = |why: String| Failure::new(FailureKind::Refused, why);
                if matches!(origin, Origin::Next(_)) {
                    let why = format!("`next` cannot hand this node's mailbox and children to the pack `{to}`");
                    return Ok(Err(refusal(why).hint("call the step instead")));
                }
                if !self.plugin(birth.plugin).await?.description().is_entry(&birth.name) {
                    let why = format!("`{}` is not an entry node of `{to}`", shorten(&birth.name, 100));
                    return Ok(Err(refusal(why).hint("`plane inspect` lists a pack's entry nodes")));
                }
                birth.narrows = true;
            }
        }
        Ok(self.plugin(birth.plugin).await?.check_input(&birth.name, &step.body.input).map(|()| birth))
    }

    /// What its plugin says of a node type that `asker` can name. The outer error is the host's own trouble.
    pub(super) async fn describe(
        self: &Arc<Self>,
        asker: NodeId,
        node_type: &str,
    ) -> Result<Result<Json, Failure>, Failure> {
        let step = Step::new(node_type, Json(String::new()));
        let birth = match self.resolve(asker, &step, Origin::Child(asker)) {
            Ok((_, birth)) => birth,
            Err(failure) => return Ok(Err(failure)),
        };
        Ok(self.plugin(birth.plugin).await?.node(&birth.name).map(|node| Json(serde_json::json!(node).to_string())))
    }

    /// Also gives the starter's own plugin.
    fn resolve(self: &Arc<Self>, starter: NodeId, step: &Step, origin: Origin) -> Result<(u16, Birth), Failure> {
        Limits::NONE.with(&step.options.limits)?;
        if let Some(keep) = &step.body.grants {
            Grants::default().narrow(keep)?;
        }
        if step.body.label.as_ref().is_some_and(|label| label.len() > LONGEST_LABEL) {
            return Err(Failure::invalid(format!("a label has at most {LONGEST_LABEL} bytes")).hint("shorten it"));
        }
        let run = self.lock();
        let state = &run.state;
        run.limits(starter).check(Limit::Value, step.body.input.0.len() as u64)?;
        match origin {
            Origin::Next(_) if step.options.own_run => {
                return Err(Failure::invalid("`next` cannot start a child run").hint("call the step instead"));
            }
            _ if step.options.own_run => run.check_depth()?,
            _ => {}
        }
        let own = state.node(starter).plugin;
        let (plugin, name) = match step.node_type.split_once('/') {
            None => (own, step.node_type.clone()),
            Some((plugin, name)) => {
                let caller = &state.plugin(starter).name;
                let unknown = || {
                    let known = state.plugins.iter().filter_map(|pin| pack::as_written(caller, &pin.name));
                    Failure::invalid(format!("the run has no plugin `{}`", shorten(plugin, 100)))
                        .hint(suggest(plugin, known))
                };
                let meant = pack::meanings(caller, plugin).iter().find_map(|meant| state.plugin_named(meant));
                (meant.ok_or_else(unknown)?, name.into())
            }
        };
        let cause = |&child: &NodeId| check_child(state, starter, child).map(|()| state.holder(child));
        let causes = step.causes.iter().map(cause).collect::<Result<_, _>>()?;
        Ok((own, Birth { causes, ..birth(origin, plugin, name, step) }))
    }
}

impl Caller {
    pub(super) async fn spawn(&mut self, step: Step) -> Answered {
        let made = Made::Spawn(&step);
        if let Some(entry) = self.recall(made).await? {
            return match entry.kind {
                EntryKind::Spawn(child) => Ok(Reply::Node(child)),
                _ => Box::pin(self.recorded_reply(entry.call, made)).await,
            };
        }
        self.go_live(step.body.input.0.len() as u64).await?;
        let birth = self.run.check_step(self.node, &step, Origin::Child(self.node)).await?;
        let body = Payload::of(&step.body);
        let answer = {
            let mut run = self.run.lock();
            match birth {
                Ok(birth) if !run.must_land_cancel(self.node) => {
                    run.check_budget(self.node, Limit::Nodes, 1).map_err(Stop::Fail)?;
                    return Ok(Reply::Node(run.spawn(birth, Actor::Plugin, body)));
                }
                birth => run.fail_unstarted(self.node, made, birth.err()),
            }
        };
        Box::pin(self.reply(answer, made)).await
    }

    /// Follows from the record, so it is not recorded itself.
    pub(super) async fn run_id(&mut self, which: WhichRun) -> Answered {
        let (holder, id) = {
            let run = self.run.lock();
            // What a fork copied must replay with the ids that the original had.
            let node = run.state.node(self.node);
            let next_event = self.cursor.upcoming().map(|index| node.record[index].call).or(node.exit);
            let (current, seed) = run.identity_at(next_event.unwrap_or(run.state.len));
            let child = match which {
                WhichRun::Current => return Ok(Reply::Run(Some(current))),
                WhichRun::Parent => return Ok(Reply::Run(run.state.launch.parent.map(|link| link.run))),
                WhichRun::OfChild(child) => child,
            };
            if !(run.state.is_child(self.node, child) && run.state.node(child).is_own_run()) {
                return Ok(Reply::Failed(Failure::invalid(format!("node {child} is not a child run of this node"))));
            }
            let holder = run.state.holder(child);
            (holder, RunId::of_child(seed, run.state.node(holder).step))
        };
        // A notification that follows must not overtake the letter that starts the run.
        if self.mode == Mode::Live {
            self.run.link(holder).await?;
        }
        Ok(Reply::Run(Some(id)))
    }
}
