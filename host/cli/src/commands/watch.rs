//! `plane run --watch`.
//!
//! Invariant: one run is live at a time. An edit cancels it before the next begins.

use std::{path::Path, time::Duration};

use plane_engine::Until;
use plane_graph::RunId;
use plane_pack::workflow::edits;
use plane_server::{
    api::{Await, Cancel},
    signalled,
};
use tokio::signal::unix::SignalKind;

use crate::context::{Context, Error, Result, say};

const LOOK_EVERY: Duration = Duration::from_millis(100);

/// `once` builds and runs, and notes the id of the run that it starts.
pub async fn watch(context: &Context, target: &Path, once: impl AsyncFn(&mut Option<RunId>) -> Result) -> Result {
    loop {
        let (before, mut live) = (edits(target), None);
        let mut edited = Box::pin(async {
            // An editor may save in several steps, so the files must have come to rest.
            let mut last = before.clone();
            loop {
                tokio::time::sleep(LOOK_EVERY).await;
                let earlier = std::mem::replace(&mut last, edits(target));
                if last != before && last == earlier {
                    break;
                }
            }
        });
        let ended = tokio::select! {
            biased;
            ended = once(&mut live) => Some(ended),
            () = &mut edited => None,
            () = signalled(SignalKind::terminate()) => return Err(Error::Exit(Error::TERMINATED)),
        };
        if let Some(ended) = ended {
            match ended {
                Err(error @ Error::Exit(Error::INTERRUPTED | Error::TERMINATED)) => return Err(error),
                Err(error) => _ = error.report(context.json),
                Ok(()) => {}
            }
            say("Waiting for a change; Ctrl+C ends the watch");
            tokio::select! {
                () = edited => {}
                () = signalled(SignalKind::interrupt()) => return Err(Error::Exit(Error::INTERRUPTED)),
                () = signalled(SignalKind::terminate()) => return Ok(()),
            }
        }
        // It fails for a run that never started.
        if let Some(run) = live
            && context.call(&Cancel { run, force: false }).await.is_ok()
        {
            context.call(&Await { run, until: Until::Ended }).await?;
        }
    }
}
