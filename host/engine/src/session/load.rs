//! Adds plugins to a run that is under way.
//!
//! Invariant: the call, its pins and its answer are appended under one lock. So a replay neither
//! compiles nor looks anything up, and a pack that is updated or removed later changes nothing.

use plane_graph::{
    Digest, Failure, FailureKind,
    call::{Load, Loadable, Reply, Request},
    effect::Verdict,
    event::{Actor, CallKind, Kind, Payload, Pin},
    limits::Limit,
    pack,
};

use super::{Answered, Caller, record::Made};

/// Past this many plugins, a run loads no more.
const MOST_PLUGINS: usize = 256;

impl Caller {
    pub(super) async fn load(&mut self, load: Load) -> Answered {
        let (loadable, size) = match &load {
            Load::Installed(name) => (Loadable::Installed(name.clone()), name.len()),
            Load::Bytes(wasm) => (Loadable::Digest(Digest::of(wasm)), wasm.len()),
        };
        let request = Request::Load(loadable);
        let made = Made::Request(&request);
        if let Some(entry) = self.recall(made).await? {
            return self.recorded_reply(entry.call, made).await;
        }
        self.go_live(size as u64).await?;
        let found = self.find(load, size).await;
        let answer = {
            let mut run = self.run.lock();
            match found {
                Ok((name, pins)) if !run.must_land_cancel(self.node) => {
                    let call =
                        run.append(Some(self.node), Actor::Plugin, Kind::Called(CallKind::Load), Payload::of(&request));
                    pins.iter().for_each(|pin| run.pin(pin, Actor::Host));
                    run.answer_with(self.node, call, Verdict::Applied, &Reply::Loaded(name))
                }
                found => run.fail_unstarted(self.node, made, found.err()),
            }
        };
        self.reply(answer, made).await
    }

    /// What steps are to call it, and its plugins under their names in this run.
    async fn find(&self, load: Load, size: usize) -> Result<(String, Vec<Pin>), Failure> {
        let (caller, pinned) = {
            let run = self.run.lock();
            run.limits(self.node).check(Limit::Value, size as u64)?;
            (run.state.plugin(self.node).name.clone(), run.state.plugins.len())
        };
        if pinned >= MOST_PLUGINS {
            return Err(Failure::new(FailureKind::Limit, format!("a run with {MOST_PLUGINS} plugins loads no more"))
                .hint("load them in child runs"));
        }
        let engine = &self.run.engine;
        let (name, pins) = match load {
            Load::Bytes(wasm) => {
                let pin = engine.add_plugin(wasm.0).await?.pin("command");
                (pin.name.to_string(), vec![pin])
            }
            Load::Installed(name) => {
                let packs = engine.0.packs.get().ok_or_else(|| Failure::invalid("this host installs no packs"))?;
                let pins = packs.add(engine, &name).await?;
                (name, pins)
            }
        };
        let digests: Vec<u8> = pins.iter().flat_map(|pin| pin.digest.0).collect();
        let known_as = pack::loaded(&name, Digest::of(&digests));
        let renamed = |pin: Pin| {
            let plugin = pin.name.replacen(&name, &known_as, 1);
            Pin { name: pack::dependency(&caller, &plugin).into(), ..pin }
        };
        let pins = pins.into_iter().map(renamed).collect();
        Ok((known_as, pins))
    }
}
