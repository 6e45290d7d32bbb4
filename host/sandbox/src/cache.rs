//! Compiled code on disk.
//!
//! Invariant: an entry is loaded only if its seal shows that it was written for this plugin and
//! this engine, and that no byte has changed since. Entries are replaced, never changed, so processes
//! can share them.

use std::{
    fs::{self, DirBuilder, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, FileExt},
    path::{Path, PathBuf},
};

use plane_graph::{Digest, Failure, description::Description};
use wasmtime::{Engine, component::Component};

/// Raise it when the same `.wasm` would compile to something else, or be described otherwise.
const FORMAT: u32 = 4;
/// Past this, the oldest entries go.
const MOST_BYTES: u64 = 4 << 30;
/// An entry is the code, the description, the code's length and a seal. The code comes first
/// so that it can be mapped.
const FOOTER: u64 = 8 + size_of::<Digest>() as u64;

pub struct Cache {
    dir: PathBuf,
    engine: Engine,
    flavour: u64,
}

impl Cache {
    pub fn new(dir: PathBuf, engine: Engine) -> Self {
        let mut hasher = DefaultHasher::new();
        (FORMAT, env!("CARGO_PKG_VERSION"), engine.precompile_compatibility_hash()).hash(&mut hasher);
        Self { dir, flavour: hasher.finish(), engine }
    }

    fn name(&self, digest: Digest) -> String {
        format!("{digest}-{:016x}.code", self.flavour)
    }

    /// `body` is the code and the description. Only accidents need finding, so a quick checksum will do.
    fn seal(&self, digest: Digest, code_length: u64, mut body: impl Read) -> io::Result<Digest> {
        let (mut checksum, mut block) = (crc32fast::Hasher::new(), vec![0; 128 << 10]);
        while let read @ 1.. = body.read(&mut block)? {
            checksum.update(&block[..read]);
        }
        Ok(Digest::of(format!("{} {code_length} {}", self.name(digest), checksum.finalize()).as_bytes()))
    }

    /// Fails for an entry that is missing or damaged.
    pub fn load(&self, digest: Digest) -> wasmtime::Result<(Component, Description)> {
        let path = self.dir.join(self.name(digest));
        let file = File::open(&path)?;
        let footer_at = file.metadata()?.len().saturating_sub(FOOTER);
        let (mut code_length, mut stated) = ([0; 8], Digest::default());
        file.read_exact_at(&mut code_length, footer_at)?;
        file.read_exact_at(&mut stated.0, footer_at + 8)?;
        let code_length = u64::from_le_bytes(code_length);
        let is_sealed = stated == self.seal(digest, code_length, (&file).take(footer_at))?;
        wasmtime::ensure!(is_sealed, "the entry is damaged");

        let mut description = vec![0; footer_at.saturating_sub(code_length).try_into()?];
        file.read_exact_at(&mut description, code_length)?;
        // SAFETY: only `store` writes to this private directory, with what the compiler made of a
        // valid component. It syncs an entry before naming it, and any later change breaks the seal.
        #[expect(unsafe_code)]
        let component = unsafe { Component::deserialize_file(&self.engine, path) }?;
        Ok((component, serde_json::from_slice(&description)?))
    }

    pub fn store(&self, digest: Digest, code: &[u8], description: &Description) -> Result<(), Failure> {
        let write = || -> io::Result<()> {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)?;
            let code_length = code.len() as u64;
            trim(&self.dir, MOST_BYTES.saturating_sub(code_length))?;
            let mut draft = tempfile::NamedTempFile::new_in(&self.dir)?;
            let (file, description) = (draft.as_file_mut(), serde_json::to_vec(description)?);
            let seal = self.seal(digest, code_length, code.chain(&description[..]))?;
            for part in [code, &description, &code_length.to_le_bytes(), &seal.0] {
                file.write_all(part)?;
            }
            file.sync_all()?;
            draft.persist(self.dir.join(self.name(digest)))?;
            Ok(())
        };
        write().map_err(|error| {
            let hint = match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "free some space on that disk",
                _ => "make that a directory that you can write to",
            };
            Failure::error(format!("cannot save compiled code in {}: {error}", self.dir.display())).hint(hint)
        })
    }
}

/// Deletes the oldest files until the rest take at most `room`. Another process may be at it too.
fn trim(dir: &Path, mut room: u64) -> io::Result<()> {
    let describe = |entry: io::Result<fs::DirEntry>| {
        let entry = entry.ok()?;
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len(), entry.path()))
    };
    let mut files: Vec<_> = fs::read_dir(dir)?.filter_map(describe).collect();
    files.sort();
    for (_, size, path) in files.into_iter().rev() {
        match room.checked_sub(size) {
            Some(left) => room = left,
            None => drop(fs::remove_file(path)),
        }
    }
    Ok(())
}
