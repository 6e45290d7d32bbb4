//! Gets a `.wasm` file to the runtime, without reading it if it is unchanged.
//!
//! Invariant: a file's digest is remembered only once the file is old enough that any further
//! change must move its change time, which no program can set.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use plane_graph::{Digest, Failure};

use super::Client;
use crate::api::{AddPlugin, FindPlugin, Plugin};

/// Above what the compiler takes, so that it is the compiler that says so.
const MOST_READ: u64 = 257 << 20;
/// The coarsest timestamps that a file system keeps.
const SETTLED_AFTER: Duration = Duration::from_secs(2);

impl Client {
    pub async fn add_plugin(&self, path: &Path) -> Result<Plugin, Failure> {
        let unreadable = |error: io::Error| {
            Failure::invalid(format!("cannot read `{}`: {error}", path.display()))
                .hint("name a `.wasm` file or a source directory")
        };
        let named = |error| Failure::context(Failure::from(error), format_args!("`{}`", path.display()));
        let file_stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let find = async |digest| self.call(&FindPlugin { digest, file_stem: file_stem.clone().into() }).await;

        let file = File::open(path).map_err(unreadable)?;
        let memo = Memo::new(&self.home().cache(), path, &file.metadata().map_err(unreadable)?);
        if let Some(digest) = memo.as_ref().and_then(Memo::read)
            && let Some(plugin) = find(digest).await?
        {
            return Ok(plugin);
        }
        let mut wasm = Vec::new();
        file.take(MOST_READ).read_to_end(&mut wasm).map_err(unreadable)?;
        let plugin = match find(Digest::of(&wasm)).await? {
            Some(plugin) => plugin,
            None => self.call(&AddPlugin { wasm: wasm.into(), file_stem: file_stem.into() }).await.map_err(named)?,
        };
        if let Some(memo) = memo {
            // Without it, the next command only takes longer.
            let _ = memo.write(plugin.pin.digest);
        }
        Ok(plugin)
    }
}

/// Where the digest of one path is remembered, and the state of the file that it is good for.
struct Memo {
    place: PathBuf,
    state: String,
}

impl Memo {
    /// None for a file that is not to be remembered.
    fn new(cache: &Path, path: &Path, file: &Metadata) -> Option<Self> {
        let changed = UNIX_EPOCH + Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
        let name = Digest::of(std::path::absolute(path).ok()?.as_os_str().as_encoded_bytes());
        (file.is_file() && changed + SETTLED_AFTER < SystemTime::now()).then(|| Self {
            place: cache.join("digests").join(name.to_string()),
            state: format!("{} {} {} {}.{} ", file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec()),
        })
    }

    fn read(&self) -> Option<Digest> {
        fs::read_to_string(&self.place).ok()?.strip_prefix(&self.state)?.parse().ok()
    }

    fn write(&self, digest: Digest) -> io::Result<()> {
        let directory = self.place.parent().unwrap_or(&self.place);
        fs::create_dir_all(directory)?;
        let draft = tempfile::NamedTempFile::new_in(directory)?;
        fs::write(&draft, format!("{}{digest}", self.state))?;
        Ok(draft.persist(&self.place).map(drop)?)
    }
}
