//! Checks the home's runs against their seals, and vouches for those that leave it.

use std::collections::{BTreeSet, VecDeque};

use bytes::Bytes;
use plane_graph::{
    Digest, Failure, RunId, Seq,
    chain::Head,
    fold::RunStatus,
    key::PublicKey,
    seal::{Act, Tip},
};
use plane_store::{Peek, RunQuery, StoreError};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedRwLockReadGuard;

use super::{Auditor, Checked, Flaw, seals::Seals};
use crate::{Engine, history::no_such_run};

const MOST_FLAWS: usize = 100;
const PEEKED_AT_ONCE: usize = 256;

/// What a person knows from elsewhere.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Trust {
    /// Only these may have signed. If there are none, only the home's key and those of its fleet may
    /// have signed the store, and any key an export.
    pub keys: Vec<PublicKey>,
    pub head: Option<Tip>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Verified {
    pub runs: u64,
    /// How many events were found whole, and how many of those have had their values erased.
    pub events: u64,
    pub erased: u64,
    /// How many runs have left a tombstone.
    pub purged: u64,
    /// The tip of the seals.
    pub head: String,
    pub signers: Vec<PublicKey>,
    pub flaw_count: u64,
    /// The first few.
    pub flaws: Vec<Flaw>,
}

impl Verified {
    pub fn add(&mut self, run: &Checked) {
        (self.runs, self.events) = (self.runs + 1, self.events + run.head.len);
        self.erased += run.state.erased;
        run.flaw.iter().for_each(|flaw| self.object(flaw.clone()));
    }

    pub fn object(&mut self, flaw: Flaw) {
        self.flaw_count += 1;
        if self.flaws.len() < MOST_FLAWS {
            self.flaws.push(flaw);
        }
    }
}

/// What an export holds. Nothing is purged or erased while this is kept.
pub struct Manifest {
    pub runs: Vec<(RunId, Head)>,
    pub chunks: Vec<Digest>,
    pub plugins: Vec<Digest>,
    pub seal: Bytes,
    _reading: OwnedRwLockReadGuard<()>,
}

impl Engine {
    /// Checks the seals, and one run or all of them.
    pub async fn verify(&self, only: Option<RunId>, trust: &Trust) -> Result<Verified, Failure> {
        let _reading = self.0.audit.removing.read().await;
        let seals = self.read_seals(trust).await?;
        let (head, signers, purged) = (seals.tip.to_string(), seals.signers.clone(), seals.tombstones.len() as u64);
        let mut verified = Verified { head, signers, purged, ..Verified::default() };
        seals.flaw.iter().for_each(|why| verified.object(Flaw::new(None, why)));
        // The list's order is that of the file, in which reading is quickest.
        let mut runs = Vec::from_iter(only);
        if only.is_none() {
            match self.0.store.runs(&RunQuery { include_cleared: true, ..RunQuery::default() }).await {
                Err(StoreError::Damaged(why)) => verified.object(Flaw::new(None, format!("the list of runs: {why}"))),
                listed => runs.extend(listed?.iter().rev().map(|row| row.id)),
            }
            let mut seen: FxHashSet<RunId> = runs.iter().copied().collect();
            let unindexed = self.0.store.unindexed().await?;
            runs.extend(seals.heads.keys().copied().chain(unindexed).filter(|&run| seen.insert(run)));
        }
        let mut auditor = Auditor::new(self.0.store.clone());
        for runs in runs.chunks(PEEKED_AT_ONCE) {
            let peeks = self.archive()?.peek(runs.iter().map(|&run| (run, 0)).collect()).await?;
            for (&run, peek) in runs.iter().zip(peeks) {
                match self.check(&mut auditor, &seals, run, peek).await? {
                    Some(checked) => verified.add(&checked),
                    None if only.is_some() => return Err(no_such_run(run)),
                    None => verified.object(Flaw::new(Some(run), "it is listed, and has no log")),
                }
            }
        }
        Ok(verified)
    }

    /// Checks a run and its child runs, and adds a seal which says that `by` exports them. With
    /// `force`, a flaw in the chain of seals is no bar, since that lasts for good.
    pub async fn certify(&self, top: RunId, force: bool, by: &str) -> Result<Manifest, Failure> {
        let reading = self.0.audit.removing.clone().read_owned().await;
        let refuse = |flaw: Flaw| {
            Failure::error(format!("plane signs only what verifies: {flaw}")).hint("`plane verify` tells more")
        };
        let seals = self.read_seals(&Trust::default()).await?;
        if let Some(why) = seals.flaw.as_ref().filter(|_| !force) {
            return Err(refuse(Flaw::new(None, why)).hint("if you know why, as after a lost key, add `--force`"));
        }
        let mut auditor = Auditor::new(self.0.store.clone());
        let (mut runs, mut queue, mut seen) = (Vec::new(), VecDeque::from([top]), BTreeSet::from([top]));
        while let Some(run) = queue.pop_front() {
            let Some(peek) = self.archive()?.peek(vec![(run, 0)]).await?.pop() else { continue };
            // A child may have been purged, or not have started yet.
            let Some(checked) = self.check(&mut auditor, &seals, run, peek).await? else { continue };
            checked.flaw.map_or(Ok(()), |flaw| Err(refuse(flaw)))?;
            runs.push((run, checked.head));
            queue.extend(checked.children.into_iter().filter(|&child| seen.insert(child)));
        }
        if runs.is_empty() {
            return Err(no_such_run(top));
        }
        let seal = self.seal_and(Some((Act::Exported(by.into()), runs.clone()))).await?.1.unwrap_or_default();
        Ok(Manifest { runs, chunks: auditor.chunks(), plugins: auditor.plugins(), seal, _reading: reading })
    }

    async fn read_seals(&self, trust: &Trust) -> Result<Seals, Failure> {
        // A store that takes no writes can still be checked, against the seals that it has.
        _ = self.seal().await;
        let trusted = match trust.keys.is_empty() {
            true => [vec![self.key()?.public()], self.enrolled().await?].concat(),
            false => trust.keys.clone(),
        };
        Ok(Seals::read(self.archive()?, &trusted, trust.head).await?)
    }

    /// Checks a run up to its last commit at the time of `peek`. None if nothing speaks of it.
    async fn check(
        &self,
        auditor: &mut Auditor,
        seals: &Seals,
        run: RunId,
        peek: Peek,
    ) -> Result<Option<Checked>, Failure> {
        let Peek { indexed, batches } = peek;
        let signed = seals.heads.get(&run).map_or(&[][..], Vec::as_slice);
        let heads: Vec<Head> = signed.iter().copied().chain(indexed.iter().map(|indexed| indexed.head)).collect();
        let most = indexed.as_ref().and(heads.iter().map(|head| head.len).max()).unwrap_or(Seq::MAX);
        let mut checked = auditor.check_start(run, &heads, most, batches).await?;
        let Checked { head, state, flaw, .. } = &checked;
        let why = match indexed {
            None if head.len == 0 && signed.is_empty() && flaw.is_none() => return Ok(None),
            None if head.len == 0 && self.0.store.batches(run, 0, 1).await?.is_empty() => {
                "it was sealed, and is gone without a tombstone"
            }
            _ if flaw.is_some() => return Ok(Some(checked)),
            Some(indexed) if indexed.head == *head && indexed.summary == state.summary() => {
                // A crash may have come between a tombstone and the deleting.
                let is_sealed = signed.contains(head) || seals.tombstones.get(&run) == Some(head);
                if state.status() != RunStatus::Running && !is_sealed && !self.has_changed(run, seals.position).await? {
                    "no seal covers the end of its log"
                } else if !self.outline_agrees(run, state).await? {
                    "its saved outline does not agree with its log; `--reindex` rebuilds it"
                } else {
                    return Ok(Some(checked));
                }
            }
            _ => "the list of runs does not agree with its log; `--reindex` rebuilds it",
        };
        checked.flaw = Some(Flaw::new(Some(run), why));
        Ok(Some(checked))
    }

    async fn has_changed(&self, run: RunId, since: u64) -> Result<bool, StoreError> {
        Ok(self.archive()?.changes(since, u32::MAX).await?.runs.iter().any(|change| change.run == run))
    }
}
