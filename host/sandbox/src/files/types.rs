//! The types of `wasi:filesystem`, and their relation to those of file calls.

use std::time::Duration;

use plane_graph::{
    FailureKind,
    file::{FileError, FileKind, NewTime, Stat},
};
use wasmtime::{
    Error,
    component::{ComponentType, Lift, Lower, flags},
};

use crate::wasi::Datetime;

const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// Why an import gives no value.
pub enum Fault {
    Code(ErrorCode),
    /// Stops the guest.
    Trap(Error),
}

impl From<ErrorCode> for Fault {
    fn from(code: ErrorCode) -> Self {
        Self::Code(code)
    }
}

impl From<FileError> for Fault {
    fn from(error: FileError) -> Self {
        Self::Code(error.into())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Trap(error)
    }
}

/// Defines a WIT enum. Guests match cases by position, so all are listed, whether used or not.
macro_rules! wit_enum {
    ($name:ident { $($case:ident = $text:literal,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, ComponentType, Lift, Lower)]
        #[component(enum)]
        #[repr(u8)]
        #[allow(dead_code)]
        pub enum $name {
            $(#[component(name = $text)] $case,)*
        }
    };
}

wit_enum!(ErrorCode {
    Access = "access", WouldBlock = "would-block", Already = "already", BadDescriptor = "bad-descriptor",
    Busy = "busy", Deadlock = "deadlock", Quota = "quota", Exist = "exist", FileTooLarge = "file-too-large",
    IllegalByteSequence = "illegal-byte-sequence", InProgress = "in-progress", Interrupted = "interrupted",
    Invalid = "invalid", Io = "io", IsDirectory = "is-directory", Loop = "loop", TooManyLinks = "too-many-links",
    MessageSize = "message-size", NameTooLong = "name-too-long", NoDevice = "no-device", NoEntry = "no-entry",
    NoLock = "no-lock", InsufficientMemory = "insufficient-memory", InsufficientSpace = "insufficient-space",
    NotDirectory = "not-directory", NotEmpty = "not-empty", NotRecoverable = "not-recoverable",
    Unsupported = "unsupported", NoTty = "no-tty", NoSuchDevice = "no-such-device", Overflow = "overflow",
    NotPermitted = "not-permitted", Pipe = "pipe", ReadOnly = "read-only", InvalidSeek = "invalid-seek",
    TextFileBusy = "text-file-busy", CrossDevice = "cross-device",
});

wit_enum!(DescriptorType {
    Unknown = "unknown", BlockDevice = "block-device", CharacterDevice = "character-device", Directory = "directory",
    Fifo = "fifo", SymbolicLink = "symbolic-link", RegularFile = "regular-file", Socket = "socket",
});

wit_enum!(Advice {
    Normal = "normal", Sequential = "sequential", Random = "random", WillNeed = "will-need", DontNeed = "dont-need",
    NoReuse = "no-reuse",
});

flags! {
    DescriptorFlags {
        #[component(name = "read")] const READ;
        #[component(name = "write")] const WRITE;
        #[component(name = "file-integrity-sync")] const FILE_SYNC;
        #[component(name = "data-integrity-sync")] const DATA_SYNC;
        #[component(name = "requested-write-sync")] const READ_SYNC;
        #[component(name = "mutate-directory")] const MUTATE_DIRECTORY;
    }
}

flags! {
    PathFlags {
        #[component(name = "symlink-follow")] const FOLLOW;
    }
}

flags! {
    OpenFlags {
        #[component(name = "create")] const CREATE;
        #[component(name = "directory")] const DIRECTORY;
        #[component(name = "exclusive")] const EXCLUSIVE;
        #[component(name = "truncate")] const TRUNCATE;
    }
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct DescriptorStat {
    #[component(name = "type")]
    kind: DescriptorType,
    #[component(name = "link-count")]
    links: u64,
    size: u64,
    #[component(name = "data-access-timestamp")]
    accessed: Option<Datetime>,
    #[component(name = "data-modification-timestamp")]
    modified: Option<Datetime>,
    #[component(name = "status-change-timestamp")]
    changed: Option<Datetime>,
}

#[derive(ComponentType, Lift)]
#[component(variant)]
pub enum NewTimestamp {
    #[component(name = "no-change")]
    NoChange,
    #[component(name = "now")]
    Now,
    #[component(name = "timestamp")]
    Timestamp(Datetime),
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct DirectoryEntry {
    #[component(name = "type")]
    pub kind: DescriptorType,
    pub name: String,
}

/// C libraries use `lower` as the inode number.
#[derive(ComponentType, Lower)]
#[component(record)]
pub struct MetadataHash {
    lower: u64,
    upper: u64,
}

impl From<u64> for MetadataHash {
    fn from(id: u64) -> Self {
        Self { lower: id, upper: 0 }
    }
}

impl From<FileKind> for DescriptorType {
    fn from(kind: FileKind) -> Self {
        match kind {
            FileKind::File => Self::RegularFile,
            FileKind::Directory => Self::Directory,
            FileKind::Symlink => Self::SymbolicLink,
            FileKind::Special => Self::Unknown,
        }
    }
}

impl From<Stat> for DescriptorStat {
    fn from(stat: Stat) -> Self {
        let [accessed, modified, changed] =
            [stat.accessed, stat.modified, stat.changed].map(|nanos| Some(Duration::from_nanos(nanos).into()));
        Self { kind: stat.kind.into(), links: stat.links, size: stat.size, accessed, modified, changed }
    }
}

impl From<NewTimestamp> for NewTime {
    fn from(time: NewTimestamp) -> Self {
        match time {
            NewTimestamp::NoChange => Self::Keep,
            NewTimestamp::Now => Self::Now,
            NewTimestamp::Timestamp(Datetime { seconds, nanoseconds }) => {
                Self::At(seconds.saturating_mul(NANOS_PER_SECOND).saturating_add(nanoseconds.into()))
            }
        }
    }
}

impl From<FileError> for ErrorCode {
    fn from(error: FileError) -> Self {
        match error {
            FileError::Access => Self::Access,
            FileError::Busy => Self::Busy,
            FileError::CrossDevice => Self::CrossDevice,
            FileError::Exists => Self::Exist,
            FileError::Invalid => Self::Invalid,
            FileError::Io => Self::Io,
            FileError::IsDirectory => Self::IsDirectory,
            FileError::Loop => Self::Loop,
            FileError::NameTooLong => Self::NameTooLong,
            FileError::NoSpace => Self::InsufficientSpace,
            FileError::NotDirectory => Self::NotDirectory,
            FileError::NotEmpty => Self::NotEmpty,
            FileError::NotFound => Self::NoEntry,
            FileError::NotPermitted => Self::NotPermitted,
            FileError::ReadOnly => Self::ReadOnly,
            FileError::TooLarge => Self::FileTooLarge,
            FileError::TooManyLinks => Self::TooManyLinks,
            FileError::Unsupported => Self::Unsupported,
        }
    }
}

/// Never `Interrupted` or `WouldBlock`, which libraries answer by trying again.
impl From<FailureKind> for ErrorCode {
    fn from(kind: FailureKind) -> Self {
        match kind {
            FailureKind::Refused | FailureKind::Rejected => Self::NotPermitted,
            FailureKind::Limit => Self::Quota,
            _ => Self::Io,
        }
    }
}
