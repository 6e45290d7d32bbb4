//! Takes a home's runs from its SQLite file to a shared store.
//!
//! Invariant: the file loses its name before the first run is copied, so no run ever goes on in both
//! stores. It is kept, and a move that was cut short carries on from it.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use plane_engine::{Clock, SystemClock, Transfer, Trust};
use plane_graph::Failure;
use plane_store::{Backend, Fleet, Sqlite};
use serde::Serialize;

use super::{Duty, SharedStore, sync_packs};
use crate::{Client, Home, Launch, hooks, otlp, schedule::Schedules, views::Verify};

const MOVING: &str = "plane.moving.db";

#[derive(Debug, Serialize)]
pub struct Moved {
    pub runs: usize,
    /// The schedules, tokens and hooks that were left out, since the store has others of their names.
    pub left_out: Vec<String>,
    /// The file as it was.
    pub kept: PathBuf,
}

pub async fn move_store(home: &Home, program: PathBuf, to: &SharedStore) -> Result<Moved, Failure> {
    let home = home.clone().with_store(None);
    let is_begun = home.path().join(MOVING).exists();
    if !is_begun && !home.store().exists() {
        return Err(Failure::invalid(format!("{} has no runs to move", home.path().display())));
    }
    let shared = home.join(to, Duty { most: 0, ..Duty::default() }).await?;
    let moved = async {
        if !is_begun {
            check(&home, program.clone()).await?;
            Client::new(home.clone(), program, Launch::Never).stop().await?;
        }
        copy(&home, &shared, is_begun).await
    };
    let moved = moved.await;
    shared.leave().await;
    moved
}

/// The runs are sealed anew where they go, which must not make a changed log look sound.
async fn check(home: &Home, program: PathBuf) -> Result<(), Failure> {
    let verify = Verify { subject: None, trust: Trust::default(), reindex: false };
    let verified = Client::new(home.clone(), program, Launch::Background).call(&verify).await?;
    verified.flaws.first().map_or(Ok(()), |flaw| {
        Err(Failure::error(format!("plane moves only what verifies: {flaw}"))
            .hint("nothing was moved; `plane verify`, without PLANE_STORE, tells more"))
    })
}

async fn copy(home: &Home, to: &dyn Backend, is_begun: bool) -> Result<Moved, Failure> {
    let _no_starts = home.lock_start().await?;
    let moving = home.path().join(MOVING);
    let rename = |from: &Path, to: &Path| {
        fs::rename(from, to).and_then(|()| File::open(home.path())?.sync_all()).map_err(|error| home.failure(&error))
    };
    if !is_begun {
        let in_use = || Failure::error("the home's store is in use").hint("stop whatever uses it, and move it again");
        if home.connect().await?.is_some() {
            return Err(in_use());
        }
        let _no_runtime = home.lock_runtime().await?;
        Transfer::plan(Arc::new(Sqlite::open(home.store())?), to).await?;
        if !is_let_go(&home.store()).await? {
            return Err(in_use());
        }
        rename(&home.store(), &moving)?;
    }
    let copied = copy_file(home, &moving, to).await;
    let (runs, left_out) = copied.map_err(|failure| failure.hint("nothing is lost; `plane store move` carries on"))?;
    let kept = home.path().join(format!("plane.moved-{}.db", SystemClock.now().0 / 1_000_000));
    rename(&moving, &kept)?;
    Ok(Moved { runs, left_out, kept })
}

/// The last to close a store moves its write-ahead log into the file. A runtime that has been stopped has the store
/// open until its process ends, so this tries for a few seconds.
async fn is_let_go(store: &Path) -> Result<bool, Failure> {
    let deadline = Instant::now() + Duration::from_secs(5);
    while store.with_extension("db-wal").exists() {
        if Instant::now() > deadline {
            return Ok(false);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
        drop(Sqlite::open(store)?);
    }
    Ok(true)
}

async fn copy_file(home: &Home, file: &Path, to: &dyn Backend) -> Result<(usize, Vec<String>), Failure> {
    let from: Arc<dyn Backend> = Arc::new(Sqlite::open(file)?);
    let (transfer, mut left_out) = (Transfer::plan(from.clone(), to).await?, Vec::new());
    sync_packs(home, to).await?;
    let runs = transfer.carry_out().await?;
    for kind in from.document_kinds().await?.into_iter().filter(|kind| kind != otlp::POSITION) {
        let theirs = to.documents(&kind).await?;
        for document in from.documents(&kind).await? {
            let document = hooks::tie_to_machine(Schedules::tie_to_machine(document, to)?, to)?;
            match theirs.iter().find(|other| other.name == document.name) {
                Some(other) if *other == document => {}
                Some(_) => left_out.push(format!("{kind} {}", document.name)),
                None => {
                    for &plugin in &document.plugins {
                        transfer.copy_plugin(plugin).await?;
                    }
                    to.put_document(document).await?;
                }
            }
        }
    }
    Ok((runs, left_out))
}
