//! The SDKs, templates and WIT that the binary carries, by their paths in the repository.

use std::{borrow::Cow, fs, path::Path};

use plane_graph::Failure;

use crate::io_failure;

static FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/carried.rs"));

/// Relative paths with their contents.
#[derive(Clone, Debug, Default)]
pub struct Files(pub Vec<(String, Cow<'static, [u8]>)>);

/// The files in a directory of the repository, such as `wit` or `guest-sdk/python`.
pub fn under(directory: &str) -> Files {
    let inside = |&(path, bytes): &(&str, &'static [u8])| {
        Some((path.strip_prefix(directory)?.strip_prefix('/')?.to_owned(), bytes.into()))
    };
    Files(FILES.iter().filter_map(inside).collect())
}

impl Files {
    /// Adds `files` in the subdirectory `directory`.
    #[must_use]
    pub fn with(mut self, directory: &str, files: Self) -> Self {
        self.0.extend(files.0.into_iter().map(|(path, bytes)| (format!("{directory}/{path}"), bytes)));
        self
    }

    /// Replaces `from` in every path and text.
    #[must_use]
    pub fn replacing(mut self, from: &str, to: &str) -> Self {
        for (path, bytes) in &mut self.0 {
            *path = path.replace(from, to);
            if let Some(text) = str::from_utf8(bytes).ok().filter(|text| text.contains(from)) {
                *bytes = text.replace(from, to).into_bytes().into();
            }
        }
        self
    }

    /// Leaves alone a file that is already right, so that compilers see no change in it.
    pub fn write_into(&self, directory: &Path) -> Result<(), Failure> {
        for (path, bytes) in &self.0 {
            let path = directory.join(path);
            if !fs::read(&path).is_ok_and(|old| old == **bytes) {
                let made = fs::create_dir_all(path.parent().unwrap_or(directory));
                made.and_then(|()| fs::write(&path, bytes)).map_err(io_failure("write", &path))?;
            }
        }
        Ok(())
    }
}
