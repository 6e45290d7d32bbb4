//! The functions of `wasi:filesystem`.

use plane_graph::file::{FileCall, Position, Subject};
use wasmtime::{Error, Result, component::Resource};

use super::{
    descriptors,
    names::{self, Listing},
    paths::{LONGEST_PATH, Side, locate},
    perform,
    reads::{self, Reader},
    types::{
        Advice, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry, ErrorCode, Fault, MetadataHash,
        NewTimestamp, OpenFlags, PathFlags,
    },
    writes::{self, Writer},
};
use crate::{
    io::{InputStream, IoError, OutputStream, StreamError},
    link::{Interface, Links},
    state::State,
};

/// The most that one `read` gives.
const MOST_AT_ONCE: u64 = 16 << 20;

/// The resource `descriptor`: the number of something open.
struct Descriptor(u32);

type This = Resource<Descriptor>;
type Answer<T> = Result<(Result<T, ErrorCode>,)>;

fn answer<T>(result: Result<T, Fault>) -> Answer<T> {
    match result {
        Ok(value) => Ok((Ok(value),)),
        Err(Fault::Code(code)) => Ok((Err(code),)),
        Err(Fault::Trap(error)) => Err(error),
    }
}

impl From<Fault> for StreamError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Code(code) => Self::Failed(IoError::new(format!("file error: {code:?}"), code)),
            Fault::Trap(error) => Self::Trap(error),
        }
    }
}

fn number(state: &State, descriptor: &This) -> Result<u32> {
    Ok(state.table.get(descriptor)?.0)
}

fn own<T: Send + 'static>(state: &mut State, value: T) -> Result<Resource<T>, Fault> {
    Ok(state.table.push(value).map_err(Error::from)?)
}

/// Links a method of `descriptor` whose body gives a `Result<_, Fault>` and sees `this` as a number.
macro_rules! method {
    ($api:ident, $name:literal, |$state:ident, $this:ident $(, $param:ident: $type:ty)*| $body:expr) => {
        $api.recorded(
            concat!("[method]descriptor.", $name),
            async |$state: &mut State, ($this, $($param,)*): (This, $($type,)*)| {
                let $this = number($state, &$this)?;
                answer(async { $body }.await)
            },
        )?
    };
}

pub fn link(links: &mut Links) -> Result<()> {
    let mut api = links.wasi("filesystem/types")?;
    api.closing_resource("descriptor", async |state: &mut State, descriptor: Descriptor| {
        descriptors::release(state, descriptor.0).await
    })?;
    api.derived("filesystem-error-code", |state, (error,): (Resource<IoError>,)| {
        Ok((state.table.get(&error)?.code::<ErrorCode>().copied(),))
    })?;
    link_contents(&mut api)?;
    link_metadata(&mut api)?;
    link_names(&mut api)?;

    links.wasi("filesystem/preopens")?.recorded("get-directories", async |state: &mut State, (): ()| {
        let preopened = descriptors::preopen(state).await?.into_iter();
        let owned = preopened.map(|(number, path)| Ok((state.table.push(Descriptor(number))?, path)));
        Ok((owned.collect::<Result<Vec<_>>>()?,))
    })
}

fn reader(state: &mut State, number: u32, offset: u64) -> Result<Resource<InputStream>, Fault> {
    state.files.file(number, DescriptorFlags::READ)?.share();
    own(state, InputStream::new(Reader { number, offset }))
}

fn writer(state: &mut State, number: u32, at: Position) -> Result<Resource<OutputStream>, Fault> {
    state.files.file(number, DescriptorFlags::WRITE)?.share();
    own(state, OutputStream::new(Writer { number, at }))
}

fn link_contents(api: &mut Interface<'_>) -> Result<()> {
    api.derived("[method]descriptor.read-via-stream", |state, (this, offset): (This, u64)| {
        answer(reader(state, number(state, &this)?, offset))
    })?;
    api.derived("[method]descriptor.write-via-stream", |state, (this, offset): (This, u64)| {
        answer(writer(state, number(state, &this)?, Position::At(offset)))
    })?;
    api.derived("[method]descriptor.append-via-stream", |state, (this,): (This,)| {
        answer(writer(state, number(state, &this)?, Position::End))
    })?;
    api.derived("[method]descriptor.advise", |_, _: (This, u64, u64, Advice)| answer(Ok(())))?;
    method!(api, "read", |state, this, length: u64, offset: u64| {
        let most = length.min(MOST_AT_ONCE) as usize;
        state.files.file(this, DescriptorFlags::READ)?;
        let data = reads::read(state, this, offset, most).await?;
        let ended = data.len() < most;
        Ok((data, ended))
    });
    method!(api, "write", |state, this, data: Vec<u8>, offset: u64| {
        let len = data.len() as u64;
        writes::write(state, this, Position::At(offset), data.into()).await.map(|()| len)
    });
    method!(api, "set-size", |state, this, size: u64| writes::resize(state, this, size).await);
    method!(api, "sync", |state, this| writes::sync(state, this).await);
    method!(api, "sync-data", |state, this| writes::sync(state, this).await);
    Ok(())
}

async fn set_times(
    state: &mut State,
    side: Side,
    subject: Subject,
    [accessed, modified]: [NewTimestamp; 2],
) -> Result<(), Fault> {
    let call = FileCall::SetTimes { subject, accessed: accessed.into(), modified: modified.into() };
    perform(state, side, call).await.map(drop)
}

fn link_metadata(api: &mut Interface<'_>) -> Result<()> {
    api.derived("[method]descriptor.get-flags", |state, (this,): (This,)| {
        answer(Ok(state.files.get(number(state, &this)?).flags))
    })?;
    api.derived("[method]descriptor.get-type", |state, (this,): (This,)| {
        answer(Ok(DescriptorType::from(state.files.get(number(state, &this)?).stat.kind)))
    })?;
    api.recorded("[method]descriptor.is-same-object", async |state: &mut State, (this, other): (This, This)| {
        let (this, other) = (number(state, &this)?, number(state, &other)?);
        let (one,) = answer(descriptors::identify(state, this).await)?;
        let (another,) = answer(descriptors::identify(state, other).await)?;
        Ok((this == other || (one.is_ok() && one == another),))
    })?;
    method!(api, "stat", |state, this| descriptors::stat(state, this).await.map(DescriptorStat::from));
    method!(api, "metadata-hash", |state, this| descriptors::identify(state, this).await.map(MetadataHash::from));
    method!(api, "stat-at", |state, this, flags: PathFlags, path: String| {
        let at = locate(state, this, &path).await?;
        names::stat(state, at, flags.contains(PathFlags::FOLLOW)).await.map(DescriptorStat::from)
    });
    method!(api, "metadata-hash-at", |state, this, flags: PathFlags, path: String| {
        let at = locate(state, this, &path).await?;
        names::identify(state, at, flags.contains(PathFlags::FOLLOW)).await.map(MetadataHash::from)
    });
    method!(api, "set-times", |state, this, accessed: NewTimestamp, modified: NewTimestamp| {
        let open = state.files.get(this);
        if open.is_removed_directory() {
            return Ok(());
        }
        let (side, subject) = (open.side, open.subject());
        set_times(state, side, subject, [accessed, modified]).await
    });
    method!(api, "set-times-at", |state,
                                  this,
                                  flags: PathFlags,
                                  path: String,
                                  accessed: NewTimestamp,
                                  modified: NewTimestamp| {
        let at = locate(state, this, &path).await?;
        let subject = Subject::Path { path: at.path, follow: flags.contains(PathFlags::FOLLOW) };
        set_times(state, at.side, subject, [accessed, modified]).await
    });
    Ok(())
}

fn link_names(api: &mut Interface<'_>) -> Result<()> {
    method!(api, "open-at", |state, this, lookup: PathFlags, path: String, how: OpenFlags, flags: DescriptorFlags| {
        if path == "." && state.files.get(this).is_removed_directory() {
            state.files.get(this).share();
            return own(state, Descriptor(this));
        }
        let at = locate(state, this, &path).await?;
        let number = descriptors::open(state, at, lookup.contains(PathFlags::FOLLOW), how, flags).await?;
        own(state, Descriptor(number))
    });
    api.resource::<Listing>("directory-entry-stream")?;
    method!(api, "read-directory", |state, this| {
        let listing = names::list(state, this).await?;
        own(state, listing)
    });
    api.derived("[method]directory-entry-stream.read-directory-entry", |state, (this,): (Resource<Listing>,)| {
        let entry = state.table.get_mut(&this)?.entries.next();
        answer(Ok(entry.map(|entry| DirectoryEntry { kind: entry.kind.into(), name: entry.name })))
    })?;
    method!(api, "create-directory-at", |state, this, path: String| {
        let at = locate(state, this, &path).await?;
        perform(state, at.side, FileCall::MakeDirectory { path: at.path }).await.map(drop)
    });
    method!(api, "remove-directory-at", |state, this, path: String| {
        let at = locate(state, this, &path).await?;
        names::remove(state, at, true).await
    });
    method!(api, "unlink-file-at", |state, this, path: String| {
        let at = locate(state, this, &path).await?;
        names::remove(state, at, false).await
    });
    method!(api, "rename-at", |state, this, from: String, other: This, to: String| {
        let from = locate(state, this, &from).await?;
        let to = locate(state, number(state, &other)?, &to).await?;
        names::rename(state, from, to).await
    });
    method!(api, "link-at", |state, this, flags: PathFlags, from: String, other: This, to: String| {
        if flags.contains(PathFlags::FOLLOW) {
            return Err(ErrorCode::Invalid.into());
        }
        let from = locate(state, this, &from).await?;
        let to = locate(state, number(state, &other)?, &to).await?;
        names::link(state, from, to).await
    });
    method!(api, "symlink-at", |state, this, target: String, path: String| {
        if target.len() > LONGEST_PATH {
            return Err(ErrorCode::NameTooLong.into());
        }
        let at = locate(state, this, &path).await?;
        perform(state, at.side, FileCall::Symlink { target, path: at.path }).await.map(drop)
    });
    method!(api, "readlink-at", |state, this, path: String| {
        let at = locate(state, this, &path).await?;
        names::read_link(state, at).await
    });
    Ok(())
}
