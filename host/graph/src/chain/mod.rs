//! Seals events into hash-chained batches, and opens them again.
//!
//! Invariant: an event's hash covers every event before it, its own structure, and a salted digest
//! of its value. Erasing a value takes its salt along, so the chain still verifies and what is left
//! cannot confirm a guess. Checked by `any_change_is_caught` and `an_erased_value_leaves_the_chain_whole`.

mod layout;
mod tree;

use bytes::Bytes;
use rand::RngExt;
use serde::{Deserialize, Serialize};
pub use tree::Tree;

use self::{
    layout::{Check, Links, Read, Reader, Row, Value, Writer},
    tree::Cutter,
};
use crate::{
    Digest, Seq,
    event::{Event, Payload},
    value::decode,
};

/// Smaller values stay in their batch, where they are compressed together.
const SMALLEST_CHUNKED: usize = 4 << 10;

/// The end of a log: how many events it has, and the hash that covers them all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub len: Seq,
    pub hash: Digest,
}

/// Consecutive events in their stored form.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub first: Seq,
    /// The log's head after the last of them.
    pub head: Head,
    pub bytes: Bytes,
}

impl Batch {
    /// How much a batch with these bytes expands to, going by what they say.
    pub fn expanded_size(bytes: &[u8]) -> u64 {
        layout::expanded_size(bytes).unwrap_or_default()
    }
}

#[derive(Clone, Debug)]
pub struct Sealed {
    pub batch: Batch,
    /// The chunks of the batch's large values, each once.
    pub chunks: Vec<(Digest, Bytes)>,
}

/// A batch that is not what was sealed.
#[derive(Debug, thiserror::Error)]
#[error("event {seq} is damaged: {why}")]
pub struct Damage {
    pub seq: Seq,
    pub why: String,
}

/// Chains `events`, which follow `head`, salting each value. A value that is chunked already must
/// come from the same run, since its chunks are not listed again.
pub fn seal<'a>(head: Head, events: impl IntoIterator<Item = &'a Event>) -> Sealed {
    let (mut links, mut writer, mut cutter) = (Links::after(head.hash), Writer::default(), Cutter::default());
    let (mut random, mut structure, mut len) = (rand::rng(), Vec::with_capacity(128), head.len);
    for event in events {
        structure.clear();
        rmp_serde::encode::write(&mut structure, &(event.node, &event.actor, &event.kind)).expect("plain data encodes");
        let mut salt = || random.random::<u128>().to_le_bytes();
        let value = match &event.value {
            Payload::None => Value::None,
            Payload::Bytes(bytes) if bytes.len() < SMALLEST_CHUNKED => Value::Inline { salt: salt(), bytes },
            Payload::Bytes(bytes) => Value::Chunked { salt: salt(), len: bytes.len() as u64, tree: cutter.cut(bytes) },
            &Payload::Chunked { len, tree } => Value::Chunked { salt: salt(), len, tree },
            &Payload::Erased { len } => Value::Erased { len, digest: Digest::of(&salt()) },
        };
        let row = Row { time: event.time, structure: &structure, value };
        writer.push(&row, links.add(&row));
        len += 1;
    }
    let batch = Batch { first: head.len, head: Head { len, hash: links.hash }, bytes: writer.finish() };
    Sealed { batch, chunks: cutter.chunks }
}

/// The events of a batch, without checking the chain.
pub fn open(batch: &Batch) -> Result<Vec<Event>, Damage> {
    let mut events = Vec::new();
    each_row(batch, |seq, row, _, text| {
        events.push(event(seq, &row, text)?);
        Ok(())
    })?;
    Ok(events)
}

/// The events of a batch with their hashes, if it is exactly what was sealed after `head`.
pub fn verify(head: Head, batch: &Batch) -> Result<Vec<(Event, Digest)>, Damage> {
    if batch.first != head.len {
        return Err(Damage { seq: head.len, why: format!("the log has event {} in its place", batch.first) });
    }
    let (mut links, mut events) = (Links::after(head.hash), Vec::new());
    each_row(batch, |seq, row, check, text| {
        if links.add(&row) != check || (seq + 1 == batch.head.len && links.hash != batch.head.hash) {
            return Err("it does not match its hash");
        }
        events.push((event(seq, &row, text)?, links.hash));
        Ok(())
    })?;
    Ok(events)
}

/// The same batch, with the same hashes, without the values of the events `erased`, which are in order.
pub fn erase(batch: &Batch, erased: &[Seq]) -> Result<Batch, Damage> {
    let mut writer = Writer::default();
    each_row(batch, |seq, mut row, check, _| {
        if let Some((len, digest)) = row.value.trace().filter(|_| erased.binary_search(&seq).is_ok()) {
            row.value = Value::Erased { len, digest };
        }
        writer.push(&row, check);
        Ok(())
    })?;
    Ok(Batch { bytes: writer.finish(), ..*batch })
}

/// `visit` also gets the buffer that the row borrows from.
fn each_row(batch: &Batch, mut visit: impl FnMut(Seq, Row, Check, &Bytes) -> Read<()>) -> Result<(), Damage> {
    let at = |seq| move |why: &str| Damage { seq, why: why.into() };
    if batch.head.len <= batch.first {
        return Err(at(batch.first)("its batch has no events"));
    }
    let (text, noise) = layout::unpack(&batch.bytes).map_err(at(batch.first))?;
    let mut reader = Reader::new(&text, noise);
    for seq in batch.first..batch.head.len {
        reader.row().and_then(|(row, check)| visit(seq, row, check, &text)).map_err(at(seq))?;
    }
    if reader.is_at_end() { Ok(()) } else { Err(at(batch.head.len - 1)("stray bytes follow it")) }
}

fn event(seq: Seq, row: &Row, text: &Bytes) -> Read<Event> {
    let (node, actor, kind) = decode(row.structure).map_err(|_| "it is unreadable, or a newer plane recorded it")?;
    let value = match row.value {
        Value::None => Payload::None,
        Value::Inline { bytes, .. } => Payload::Bytes(text.slice_ref(bytes)),
        Value::Chunked { len, tree, .. } => Payload::Chunked { len, tree },
        Value::Erased { len, .. } => Payload::Erased { len },
    };
    Ok(Event { seq, node, time: row.time, actor, kind, value })
}
