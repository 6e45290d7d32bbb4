//! Erases from what a fork keeps outside the store: the files that it changed, and its copy of an export.
//!
//! Invariant: no link is followed, since a guest may have made it.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use plane_engine::{Choice, Erasure, Log};
use plane_graph::{Failure, RunId};
use walkdir::{DirEntry, WalkDir};

use crate::{Runtime, api::kept_export, export::ExportFile};

const BLOCK: u64 = 1 << 20;
/// Each block is searched with this much of the one before, for a text that lies across the two.
const OVERLAP: usize = 64 << 10;

/// The paths that must go. Nothing tells which of them hold a node's or an event's values, so then all do.
pub(super) async fn chosen(runtime: &Runtime, fork: RunId, choice: &Choice) -> Result<Vec<PathBuf>, Failure> {
    let (overlay, export) = (runtime.outside.overlay(fork), kept_export(&runtime.outside, fork));
    if choice.all || !choice.nodes.is_empty() || !choice.events.is_empty() {
        return Ok(Vec::from_iter(Some(overlay.directory()).filter(|directory| directory.exists())));
    }
    let mut paths = Vec::new();
    if let Some(files) = overlay.files() {
        let choice = choice.clone();
        let search = tokio::task::spawn_blocking(move || holding(&files, &choice));
        let found = search.await.map_err(io::Error::other).flatten();
        paths = found.map_err(|error| Failure::error(format!("cannot search the files that it changed: {error}")))?;
    }
    if export.exists() && export_holds(&export, choice).await? {
        paths.push(export);
    }
    Ok(paths)
}

pub(super) async fn remove(paths: Vec<PathBuf>) -> Result<(), Failure> {
    let remove = |path: &PathBuf| {
        if path.symlink_metadata()?.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }?;
        File::open(path.parent().unwrap_or(path))?.sync_all()
    };
    let removed = tokio::task::spawn_blocking(move || paths.iter().try_for_each(remove));
    let removed = removed.await.map_err(io::Error::other).flatten();
    removed.map_err(|error| Failure::error(format!("cannot remove the files that it keeps: {error}")))
}

async fn export_holds(file: &Path, choice: &Choice) -> Result<bool, Failure> {
    let export = ExportFile::open(file).await?;
    for &run in &export.runs {
        let plan = Erasure::plan(&Log::new(export.clone(), run), choice).await?;
        if !plan.events.is_empty() || plan.is_in_structure {
            return Ok(true);
        }
    }
    Ok(false)
}

fn holding(directory: &Path, choice: &Choice) -> io::Result<Vec<PathBuf>> {
    let (mut entries, mut paths) = (WalkDir::new(directory).min_depth(1).into_iter(), Vec::new());
    while let Some(entry) = entries.next().transpose()? {
        if holds(&entry, choice)? {
            if entry.file_type().is_dir() {
                entries.skip_current_dir();
            }
            paths.push(entry.into_path());
        }
    }
    Ok(paths)
}

fn holds(entry: &DirEntry, choice: &Choice) -> io::Result<bool> {
    // The NUL keeps the end of the name and the start of the contents from making a text together.
    let mut window = [entry.file_name().as_encoded_bytes(), b"\0"].concat();
    if entry.path_is_symlink() {
        window.extend(fs::read_link(entry.path())?.as_os_str().as_encoded_bytes());
    }
    let file = entry.file_type().is_file().then(|| File::open(entry.path())).transpose()?;
    while !choice.finds_text_in(&window) {
        window.drain(..window.len().saturating_sub(OVERLAP));
        if file.as_ref().map_or(Ok(0), |file| file.take(BLOCK).read_to_end(&mut window))? == 0 {
            return Ok(false);
        }
    }
    Ok(true)
}
