//! File calls and their replies.
//!
//! Invariant: a call stands alone. It names files as the guest does, by their path from the guest's
//! root, so it can be performed by a host that has seen none of the calls before it.
//!
//! Links, `..` and overlapping grants give a name many paths. One of them is its plain path, by which
//! a sandbox tells whether a removal or a rename concerns a file that it has open.

use serde::{Deserialize, Serialize};

use crate::{
    Blob,
    text::{count, shorten},
};

/// How many bytes a call reads or writes at a time.
pub const BLOCK: usize = 256 << 10;

/// A path at which a guest finds a grant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    /// Absolute.
    pub path: String,
    pub writable: bool,
    /// The operator chose this path, with `DIR::GUEST`.
    pub named: bool,
}

/// A file that the guest has open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Handle {
    /// It is used again once the guest has closed the file.
    pub number: u32,
    /// Where to find the file if the host no longer has it open. It follows the node's own renames.
    pub path: String,
    /// The node has removed the file, so `path` no longer leads to it.
    pub removed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Subject {
    Path { path: String, follow: bool },
    Open(Handle),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OpenMode {
    /// Follow a symbolic link at the end of the path.
    pub follow: bool,
    pub write: bool,
    pub create: bool,
    pub exclusive: bool,
    pub truncate: bool,
    pub directory: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Position {
    At(u64),
    End,
}

/// What an `Open` has left to the first `Write`, so that a person approves both at once.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Postponed {
    Create,
    /// Create the file or empty it.
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NewTime {
    Keep,
    Now,
    /// Nanoseconds since the Unix epoch.
    At(u64),
}

/// A variant that names no reply gets [`FileReply::Done`]. Any may get [`FileReply::Error`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileCall {
    /// [`FileReply::Opened`].
    Open {
        file: Handle,
        mode: OpenMode,
    },
    /// [`FileReply::Data`].
    Read {
        file: Handle,
        offset: u64,
        len: u32,
    },
    Write {
        file: Handle,
        at: Position,
        data: Blob,
        first: Option<Postponed>,
    },
    Resize {
        file: Handle,
        size: u64,
    },
    /// [`FileReply::Stat`].
    Stat(Subject),
    SetTimes {
        subject: Subject,
        accessed: NewTime,
        modified: NewTime,
    },
    /// [`FileReply::Entries`].
    List {
        path: String,
    },
    MakeDirectory {
        path: String,
    },
    RemoveDirectory {
        path: String,
    },
    RemoveFile {
        path: String,
    },
    Rename {
        from: String,
        to: String,
    },
    Link {
        from: String,
        to: String,
    },
    Symlink {
        target: String,
        path: String,
    },
    /// [`FileReply::Target`].
    ReadLink {
        path: String,
    },
    /// The file is about to lose its name, so a host that no longer has it open must open it now.
    Hold {
        file: Handle,
        write: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileReply {
    Done,
    Opened(Opened),
    /// Shorter than was asked for only at the end of the file.
    Data(Blob),
    Stat(Stat),
    /// Sorted by name.
    Entries(Vec<Entry>),
    Target(String),
    Error(FileError),
    /// `Done`, for a removal or a rename whose paths are not plain, with the plain ones.
    DoneAt(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opened {
    pub stat: Stat,
    /// A person approves each write, so writes should be few.
    pub asks: bool,
    pub postponed: Option<Postponed>,
    /// The file's plain path, if it was opened by another.
    #[serde(default)]
    pub plain: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileKind {
    File,
    Directory,
    Symlink,
    /// A pipe, socket or device. It cannot be opened.
    Special,
}

/// Times are nanoseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stat {
    pub kind: FileKind,
    /// The same for all names of one file.
    pub id: u64,
    pub links: u64,
    pub size: u64,
    pub accessed: u64,
    pub modified: u64,
    pub changed: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub kind: FileKind,
    pub id: u64,
}

/// The errors of POSIX that a guest can act on. All others are `Io`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileError {
    Access,
    Busy,
    CrossDevice,
    Exists,
    Invalid,
    Io,
    IsDirectory,
    Loop,
    NameTooLong,
    NoSpace,
    NotDirectory,
    NotEmpty,
    NotFound,
    NotPermitted,
    ReadOnly,
    TooLarge,
    TooManyLinks,
    Unsupported,
}

impl Stat {
    /// An empty file or directory that exists only for the guest.
    pub fn blank(kind: FileKind, id: u64) -> Self {
        Self { kind, id, links: 1, size: 0, accessed: 0, modified: 0, changed: 0 }
    }
}

impl From<Stat> for Opened {
    fn from(stat: Stat) -> Self {
        Self { stat, asks: false, postponed: None, plain: None }
    }
}

impl Subject {
    pub fn path(&self) -> &str {
        match self {
            Self::Path { path, .. } | Self::Open(Handle { path, .. }) => path,
        }
    }
}

impl FileCall {
    pub fn describe(&self) -> String {
        match self {
            Self::Open { file, mode } => match mode {
                OpenMode { create: true, exclusive: true, .. } => format!("create {}", file.path),
                OpenMode { truncate: true, .. } => format!("open {} to replace it", file.path),
                OpenMode { write: true, .. } | OpenMode { create: true, .. } => format!("open {} to write", file.path),
                _ => format!("open {}", file.path),
            },
            Self::Read { file, offset: 0, .. } => format!("read {}", file.path),
            Self::Read { file, offset, .. } => format!("read {} from byte {offset}", file.path),
            Self::Write { file, at, data, first } => describe_write(&file.path, *at, data, *first),
            Self::Resize { file, size } => format!("resize {} to {size} bytes", file.path),
            Self::Stat(subject) => format!("look up {}", subject.path()),
            Self::SetTimes { subject, .. } => format!("set the times of {}", subject.path()),
            Self::List { path } => format!("list {path}"),
            Self::MakeDirectory { path } => format!("create the directory {path}"),
            Self::RemoveDirectory { path } => format!("remove the directory {path}"),
            Self::RemoveFile { path } => format!("remove {path}"),
            Self::Rename { from, to } => format!("rename {from} to {to}"),
            Self::Link { from, to } => format!("make {to} a hard link to {from}"),
            Self::Symlink { target, path } => format!("make {path} a symbolic link to {target}"),
            Self::ReadLink { path } => format!("read the link {path}"),
            Self::Hold { file, .. } => format!("keep {} open", file.path),
        }
    }

    /// The one or two paths that it acts on.
    pub fn paths(&self) -> Vec<&str> {
        match self {
            Self::Open { file, .. }
            | Self::Read { file, .. }
            | Self::Write { file, .. }
            | Self::Resize { file, .. }
            | Self::Hold { file, .. } => {
                vec![&file.path]
            }
            Self::Stat(subject) | Self::SetTimes { subject, .. } => vec![subject.path()],
            Self::Rename { from, to } | Self::Link { from, to } => vec![from, to],
            Self::List { path }
            | Self::MakeDirectory { path }
            | Self::RemoveDirectory { path }
            | Self::RemoveFile { path }
            | Self::Symlink { path, .. }
            | Self::ReadLink { path } => vec![path],
        }
    }

    /// Equal but for the numbers of handles, which depend on what else a build keeps open.
    pub fn same_meaning(&self, recorded: &Self) -> bool {
        self.unnumbered() == recorded.unnumbered()
    }

    /// Whether it can change nothing.
    pub fn only_reads(&self) -> bool {
        match self {
            Self::Open { mode, .. } => !(mode.write || mode.create || mode.truncate),
            Self::Hold { write, .. } => !write,
            _ => matches!(self, Self::Read { .. } | Self::Stat(_) | Self::List { .. } | Self::ReadLink { .. }),
        }
    }

    pub(crate) fn unnumbered(&self) -> Self {
        let mut call = self.clone();
        if let Self::Open { file, .. }
        | Self::Read { file, .. }
        | Self::Write { file, .. }
        | Self::Resize { file, .. }
        | Self::Hold { file, .. }
        | Self::Stat(Subject::Open(file))
        | Self::SetTimes { subject: Subject::Open(file), .. } = &mut call
        {
            file.number = 0;
        }
        call
    }
}

fn describe_write(path: &str, at: Position, data: &[u8], first: Option<Postponed>) -> String {
    const SHOWN: usize = 60;
    let size = count(data.len() as u64, "byte");
    let action = match (first, at) {
        (Some(Postponed::Replace), Position::At(0) | Position::End) => format!("write {path} anew with {size}"),
        (Some(Postponed::Replace), Position::At(offset)) => format!("write {path} anew with {size} at byte {offset}"),
        (_, Position::End) => format!("append {size} to {path}"),
        (_, Position::At(0)) => format!("write {size} to {path}"),
        (_, Position::At(offset)) => format!("write {size} to {path} at byte {offset}"),
    };
    // A character takes at most four bytes.
    let start = String::from_utf8_lossy(&data[..data.len().min(4 * (SHOWN + 1))]);
    format!("{action}: {:?}", shorten(&start, SHOWN))
}
