//! Works out, from a run's file calls, the files that were there before it.
//!
//! Invariant: what a run reads back after changing a file is not taken for that file's first content.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
};

use plane_graph::file::{FileCall, FileKind, FileReply, Opened, Subject};

use super::Content;

#[derive(Default)]
pub(super) struct SavedFiles {
    /// As much of each as was read. A directory's path ends in `/`.
    found: BTreeMap<String, Vec<u8>>,
    changed: HashSet<String>,
}

impl SavedFiles {
    pub fn note(&mut self, call: FileCall, reply: FileReply) {
        match (call, reply) {
            (_, FileReply::Error(_)) => {}
            (FileCall::Open { file, mode }, FileReply::Opened(Opened { stat, .. })) => {
                if mode.truncate || (mode.create && stat.size == 0) {
                    self.change(file.path);
                } else {
                    self.find(&file.path, stat.kind);
                }
            }
            (FileCall::Read { file, offset, .. }, FileReply::Data(data)) if !data.is_empty() => {
                if let Some(content) = self.find(&file.path, FileKind::File) {
                    let (start, end) = (offset as usize, offset as usize + data.len());
                    content.resize(content.len().max(end), 0);
                    content[start..end].copy_from_slice(&data);
                }
            }
            (FileCall::Stat(Subject::Path { path, .. }), FileReply::Stat(stat)) => _ = self.find(&path, stat.kind),
            (FileCall::List { path }, FileReply::Entries(entries)) => {
                self.find(&path, FileKind::Directory);
                for entry in entries {
                    self.find(&format!("{}/{}", path.trim_end_matches('/'), entry.name), entry.kind);
                }
            }
            (FileCall::Write { file, .. } | FileCall::Resize { file, .. }, _) => self.change(file.path),
            (FileCall::MakeDirectory { path } | FileCall::Symlink { path, .. }, _) => self.change(path),
            (FileCall::RemoveFile { path }, _) => self.take(path, FileKind::File),
            (FileCall::RemoveDirectory { path }, _) => self.take(path, FileKind::Directory),
            (FileCall::Rename { from, to } | FileCall::Link { from, to }, _) => {
                self.take(from, FileKind::File);
                self.change(to);
            }
            _ => {}
        }
    }

    /// Its content so far, unless the run has made or changed it.
    fn find(&mut self, path: &str, kind: FileKind) -> Option<&mut Vec<u8>> {
        if Path::new(path).ancestors().any(|path| self.changed.contains(&*path.to_string_lossy())) {
            return None;
        }
        let directory = format!("{}/", path.trim_end_matches('/'));
        let is_directory = kind == FileKind::Directory || self.found.contains_key(&directory);
        Some(self.found.entry(if is_directory { directory } else { path.into() }).or_default())
    }

    fn take(&mut self, path: String, kind: FileKind) {
        self.find(&path, kind);
        self.change(path);
    }

    fn change(&mut self, path: String) {
        if let Some((parent, _)) = path.rsplit_once('/') {
            self.find(parent, FileKind::Directory);
        }
        self.changed.insert(path);
    }

    /// Leaves out the directories that other entries imply.
    pub fn into_contents(self) -> BTreeMap<String, Content> {
        let holds_more = |path: &String| {
            let directory = format!("{}/", path.trim_end_matches('/'));
            self.found
                .range(directory.clone()..)
                .take(2)
                .any(|(other, _)| other != path && other.starts_with(&directory))
        };
        let kept = self.found.iter().filter(|(path, _)| *path != "/" && !holds_more(path));
        kept.map(|(path, bytes)| (path.clone(), Content::of(bytes))).collect()
    }
}
