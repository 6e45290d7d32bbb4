//! Why a file call comes to nothing.

use std::io;

use plane_graph::{Failure, file::FileError};
use rustix::io::Errno;

pub enum Stop {
    /// The guest's own business, such as a file that is missing.
    Error(FileError),
    Refused(Failure),
}

impl From<FileError> for Stop {
    fn from(error: FileError) -> Self {
        Self::Error(error)
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Error(code(&error))
    }
}

pub fn code(error: &io::Error) -> FileError {
    match Errno::from_io_error(error) {
        Some(Errno::ACCESS) => FileError::Access,
        Some(Errno::BUSY | Errno::TXTBSY) => FileError::Busy,
        Some(Errno::XDEV) => FileError::CrossDevice,
        Some(Errno::EXIST) => FileError::Exists,
        Some(Errno::INVAL | Errno::ILSEQ) => FileError::Invalid,
        Some(Errno::ISDIR) => FileError::IsDirectory,
        Some(Errno::LOOP) => FileError::Loop,
        Some(Errno::NAMETOOLONG) => FileError::NameTooLong,
        Some(Errno::NOSPC | Errno::DQUOT) => FileError::NoSpace,
        Some(Errno::NOTDIR) => FileError::NotDirectory,
        Some(Errno::NOTEMPTY) => FileError::NotEmpty,
        Some(Errno::NOENT) => FileError::NotFound,
        Some(Errno::PERM) => FileError::NotPermitted,
        Some(Errno::ROFS) => FileError::ReadOnly,
        Some(Errno::FBIG | Errno::OVERFLOW) => FileError::TooLarge,
        Some(Errno::MLINK) => FileError::TooManyLinks,
        Some(Errno::NOTSUP) => FileError::Unsupported,
        None if error.kind() == io::ErrorKind::InvalidInput => FileError::Invalid,
        _ => FileError::Io,
    }
}
