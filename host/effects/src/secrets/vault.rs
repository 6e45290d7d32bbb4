//! Cookies and OAuth tokens that arrived in replies, kept encrypted under the home.
//!
//! Invariant: a token is on disk before the reply that holds its placeholder reaches the log.
//!
//! `vault/key` is the home's key. `vault/RUN` has a line for each of a run's tokens: base64 of a
//! nonce and the XChaCha20-Poly1305 ciphertext.

use std::{
    collections::HashMap,
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use chacha20poly1305::{KeyInit, XChaCha20Poly1305, aead::Aead};
use data_encoding::BASE64;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use plane_graph::{
    Blob, Failure, RunId,
    grants::{Origin, Target},
    value::{decode, encode},
};
use serde::{Deserialize, Serialize};

pub(super) const PLACEHOLDER_PREFIX: &str = "plane-token-";
pub(super) const PLACEHOLDER_LENGTH: usize = PLACEHOLDER_PREFIX.len() + 32;
const NONCE_LENGTH: usize = 24;
/// How many of a host's latest tokens are looked for in each of its replies.
const MOST_WATCHED: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Kind {
    /// One that is not `sensitive` may be a word or a name, which replies must be free to hold.
    Cookie {
        sensitive: bool,
    },
    Bearer,
    /// It goes back in the body of a request to the path that issued it.
    Refresh {
        path: String,
    },
}

#[derive(Serialize, Deserialize)]
struct Stored {
    placeholder: String,
    issuer: String,
    kind: Kind,
    value: Blob,
}

pub(super) struct Token {
    pub placeholder: String,
    pub issuer: Origin,
    pub kind: Kind,
    pub value: Vec<u8>,
}

impl Token {
    pub fn is_scrubbed(&self) -> bool {
        self.value.len() >= 8 && self.kind != Kind::Cookie { sensitive: false }
    }
}

/// The directory of every run's vault.
pub(crate) struct Vaults {
    directory: PathBuf,
    cipher: Mutex<Option<XChaCha20Poly1305>>,
}

impl Vaults {
    pub fn new(home: &Path) -> Self {
        Self { directory: home.join("vault"), cipher: Mutex::default() }
    }

    fn path(&self, run: RunId) -> PathBuf {
        self.directory.join(run.to_string())
    }

    fn cipher(&self) -> io::Result<XChaCha20Poly1305> {
        let mut cipher = self.cipher.lock();
        if let Some(cipher) = &*cipher {
            return Ok(cipher.clone());
        }
        let key = match fs::read(self.directory.join("key")) {
            Err(error) if error.kind() == ErrorKind::NotFound => self.make_key()?,
            key => key?,
        };
        let loaded = XChaCha20Poly1305::new_from_slice(&key).map_err(|_| io::Error::other("its key is damaged"))?;
        Ok(cipher.insert(loaded).clone())
    }

    fn make_key(&self) -> io::Result<Vec<u8>> {
        let key: [u8; 32] = rand::random();
        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        let draft = self.directory.join("key.new");
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(&key)?;
        file.sync_all()?;
        fs::rename(draft, self.directory.join("key"))?;
        self.directory.ancestors().take(2).try_for_each(|directory| File::open(directory)?.sync_all())?;
        Ok(key.into())
    }

    fn read(&self, run: RunId) -> io::Result<Vec<Token>> {
        let lines = match fs::read(self.path(run)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            lines => lines?,
        };
        let cipher = self.cipher()?;
        let open = |line: &[u8]| {
            let sealed = BASE64.decode(line).ok()?;
            let (nonce, ciphertext) = sealed.split_first_chunk::<NONCE_LENGTH>()?;
            let Stored { placeholder, issuer, kind, value } =
                decode(&cipher.decrypt(nonce.into(), ciphertext).ok()?).ok()?;
            Some(Token { placeholder, issuer: Target::new("GET", &issuer).ok()?.origin, kind, value: value.to_vec() })
        };
        // A line that a crash cut short was never vouched for by the log.
        Ok(lines.split(|&byte| byte == b'\n').filter_map(open).collect())
    }

    fn append(&self, run: RunId, tokens: &[Arc<Token>]) -> io::Result<()> {
        let cipher = self.cipher()?;
        let mut lines = String::new();
        for token in tokens {
            let stored = Stored {
                placeholder: token.placeholder.clone(),
                issuer: token.issuer.to_string(),
                kind: token.kind.clone(),
                value: token.value.clone().into(),
            };
            let nonce: [u8; NONCE_LENGTH] = rand::random();
            let ciphertext = cipher.encrypt(&nonce.into(), &encode(&stored)[..]).map_err(io::Error::other)?;
            lines.push('\n');
            BASE64.encode_append(&[&nonce[..], &ciphertext].concat(), &mut lines);
        }
        let mut file = File::options().append(true).create(true).mode(0o600).open(self.path(run))?;
        if file.metadata()?.len() == 0 {
            File::open(&self.directory)?.sync_all()?;
        }
        file.write_all(lines.as_bytes())?;
        file.sync_data()
    }

    pub async fn remove(&self, run: RunId) {
        // Most runs have none.
        _ = tokio::fs::remove_file(self.path(run)).await;
    }

    fn failure(&self, error: impl std::fmt::Display) -> Failure {
        Failure::error(format!("cannot use the cookies and tokens in {}: {error}", self.directory.display()))
            .hint("check that the directory can be read and written, and that its disk has room")
    }
}

#[derive(Default)]
struct Tokens {
    by_placeholder: HashMap<String, Arc<Token>>,
    by_value: HashMap<(Origin, Kind, blake3::Hash), Arc<Token>>,
    watched: HashMap<Origin, Vec<Arc<Token>>>,
    unsaved: Vec<Arc<Token>>,
}

impl Tokens {
    fn add(&mut self, token: Token) -> Arc<Token> {
        let token = Arc::new(token);
        self.by_placeholder.insert(token.placeholder.clone(), token.clone());
        self.by_value.insert((token.issuer.clone(), token.kind.clone(), blake3::hash(&token.value)), token.clone());
        if token.is_scrubbed() {
            let watched = self.watched.entry(token.issuer.clone()).or_default();
            watched.push(token.clone());
            watched.drain(..watched.len().saturating_sub(MOST_WATCHED));
        }
        token
    }
}

/// One run's tokens.
pub(crate) struct Vault {
    vaults: Arc<Vaults>,
    run: RunId,
    tokens: Mutex<Option<Box<Tokens>>>,
    saving: tokio::sync::Mutex<()>,
}

impl Vault {
    pub fn new(vaults: Arc<Vaults>, run: RunId) -> Self {
        Self { vaults, run, tokens: Mutex::default(), saving: tokio::sync::Mutex::default() }
    }

    /// Reads what an earlier runtime kept. It comes before any other method.
    pub(super) fn load(&self) -> Result<(), Failure> {
        let mut loaded = self.tokens.lock();
        if loaded.is_none() {
            let kept = self.vaults.read(self.run).map_err(|error| self.vaults.failure(error))?;
            let tokens = loaded.insert(Box::default());
            kept.into_iter().for_each(|token| drop(tokens.add(token)));
        }
        Ok(())
    }

    fn tokens(&self) -> MappedMutexGuard<'_, Tokens> {
        MutexGuard::map(self.tokens.lock(), |tokens| &mut **tokens.get_or_insert_default())
    }

    pub(super) fn find(&self, placeholder: &str) -> Option<Arc<Token>> {
        self.tokens().by_placeholder.get(placeholder).cloned()
    }

    pub(super) fn watched(&self, issuer: &Origin) -> Vec<Arc<Token>> {
        self.tokens().watched.get(issuer).cloned().unwrap_or_default()
    }

    /// The token for `value`, which has the same placeholder each time that it arrives.
    pub(super) fn keep(&self, issuer: &Origin, kind: Kind, value: Vec<u8>) -> Arc<Token> {
        let mut tokens = self.tokens();
        if let Some(known) = tokens.by_value.get(&(issuer.clone(), kind.clone(), blake3::hash(&value))) {
            return known.clone();
        }
        let placeholder = format!("{PLACEHOLDER_PREFIX}{:032x}", rand::random::<u128>());
        let token = tokens.add(Token { placeholder, issuer: issuer.clone(), kind, value });
        tokens.unsaved.push(token.clone());
        token
    }

    /// Returns once every token kept so far is on disk.
    pub(super) async fn save(&self) -> Result<(), Failure> {
        let _turn = self.saving.lock().await;
        let unsaved = self.tokens().unsaved.clone();
        if unsaved.is_empty() {
            return Ok(());
        }
        let (vaults, run, count) = (self.vaults.clone(), self.run, unsaved.len());
        let written = tokio::task::spawn_blocking(move || vaults.append(run, &unsaved)).await;
        written.unwrap_or_else(|error| Err(error.into())).map_err(|error| self.vaults.failure(error))?;
        self.tokens().unsaved.drain(..count);
        Ok(())
    }
}
