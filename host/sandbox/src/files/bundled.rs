//! `/pack`: the data that a pack bundles, which nodes can read and not change.
//!
//! Invariant: the files are part of the plugin, so reading them needs no grant and no record.

use std::path::Path;

use plane_graph::{
    Blob, Digest,
    file::{Entry, FileCall, FileError, FileKind, FileReply, Stat},
    pack::DATA_DIRECTORY,
    source::Source,
};

use super::paths::bare;

const PLACE: &str = "pack";

/// Whether `path`, which is tidy, leads here. A plugin without data has no such directory.
pub fn holds(source: &Source, path: &Path) -> bool {
    path.starts_with(PLACE) && below(source, DATA_DIRECTORY).next().is_some()
}

pub fn perform(source: &Source, call: FileCall) -> Result<FileReply, FileError> {
    match call {
        FileCall::Open { file, mode } if !(mode.write || mode.create || mode.truncate) => {
            match stat(source, &file.path)? {
                Stat { kind: FileKind::File, .. } if mode.directory => Err(FileError::NotDirectory),
                stat => Ok(FileReply::Opened(stat.into())),
            }
        }
        FileCall::Read { file, offset, len } => {
            let data = source.0.get(&key(&file.path)).ok_or(FileError::IsDirectory)?;
            let start = usize::try_from(offset).map_or(data.len(), |offset| offset.min(data.len()));
            Ok(FileReply::Data(Blob(data.0.slice(start..data.len().min(start + len as usize)))))
        }
        FileCall::Stat(subject) => stat(source, subject.path()).map(FileReply::Stat),
        FileCall::List { path } => {
            if stat(source, &path)?.kind == FileKind::File {
                return Err(FileError::NotDirectory);
            }
            let directory = key(&path) + "/";
            let mut names: Vec<&str> = below(source, &directory).filter_map(|rest| rest.split('/').next()).collect();
            names.sort_unstable();
            names.dedup();
            let entry = |name: &str| {
                let Stat { kind, id, .. } = stat(source, &format!("{}/{name}", bare(&path)))?;
                Ok(Entry { name: name.into(), kind, id })
            };
            names.into_iter().map(entry).collect::<Result<_, _>>().map(FileReply::Entries)
        }
        FileCall::ReadLink { path } => stat(source, &path).and(Err(FileError::Invalid)),
        _ => Err(FileError::ReadOnly),
    }
}

fn key(path: &str) -> String {
    bare(path).replacen(PLACE, DATA_DIRECTORY.trim_end_matches('/'), 1)
}

fn below<'a>(source: &'a Source, directory: &'a str) -> impl Iterator<Item = &'a str> {
    source.0.range(directory.to_owned()..).map_while(move |(path, _)| path.strip_prefix(directory))
}

fn stat(source: &Source, path: &str) -> Result<Stat, FileError> {
    let key = key(path);
    let id = Digest::of(key.as_bytes()).0.first_chunk().copied().map_or(0, u64::from_le_bytes);
    match source.0.get(&key) {
        Some(_) if path != bare(path) => Err(FileError::NotDirectory),
        Some(data) => Ok(Stat { size: data.len() as u64, ..Stat::blank(FileKind::File, id) }),
        None if below(source, &(key + "/")).next().is_some() => Ok(Stat::blank(FileKind::Directory, id)),
        None => Err(FileError::NotFound),
    }
}
