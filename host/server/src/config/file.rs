//! Keeps up with `config.toml`.
//!
//! Invariant: a file with a mistake starts no run, and changes nothing for the runs under way.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use plane_graph::{Failure, seam::NodeContext, text::decode};

use super::Config;

const LARGEST: u64 = 1 << 20;
/// A file system's clock is coarse, so a file this new can change again and keep its [`Mark`].
const SETTLING_TIME: Duration = Duration::from_secs(2);

/// The inode, size and time of the last change. None if there is no file.
type Mark = Option<(u64, u64, i64, i64)>;

pub struct ConfigFile {
    path: PathBuf,
    state: Mutex<State>,
}

struct State {
    /// Of the file that `latest` was read from, if it can be relied on.
    mark: Option<Mark>,
    latest: Result<Arc<Config>, Failure>,
    last_good: Option<Arc<Config>>,
}

impl ConfigFile {
    /// Reads nothing until [`Self::refresh`].
    pub fn new(path: PathBuf) -> Self {
        Self { path, state: Mutex::new(State { mark: None, latest: Ok(Arc::default()), last_good: None }) }
    }

    /// The file as it is now, for one `stat` if it has not changed. If it has, `apply` is told.
    pub fn refresh(&self, apply: impl FnOnce(&Config)) -> Result<Arc<Config>, Failure> {
        let metadata = fs::metadata(&self.path);
        let mark = match &metadata {
            Ok(it) => Some(Some((it.ino(), it.size(), it.ctime(), it.ctime_nsec()))),
            Err(error) => (error.kind() == io::ErrorKind::NotFound).then_some(None),
        };
        let mut state = self.state.lock();
        if mark.is_none() || mark != state.mark {
            state.mark = mark.filter(|_| !metadata.as_ref().is_ok_and(is_unsettled));
            state.latest = self.read(metadata).map(Arc::new);
            if let Ok(config) = state.latest.clone() {
                apply(&config);
                state.last_good = Some(config);
            }
        }
        state.latest.clone()
    }

    /// The last version without a mistake. It touches no file.
    pub fn last_good(&self) -> Arc<Config> {
        self.state.lock().last_good.clone().unwrap_or_default()
    }

    fn read(&self, metadata: io::Result<Metadata>) -> Result<Config, Failure> {
        let unreadable = |why: &dyn std::fmt::Display, hint: &str| {
            Failure::invalid(format!("cannot read {}: {why}", self.path.display())).hint(hint)
        };
        let mut bytes = Vec::new();
        let read = metadata.and_then(|metadata| match metadata.is_file() {
            true => File::open(&self.path)?.take(LARGEST + 1).read_to_end(&mut bytes),
            false => Err(io::Error::other("it is not a regular file")),
        });
        match read {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !self.path.is_symlink() => Ok(Config::default()),
            Err(error) => Err(unreadable(&error, "make it a file that you can read, or remove it")),
            Ok(length) if length as u64 > LARGEST => {
                Err(unreadable(&"it is larger than 1 MiB", "put large data in a file, and grant that"))
            }
            Ok(_) => {
                let text = decode(&bytes).map_err(|failure| failure.context(self.path.display()))?;
                Config::parse(&self.path, &text)
            }
        }
    }

    /// What a node reads through `wasi:config`. It touches no file.
    pub fn values_for(&self, node: &NodeContext) -> Result<Vec<(String, String)>, Failure> {
        let config = {
            let state = self.state.lock();
            state.last_good.clone().map_or_else(|| state.latest.clone(), Ok)?
        };
        Ok(config.values(&node.plugin_name, node.config_defaults.as_ref(), Some(&node.node_type)).into_pairs())
    }
}

fn is_unsettled(metadata: &Metadata) -> bool {
    metadata.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age < SETTLING_TIME))
}
