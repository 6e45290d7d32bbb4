//! Reads the home's chain of seals, and works out what it vouches for.

use bytes::Bytes;
use plane_graph::{
    RunId,
    chain::Head,
    key::PublicKey,
    seal::{Act, Seal, Tip},
};
use plane_store::{Archive, StoreError};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(super) struct Seals {
    pub tip: Tip,
    /// Every run that came to rest by this position of the store's changes has been sealed.
    pub position: u64,
    /// For each run, the heads that were signed since it was last purged.
    pub heads: FxHashMap<RunId, Vec<Head>>,
    pub tombstones: FxHashMap<RunId, Head>,
    pub signers: Vec<PublicKey>,
    /// The first thing that is wrong with the chain.
    pub flaw: Option<String>,
    last: Option<(Seal, Bytes)>,
}

impl Seals {
    /// `kept` is a tip that the chain must have had.
    pub async fn read(archive: &dyn Archive, trusted: &[PublicKey], kept: Option<Tip>) -> Result<Self, StoreError> {
        let (mut seals, mut next) = (Self::default(), 0);
        loop {
            let page = archive.seals(next).await?;
            let Some(&(last, _)) = page.last() else { break };
            next = last + 1;
            for (number, bytes) in page {
                seals.add(number, bytes, trusted);
                if kept.is_some_and(|kept| kept.count == seals.tip.count && kept != seals.tip) {
                    seals.object(format!("seal {number} is not the one that the given head was taken from"));
                }
            }
        }
        seals.check_signature();
        if let Some(kept) = kept.filter(|kept| kept.count > seals.tip.count) {
            seals.object(format!("the given head covers {} seals, and only {} are left", kept.count, seals.tip.count));
        }
        Ok(seals)
    }

    fn object(&mut self, why: String) {
        self.flaw.get_or_insert(why);
    }

    /// A signature vouches for all the seals before it, so only each signer's last is checked.
    fn check_signature(&mut self) {
        if self.last.as_ref().is_some_and(|(seal, bytes)| !seal.is_signed(bytes)) {
            self.object(format!("the signature of seal {} is false", self.tip.count - 1));
        }
    }

    fn add(&mut self, number: u64, bytes: Bytes, trusted: &[PublicKey]) {
        if number != self.tip.count {
            self.object(format!("seal {} is missing", self.tip.count));
        }
        let Some(seal) = Seal::read(&bytes) else { return self.object(format!("seal {number} is unreadable")) };
        if seal.after != self.tip || self.last.as_ref().is_some_and(|(last, _)| last.signer != seal.signer) {
            self.check_signature();
        }
        if seal.after != self.tip {
            self.object(format!("seal {number} does not follow from the one before it"));
        }
        if !trusted.contains(&seal.signer) {
            self.object(format!("seal {number} is signed by another key, {}", seal.signer));
        }
        if !self.signers.contains(&seal.signer) {
            self.signers.push(seal.signer);
        }
        for &(run, head) in &seal.runs {
            if matches!(seal.act, Act::Purged(_)) {
                self.heads.remove(&run);
                self.tombstones.insert(run, head);
            } else {
                self.heads.entry(run).or_default().push(head);
            }
        }
        (self.tip, self.position) = (self.tip.with(&bytes), seal.position);
        self.last = Some((seal, bytes));
    }
}
