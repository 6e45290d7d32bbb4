//! Grants of files and directories, and the paths at which a guest finds them.
//!
//! Invariant: a grant covers the real paths at or under `host`, and nothing else. The host follows
//! symbolic links before it asks, so no link leads out of a grant, however that was narrowed.
//!
//! A WASI guest's working directory is its root, and its libc sends `data/x` and `/data/x` as the
//! same path. So a guest's path is read both from the operator's directory and from the host's root.

use std::{
    fmt,
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{Failure, file::Mount};

/// Writing includes reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    Read,
    Write,
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileGrant {
    /// A directory or a file. Whoever parses a grant makes this canonical before using it.
    pub host: PathBuf,
    pub access: Access,
    /// A person approves each use of `access`.
    pub ask: bool,
    /// Record only the digests of what is read, unless a grant lets the node change it.
    pub digests_only: bool,
    seen: Seen,
    /// That of whoever granted it, for what a guest creates. Without one, the runtime's own applies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub umask: Option<u32>,
}

/// Where a guest finds a grant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Seen {
    /// Where the operator does. `typed` is absolute, but may pass through symbolic links.
    /// If it `climbs`, it was typed with a leading `..`.
    InPlace { typed: PathBuf, cwd: PathBuf, climbs: bool },
    /// At this absolute path alone.
    Named(PathBuf),
}

impl FileGrant {
    /// Reads `DIR[::GUEST]`, as typed in the directory `cwd`.
    pub fn parse(spec: &str, access: Access, ask: bool, cwd: &Path) -> Result<Self, Failure> {
        let invalid = |why: &str| {
            Failure::invalid(format!("`{}` is not a file grant: {why}", spec.escape_debug()))
                .hint("write a directory or a file, as in `data`, or give it another path, as in `data::/input`")
        };
        let (directory, guest) = spec.rsplit_once("::").map_or((spec, None), |(host, guest)| (host, Some(guest)));
        if directory.trim().is_empty() || guest.is_some_and(|guest| guest.trim().is_empty()) {
            return Err(invalid("a path is missing"));
        }
        if spec.contains('\0') {
            return Err(invalid("a path cannot hold a NUL"));
        }
        if cwd.to_str().is_none() {
            return Err(Failure::invalid("the name of the current directory is not UTF-8").hint("rename it"));
        }
        let host = from_directory(cwd, Path::new(directory));
        let seen = match guest.map(Path::new) {
            None => Seen::InPlace {
                typed: tidy(&host),
                cwd: cwd.into(),
                climbs: tidy(Path::new(directory)).starts_with(".."),
            },
            Some(guest) if guest.components().any(|part| part == Component::ParentDir) => {
                return Err(invalid("the path after `::` cannot hold `..`"));
            }
            Some(guest) => Seen::Named(rooted(guest)),
        };
        Ok(Self { host, access, ask, digests_only: false, seen, umask: None })
    }

    fn covers(&self, real: &Path, access: Access) -> bool {
        self.access >= access && real.starts_with(&self.host)
    }

    /// Whether a guest could read the file at `path`, or change a link on the way to it.
    pub fn exposes(&self, path: &Path) -> bool {
        let links = path.ancestors().filter(|ancestor| ancestor.is_symlink());
        let mut holders = links.filter_map(|link| link.parent()?.canonicalize().ok());
        self.covers(&path.canonicalize().unwrap_or_else(|_| tidy(path)), Access::Read)
            || holders.any(|directory| self.covers(&directory, Access::Write))
    }

    /// The absolute paths that stand for `host`.
    fn names(&self) -> Vec<&Path> {
        match &self.seen {
            Seen::InPlace { typed, .. } => vec![&self.host, typed],
            Seen::Named(guest) => vec![guest],
        }
    }

    /// What is left of `path` below one of the names.
    fn below<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        self.names().into_iter().rev().find_map(|name| path.strip_prefix(name).ok())
    }

    /// The absolute path that a guest means if it gave `path` as a relative one.
    fn relative_reading(&self, path: &Path) -> PathBuf {
        match &self.seen {
            Seen::InPlace { cwd, .. } => from_directory(cwd, path),
            Seen::Named(_) => from_directory(Path::new("/"), path),
        }
    }

    /// The part of this grant at `rest`, which holds no `..`.
    fn part(&self, rest: &Path) -> Self {
        let extend = |path: &Path| tidy(&path.join(rest));
        let seen = match &self.seen {
            Seen::InPlace { typed, cwd, climbs } => {
                Seen::InPlace { typed: extend(typed), cwd: cwd.clone(), climbs: *climbs }
            }
            Seen::Named(guest) => Seen::Named(extend(guest)),
        };
        Self { host: extend(&self.host), seen, ..*self }
    }

    /// The part of this grant that lies within `path`, as a guest would write it.
    fn within(&self, path: &str) -> Option<Self> {
        let path = tidy(&self.relative_reading(Path::new(path)));
        if self.names().iter().any(|name| name.starts_with(&path)) {
            return Some(self.clone());
        }
        self.below(&path).map(|rest| self.part(rest))
    }

    /// Where a guest that writes relative paths finds the grant, if that takes no `..`.
    fn relative_name(&self) -> Option<PathBuf> {
        let Seen::InPlace { typed, cwd, .. } = &self.seen else { return None };
        if cwd.starts_with(typed) { Some("/".into()) } else { typed.strip_prefix(cwd).ok().map(rooted) }
    }

    /// Go's standard library drops the `..` from `../data`, as there is nothing above the root.
    fn reading_without_climb(&self, path: &Path) -> Option<PathBuf> {
        let Seen::InPlace { typed, cwd, climbs: true } = &self.seen else { return None };
        let name = cwd.ancestors().find_map(|ancestor| typed.strip_prefix(ancestor).ok())?;
        Some(self.host.join(path.strip_prefix(name).ok()?))
    }
}

/// As the flag that grants it.
impl fmt::Display for FileGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "--{}-{} {}", if self.ask { "ask" } else { "allow" }, self.access, self.host.display())?;
        match &self.seen {
            Seen::InPlace { .. } => Ok(()),
            Seen::Named(guest) => write!(f, "::{}", guest.display()),
        }
    }
}

/// The terms on which a real path may be used.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Terms {
    pub ask: bool,
    pub digests_only: bool,
}

/// None if no grant covers `real`. The innermost grant decides whether to ask, and of two on the
/// same directory, the one that asks.
pub fn terms(grants: &[FileGrant], real: &Path, access: Access) -> Option<Terms> {
    let covering = || grants.iter().filter(|grant| grant.covers(real, access));
    let (_, ask) =
        covering().map(|grant| (grant.host.components().count(), grant.ask && grant.access == access)).max()?;
    let unchanging = covering().all(|grant| grant.access == Access::Read);
    Some(Terms { ask, digests_only: unchanging && covering().any(|grant| grant.digests_only) })
}

/// The umask for a new file at `real`. The innermost grant decides, and of two, the later.
pub fn umask(grants: &[FileGrant], real: &Path) -> Option<u32> {
    let covering = grants.iter().filter(|grant| grant.covers(real, Access::Write));
    covering.max_by_key(|grant| grant.host.components().count())?.umask
}

/// What remains of `grants` for a node that keeps only these paths.
pub fn narrow(grants: &[FileGrant], keep: &[(Access, &str)]) -> Vec<FileGrant> {
    let mut kept = Vec::new();
    for (grant, &(access, path)) in grants.iter().flat_map(|grant| keep.iter().map(move |keep| (grant, keep))) {
        let Some(part) = grant.within(path) else { continue };
        let part = FileGrant { access: part.access.min(access), ask: false, ..part };
        // Whatever asked still asks, even if it was granted under a name that is not kept.
        let asking: Vec<_> = (grants.iter())
            .filter(|other| other.ask && other.access <= part.access)
            .filter_map(|other| match part.host.strip_prefix(&other.host) {
                Ok(rest) => Some(other.part(rest)),
                Err(_) => other.host.starts_with(&part.host).then(|| other.clone()),
            })
            .filter(|other| terms(grants, &other.host, other.access).is_some_and(|terms| terms.ask))
            .collect();
        let replaced = asking.contains(&FileGrant { ask: true, ..part.clone() });
        for grant in (!replaced).then_some(part).into_iter().chain(asking) {
            if !kept.contains(&grant) {
                kept.push(grant);
            }
        }
    }
    kept
}

/// Every path at which a guest finds a grant, sorted.
pub fn mounts(grants: &[FileGrant]) -> Vec<Mount> {
    let mut mounts = Vec::new();
    for grant in grants {
        let relative = grant.relative_name();
        mounts.extend(grant.names().into_iter().chain(relative.as_deref()).map(|path| Mount {
            path: path.to_string_lossy().into(),
            writable: terms(grants, &grant.host, Access::Write).is_some(),
            named: matches!(grant.seen, Seen::Named(_)),
        }));
    }
    mounts.sort_by(|a, b| (&a.path, b.named, b.writable).cmp(&(&b.path, a.named, a.writable)));
    mounts.dedup_by(|a, b| a.path == b.path);
    mounts
}

/// The host paths that a guest's `path` may mean. Each starts in a grant, but may hold links and `..`.
pub fn readings(grants: &[FileGrant], path: &str) -> Vec<PathBuf> {
    let path = Path::new(path);
    let mut found = exact_readings(grants, path);
    if found.is_empty() {
        found = exact_readings(grants, &tidy(path));
    }
    if found.is_empty() {
        found.extend(grants.iter().find_map(|grant| grant.reading_without_climb(path)));
    }
    found
}

fn exact_readings(grants: &[FileGrant], path: &Path) -> Vec<PathBuf> {
    // Of the grants that match, the one that leaves least of the path is the innermost.
    let innermost = |named: bool, read: &dyn Fn(&FileGrant) -> PathBuf| {
        let matching = grants.iter().filter(|grant| matches!(grant.seen, Seen::Named(_)) == named);
        let matching = matching.filter_map(|grant| {
            let full = read(grant);
            let rest = grant.below(&full)?;
            Some((rest.components().count(), grant.host.join(rest)))
        });
        matching.min_by_key(|(left, _)| *left)
    };
    let from_root = |_: &FileGrant| Path::new("/").join(path);
    let in_place = [innermost(false, &|grant| grant.relative_reading(path)), innermost(false, &from_root)];
    let mut in_place: Vec<_> = in_place.into_iter().flatten().collect();
    in_place.dedup_by(|a, b| a.1 == b.1);
    match innermost(true, &from_root) {
        Some((left, host)) if in_place.iter().all(|(other, _)| left <= *other) => vec![host],
        _ => in_place.into_iter().map(|(_, host)| host).collect(),
    }
}

/// The one path by which a guest's calls name `real`, of all that lead there. None if each is ambiguous.
pub fn plain_path(grants: &[FileGrant], real: &Path) -> Option<String> {
    let covering = grants.iter().filter(|grant| grant.covers(real, Access::Read));
    let outermost = covering.min_by_key(|grant| grant.host.components().count())?;
    let rest = real.strip_prefix(&outermost.host).ok()?;
    let (whole, cwd) = match &outermost.seen {
        Seen::InPlace { typed, cwd, .. } => (tidy(&typed.join(rest)), cwd.as_path()),
        Seen::Named(guest) => (tidy(&guest.join(rest)), Path::new("/")),
    };
    let paths = [cwd, Path::new("/")].into_iter().filter_map(|start| whole.strip_prefix(start).ok()?.to_str());
    let mut paths = paths.map(|path| if path.is_empty() { "." } else { path });
    paths.find(|path| readings(grants, path) == [real]).map(String::from)
}

/// Whether a guest passes through `path` on its way to a grant, and so must see a directory there.
pub fn leads_to_grant(grants: &[FileGrant], path: &str) -> bool {
    let path = Path::new(path);
    let from_root = rooted(path);
    let leads = |grant: &FileGrant| {
        let relative = tidy(&grant.relative_reading(path));
        let mut above = grant.names().into_iter().flat_map(|name| name.ancestors().skip(1));
        above.any(|directory| directory == from_root || directory == relative)
    };
    from_root.parent().is_none() || grants.iter().any(leads)
}

/// `real` as the operator would type it in a flag.
pub fn as_typed<'a>(grants: &[FileGrant], real: &'a Path) -> &'a Path {
    let relative = grants.iter().find_map(|grant| match &grant.seen {
        Seen::InPlace { cwd, .. } => real.strip_prefix(cwd).ok(),
        Seen::Named(_) => None,
    });
    relative.map_or(real, |path| if path.as_os_str().is_empty() { Path::new(".") } else { path })
}

/// `path` without `.`, and without each `..` that undoes a name, going by its text alone.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for part in path.components() {
        match (part, tidied.components().next_back()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => _ = tidied.pop(),
            _ => tidied.push(part),
        }
    }
    tidied
}

fn rooted(path: &Path) -> PathBuf {
    tidy(&Path::new("/").join(path))
}

/// Joins `path` to a real directory. Only a leading `..` is resolved: a later one may follow a link.
fn from_directory(directory: &Path, path: &Path) -> PathBuf {
    let mut joined = directory.to_path_buf();
    let mut parts = path.components().filter(|part| *part != Component::CurDir).peekable();
    while parts.next_if_eq(&Component::ParentDir).is_some() {
        joined.pop();
    }
    joined.extend(parts);
    joined
}
