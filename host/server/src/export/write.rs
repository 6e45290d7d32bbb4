//! Writes an export.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::Path,
};

use bytes::Bytes;
use plane_graph::{Digest, Failure, RunId, chain::Head};
use plane_store::{Records, StoreError};
use tempfile::NamedTempFile;

use super::{BATCH, CHUNK, END, FORMAT, MAGIC, PLUGIN, RUN, SEAL};

const PAGE_BYTES: usize = 1 << 20;
const CHUNKS_AT_ONCE: usize = 256;

/// Chunks and plugins are in the order of their digests.
pub struct Contents<'a> {
    pub runs: &'a [(RunId, Head)],
    pub chunks: &'a [Digest],
    pub plugins: &'a [Digest],
    pub seals: &'a [Bytes],
}

impl Contents<'_> {
    /// Gives the file's size.
    pub async fn write(&self, records: &dyn Records, path: &Path) -> Result<u64, Failure> {
        let unwritable = |error: io::Error| Failure::error(format!("cannot write {}: {error}", path.display()));
        let mut out = Frames::beside(path).map_err(unwritable)?;
        for &(run, head) in self.runs {
            out.frame(RUN, &[&run.0]).map_err(unwritable)?;
            let mut from = 0;
            while from < head.len {
                let page = records.batches(run, from, PAGE_BYTES).await?;
                from = page.last().ok_or_else(|| gone(format_args!("event {from} of run {run}")))?.head.len;
                for batch in page.iter().filter(|batch| batch.head.len <= head.len) {
                    let (first, len) = (batch.first.to_le_bytes(), batch.head.len.to_le_bytes());
                    out.frame(BATCH, &[&first, &len, &batch.head.hash.0, &batch.bytes]).map_err(unwritable)?;
                }
            }
        }
        for digests in self.chunks.chunks(CHUNKS_AT_ONCE) {
            for (digest, chunk) in digests.iter().zip(records.chunks(digests).await?) {
                out.frame(CHUNK, &[&digest.0, &chunk]).map_err(unwritable)?;
            }
        }
        for &digest in self.plugins {
            let wasm = records.plugin(digest).await?.ok_or_else(|| gone(format_args!("plugin {digest}")))?;
            out.frame(PLUGIN, &[&digest.0, &wasm]).map_err(unwritable)?;
        }
        self.seals.iter().try_for_each(|seal| out.frame(SEAL, &[seal])).map_err(unwritable)?;
        out.finish(path).map_err(unwritable)
    }
}

fn gone(what: std::fmt::Arguments) -> StoreError {
    StoreError::Damaged(format!("{what} is missing"))
}

struct Frames {
    /// Only its owner can read it, since it holds all that the run read.
    file: BufWriter<NamedTempFile>,
    hasher: blake3::Hasher,
}

impl Frames {
    fn beside(path: &Path) -> io::Result<Self> {
        if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let draft = NamedTempFile::new_in(path.parent().unwrap_or(path)).map_err(|error| error.kind())?;
        let mut frames = Self { file: BufWriter::with_capacity(PAGE_BYTES, draft), hasher: blake3::Hasher::new() };
        frames.put(MAGIC).and_then(|()| frames.put(&[FORMAT]))?;
        Ok(frames)
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hasher.update(bytes);
        self.file.write_all(bytes)
    }

    fn frame(&mut self, kind: u8, parts: &[&[u8]]) -> io::Result<()> {
        let len = u32::try_from(parts.iter().map(|part| part.len()).sum::<usize>()).map_err(io::Error::other)?;
        [&[kind][..], &len.to_le_bytes()].iter().chain(parts).try_for_each(|part| self.put(part))
    }

    fn finish(mut self, path: &Path) -> io::Result<u64> {
        let hash = self.hasher.finalize();
        self.frame(END, &[hash.as_bytes()])?;
        let draft = self.file.into_inner()?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        File::open(path.parent().unwrap_or(path))?.sync_all()?;
        Ok(self.hasher.count())
    }
}
