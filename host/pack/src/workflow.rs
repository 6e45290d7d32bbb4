//! A project with the plugins that its `plane.toml` lists, and those that theirs do.
//!
//! Invariant: within one workflow, a name means one plugin.

use std::{
    collections::VecDeque,
    path::{Path, PathBuf},
    time::SystemTime,
};

use plane_graph::Failure;

use crate::{Cache, Project, Purpose, manifest};

/// Those of the files that builds read. A run's own output must not count as an edit.
const WATCHED: [&str; 15] =
    ["rs", "toml", "py", "js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "c", "h", "go", "mod"];

pub struct Member {
    /// What `plane.toml` calls it. None for the first, which goes by its own name.
    pub name: Option<String>,
    /// A source directory or a `.wasm`.
    pub path: PathBuf,
}

/// `target` first. A `.wasm` lists no others.
pub fn members(target: &Path) -> Result<Vec<Member>, Failure> {
    let mut members: Vec<Member> = Vec::new();
    let mut found = VecDeque::from([Member { name: None, path: target.into() }]);
    while let Some(member) = found.pop_front() {
        match members.iter().find(|earlier| earlier.name == member.name) {
            Some(earlier) if earlier.path == member.path => continue,
            Some(earlier) => {
                let (name, this, that) =
                    (member.name.unwrap_or_default(), member.path.display(), earlier.path.display());
                return Err(Failure::invalid(format!("the plugin `{name}` is both `{that}` and `{this}`"))
                    .hint(format!("give one of them another name in its {}", manifest::FILE)));
            }
            None if member.path.is_dir() => {
                let listed = Project::open(&member.path)?.manifest.plugins;
                found.extend(listed.into_iter().map(|(name, path)| Member { name: Some(name), path }));
            }
            None => {}
        }
        members.push(member);
    }
    Ok(members)
}

impl Member {
    /// Builds it if it is source.
    pub fn wasm(&self, cache: &Cache) -> Result<PathBuf, Failure> {
        if self.path.is_dir() { crate::build(&self.path, Purpose::Quick, cache) } else { Ok(self.path.clone()) }
    }
}

/// Differs once a source file of the workflow has been saved, added or removed.
pub fn edits(target: &Path) -> Vec<(PathBuf, Option<SystemTime>)> {
    // While a manifest is broken, saving it must still count.
    let members = members(target).unwrap_or_else(|_| vec![Member { name: None, path: target.into() }]);
    let is_watched = |file: &PathBuf| {
        file.extension().is_some_and(|own| WATCHED.iter().any(|it| own == *it)) || file.ends_with("package.json")
    };
    let files = members.into_iter().flat_map(|Member { path, .. }| match path.is_dir() {
        true => crate::project::sources(&path).filter(is_watched).collect(),
        false => vec![path],
    });
    files
        .map(|file| (file.metadata().and_then(|it| it.modified()).ok(), file))
        .map(|(time, file)| (file, time))
        .collect()
}
