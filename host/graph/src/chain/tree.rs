//! Cuts large values into chunks by content, and lists the chunks in a tree of further chunks.
//!
//! Invariant: where a value is cut, and where a list is, depends only on the content nearby. A value
//! that differs from a stored one in one place thus adds a chunk or two at each level of its tree.
//! Checked by `a_growing_history_takes_linear_space`.

use std::collections::HashMap;

use bytes::Bytes;
use fastcdc::v2020::FastCDC;

use crate::Digest;

const SMALLEST_CHUNK: usize = 2 << 10;
const USUAL_CHUNK: usize = 8 << 10;
const LARGEST_CHUNK: usize = 64 << 10;

const SHORTEST_LIST: usize = 4;
/// One digest in this many ends a list.
const USUAL_LIST: u8 = 32;
const LONGEST_LIST: usize = 256;

/// Names a large value. At depth 0 the root is the value's only chunk. Otherwise it is a chunk that
/// lists the roots of trees one level less deep, whose values are to be concatenated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tree {
    pub root: Digest,
    pub depth: u8,
}

impl Tree {
    /// Adds the digests in consecutive lists of a value of `len` bytes. None if they are not such lists.
    pub fn list(lists: &[Bytes], len: u64, digests: &mut Vec<Digest>) -> Option<()> {
        for list in lists {
            let (listed @ [_, ..], []) = list.as_chunks() else { return None };
            digests.extend(listed.iter().copied().map(Digest));
            if digests.len() as u64 > len / SMALLEST_CHUNK as u64 + 1 {
                return None;
            }
        }
        Some(())
    }
}

/// Collects the chunks of one batch, each once.
#[derive(Default)]
pub(super) struct Cutter {
    pub chunks: Vec<(Digest, Bytes)>,
    positions: HashMap<Digest, usize>,
    /// For a position in `chunks`, that of the chunk that last came after it in a value.
    followers: HashMap<usize, usize>,
}

impl Cutter {
    pub fn cut(&mut self, value: &Bytes) -> Tree {
        let mut level = self.leaves(value);
        let mut depth = 0;
        while level.len() > 1 {
            level = self.lists(&level);
            depth += 1;
        }
        Tree { root: level[0], depth }
    }

    fn leaves(&mut self, value: &Bytes) -> Vec<Digest> {
        let chunker = FastCDC::new(value, SMALLEST_CHUNK, USUAL_CHUNK, LARGEST_CHUNK);
        let (mut leaves, mut start, mut previous) = (Vec::new(), 0, None);
        while start < value.len() {
            // Steps often pass on most of their input, and comparing is far quicker than hashing.
            let expected = previous.and_then(|previous| self.followers.get(&previous).copied());
            let position = match expected.filter(|&next| value[start..].starts_with(&self.chunks[next].1)) {
                Some(position) => position,
                None => self.keep(value.slice(start..chunker.cut(start, value.len() - start).1)),
            };
            let (digest, chunk) = &self.chunks[position];
            leaves.push(*digest);
            start += chunk.len();
            // A last chunk ends where its value does, which is no place to cut a longer value.
            if let Some(previous) = previous.replace(position).filter(|_| start < value.len()) {
                self.followers.insert(previous, position);
            }
        }
        leaves
    }

    fn lists(&mut self, mut level: &[Digest]) -> Vec<Digest> {
        let mut lists = Vec::new();
        while !level.is_empty() {
            let longest = level.len().min(LONGEST_LIST);
            let len = (SHORTEST_LIST..longest).find(|&len| level[len - 1].0[0].is_multiple_of(USUAL_LIST));
            let (list, rest) = level.split_at(len.unwrap_or(longest));
            let position = self.keep(list.iter().flat_map(|digest| digest.0).collect());
            lists.push(self.chunks[position].0);
            level = rest;
        }
        lists
    }

    fn keep(&mut self, chunk: Bytes) -> usize {
        let digest = Digest::of(&chunk);
        *self.positions.entry(digest).or_insert_with(|| {
            self.chunks.push((digest, chunk));
            self.chunks.len() - 1
        })
    }
}
