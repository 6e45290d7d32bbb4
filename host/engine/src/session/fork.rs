//! Answers a fork's calls from its original.
//!
//! Invariant: an answer is recorded in the fork like any other, so the fork replays without its
//! original. What a person had to approve there, a person approves here too.

use plane_graph::{
    Seq,
    call::Reply,
    effect::{Effect, EffectReply},
    event::{Actor, Answer, Decision, Kind, Payload, PendingKind},
};

use super::{Answered, Caller};

impl Caller {
    /// Answers the call, or asks for its approval, if the original made the same. False if it did not.
    pub(super) async fn follow_original(
        &mut self,
        call: Seq,
        effect: &Effect,
        decision: Option<Decision>,
    ) -> Answered<bool> {
        let (run, node) = (self.run.clone(), self.node);
        let Some(original) = run.original().await? else { return Ok(false) };
        let plugin = run.lock().state.plugin(node).name.clone();
        if let (Effect::Model(request), Some(fork)) = (effect, &run.lock().state.launch.fork)
            && fork.model_for(request) != original.fork.model_for(request)
        {
            return Ok(false);
        }
        let all = original.occurrences(&plugin, effect);
        if let Effect::File(read) = effect
            && !all.is_empty()
            && self.effects().await?.has_changed(read, &*self.grants().await?).await
        {
            return Ok(false);
        }
        // A file says the same however often it is read.
        let repeated = all.last().filter(|_| matches!(effect, Effect::File(_))).copied();
        loop {
            let unused = original.first_unused(all, &run.lock().state);
            let Some(found) = unused.or(repeated) else { return Ok(false) };
            let Some(reply) = original.reply(found.answered).await? else { return Ok(false) };
            let value = Payload::of(&reply);
            let mut run = run.lock();
            if run.must_land_cancel(node) {
                run.answer(node, call, Answer::Cancelled);
            } else if unused.is_some() && run.state.recalled.contains(&found.answered) {
                continue;
            } else if found.was_approved && decision != Some(Decision::Approved) {
                let why =
                    "this is a fork: if you approve, it gets the reply that the original got, and nothing is done";
                run.ask(node, call, PendingKind::Approval, None, Some(why));
            } else {
                run.note(node, Kind::Recalled { call, from: found.answered, class: found.class });
                run.append(
                    Some(node),
                    Actor::Host,
                    Kind::Answered { call, answer: Answer::Reply(found.verdict) },
                    value,
                );
            }
            return Ok(true);
        }
    }

    /// A fork with other grants still needs the original's paths in order to ask for what the record
    /// holds, and a fork of an export its variables too.
    pub(super) async fn add_original_setting(&self, setting: &mut Reply) -> Answered<()> {
        let (exported, node_type) = {
            let state = &self.run.lock().state;
            let Some(fork) = state.launch.fork.as_ref().filter(|fork| fork.regranted) else { return Ok(()) };
            (fork.exported, state.node(self.node).name.clone())
        };
        let Some(original) = self.run.original().await? else { return Ok(()) };
        let (mut mounts, mut variables) = (original.mounts.clone(), Vec::new());
        for &answered in original.settings_of(&node_type) {
            match original.reply(answered).await? {
                Some(Reply::Mounts(recorded)) => mounts = recorded,
                Some(Reply::Environment(recorded)) if exported => variables = recorded,
                _ => {}
            }
        }
        match setting {
            Reply::Mounts(own) => {
                mounts.retain(|mount| own.iter().all(|it| it.path != mount.path));
                own.extend(mounts);
            }
            Reply::Environment(own) => {
                variables.retain(|(name, _)| own.iter().all(|(it, _)| it != name));
                own.extend(variables);
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn with_fork_config(&self, reply: EffectReply) -> EffectReply {
        let EffectReply::Config(mut pairs) = reply else { return reply };
        if let Some(fork) = &self.run.lock().state.launch.fork {
            pairs.retain(|(key, _)| !fork.config.contains_key(key));
            pairs.extend(fork.config.clone());
            pairs.sort();
        }
        EffectReply::Config(pairs)
    }
}
