//! Copies a live home to a directory, and makes a home of such a copy.
//!
//! Invariant: a backup appears whole or not at all, and restoring replaces nothing. The restored
//! store gets its name last, once its runs have been marked, so no runtime sees it before.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use plane_engine::{Clock, SystemClock, hold_restored};
use plane_graph::{Failure, RunId};
use plane_store::{Archive, Sqlite};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::{
    Home, Runtime,
    api::{Caller, Request},
    views::find_run,
};

const COPY: &str = "backup.db";
/// In place of a home's store. Its name keeps guests out of the backup, and its contents keep a
/// runtime from resuming the backup's runs unmarked.
const NOTICE: (&str, &str) = ("plane.db", "This is a backup. `plane store restore` makes a home of it.\n");
const DRAFT: &str = ".plane-draft";

#[derive(Debug, Serialize, Deserialize)]
pub struct BackUp {
    /// Absolute, and either missing or empty.
    pub directory: PathBuf,
}

impl Request for BackUp {
    const NAME: &str = "back-up";
    const REPEATABLE: bool = false;
    type Item = ();
    /// The head of the seals, which the backup's chain has had.
    type Reply = String;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<String, Failure> {
        let to = self.directory;
        let unwritable = |error: io::Error| Failure::error(format!("cannot write {}: {error}", to.display()));
        runtime.home.check_outside(&to)?;
        if to.exists() && !fs::read_dir(&to).is_ok_and(|mut entries| entries.next().is_none()) {
            return Err(Failure::invalid(format!("{} exists already", to.display())).hint("name a new directory"));
        }
        let parent = to.parent().unwrap_or(&to).to_owned();
        let draft = fs::create_dir_all(&parent).and_then(|()| draft_in(&parent)).map_err(unwritable)?;
        fs::write(draft.path().join(NOTICE.0), NOTICE.1).map_err(unwritable)?;
        let head = runtime.engine.seal().await?;
        // The store goes first, since a token is on disk before the event that names it.
        runtime.store.back_up(&draft.path().join(COPY)).await?;
        let (home, target) = (runtime.home.path().to_owned(), to.clone());
        let finish = tokio::task::spawn_blocking(move || {
            File::open(draft.path().join(COPY))?.sync_all()?;
            copy_missing(&home, draft.path(), true)?;
            fs::rename(draft.path(), target)?;
            File::open(parent)?.sync_all()
        });
        finish.await.map_err(io::Error::other).flatten().map_err(unwritable)?;
        Ok(head.to_string())
    }
}

/// Fills a home that has no store, and gives the runs that had not ended. No runtime is involved.
pub async fn restore(home: &Home, backup: &Path, by: &str) -> Result<Vec<RunId>, Failure> {
    let unreadable = |error: io::Error| Failure::error(format!("cannot restore {}: {error}", backup.display()));
    if !backup.join(COPY).is_file() {
        let failure = Failure::invalid(format!("{} is not a backup: it has no {COPY}", backup.display()));
        return Err(failure.hint("give a directory that `plane store backup` wrote"));
    }
    let _no_starts = home.lock_start().await?;
    let other_key = fs::read(home.key_file()).is_ok_and(|key| fs::read(backup.join(Home::KEY)).ok() != Some(key));
    if home.store().exists() || other_key {
        let failure = Failure::error(format!("{} has a store or a key already", home.path().display()));
        return Err(failure.hint("set PLANE_HOME to a new directory, or stop the runtime and move this one aside"));
    }
    let draft = draft_in(home.path()).map_err(unreadable)?;
    let copy = draft.path().join(COPY);
    io::copy(&mut File::open(backup.join(COPY)).map_err(unreadable)?, &mut File::create(&copy).map_err(unreadable)?)
        .map_err(unreadable)?;
    let live = hold_restored(Arc::new(Sqlite::open(&copy)?), by, SystemClock.now()).await?;
    let finish = || {
        // Closing the store moves its write-ahead log into the file, unless the disk is full.
        if fs::read_dir(draft.path())?.count() > 1 {
            return Err(io::Error::other("the store could not be closed"));
        }
        copy_missing(backup, home.path(), true)?;
        File::open(&copy)?.sync_all()?;
        fs::rename(&copy, home.store())?;
        File::open(home.path())?.sync_all()
    };
    finish().map_err(unreadable)?;
    Ok(live)
}

fn draft_in(directory: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(DRAFT).permissions(fs::Permissions::from_mode(0o700)).tempdir_in(directory)
}

/// Copies what `to` lacks. At the top it leaves out the store, and what a runtime makes anew.
fn copy_missing(from: &Path, to: &Path, is_top: bool) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let (source, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        let (target, text) = (to.join(&name), name.to_string_lossy());
        let is_passing = ["plane.", DRAFT, COPY].iter().any(|start| text.starts_with(start))
            || text.ends_with(".lock")
            || ["cache", "runtime.log"].contains(&&*text);
        if is_top && is_passing {
            continue;
        }
        if source.is_dir() {
            fs::create_dir_all(&target)?;
            copy_missing(&source, &target, false)?;
        } else if source.is_file() && !target.exists() {
            fs::copy(&source, &target)?;
            File::open(&target)?.sync_all()?;
        }
    }
    File::open(to)?.sync_all()
}

/// Replies with the runs that were released.
#[derive(Debug, Serialize, Deserialize)]
pub struct Release {
    pub run: String,
}

impl Request for Release {
    const NAME: &str = "release";
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Vec<RunId>;

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<Vec<RunId>, Failure> {
        runtime.engine.release(find_run(&runtime.engine, &self.run).await?, caller.user).await
    }
}
