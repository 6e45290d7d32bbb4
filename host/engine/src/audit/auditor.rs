//! Checks runs against their hashes, wherever they are kept.
//!
//! Invariant: checking changes nothing, and a run that passes has every event, value and plugin
//! that its signed heads vouch for, but for values whose erasure it records.

use std::{collections::BTreeSet, sync::Arc};

use plane_graph::{
    Digest, Failure, RunId, Seq,
    chain::{Batch, Damage, Head, Tree},
    event::{CallKind, Kind, Payload, Pin},
    fold::RunState,
};
use plane_store::{Records, StoreError};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::{Walk, walk::Stop};

const CHUNKS_AT_ONCE: usize = 256;
/// A retry is one small event, and the fold copies a whole record for it.
const INHERITED_CALL_BYTES: u64 = 512;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Flaw {
    pub run: Option<RunId>,
    /// The first bad event, if the flaw is in a log.
    pub seq: Option<Seq>,
    pub why: String,
}

impl Flaw {
    pub fn new(run: Option<RunId>, why: impl Into<String>) -> Self {
        Self { run, seq: None, why: why.into() }
    }
}

impl std::fmt::Display for Flaw {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.run.iter().try_for_each(|run| write!(f, "run {run}: "))?;
        self.seq.iter().try_for_each(|seq| write!(f, "event {seq}: "))?;
        f.write_str(&self.why)
    }
}

/// A run, as far as it was found whole.
#[derive(Default)]
pub struct Checked {
    pub head: Head,
    pub state: RunState,
    /// The child runs that it has started.
    pub children: Vec<RunId>,
    /// How many events at its end are erasures.
    pub closing_erasures: u64,
    pub flaw: Option<Flaw>,
}

/// Reads each chunk and plugin once, however many runs use it.
pub struct Auditor {
    records: Arc<dyn Records>,
    /// How many more bytes of values it will read.
    allowance: u64,
    leaves: FxHashMap<Digest, u64>,
    lists: FxHashSet<Digest>,
    plugins: BTreeSet<Digest>,
}

impl Auditor {
    /// The most that the values of foreign records may come to, and that one of them may.
    pub const MOST_FOREIGN_BYTES: u64 = 16 << 30;
    const LARGEST_FOREIGN_VALUE: u64 = 1 << 30;
    /// Deep enough for any value of that size.
    const DEEPEST_FOREIGN_TREE: u8 = 12;

    pub fn new(records: Arc<dyn Records>) -> Self {
        let (leaves, lists, plugins) = Default::default();
        Self { records, allowance: Self::MOST_FOREIGN_BYTES, leaves, lists, plugins }
    }

    /// The chunks that the runs checked so far use, in order.
    pub fn chunks(&self) -> Vec<Digest> {
        self.leaves.keys().chain(&self.lists).copied().collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Their plugins, in order.
    pub fn plugins(&self) -> Vec<Digest> {
        self.plugins.iter().copied().collect()
    }

    /// Checks a run, whose log must have had each of `heads`.
    pub async fn check(&mut self, run: RunId, heads: &[Head]) -> Result<Checked, Failure> {
        self.check_start(run, heads, Seq::MAX, Vec::new()).await
    }

    /// Checks only the first `most` events. `at_hand` is any number of the log's first batches.
    pub(super) async fn check_start(
        &mut self,
        run: RunId,
        heads: &[Head],
        most: Seq,
        at_hand: Vec<Batch>,
    ) -> Result<Checked, Failure> {
        let (mut walk, mut checked) = (Walk::new(self.records.clone(), run).primed(at_hand), Checked::default());
        let mut heads = heads.to_vec();
        heads.sort_by_key(|head| head.len);
        match self.check_log(&mut walk, &heads, most, &mut checked).await {
            Ok(()) => {}
            Err(Stop::Store(error)) => return Err(error.into()),
            Err(Stop::Damage(Damage { seq, why })) => checked.flaw = Some(Flaw { run: Some(run), seq: Some(seq), why }),
        }
        Ok(Checked { state: walk.state, ..checked })
    }

    async fn check_log(
        &mut self,
        walk: &mut Walk,
        mut heads: &[Head],
        most: Seq,
        found: &mut Checked,
    ) -> Result<(), Stop> {
        let (mut blank, mut vouched) = (BTreeSet::new(), 0);
        while found.head.len < most
            && let Some((event, hash)) = walk.step().await?
        {
            let head = Head { len: event.seq + 1, hash };
            while let Some((signed, later)) = heads.split_first().filter(|(signed, _)| signed.len <= head.len) {
                if *signed != head {
                    let why = format!("it, or another up to event {}, is not what was recorded", event.seq);
                    return Err(Stop::at(vouched.min(event.seq), why));
                }
                (heads, vouched) = (later, head.len);
            }
            match event.value {
                Payload::Erased { .. } => drop(blank.insert(event.seq)),
                Payload::Chunked { len, tree } => {
                    self.check_value(len, tree).await.map_err(Stop::reading(event.seq))?
                }
                Payload::None | Payload::Bytes(_) => {}
            }
            found.closing_erasures = if matches!(event.kind, Kind::Erased(_)) { found.closing_erasures + 1 } else { 0 };
            match &event.kind {
                Kind::Pinned(pin) => self.check_plugin(pin).await.map_err(Stop::reading(event.seq))?,
                Kind::Spawned(_) => {
                    let inherited = walk.state.nodes.last().map_or(0, |node| u64::from(node.inherited));
                    self.charge(inherited * INHERITED_CALL_BYTES).map_err(Stop::reading(event.seq))?;
                }
                Kind::Called(CallKind::Link(child)) => found.children.push(*child),
                Kind::Forked(_) => found.children.clear(),
                Kind::Erased(events) => {
                    if let Some(&kept) = events.iter().find(|seq| !blank.remove(seq)) {
                        let why = "its value is still there, though an erasure names it; erase it again";
                        return Err(Stop::at(kept, why));
                    }
                }
                _ => {}
            }
            found.head = head;
        }
        if let Some(last) = heads.last().filter(|_| found.head.len < most) {
            return Err(Stop::at(found.head.len, format!("it is missing; {} events were recorded", last.len)));
        }
        blank.first().map_or(Ok(()), |&seq| Err(Stop::at(seq, "its value is gone, and no erasure names it")))
    }

    async fn check_plugin(&mut self, pin: &Pin) -> Result<(), StoreError> {
        if !self.plugins.contains(&pin.digest) {
            let flaw = |what| StoreError::Damaged(format!("its plugin `{}` {what}", pin.name));
            let wasm = self.records.plugin(pin.digest).await?.ok_or_else(|| flaw("is missing"))?;
            if Digest::of(&wasm) != pin.digest {
                return Err(flaw("does not match its digest"));
            }
            self.plugins.insert(pin.digest);
        }
        Ok(())
    }

    fn charge(&mut self, bytes: u64) -> Result<(), StoreError> {
        if self.records.are_foreign() {
            let left = self.allowance.checked_sub(bytes).filter(|_| bytes <= Self::LARGEST_FOREIGN_VALUE);
            let why = "it expands past the limit of 1 GiB for a value, or 16 GiB for all";
            self.allowance = left.ok_or_else(|| StoreError::Damaged(why.into()))?;
        }
        Ok(())
    }

    async fn check_value(&mut self, len: u64, tree: Tree) -> Result<(), StoreError> {
        self.charge(if tree.depth <= Self::DEEPEST_FOREIGN_TREE { len } else { u64::MAX })?;
        let (lists, leaves) = self.records.tree(len, tree).await?;
        self.lists.extend(lists);
        let unseen: FxHashSet<Digest> = leaves.iter().copied().filter(|leaf| !self.leaves.contains_key(leaf)).collect();
        for digests in Vec::from_iter(unseen).chunks(CHUNKS_AT_ONCE) {
            let sizes = self.records.chunks(digests).await?.into_iter().map(|chunk| chunk.len() as u64);
            self.leaves.extend(digests.iter().copied().zip(sizes));
        }
        let found: u64 = leaves.iter().filter_map(|leaf| self.leaves.get(leaf)).sum();
        if found == len { Ok(()) } else { Err(StoreError::misshapen(len, tree)) }
    }
}
