//! Checks an export against its seals.
//!
//! Invariant: the first seal lists every run in the file. A later one can vouch for nothing but
//! erasures, and the file holds nothing that no event names.

use std::{collections::HashSet, path::Path, sync::Arc};

use plane_engine::{Auditor, Flaw, Trust, Verified};
use plane_graph::{
    Digest, Failure,
    seal::{Act, Seal},
};

use super::ExportFile;
use crate::runtime::blocking;

impl ExportFile {
    /// Gives it only if it is whole.
    pub async fn open(path: &Path) -> Result<Arc<Self>, Failure> {
        let (verified, export) = Self::verify(path, &Trust::default()).await?;
        export.filter(|_| verified.flaws.is_empty()).ok_or_else(|| {
            let why = verified.flaws.first().map(Flaw::to_string).unwrap_or_default();
            Failure::error(format!("{} does not verify: {why}", path.display())).hint("get a new copy of it")
        })
    }

    pub async fn verify(path: &Path, trust: &Trust) -> Result<(Verified, Option<Arc<Self>>), Failure> {
        let (owned, mut verified) = (path.to_owned(), Verified::default());
        let export = match blocking(move || Self::scan(&owned)).await? {
            Ok(export) => Arc::new(export),
            Err(flaw) => {
                verified.object(flaw);
                return Ok((verified, None));
            }
        };
        let seals = export.read_seals(trust, &mut verified).unwrap_or_else(|why| {
            verified.object(Flaw::new(None, why));
            Vec::new()
        });
        let mut auditor = Auditor::new(export.clone());
        for (index, &run) in export.runs.iter().enumerate() {
            let heads: Vec<_> = seals.iter().map(|seal| seal.runs[index].1).collect();
            let mut checked = auditor.check(run, &heads).await?;
            if let (Some(first), Some(last), None) = (heads.first(), heads.last(), &checked.flaw) {
                let vouched = if first.len + checked.closing_erasures < checked.head.len { first } else { last };
                let added =
                    || Flaw { run: Some(run), seq: Some(vouched.len), why: "it was added after the export".into() };
                checked.flaw = (*vouched != checked.head).then(added);
            }
            verified.add(&checked);
        }
        if verified.flaws.is_empty() {
            let stray = |what, all: Vec<&Digest>, used: Vec<Digest>| {
                let used: HashSet<_> = used.into_iter().collect();
                all.into_iter()
                    .find(|digest| !used.contains(digest))
                    .map(|it| format!("no event names the {what} {it:.12}"))
            };
            let why = stray("chunk", export.chunks.keys().collect(), auditor.chunks())
                .or_else(|| stray("plugin", export.plugins.keys().collect(), auditor.plugins()))
                .or_else(|| (!export.is_intact).then(|| "the hash at the file's end is not that of its bytes".into()));
            why.into_iter().for_each(|why| verified.object(Flaw::new(None, why)));
        }
        Ok((verified, Some(export)))
    }

    fn read_seals(&self, trust: &Trust, verified: &mut Verified) -> Result<Vec<Seal>, String> {
        let (mut seals, mut tip) = (Vec::new(), None);
        for (number, bytes) in self.seals.iter().enumerate() {
            let seal = Seal::read(bytes).ok_or(format!("seal {number} is unreadable"))?;
            let follows = match seal.act {
                Act::Exported(_) => tip.is_none(),
                Act::Erased(_) => tip == Some(seal.after),
                Act::Rested | Act::Purged(_) => false,
            };
            let sealed = || seal.runs.iter().map(|&(run, _)| run);
            if !seal.is_signed(bytes) {
                return Err(format!("the signature of seal {number} is false"));
            } else if !follows {
                return Err(format!("seal {number} is out of place"));
            } else if !sealed().eq(self.runs.iter().copied()) {
                let odd = sealed().zip(&self.runs).take_while(|(sealed, run)| sealed == *run).count();
                let run = sealed().nth(odd).or(self.runs.get(odd).copied()).unwrap_or_default();
                return Err(format!("run {run} is not where seal {number} has it: a run was dropped, added or moved"));
            } else if !trust.keys.is_empty() && !trust.keys.contains(&seal.signer) {
                return Err(format!("seal {number} is signed by another key, {}", seal.signer));
            }
            if !verified.signers.contains(&seal.signer) {
                verified.signers.push(seal.signer);
            }
            verified.head = tip.insert(seal.after.with(bytes)).to_string();
            seals.push(seal);
        }
        if seals.is_empty() { Err("it has no seal".into()) } else { Ok(seals) }
    }
}
