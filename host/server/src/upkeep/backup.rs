//! Copies a live home to a directory, and makes a home of such a copy.
//!
//! Invariant: a backup appears whole or not at all, and restoring replaces nothing. The restored
//! stores, the home's and its applications', get their names last, once their runs have been
//! marked, so no runtime sees them before.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    sync::Arc,
};

use plane_effects::files::Overlay;
use plane_engine::{Clock, SystemClock, hold_restored};
use plane_graph::{Failure, RunId};
use plane_pack::shelf::Shelf;
use plane_store::Sqlite;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::{
    Home, Runtime,
    api::{Caller, Request},
    schedule::Schedules,
    views::find_run,
};

const COPY: &str = "backup.db";
/// In place of a home's store. Its name keeps guests out of the backup, and its contents keep a
/// runtime from resuming the backup's runs unmarked.
const NOTICE: (&str, &str) = ("plane.db", "This is a backup. `plane store restore` makes a home of it.\n");
const DRAFT: &str = ".plane-draft";

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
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
        let mut copies = vec![draft.path().join(COPY)];
        for name in Home::applications_in(runtime.home.path())? {
            let (store, place) =
                (runtime.home.application(&name)?.store(), draft.path().join(Home::APPLICATIONS).join(name));
            if store.exists() {
                fs::create_dir_all(&place)
                    .and_then(|()| fs::write(place.join(NOTICE.0), NOTICE.1))
                    .map_err(unwritable)?;
                Sqlite::copy(&store, &place.join(COPY)).await?;
                copies.push(place.join(COPY));
            }
        }
        let (home, target) = (runtime.home.path().to_owned(), to.clone());
        let finish = tokio::task::spawn_blocking(move || {
            copies.iter().try_for_each(|copy| File::open(copy)?.sync_all())?;
            copy_missing(&home, draft.path(), Level::Home)?;
            fs::rename(draft.path(), target)?;
            File::open(parent)?.sync_all()
        });
        finish.await.map_err(io::Error::other).flatten().map_err(unwritable)?;
        Ok(head.to_string())
    }
}

/// Fills a home that has no store, and gives the runs that had not ended. No runtime is involved.
pub async fn restore(home: &Home, backup: &Path, by: &str) -> Result<Vec<RunId>, Failure> {
    if home.shared_store().is_some() {
        let failure = Failure::invalid("a backup is restored to a home's own store");
        return Err(failure.hint("restore it without PLANE_STORE; `plane store move` then takes it to PostgreSQL"));
    }
    if !backup.join(COPY).is_file() {
        let failure = Failure::invalid(format!("{} is not a backup: it has no {COPY}", backup.display()));
        return Err(failure.hint("give a directory that `plane store backup` wrote"));
    }
    let mut held = vec![Held::make(home.clone(), backup, by).await?];
    for name in Home::applications_in(backup)? {
        let place = backup.join(Home::APPLICATIONS).join(&name);
        if place.join(COPY).is_file() {
            held.push(Held::make(home.application(&name)?, &place, by).await?);
        }
    }
    copy_missing(backup, home.path(), Level::Home).map_err(unreadable(backup))?;
    held.iter().rev().try_for_each(Held::put_in_place).map_err(unreadable(backup))?;
    Ok(held.into_iter().flat_map(|held| held.live).collect())
}

/// Keeps a restored store from doing again what was done after its backup. Gives the runs that had not ended.
pub(crate) async fn hold_back(store: Arc<dyn plane_store::Store>, by: &str) -> Result<Vec<RunId>, Failure> {
    let now = SystemClock.now();
    Schedules::skip_until(&*store, now).await?;
    crate::access::Tokens::revoke_all(&*store).await?;
    hold_restored(store, by, now).await
}

fn unreadable(backup: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| Failure::error(format!("cannot restore {}: {error}", backup.display()))
}

/// A restored store whose runs have been marked, and that no runtime can see yet.
struct Held {
    home: Home,
    draft: TempDir,
    live: Vec<RunId>,
    _no_starts: File,
}

impl Held {
    async fn make(home: Home, backup: &Path, by: &str) -> Result<Self, Failure> {
        let _no_starts = home.lock_start().await?;
        let other_key = fs::read(home.key_file()).is_ok_and(|key| fs::read(backup.join(Home::KEY)).ok() != Some(key));
        if home.store().exists() || other_key {
            let failure = Failure::error(format!("{} has a store or a key already", home.path().display()));
            return Err(failure.hint("set PLANE_HOME to a new directory, or stop the runtime and move this one aside"));
        }
        let draft = draft_in(home.path()).map_err(unreadable(backup))?;
        let copy = draft.path().join(COPY);
        let fill = || io::copy(&mut File::open(backup.join(COPY))?, &mut File::create(&copy)?);
        fill().map_err(unreadable(backup))?;
        let live = hold_back(Arc::new(Sqlite::open(&copy)?), by).await?;
        // Closing the store moves its write-ahead log into the file, unless the disk is full.
        if fs::read_dir(draft.path()).map_err(unreadable(backup))?.count() > 1 {
            return Err(unreadable(backup)(io::Error::other("the store could not be closed")));
        }
        Ok(Self { home, draft, live, _no_starts })
    }

    fn put_in_place(&self) -> io::Result<()> {
        let copy = self.draft.path().join(COPY);
        File::open(&copy)?.sync_all()?;
        fs::rename(&copy, self.home.store())?;
        File::open(self.home.path())?.sync_all()
    }
}

fn draft_in(directory: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(DRAFT).permissions(fs::Permissions::from_mode(0o700)).tempdir_in(directory)
}

/// What a directory is to the home.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    Home,
    Applications,
    Application,
    /// What forks have changed. A link there is a guest's, and may lead anywhere.
    Overlays,
    Other,
}

/// Copies what `to` lacks. Of each home it leaves out the store, and what a runtime makes anew.
fn copy_missing(from: &Path, to: &Path, level: Level) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let (source, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        let (target, text) = (to.join(&name), name.to_string_lossy());
        let is_passing = ["plane.", DRAFT, COPY].iter().any(|start| text.starts_with(start))
            || text.ends_with(".lock")
            || ["cache", "runtime.log"].contains(&&*text);
        // An application's shelf is a link to its home's. A copy would keep consent that is withdrawn later.
        let is_shared = text == Shelf::DIRECTORY && (level == Level::Application || target.is_symlink());
        if matches!(level, Level::Home | Level::Application) && (is_passing || is_shared) {
            continue;
        }
        if level == Level::Overlays && source.is_symlink() {
            if !target.is_symlink() {
                symlink(fs::read_link(&source)?, &target)?;
            }
        } else if source.is_dir() {
            fs::create_dir_all(&target)?;
            let inner = match level {
                Level::Home if text == Home::APPLICATIONS => Level::Applications,
                Level::Home | Level::Application if text == Overlay::DIRECTORY => Level::Overlays,
                Level::Applications => Level::Application,
                Level::Overlays => Level::Overlays,
                _ => Level::Other,
            };
            copy_missing(&source, &target, inner)?;
        } else if source.is_file() && !target.exists() {
            fs::copy(&source, &target)?;
            File::open(&target)?.sync_all()?;
        }
    }
    File::open(to)?.sync_all()
}

/// Replies with the runs that were released.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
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
