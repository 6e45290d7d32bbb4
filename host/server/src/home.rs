//! The directory that one runtime owns.
//!
//! Invariant: only its owner can enter it, which is all that guards the socket. The runtime holds
//! `runtime.lock` for as long as it lives. Whoever starts one first takes `start.lock` and finds
//! nobody listening, so a holder of `runtime.lock` that it then waits for is on its way out.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io,
    os::unix::{
        fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink},
        net::SocketAddr,
    },
    path::{Path, PathBuf},
    sync::Arc,
};

use plane_graph::{Failure, key::Key};
use plane_pack::keys::{self, Keys};
use tokio::net::{UnixListener, UnixStream};

use crate::fleet::SharedStore;

const PRIVATE: u32 = 0o700;
const STICKY: u32 = 0o1000;

#[derive(Clone, Debug)]
pub struct Home {
    path: PathBuf,
    /// In place of its own SQLite file.
    shared: Option<Arc<SharedStore>>,
}

impl Home {
    /// Holds the home of each pack that has a command of its own.
    pub const APPLICATIONS: &str = "apps";
    pub(crate) const KEY: &str = keys::DEFAULT_FILE;

    /// `$PLANE_HOME`, or else `~/.plane`, with the store that `$PLANE_STORE` names.
    pub fn from_environment() -> Result<Self, Failure> {
        let chosen = std::env::var_os("PLANE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = chosen.or_else(|| std::env::home_dir().map(|home| home.join(".plane")));
        let path = path.ok_or_else(|| Failure::error("this user has no home directory").hint("set PLANE_HOME"))?;
        Ok(Self::open(&path)?.with_store(SharedStore::from_environment()?))
    }

    #[must_use]
    pub fn with_store(self, shared: Option<SharedStore>) -> Self {
        Self { shared: shared.map(Arc::new), ..self }
    }

    pub fn shared_store(&self) -> Option<&SharedStore> {
        self.shared.as_deref()
    }

    /// The name of a file that the runtime of each store has one of.
    fn of_runtime(&self, stem: &str, extension: &str) -> String {
        match &self.shared {
            Some(shared) => format!("{stem}.{}.{extension}", shared.tag()),
            None => format!("{stem}.{extension}"),
        }
    }

    fn socket(&self) -> String {
        self.of_runtime("plane", "sock")
    }

    /// Makes the directory if it is missing.
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let unusable = |error| Self::unusable(path, &error);
        DirBuilder::new().recursive(true).mode(PRIVATE).create(path).map_err(unusable)?;
        let metadata = fs::metadata(path).map_err(unusable)?;
        if metadata.uid() != rustix::process::geteuid().as_raw() {
            return Err(Self::unusable(path, &io::Error::other("it belongs to another user")));
        }
        // Closing a directory such as /tmp would lock everybody else out of it.
        if metadata.mode() & STICKY != 0 {
            return Err(Self::unusable(path, &io::Error::other("it is shared with other users")));
        }
        if metadata.mode() & 0o777 != PRIVATE {
            fs::set_permissions(path, Permissions::from_mode(PRIVATE)).map_err(unusable)?;
        }
        Ok(Self { path: path.canonicalize().map_err(unusable)?, shared: None })
    }

    fn unusable(path: &Path, error: &io::Error) -> Failure {
        let hint = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "free some space on that disk",
            _ => "set PLANE_HOME to a directory of your own",
        };
        Failure::error(format!("cannot use {} as plane's home: {error}", path.display())).hint(hint)
    }

    pub(crate) fn failure(&self, error: &io::Error) -> Failure {
        Self::unusable(&self.path, error)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn store(&self) -> PathBuf {
        self.path.join("plane.db")
    }

    /// The names of the applications that have a home in `directory`, which is a home or a backup.
    pub fn applications_in(directory: &Path) -> Result<Vec<String>, Failure> {
        let directory = directory.join(Self::APPLICATIONS);
        let entries = match fs::read_dir(&directory).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(|error| Failure::error(format!("cannot read {}: {error}", directory.display())))?,
        };
        let homes = entries.iter().filter(|entry| entry.path().is_dir());
        let mut names = Vec::from_iter(homes.map(|entry| entry.file_name().to_string_lossy().into_owned()));
        names.sort();
        Ok(names)
    }

    pub fn application(&self, name: &str) -> Result<Self, Failure> {
        Self::open(&self.path.join(Self::APPLICATIONS).join(name))
    }

    pub fn config(&self) -> PathBuf {
        self.path.join("config.toml")
    }

    pub(crate) fn key_file(&self) -> PathBuf {
        self.path.join(Self::KEY)
    }

    /// The key that signs for this home. It is made at its first use.
    pub fn key(&self) -> Result<Key, Failure> {
        Keys::of(&self.path).own(keys::DEFAULT)
    }

    /// Refuses a place for output that could be one of the home's own files.
    pub fn check_outside(&self, path: &Path) -> Result<(), Failure> {
        let real = path.ancestors().find_map(|path| path.canonicalize().ok());
        match real.is_some_and(|real| real.starts_with(&self.path)) {
            true => {
                Err(Failure::invalid(format!("{} is inside plane's home", path.display())).hint("choose another place"))
            }
            false => Ok(()),
        }
    }

    /// Whatever can be made again: compiled code, and builds.
    pub fn cache(&self) -> PathBuf {
        self.path.join("cache")
    }

    /// The standard error of a runtime that was started on demand.
    pub fn log(&self) -> PathBuf {
        self.path.join("runtime.log")
    }

    /// A log that has grown large becomes `runtime.log.old`.
    pub(crate) fn open_log(&self) -> io::Result<File> {
        const LARGEST: u64 = 1 << 20;
        if fs::metadata(self.log()).is_ok_and(|log| log.len() > LARGEST) {
            fs::rename(self.log(), self.log().with_extension("log.old"))?;
        }
        File::options().append(true).create(true).open(self.log())
    }

    pub(crate) async fn lock_start(&self) -> Result<File, Failure> {
        self.lock(&self.of_runtime("start", "lock")).await
    }

    pub(crate) async fn lock_runtime(&self) -> Result<File, Failure> {
        self.lock(&self.of_runtime("runtime", "lock")).await
    }

    pub(crate) async fn lock(&self, name: &str) -> Result<File, Failure> {
        let opened = File::options().read(true).append(true).create(true).open(self.path.join(name));
        let file = opened.map_err(|error| self.failure(&error))?;
        if file.try_lock().is_ok() {
            return Ok(file);
        }
        let locked = tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await;
        locked.map_err(io::Error::other).flatten().map_err(|error| self.failure(&error))
    }

    /// None if nobody listens.
    pub(crate) async fn connect(&self) -> Result<Option<UnixStream>, Failure> {
        // Unlike tokio's, this waits its turn when the listener's queue is full.
        let connected = self.at_socket(|path| std::os::unix::net::UnixStream::connect(path)).and_then(|stream| {
            stream.set_nonblocking(true)?;
            UnixStream::from_std(stream)
        });
        match connected {
            Ok(stream) => Ok(Some(stream)),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {
                Ok(None)
            }
            Err(error) => Err(self.failure(&error)),
        }
    }

    /// Only for the holder of `runtime.lock`.
    pub(crate) fn listen(&self) -> Result<UnixListener, Failure> {
        self.remove_socket();
        self.at_socket(|path| UnixListener::bind(path)).map_err(|error| self.failure(&error))
    }

    pub(crate) fn remove_socket(&self) {
        // If it stays, connecting is refused, or binding says why.
        let _ = fs::remove_file(self.path.join(self.socket()));
    }

    /// A socket's address holds about 100 bytes, so a longer home is reached through a brief link.
    fn at_socket<T>(&self, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let direct = self.path.join(self.socket());
        if SocketAddr::from_pathname(&direct).is_ok() {
            return act(&direct);
        }
        let short = tempfile::Builder::new().permissions(Permissions::from_mode(PRIVATE)).tempdir_in("/tmp")?;
        let link = short.path().join("home");
        symlink(&self.path, &link)?;
        act(&link.join(self.socket()))
    }
}
