//! A home's keys for signing packs, and the keys of others that it trusts.
//!
//! Invariant: a private key is written once, whole, and readable by its owner alone.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use plane_graph::{
    Digest, Failure,
    key::{Key, PublicKey},
    text::{decode, shorten, suggest},
};
use serde::Serialize;
use tempfile::NamedTempFile;

use crate::{io_failure, manifest::check_name, save};

/// The home's own key, which signs unless another is named. It is made when it is first needed.
pub const DEFAULT: &str = "default";
pub const DEFAULT_FILE: &str = "signing.key";
const OWN: &str = "key";
const TRUSTED: &str = "pub";

/// `NAME.key` holds a seed and `NAME.pub` a public key, in hexadecimal.
pub struct Keys {
    directory: PathBuf,
    default: PathBuf,
}

#[derive(Clone, Debug, Serialize)]
pub struct Known {
    pub name: String,
    pub key: PublicKey,
    /// Whether this home can sign with it.
    pub own: bool,
}

impl Keys {
    pub fn of(home: &Path) -> Self {
        Self { directory: home.join("keys"), default: home.join(DEFAULT_FILE) }
    }

    fn path(&self, name: &str, extension: &str) -> Result<PathBuf, Failure> {
        check_name(name)?;
        let is_default = (name, extension) == (DEFAULT, OWN);
        Ok(if is_default { self.default.clone() } else { self.directory.join(name).with_extension(extension) })
    }

    pub fn make(&self, name: &str) -> Result<Key, Failure> {
        let (path, seed) = (self.path(name, OWN)?, Digest(rand::random()));
        let directory = path.parent().unwrap_or(&self.directory);
        let draft = fs::create_dir_all(directory).and_then(|()| NamedTempFile::new_in(directory));
        let made = draft.and_then(|mut draft| {
            writeln!(draft, "{seed}")?;
            draft.as_file().sync_all()?;
            draft.persist_noclobber(&path)?;
            fs::File::open(directory)?.sync_all()
        });
        made.map(|()| Key::from_seed(&seed.0)).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => {
                Failure::invalid(format!("there is a key `{name}` already")).hint("choose another name")
            }
            _ => io_failure("write", &path)(error),
        })
    }

    pub fn own(&self, name: &str) -> Result<Key, Failure> {
        let path = self.path(name, OWN)?;
        if !path.exists() {
            if name != DEFAULT {
                let own = self.all()?.into_iter().filter(|known| known.own).collect::<Vec<_>>();
                let hint = suggest(name, own.iter().map(|known| known.name.as_str()));
                return Err(Failure::invalid(format!("you have no key `{name}`")).hint(hint));
            }
            // Another process may be making it too.
            self.make(name).map(drop).or_else(|failure| if path.exists() { Ok(()) } else { Err(failure) })?;
        }
        read(&path).map(|seed| Key::from_seed(&seed))
    }

    pub fn all(&self) -> Result<Vec<Known>, Failure> {
        let mut known = Vec::new();
        if self.default.exists() {
            known.push(Known { name: DEFAULT.into(), key: self.own(DEFAULT)?.public(), own: true });
        }
        for path in fs::read_dir(&self.directory).into_iter().flatten().flatten().map(|entry| entry.path()) {
            let name = path.file_stem().unwrap_or_default().to_string_lossy().into();
            match path.extension().and_then(|it| it.to_str()) {
                Some(OWN) => known.push(Known { name, key: Key::from_seed(&read(&path)?).public(), own: true }),
                Some(TRUSTED) => known.push(Known { name, key: PublicKey(read(&path)?), own: false }),
                _ => {}
            }
        }
        known.sort_by(|a, b| (b.own, &a.name).cmp(&(a.own, &b.name)));
        Ok(known)
    }

    pub fn knows(&self, key: PublicKey) -> Result<Option<Known>, Failure> {
        Ok(self.all()?.into_iter().find(|known| known.key == key))
    }

    /// The key that `text` spells out or names.
    pub fn find(&self, text: &str) -> Result<PublicKey, Failure> {
        let (text, all) = (text.trim(), self.all()?);
        text.parse().ok().or(all.iter().find(|known| known.name == text).map(|known| known.key)).ok_or_else(|| {
            Failure::invalid(format!("`{}` is no key of 64 hexadecimal digits, nor a key's name", shorten(text, 70)))
                .hint("`plane inspect PACK` shows a pack's signer, and `plane key list` your keys")
        })
    }

    pub fn trust(&self, key: PublicKey, name: &str) -> Result<(), Failure> {
        if self.all()?.iter().any(|known| known.name == name && known.key != key) {
            return Err(Failure::invalid(format!("`{name}` names another key")).hint("choose another name"));
        }
        save(&self.path(name, TRUSTED)?, format!("{key}\n").as_bytes())
    }

    pub fn distrust(&self, key: PublicKey) -> Result<(), Failure> {
        let names = Vec::from_iter(self.all()?.into_iter().filter(|known| known.key == key && !known.own));
        if names.is_empty() {
            return Err(Failure::invalid("that key is not one that you chose to trust").hint("see `plane key list`"));
        }
        names.iter().try_for_each(|known| {
            let path = self.path(&known.name, TRUSTED)?;
            fs::remove_file(&path).map_err(io_failure("remove", &path))
        })
    }
}

/// No message repeats what the file holds.
fn read(path: &Path) -> Result<[u8; 32], Failure> {
    let bytes = fs::read(path).map_err(io_failure("read", path))?;
    decode(&bytes).unwrap_or_default().trim().parse().map(|Digest(bytes)| bytes).map_err(|_| {
        Failure::error(format!("{} is damaged: a key is 64 hexadecimal digits", path.display()))
            .hint("copy it from a backup; or move it aside, and a new key signs from now on")
    })
}
