//! Reads files a block at a time.
//!
//! Invariant: a node reads its own writes. Once others have had a turn, a block serves only a read
//! that goes on where the last one ended, as any read-ahead does.

use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;
use plane_graph::file::{BLOCK, FileCall, FileReply};
use wasmtime::Result;

use super::{
    Files, descriptors, misfit,
    paths::Side,
    perform,
    types::{DescriptorFlags, Fault},
};
use crate::{
    io::{Source, StreamError},
    memory::Charge,
    state::State,
};

/// What is read after a seek. A whole block for each would swell the record of a database's reads.
const PAGE: usize = 16 << 10;

struct Block {
    offset: u64,
    data: Bytes,
    /// The file ended with it.
    last: bool,
    age: u64,
    _memory: Charge,
}

#[derive(Default)]
pub struct Blocks {
    /// By the file's id and the descriptor's number.
    blocks: BTreeMap<(u64, u32), Block>,
    age: u64,
}

impl Blocks {
    pub fn age(&mut self) {
        self.age += 1;
    }

    pub fn forget(&mut self, id: u64, number: u32) {
        self.blocks.remove(&(id, number));
    }

    /// Empty at the end of the file, which a block tells only once, since files grow.
    fn take(&mut self, key: (u64, u32), offset: u64, most: usize, goes_on: bool) -> Option<Bytes> {
        let block = self.blocks.get(&key)?;
        let start = usize::try_from(offset.checked_sub(block.offset)?).ok()?;
        let fresh = block.age == self.age;
        if start < block.data.len() {
            return (fresh || goes_on).then(|| block.data.slice(start..block.data.len().min(start + most)));
        }
        let ended = block.last && fresh;
        self.blocks.remove(&key);
        ended.then(Bytes::new)
    }
}

impl Files {
    /// The node has changed the contents of this open file.
    pub(super) fn changed(&mut self, number: u32) {
        let open = self.get(number);
        // A file whose creation was postponed has another id than those who open it later see.
        let ids = if open.asks { (0, 0)..=(u64::MAX, u32::MAX) } else { (open.stat.id, 0)..=(open.stat.id, u32::MAX) };
        self.blocks.blocks.extract_if(ids, |_, _| true).for_each(drop);
        self.lookups.forget_last();
    }
}

/// Gives fewer than `most` bytes only at the end of the file.
pub async fn read(state: &mut State, number: u32, offset: u64, most: usize) -> Result<Vec<u8>, Fault> {
    let mut data = Vec::new();
    while data.len() < most {
        let (part, ended) =
            read_part(state, number, offset.saturating_add(data.len() as u64), most - data.len()).await?;
        data.extend_from_slice(&part);
        if ended {
            break;
        }
    }
    Ok(data)
}

/// Some bytes, and whether the file ends with them.
async fn read_part(state: &mut State, number: u32, offset: u64, most: usize) -> Result<(Bytes, bool), Fault> {
    let open = state.files.file(number, DescriptorFlags::READ)?;
    let (side, key, goes_on) = (open.side, (open.stat.id, number), open.read_to == offset);
    let part = match state.files.blocks.take(key, offset, most, goes_on) {
        Some(part) => part,
        None => {
            let len = match side {
                Side::Granted if goes_on => BLOCK,
                Side::Granted => most.clamp(PAGE, BLOCK),
                Side::Private | Side::Bundled => most.min(BLOCK),
            };
            let call = FileCall::Read { file: state.files.get(number).handle.clone(), offset, len: len as u32 };
            let data = match perform(state, side, call).await? {
                FileReply::Data(data) => data.0,
                other => return Err(misfit(other)),
            };
            let part = data.slice(..data.len().min(most));
            if side == Side::Granted && !data.is_empty() {
                let mut memory = state.memory.charge();
                memory.grow(data.len() as u64)?;
                let Blocks { blocks, age } = &mut state.files.blocks;
                blocks.insert(key, Block { offset, last: data.len() < len, data, age: *age, _memory: memory });
            }
            part
        }
    };
    let end = offset.saturating_add(part.len() as u64);
    state.files.get(number).read_to = end;
    let Blocks { blocks, age } = &state.files.blocks;
    let ends_here = |block: &Block| block.last && block.age == *age && block.offset + block.data.len() as u64 == end;
    let ended = part.is_empty() || blocks.get(&key).is_some_and(ends_here);
    Ok((part, ended))
}

pub struct Reader {
    pub number: u32,
    pub offset: u64,
}

#[async_trait]
impl Source for Reader {
    async fn read(&mut self, state: &mut State, most: usize) -> Result<Bytes, StreamError> {
        let data = read(state, self.number, self.offset, most).await?;
        self.offset = self.offset.saturating_add(data.len() as u64);
        if data.is_empty() { Err(StreamError::Closed) } else { Ok(data.into()) }
    }

    async fn close(&mut self, state: &mut State) -> Result<()> {
        descriptors::release(state, self.number).await
    }
}
