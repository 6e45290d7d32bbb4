//! The record that a fork answers its effects from.
//!
//! Invariant: it is only read, and follows from the original's log. Which of its answers a fork has
//! used is in the fork's own log, so a crash gives none out twice.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use plane_graph::{
    Digest, Failure, Json, NodeId, RunId, Seq,
    call::{Reply, Request},
    effect::{Class, Effect, Verdict},
    event::{Answer, CallKind, Decision, Fork, Kind, Payload, Settings},
    file::{FileCall, Mount},
    fold::{Entry, EntryKind, RunState},
    grants::files::tidy,
    pack,
    step::StepBody,
    value::meaning,
};
use plane_store::Records;
use smol_str::SmolStr;

use crate::{Engine, History, Log};

/// Where a fork of an export finds that export again.
#[async_trait::async_trait]
pub trait KeptExports: Send + Sync {
    async fn kept_for(&self, fork: RunId) -> Result<Option<Arc<dyn Records>>, Failure>;
}

impl Engine {
    /// Comes before [`Self::recover`]. Only the first call counts.
    pub fn set_exports(&self, exports: impl KeptExports + 'static) {
        self.0.exports.get_or_init(|| Box::new(exports));
    }
}

/// One time that the original had an effect answered.
#[derive(Clone, Copy)]
pub(crate) struct Occurrence {
    pub answered: Seq,
    pub class: Option<Class>,
    pub verdict: Verdict,
    /// A person had to approve it.
    pub was_approved: bool,
}

pub(crate) struct Original {
    log: Arc<Log>,
    /// The fork's log is a copy of this one before here.
    cut: Seq,
    /// In order, by the pack that made them and their meaning.
    occurrences: HashMap<(SmolStr, Digest), Vec<Occurrence>>,
    /// Its child runs by their node type, in order, and by that and their input.
    children: HashMap<(SmolStr, Option<Digest>), Vec<RunId>>,
    /// For each node type, the answers about its surroundings that its first node got.
    settings: HashMap<SmolStr, Vec<Seq>>,
    pub mounts: Vec<Mount>,
    /// What it replaced, if it is a fork itself.
    pub fork: Box<Fork>,
}

/// The paths that the original has changed so far.
#[derive(Default)]
struct Changes {
    paths: HashSet<PathBuf>,
    parents: HashSet<PathBuf>,
}

impl Changes {
    fn paths(call: &FileCall) -> impl Iterator<Item = PathBuf> {
        call.paths().into_iter().map(|path| tidy(&Path::new("/").join(path)))
    }

    fn add(&mut self, call: &FileCall) {
        for path in Self::paths(call) {
            self.parents.extend(path.parent().map(PathBuf::from));
            self.paths.insert(path);
        }
    }

    fn affect(&self, call: &FileCall) -> bool {
        let lists = matches!(call, FileCall::List { .. });
        Self::paths(call)
            .any(|path| path.ancestors().any(|it| self.paths.contains(it)) || (lists && self.parents.contains(&path)))
    }
}

impl Original {
    /// `kept_for` is the fork for which an export is kept, if the run is in one. None if the run is gone.
    pub async fn read(
        engine: &Engine,
        run: RunId,
        kept_for: Option<RunId>,
        cut: Seq,
    ) -> Result<Option<Box<Self>>, Failure> {
        let records = match (kept_for, engine.0.exports.get()) {
            (None, _) => Some(engine.0.store.clone() as Arc<dyn Records>),
            (Some(fork), Some(exports)) => exports.kept_for(fork).await?,
            (Some(_), None) => None,
        };
        let Some(records) = records else { return Ok(None) };
        let History { state, log } = History::read(Arc::new(Log::new(records, run))).await?;
        if state.len == 0 {
            return Ok(None);
        }
        let mounts = log.kept::<Settings>(state.settings).await?.unwrap_or_default().grants.mounts();
        let (occurrences, children, settings) = Default::default();
        let fork = state.launch.fork.clone().unwrap_or_default();
        let mut original = Self { log, cut, occurrences, children, settings, mounts, fork };
        original.index_nodes(&state).await?;
        original.index_effects(&state).await?;
        Ok(Some(original.into()))
    }

    async fn index_nodes(&mut self, state: &RunState) -> Result<(), Failure> {
        let mut linked = HashSet::new();
        for node in &state.nodes {
            let settings = node.record.iter().filter(|entry| entry.kind == EntryKind::Called(CallKind::Setting));
            let known = self.settings.entry(node.name.clone()).or_default();
            if known.is_empty() {
                known.extend(settings.filter_map(|entry| entry.answered));
            }
            if let Some(child) = node.linked_run()
                && linked.insert(child)
            {
                let input = self.log.kept::<StepBody>(node.step).await?.map(|step| meaning(step.input.0.as_bytes()));
                for input in [None].into_iter().chain(input.map(Some)) {
                    self.children.entry((node.name.clone(), input)).or_default().push(child);
                }
            }
        }
        Ok(())
    }

    async fn index_effects(&mut self, state: &RunState) -> Result<(), Failure> {
        let mut approved = HashSet::new();
        for &(call, decided) in &state.decisions {
            let event = self.log.event(decided).await?;
            if matches!(event.kind, Kind::Decided { decision: Decision::Approved, .. }) {
                approved.insert(call);
            }
        }
        let is_effect =
            |entry: &&Entry| matches!(entry.kind, EntryKind::Called(CallKind::Effect | CallKind::Continuation));
        let mut entries: Vec<(Seq, NodeId, Entry)> = Vec::new();
        for (id, node) in (0..).map(NodeId).zip(&state.nodes) {
            entries
                .extend(node.record.iter().filter(is_effect).filter_map(|&entry| Some((entry.answered?, id, entry))));
        }
        // A retry has its own copy of each entry that it inherits.
        entries.sort_unstable_by_key(|&(answered, id, _)| (answered, id));
        entries.dedup_by_key(|&mut (answered, ..)| answered);

        // Before the cut, a read holds unless a change follows it. After the cut, unless one precedes it.
        let shared = entries.partition_point(|&(answered, ..)| answered < self.cut);
        entries[..shared].reverse();
        let mut changes = Changes::default();
        for (index, (answered, node, entry)) in entries.into_iter().enumerate() {
            if index == shared {
                changes = Changes::default();
            }
            let Some(Request::Effect(effect)) = self.log.kept(entry.call).await? else { continue };
            match &effect {
                Effect::File(call) if entry.is_write() => changes.add(call),
                Effect::File(call) if !call.only_reads() || changes.affect(call) => {}
                Effect::Config => {}
                _ => {
                    let Some(verdict) = self.verdict_of_the_world(answered).await? else { continue };
                    let key = (pack::pack_of(&state.plugin(node).name).into(), effect.meaning());
                    let was_approved = approved.contains(&entry.call);
                    let occurrence = Occurrence { answered, class: entry.class, verdict, was_approved };
                    self.occurrences.entry(key).or_default().push(occurrence);
                }
            }
        }
        self.occurrences.values_mut().for_each(|all| all.sort_unstable_by_key(|it| it.answered));
        Ok(())
    }

    /// None for an answer that is the host's own, such as a refusal, or that was not kept.
    async fn verdict_of_the_world(&self, answered: Seq) -> Result<Option<Verdict>, Failure> {
        let event = self.log.event(answered).await?;
        Ok(match (&event.kind, &event.value) {
            (&Kind::Answered { answer: Answer::Reply(verdict), .. }, Payload::Chunked { .. }) => Some(verdict),
            (&Kind::Answered { answer: Answer::Reply(verdict), .. }, Payload::Bytes(_)) => {
                matches!(self.log.value_of(&event).await?, Reply::Effect(_)).then_some(verdict)
            }
            _ => None,
        })
    }

    /// The times that a node of `plugin` had `effect` answered, oldest first.
    pub fn occurrences(&self, plugin: &str, effect: &Effect) -> &[Occurrence] {
        self.occurrences.get(&(pack::pack_of(plugin).into(), effect.meaning())).map_or(&[], |all| all)
    }

    /// The first of them that the fork has neither copied nor recalled.
    pub fn first_unused(&self, all: &[Occurrence], fork: &RunState) -> Option<Occurrence> {
        all.get(all.partition_point(|it| it.answered < self.cut || fork.recalled.contains(&it.answered))).copied()
    }

    /// The value of the event at `seq`, unless it has been erased or the run purged.
    pub async fn reply(&self, seq: Seq) -> Result<Option<Reply>, Failure> {
        match self.log.kept(seq).await {
            Err(_) if self.log.page(0).await?.is_empty() => Ok(None),
            kept => kept,
        }
    }

    pub fn settings_of(&self, node_type: &str) -> &[Seq] {
        self.settings.get(node_type).map_or(&[], |answers| answers)
    }

    /// The only child run of this type with this input, or else the one in the same position.
    pub fn child(&self, node_type: &SmolStr, input: &Json, ordinal: impl FnOnce() -> usize) -> Option<RunId> {
        let with = |input| self.children.get(&(node_type.clone(), input)).map_or(&[][..], |runs| runs);
        match with(Some(meaning(input.0.as_bytes()))) {
            [only] => Some(*only),
            alike => {
                let in_place = with(None).get(ordinal());
                in_place.filter(|run| alike.is_empty() || alike.contains(run)).or(alike.first()).copied()
            }
        }
    }
}
