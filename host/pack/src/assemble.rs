//! Builds all that a project's manifest names into a pack.
//!
//! Invariant: a pack holds only what the manifest lists, and a dependency only if its digest is the
//! one written there.

use std::{fs, path::Path};

use bytes::Bytes;
use plane_graph::{Failure, text::shorten};
use walkdir::WalkDir;

use crate::{
    Cache, Project, Purpose,
    archive::{self, Contents},
    build, io_failure,
    manifest::{self, Dependency},
    pack::{About, Pack, PackFile},
    remote::Location,
    save, workflow,
};

impl Pack {
    pub async fn assemble(project: &Project, purpose: Purpose, cache: &Cache) -> Result<Self, Failure> {
        let (manifest, name) = (&project.manifest, &project.name);
        let mut pack = Self { about: About { name: name.clone(), ..manifest.about.clone() }, ..Self::default() };
        let read = |path: &Path| fs::read(path).map(Bytes::from).map_err(io_failure("read", path));
        match project.language() {
            Ok(_) if manifest.plugins.contains_key(name) => {
                return Err(Failure::invalid(format!("`{name}` names both the project and one of its `[plugins]`")));
            }
            Ok(language) => {
                pack.plugins.insert(name.clone(), read(&language.build(project, purpose, cache)?)?);
            }
            Err(failure) if manifest.plugins.is_empty() => return Err(failure),
            _ => {}
        }
        let listed = workflow::members(&project.directory)?.into_iter().filter_map(|it| Some((it.name?, it.path)));
        let listed = Vec::from_iter(listed);
        let is_lone = pack.plugins.is_empty() && listed.len() == 1;
        for (key, path) in &listed {
            let wasm = if path.is_dir() { build(path, purpose, cache)? } else { path.clone() };
            pack.plugins.insert(if is_lone { name } else { key }.clone(), read(&wasm)?);
            if is_lone {
                let prefix = format!("{key}/");
                pack.about.entry.iter_mut().for_each(|entry| *entry = entry.trim_start_matches(&prefix).into());
            }
        }
        pack.data = data(project)?;
        for (name, dependency) in &manifest.dependencies {
            let file = dependency.fetch(name, &project.directory, cache).await;
            pack.dependencies.push(file.map_err(|failure| failure.context(format_args!("the dependency `{name}`")))?);
        }
        pack.check().map_err(|failure| failure.context(project.directory.join(manifest::FILE).display()))?;
        Ok(pack)
    }
}

/// Hidden files are left out unless they are listed themselves, since `.env` and `.git` are among them.
fn data(project: &Project) -> Result<Contents, Failure> {
    let (mut files, mut room) = (Contents::new(), archive::LARGEST_EXPANDED);
    for listed in &project.manifest.data {
        let entries = WalkDir::new(project.directory.join(listed)).follow_links(true).into_iter();
        for entry in entries.filter_entry(|it| it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b"."))
        {
            let entry = entry.map_err(|error| Failure::invalid(format!("cannot read the pack's data: {error}")))?;
            let (path, unreadable) = (entry.path(), io_failure("read", entry.path()));
            let is_inside = path.canonicalize().map_err(&unreadable)?.starts_with(&project.directory);
            let relative = path.strip_prefix(&project.directory).ok().and_then(Path::to_str).filter(|_| is_inside);
            let relative = relative.ok_or_else(|| {
                Failure::invalid(format!("`{}` leads out of the project, or its name is not UTF-8", path.display()))
                    .hint("copy the data into the project")
            })?;
            if entry.file_type().is_file() {
                archive::spend(&mut room, path.metadata().map_err(&unreadable)?.len())?;
                files.insert(relative.into(), fs::read(path).map_err(&unreadable)?.into());
            }
        }
    }
    Ok(files)
}

impl Dependency {
    async fn fetch(&self, name: &str, directory: &Path, cache: &Cache) -> Result<PackFile, Failure> {
        let pinned = self.digest.as_deref().map(|digest| digest.trim().to_ascii_lowercase());
        let place = |digest: &str| cache.directory().join("packs").join(manifest::name_from(digest));
        let cached =
            pinned.as_ref().and_then(|pinned| fs::read(place(pinned)).ok().filter(|it| archive::sha256(it) == *pinned));
        if let Some(bytes) = cached {
            return PackFile::read(bytes.into(), name)?.named(name);
        }
        let file = PackFile::read(Location::parse(&self.from, directory)?.fetch().await?, name)?.named(name)?;
        let write = format!("if that is the pack you mean, write `digest = \"{}\"`", file.digest);
        match pinned {
            None => Err(Failure::invalid("it is not pinned by a digest").hint(write)),
            Some(pinned) if pinned != file.digest => {
                Err(Failure::invalid(format!("`{}` is not {}", self.from, shorten(&pinned, 100))).hint(write))
            }
            Some(_) => save(&place(&file.digest), &file.bytes).map(|()| file),
        }
    }
}
