//! Erases values from the store, or from an export.
//!
//! Invariant: a run that holds a chosen value and cannot be changed is reported, never passed over.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use plane_engine::{Auditor, Choice, Clock, Erasure, Log, SystemClock};
use plane_graph::{
    Failure, RunId, Seq, chain,
    event::{Actor, Event},
    seal::{Act, Seal},
};
use plane_store::RunQuery;
use serde::{Deserialize, Serialize};

use super::fork_files;
use crate::{
    Runtime,
    api::{Caller, Request},
    export::{Contents, ExportFile},
    views::{Subject, find_node_in},
};

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Erase {
    /// By default, every run in the store.
    pub subject: Option<Subject>,
    /// Its events and nodes are the subject's own. The rest holds for its child runs too.
    pub choice: Choice,
    /// More nodes, by number, type or label.
    pub nodes: Vec<String>,
    pub reason: Option<String>,
    pub dry_run: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Erased {
    /// Those that had anything to erase.
    pub runs: Vec<ErasedRun>,
    /// Those that hold the text, and would put it in their next runs. They are left as they are.
    pub schedules: Vec<String>,
    /// Likewise.
    pub hooks: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ErasedRun {
    pub run: RunId,
    /// The application whose store has the run, where a client has searched several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub application: Option<String>,
    pub events: Vec<Seq>,
    /// What goes of a fork's files outside the store.
    pub files: Vec<PathBuf>,
    /// Why the values are still there.
    pub failure: Option<Failure>,
    /// The text is also in a label, a key or a person's name, where it stays.
    pub left_in_structure: bool,
}

impl ErasedRun {
    fn of(run: RunId, plan: &Erasure) -> Self {
        let (events, left_in_structure) = (plan.events.clone(), plan.is_in_structure);
        Self { run, application: None, events, files: Vec::new(), failure: None, left_in_structure }
    }
}

impl Request for Erase {
    const NAME: &str = "erase";
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Erased;

    async fn serve(mut self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<Erased, Failure> {
        let engine = &runtime.engine;
        let Some(subject) = self.subject.take() else {
            let rows = engine.store().runs(&RunQuery { include_cleared: true, ..RunQuery::default() }).await?;
            let erased = self.in_store(runtime, rows.iter().map(|row| row.id).collect(), None, caller.user).await?;
            let holding = |documents: Vec<plane_store::Document>| {
                documents.into_iter().filter(|it| self.choice.finds_text_in(&it.body)).map(|it| it.name).collect()
            };
            let schedules = holding(engine.store().documents(crate::schedule::KIND).await?);
            let hooks = holding(engine.store().documents(crate::hooks::KIND).await?);
            return Ok(Erased { schedules, hooks, ..erased });
        };
        let log = subject.log(engine).await?;
        for name in &self.nodes {
            self.choice.nodes.push(find_node_in(engine, log.clone(), name).await?);
        }
        for &seq in &self.choice.events {
            if seq == 0 || log.page(seq).await?.is_empty() {
                let failure =
                    Failure::invalid(format!("run {} has no event {seq} whose value can be erased", log.run()));
                return Err(failure.hint("`plane events` lists the events; the first holds only the run's seed"));
            }
        }
        match subject {
            Subject::Stored(_) => self.in_store(runtime, vec![log.run()], Some(log.run()), caller.user).await,
            Subject::Exported { file, .. } => self.in_export(runtime, &file, log.run(), caller.user).await,
        }
    }
}

impl Erase {
    fn choice_for(&self, is_subject: bool) -> Choice {
        let choice = self.choice.clone();
        if is_subject { choice } else { Choice { events: Vec::new(), nodes: Vec::new(), ..choice } }
    }

    async fn in_store(
        &self,
        runtime: &Runtime,
        mut runs: Vec<RunId>,
        top: Option<RunId>,
        by: &str,
    ) -> Result<Erased, Failure> {
        let (engine, mut erased) = (&runtime.engine, Erased::default());
        let mut seen: BTreeSet<RunId> = runs.iter().copied().collect();
        while let Some(run) = runs.pop() {
            let choice = self.choice_for(top == Some(run));
            let planned = async {
                let plan = Erasure::plan(&Log::new(engine.store().clone(), run), &choice).await?;
                Ok::<_, Failure>((plan, fork_files::chosen(runtime, run, &choice).await?))
            };
            let (plan, files) = match planned.await {
                Ok(planned) => planned,
                Err(failure) => {
                    erased.runs.push(ErasedRun { failure: Some(failure), ..ErasedRun::of(run, &Erasure::default()) });
                    continue;
                }
            };
            runs.extend(plan.children.iter().filter(|&&child| seen.insert(child)));
            let (mut entry, has_any) = (ErasedRun::of(run, &plan), !plan.batches.is_empty() || !files.is_empty());
            entry.files.clone_from(&files);
            if has_any && !self.dry_run {
                let erasing = async {
                    engine.erase(run, plan, self.reason.as_deref(), by).await?;
                    fork_files::remove(files).await
                };
                entry.failure = erasing.await.err();
            }
            if has_any || entry.left_in_structure {
                erased.runs.push(entry);
            }
        }
        // Also if nothing was left to erase, since a crash may have come just before this.
        if !self.dry_run {
            engine.scrub().await.map_err(|failure| {
                failure
                    .context("traces of the values may be left in the store's file")
                    .hint("see to that, and erase again")
            })?;
        }
        Ok(erased)
    }

    async fn in_export(&self, runtime: &Runtime, file: &Path, subject: RunId, by: &str) -> Result<Erased, Failure> {
        let (before, mut erased, time) = (ExportFile::open(file).await?, Erased::default(), SystemClock.now());
        let (mut after, mut reached) = (ExportFile::clone(&before), BTreeSet::from([subject]));
        // A parent comes before its children.
        for &run in &before.runs {
            if !reached.contains(&run) {
                continue;
            }
            let log = Log::new(before.clone(), run);
            let plan = Erasure::plan(&log, &self.choice_for(run == subject)).await?;
            reached.extend(&plan.children);
            if !plan.batches.is_empty() || plan.is_in_structure {
                erased.runs.push(ErasedRun::of(run, &plan));
            }
            if !plan.events.is_empty() {
                let ((kind, value), seq) = (plan.record(self.reason.as_deref()), plan.head.len);
                let time = time.max(log.event(seq - 1).await?.time);
                let event = Event { seq, node: None, time, actor: Actor::Person(by.into()), kind, value };
                let sealed = chain::seal(plan.head, [&event]);
                if !sealed.chunks.is_empty() {
                    return Err(Failure::invalid("the reason is longer than 4,000 bytes"));
                }
                plan.batches.into_iter().chain([sealed.batch]).for_each(|batch| after.put_batch(run, batch));
            }
        }
        if self.dry_run || erased.runs.iter().all(|run| run.events.is_empty()) {
            return Ok(erased);
        }
        let (after, mut seals) = (Arc::new(after), before.seals.clone());
        let (mut auditor, mut runs) = (Auditor::new(after.clone()), Vec::new());
        for &run in &after.runs {
            let checked = auditor.check(run, &[after.head(run)]).await?;
            checked.flaw.map_or(Ok(()), |flaw| Err(Failure::error(flaw.to_string())))?;
            runs.push((run, checked.head));
        }
        let tip = seals.last().and_then(|last| Some(Seal::read(last)?.after.with(last))).unwrap_or_default();
        let (act, signer) = (Act::Erased(by.into()), runtime.key.public());
        seals.push(Seal { after: tip, time, position: 0, act, runs: runs.clone(), signer }.sign(&runtime.key));
        let contents = Contents { runs: &runs, chunks: &auditor.chunks(), plugins: &auditor.plugins(), seals: &seals };
        contents.write(&*after, file).await?;
        Ok(erased)
    }
}
