//! The bytes of a batch and the hashes over them, as `docs/log-format.md` describes them.
//!
//! Invariant: reading trusts no length. It allocates at most what the bytes at hand can expand to.
//! Checked by `hostile_bytes_never_panic`.

use bytes::Bytes;

use super::Tree;
use crate::{Digest, Time};

const FORMAT: u8 = 1;
/// LZ4 cannot expand its input by more.
const MOST_EXPANSION: usize = 255;

const NO_VALUE: u8 = 0;
const INLINE: u8 = 1;
const CHUNKED: u8 = 2;
const ERASED: u8 = 3;

pub(super) type Salt = [u8; 16];
/// The start of an event's hash. It only tells which event is damaged; the batch's hash tells whether one is.
pub(super) type Check = [u8; 2];
pub(super) type Read<T> = Result<T, &'static str>;

/// One event as it is stored.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub time: Time,
    /// Its node, actor and kind, encoded.
    pub structure: &'a [u8],
    pub value: Value<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    None,
    Inline { salt: Salt, bytes: &'a [u8] },
    Chunked { salt: Salt, len: u64, tree: Tree },
    Erased { len: u64, digest: Digest },
}

impl Value<'_> {
    /// Its length and salted digest: all that the chain covers, and all that erasing leaves.
    pub fn trace(&self) -> Option<(u64, Digest)> {
        let salted = |salt: &Salt, form: [u8; 2], content: &[u8]| {
            let mut key = [0; 32];
            key[..16].copy_from_slice(salt);
            key[16..18].copy_from_slice(&form);
            Digest(blake3::keyed_hash(&key, content).into())
        };
        match self {
            Self::None => None,
            Self::Inline { salt, bytes } => Some((bytes.len() as u64, salted(salt, [INLINE, 0], bytes))),
            Self::Chunked { salt, len, tree } => Some((*len, salted(salt, [CHUNKED, tree.depth], &tree.root.0))),
            Self::Erased { len, digest } => Some((*len, *digest)),
        }
    }
}

/// Hashes each row onto the one before.
pub(super) struct Links {
    pub hash: Digest,
    input: Vec<u8>,
}

impl Links {
    pub fn after(hash: Digest) -> Self {
        Self { hash, input: Vec::with_capacity(256) }
    }

    pub fn add(&mut self, row: &Row) -> Check {
        let trace = row.value.trace();
        self.input.clear();
        self.input.extend_from_slice(&row.time.0.to_le_bytes());
        self.input.push(trace.is_some().into());
        if let Some((len, digest)) = trace {
            self.input.extend_from_slice(&len.to_le_bytes());
            self.input.extend_from_slice(&digest.0);
        }
        self.input.extend_from_slice(row.structure);
        self.hash = Digest(blake3::keyed_hash(&self.hash.0, &self.input).into());
        [self.hash.0[0], self.hash.0[1]]
    }
}

/// Keeps what compresses apart from what is random, which would only break up its matches.
#[derive(Default)]
pub(super) struct Writer {
    text: Vec<u8>,
    noise: Vec<u8>,
    time: Time,
}

impl Writer {
    pub fn push(&mut self, row: &Row, check: Check) {
        let Self { text, noise, time } = self;
        put_number(text, row.time.0.wrapping_sub(time.0));
        *time = row.time;
        put_bytes(text, row.structure);
        noise.extend_from_slice(&check);
        match &row.value {
            Value::None => text.push(NO_VALUE),
            Value::Inline { salt, bytes } => {
                text.push(INLINE);
                put_bytes(text, bytes);
                noise.extend_from_slice(salt);
            }
            Value::Chunked { salt, len, tree } => {
                text.push(CHUNKED);
                put_number(text, *len);
                text.push(tree.depth);
                text.extend_from_slice(&tree.root.0);
                noise.extend_from_slice(salt);
            }
            Value::Erased { len, digest } => {
                text.push(ERASED);
                put_number(text, *len);
                noise.extend_from_slice(&digest.0);
            }
        }
    }

    pub fn finish(self) -> Bytes {
        let packed = lz4_flex::block::compress(&self.text);
        let mut bytes = Vec::with_capacity(packed.len() + self.noise.len() + 19);
        bytes.push(FORMAT);
        put_number(&mut bytes, self.text.len() as u64);
        put_bytes(&mut bytes, &packed);
        bytes.extend_from_slice(&self.noise);
        bytes.into()
    }
}

fn put_number(out: &mut Vec<u8>, number: u64) {
    rmp::encode::write_uint(out, number).expect("a vector takes any write");
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

pub(super) fn expanded_size(bytes: &[u8]) -> Option<u64> {
    Unread(bytes.get(1..)?).number().ok()
}

/// Gives a batch's text, expanded, and its noise.
pub(super) fn unpack(bytes: &[u8]) -> Read<(Bytes, &[u8])> {
    let mut rest = Unread(bytes);
    if rest.array()? != [FORMAT] {
        return Err("its batch is in an unknown format");
    }
    let (len, packed) = (rest.number()?, rest.bytes()?);
    let len = usize::try_from(len).ok().filter(|&len| len / MOST_EXPANSION <= packed.len());
    let text = len.and_then(|len| lz4_flex::block::decompress(packed, len).ok().filter(|text| text.len() == len));
    Ok((text.ok_or("its batch does not decompress")?.into(), rest.0))
}

pub(super) struct Reader<'a> {
    text: Unread<'a>,
    noise: Unread<'a>,
    time: Time,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a [u8], noise: &'a [u8]) -> Self {
        Self { text: Unread(text), noise: Unread(noise), time: Time(0) }
    }

    pub fn is_at_end(&self) -> bool {
        self.text.0.is_empty() && self.noise.0.is_empty()
    }

    pub fn row(&mut self) -> Read<(Row<'a>, Check)> {
        let Self { text, noise, time } = self;
        time.0 = time.0.wrapping_add(text.number()?);
        let (structure, check) = (text.bytes()?, noise.array()?);
        let value = match text.array()? {
            [NO_VALUE] => Value::None,
            [INLINE] => Value::Inline { salt: noise.array()?, bytes: text.bytes()? },
            [CHUNKED] => {
                let (len, [depth], root) = (text.number()?, text.array()?, Digest(text.array()?));
                Value::Chunked { salt: noise.array()?, len, tree: Tree { root, depth } }
            }
            [ERASED] => Value::Erased { len: text.number()?, digest: Digest(noise.array()?) },
            _ => return Err("its value is in an unknown form"),
        };
        Ok((Row { time: *time, structure, value }, check))
    }
}

struct Unread<'a>(&'a [u8]);

impl<'a> Unread<'a> {
    const CUT_SHORT: &'static str = "it is cut short";

    fn number(&mut self) -> Read<u64> {
        rmp::decode::read_int(&mut self.0).map_err(|_| "a number in it is unreadable")
    }

    fn bytes(&mut self) -> Read<&'a [u8]> {
        let len = usize::try_from(self.number()?).map_err(|_| Self::CUT_SHORT)?;
        self.0.split_off(..len).ok_or(Self::CUT_SHORT)
    }

    fn array<const N: usize>(&mut self) -> Read<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk().ok_or(Self::CUT_SHORT)?;
        self.0 = rest;
        Ok(*array)
    }
}
