//! `plane verify`.

use std::path::PathBuf;

use plane_engine::{Trust, Verified};
use plane_graph::{Failure, key::PublicKey};
use plane_server::views::{Subject, Verify};
use serde_json::json;

use super::{phrases::count, subject::subject};
use crate::context::{Context, Error, Result};

/// Check that records are what was sealed. The exit status is 1 if not
#[derive(clap::Args)]
pub struct Args {
    /// A run, or a file that `plane export` wrote. By default, the whole store
    #[arg(value_name = "RUN|FILE")]
    run: Option<PathBuf>,
    /// Demand that only this public key, or these, have signed
    #[arg(long)]
    key: Vec<String>,
    /// Demand that the store still holds all that it did when `plane store head` printed this
    #[arg(long)]
    head: Option<String>,
    /// First rebuild the store's indexes from its logs
    #[arg(long)]
    reindex: bool,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let keys = self.key.iter().map(|key| key.trim().parse::<PublicKey>()).collect::<Result<_, _>>();
        let keys =
            keys.map_err(|failure| Error::Usage(failure.hint("the signer's `plane store head` prints theirs")))?;
        let trust = Trust { keys, head: self.head.as_deref().map(str::parse).transpose().map_err(Error::Usage)? };
        let subject = self.run.as_deref().map(|run| subject(run, None)).transpose()?;
        let is_export = matches!(subject, Some(Subject::Exported { .. }));
        if is_export && (trust.head.is_some() || self.reindex) {
            let failure = Failure::invalid("`--head` and `--reindex` are for the store");
            return Err(Error::Usage(failure.hint("check an export's signer with `--key`")));
        }
        let verified = context.call(&Verify { subject, trust, reindex: self.reindex }).await?;
        let mut whole = json!(verified);
        whole["ok"] = verified.flaws.is_empty().into();
        context.print(&whole, || report(&verified, is_export && self.key.is_empty()))?;
        if verified.flaws.is_empty() { Ok(()) } else { Err(Error::Exit(Error::FAILED)) }
    }
}

fn report(verified: &Verified, any_key_passes: bool) -> Vec<String> {
    if !verified.flaws.is_empty() {
        let flaws = verified.flaws.iter().map(ToString::to_string);
        return flaws.chain([format!("FAILED: {}", count(verified.flaw_count, "flaw"))]).collect();
    }
    let mut summary = format!("ok: {}, {}", count(verified.runs, "run"), count(verified.events, "event"));
    summary.extend((verified.erased > 0).then(|| format!(", {} erased", count(verified.erased, "value"))));
    summary.extend((verified.purged > 0).then(|| format!(", {}", count(verified.purged, "tombstone"))));
    let mut lines = vec![summary, format!("head    {}", verified.head)];
    lines.extend(verified.signers.iter().map(|key| format!("signer  {key}")));
    lines.extend(any_key_passes.then(|| "anyone can sign a file; `--key` demands a signer that you know".into()));
    lines
}
