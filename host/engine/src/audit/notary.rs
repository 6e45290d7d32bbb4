//! Adds seals to the home's chain.
//!
//! Invariant: every run that came to rest by a seal's position is in that seal or an earlier one.
//! No seal is chained to one whose signature is false, since it would then vouch for it.

use std::sync::Arc;

use bytes::Bytes;
use plane_graph::{
    Digest, Failure, RunId,
    chain::Head,
    key::Key,
    seal::{Act, Seal, Tip},
};
use plane_store::StoreError;

use crate::Engine;

const BATCHES_PER_SEAL: u32 = 20_000;

#[derive(Clone, Copy, Default)]
pub(super) struct Ledger {
    tip: Tip,
    position: u64,
}

impl Engine {
    pub(super) fn key(&self) -> Result<&Arc<Key>, Failure> {
        self.0.audit.key.get().ok_or_else(|| Failure::error("this engine has no key to seal runs with"))
    }

    /// Seals every run that has come to rest, and gives the chain's tip.
    pub async fn seal(&self) -> Result<Tip, Failure> {
        Ok(self.seal_and(None).await?.0)
    }

    /// Adds the tombstone of runs that are about to be purged, if this engine seals at all.
    pub(crate) async fn bury(&self, runs: &[RunId], by: &str) -> Result<(), Failure> {
        if self.key().is_err() || runs.is_empty() {
            return Ok(());
        }
        let mut heads = Vec::new();
        for &run in runs {
            heads.extend(self.0.store.indexed(run).await?.map(|indexed| (run, indexed.head)));
        }
        self.seal_and(Some((Act::Purged(by.into()), heads))).await.map(drop)
    }

    /// Seals what is due, and then records what a person does to runs.
    pub(super) async fn seal_and(
        &self,
        more: Option<(Act, Vec<(RunId, Head)>)>,
    ) -> Result<(Tip, Option<Bytes>), Failure> {
        loop {
            match self.try_sealing(more.clone()).await {
                // Another member of the fleet has added a seal first.
                Err(failure) if failure == StoreError::Fenced.into() && self.fleet().is_some() => {}
                sealed => return sealed,
            }
        }
    }

    async fn try_sealing(&self, more: Option<(Act, Vec<(RunId, Head)>)>) -> Result<(Tip, Option<Bytes>), Failure> {
        let mut known = self.0.audit.ledger.lock().await;
        let mut ledger = match known.take() {
            Some(ledger) if self.fleet().is_none() => ledger,
            own => {
                let stored = self.read_ledger().await?;
                own.filter(|own| own.tip == stored.tip).unwrap_or(stored)
            }
        };
        loop {
            let changes = self.archive()?.changes(ledger.position, BATCHES_PER_SEAL).await?;
            ledger.position = changes.position;
            let resting: Vec<_> = changes.runs.iter().filter(|it| it.resting).map(|it| (it.run, it.head)).collect();
            if !resting.is_empty() {
                self.add_seal(&mut ledger, Act::Rested, resting).await?;
            }
            if !changes.has_more {
                break;
            }
        }
        let added = match more {
            Some((act, runs)) => Some(self.add_seal(&mut ledger, act, runs).await?),
            None => None,
        };
        Ok((known.insert(ledger).tip, added))
    }

    async fn read_ledger(&self) -> Result<Ledger, Failure> {
        let Some((number, bytes)) = self.archive()?.last_seal().await? else { return Ok(Ledger::default()) };
        let count = number.saturating_add(1);
        Ok(match Seal::read(&bytes).filter(|seal| seal.is_signed(&bytes)) {
            Some(seal) => Ledger { tip: Tip { count, hash: Digest::of(&bytes) }, position: seal.position },
            // Sealing goes on, and the break in the chain stays for `verify` to find.
            None => Ledger { tip: Tip { count, hash: Digest::default() }, position: 0 },
        })
    }

    async fn add_seal(&self, ledger: &mut Ledger, act: Act, runs: Vec<(RunId, Head)>) -> Result<Bytes, Failure> {
        let (key, time) = (self.key()?, self.0.clock.now());
        let seal =
            Seal { after: ledger.tip, time, position: ledger.position, act, runs, signer: key.public() }.sign(key);
        self.archive()?.add_seal(ledger.tip.count, seal.clone()).await?;
        ledger.tip = ledger.tip.with(&seal);
        Ok(seal)
    }
}
