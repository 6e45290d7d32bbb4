//! Finds the frames of an export, and reads them on demand.
//!
//! Invariant: no length in the file is trusted. What it would expand to is added up from what its
//! batches declare, before any is opened.

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io::{self, BufReader, Read},
    os::unix::fs::FileExt,
    path::Path,
    sync::Arc,
};

use async_trait::async_trait;
use bytes::Bytes;
use plane_engine::{Auditor, Flaw};
use plane_graph::{
    Digest, Failure, RunId, Seq,
    chain::{Batch, Head},
};
use plane_store::{Records, StoreError};

use super::{BATCH, CHUNK, END, FORMAT, MAGIC, PLUGIN, RUN};

/// For a frame, and for a batch once it is expanded.
const LARGEST_FRAME: u64 = 512 << 20;
const LARGEST_CHUNK: u64 = 64 << 10;
const MOST_SEALS: usize = 1_000;
/// What an event counts for, as it does against a run's `record` limit.
const EVENT_BYTES: u64 = 256;

#[derive(Clone)]
pub struct ExportFile {
    file: Arc<File>,
    /// In the file's order.
    pub(crate) runs: Vec<RunId>,
    logs: HashMap<RunId, Vec<(Seq, Head, Place)>>,
    pub(super) chunks: BTreeMap<Digest, Place>,
    pub(super) plugins: BTreeMap<Digest, Place>,
    pub(crate) seals: Vec<Bytes>,
    /// Whether the hash at the file's end is that of the bytes before it.
    pub(super) is_intact: bool,
}

#[derive(Clone)]
pub(super) enum Place {
    InFile { at: u64, len: usize },
    Held(Bytes),
}

/// Why a file's frames cannot all be found.
enum Stop {
    Flaw(String),
    Unreadable(io::Error),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Flaw("the file is cut short".into()),
            _ => Self::Unreadable(error),
        }
    }
}

fn require(holds: bool, otherwise: &str) -> Result<(), Stop> {
    if holds { Ok(()) } else { Err(Stop::Flaw(otherwise.into())) }
}

impl ExportFile {
    /// Blocks while it reads the file through once.
    pub(super) fn scan(path: &Path) -> Result<Result<Self, Flaw>, Failure> {
        let unreadable = |error: io::Error| Failure::invalid(format!("cannot read {}: {error}", path.display()));
        if !path.metadata().map_err(unreadable)?.is_file() {
            return Err(unreadable(io::Error::other("it is not a regular file")));
        }
        let file = Arc::new(File::open(path).map_err(unreadable)?);
        let mut scan =
            Scan { from: BufReader::with_capacity(1 << 20, file.clone()), hasher: blake3::Hasher::new(), expanded: 0 };
        let mut start = Vec::new();
        (&mut scan.from).take(MAGIC.len() as u64 + 1).read_to_end(&mut start).map_err(unreadable)?;
        scan.hasher.update(&start);
        match start.strip_prefix(MAGIC) {
            Some([FORMAT]) => {}
            Some(&[format]) if format > FORMAT => {
                let message = format!("{} has export format {format}, and this plane reads {FORMAT}", path.display());
                return Err(Failure::invalid(message).hint("upgrade plane"));
            }
            _ => {
                let failure = Failure::invalid(format!("{} is not an export", path.display()));
                return Err(failure
                    .hint("`plane export RUN -o FILE` writes one; copy it as binary, and unpack it if it is packed"));
            }
        }
        let (runs, logs, chunks, plugins, seals) = Default::default();
        let mut export = Self { file, runs, logs, chunks, plugins, seals, is_intact: false };
        let (mut last, mut body) = (0, Vec::new());
        while last != END {
            let at = scan.hasher.count();
            match scan.frame(&mut export, last, &mut body) {
                Ok(kind) => last = kind,
                Err(Stop::Unreadable(error)) => return Err(unreadable(error)),
                Err(Stop::Flaw(why)) => {
                    let run = export.runs.last().copied().filter(|_| last <= BATCH);
                    let seq = run.map(|run| export.head(run).len);
                    return Ok(Err(Flaw { run, seq, why: format!("at byte {at}, {why}") }));
                }
            }
        }
        Ok(Ok(export))
    }

    /// Where the run's log ends, going by its frames.
    pub(crate) fn head(&self, run: RunId) -> Head {
        self.logs.get(&run).and_then(|log| log.last()).map_or(Head::default(), |&(_, head, _)| head)
    }

    /// Puts a batch in place of the one with its head, or else at the log's end. The file is left alone.
    pub(crate) fn put_batch(&mut self, run: RunId, batch: Batch) {
        let log = self.logs.entry(run).or_default();
        let entry = (batch.first, batch.head, Place::Held(batch.bytes));
        match log.binary_search_by_key(&batch.head.len, |(_, head, _)| head.len) {
            Ok(index) => log[index] = entry,
            Err(_) => log.push(entry),
        }
    }

    fn read(&self, place: &Place) -> Result<Bytes, StoreError> {
        match *place {
            Place::Held(ref bytes) => Ok(bytes.clone()),
            Place::InFile { at, len } => {
                let mut bytes = vec![0; len];
                self.file.read_exact_at(&mut bytes, at).map_err(|error| StoreError::Other(error.to_string()))?;
                Ok(bytes.into())
            }
        }
    }
}

struct Scan {
    from: BufReader<Arc<File>>,
    hasher: blake3::Hasher,
    expanded: u64,
}

impl Scan {
    /// Takes in the next frame, and gives its kind. `last` is that of the frame before.
    fn frame(&mut self, export: &mut ExportFile, last: u8, body: &mut Vec<u8>) -> Result<u8, Stop> {
        let mut start = [0; 5];
        self.from.read_exact(&mut start)?;
        let [kind, len @ ..] = start;
        let len = u64::from(u32::from_le_bytes(len));
        require((RUN..=END).contains(&kind), "a frame is of no known kind")?;
        let is_in_order = match kind {
            RUN => last == 0 || last == BATCH,
            BATCH => last == RUN || last == BATCH,
            _ => (BATCH..=kind).contains(&last),
        };
        require(is_in_order, "a frame is out of order")?;
        require(
            len <= if kind == CHUNK { 32 + LARGEST_CHUNK } else { LARGEST_FRAME },
            "a frame is past the limit of 512 MiB, or 64 KiB for a chunk",
        )?;
        body.clear();
        if (&mut self.from).take(len).read_to_end(body)? as u64 != len {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        if kind == END {
            export.is_intact = body == self.hasher.finalize().as_bytes();
            return require(self.from.read(&mut [0])? == 0, "bytes follow the export's end").map(|()| END);
        }
        let end = self.hasher.update(&start).update(body).count();
        let place = |rest: &[u8]| Place::InFile { at: end - rest.len() as u64, len: rest.len() };
        let mut rest = &body[..];
        match kind {
            RUN => {
                let run = RunId(take(&mut rest)?);
                require(
                    rest.is_empty() && export.logs.insert(run, Vec::new()).is_none(),
                    "a run's id is not a new one",
                )?;
                export.runs.push(run);
            }
            BATCH => {
                let (first, len) = (u64::from_le_bytes(take(&mut rest)?), u64::from_le_bytes(take(&mut rest)?));
                let (head, run) = (Head { len, hash: Digest(take(&mut rest)?) }, export.runs[export.runs.len() - 1]);
                require(first == export.head(run).len && first < len, "other events are in its place")?;
                self.charge(Batch::expanded_size(rest), len - first)?;
                export.logs.entry(run).or_default().push((first, head, place(rest)));
            }
            CHUNK | PLUGIN => {
                let (digest, all) =
                    (Digest(take(&mut rest)?), if kind == CHUNK { &mut export.chunks } else { &mut export.plugins });
                require(
                    all.last_key_value().is_none_or(|(&last, _)| last < digest),
                    "a value or a plugin is out of order",
                )?;
                all.insert(digest, place(rest));
            }
            _ => {
                require(export.seals.len() < MOST_SEALS, "there are more than 1,000 seals")?;
                export.seals.push(Bytes::copy_from_slice(rest));
            }
        }
        Ok(kind)
    }

    fn charge(&mut self, text: u64, events: u64) -> Result<(), Stop> {
        let size = text.saturating_add(events.saturating_mul(EVENT_BYTES));
        self.expanded = self.expanded.saturating_add(size);
        let is_within = size <= LARGEST_FRAME && self.expanded <= Auditor::MOST_FOREIGN_BYTES;
        require(is_within, "the events expand past the limit of 512 MiB for a batch, or 16 GiB for all")
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], Stop> {
    let (array, rest) = bytes.split_first_chunk().ok_or_else(|| Stop::Flaw("a frame is too short".into()))?;
    *bytes = rest;
    Ok(*array)
}

#[async_trait]
impl Records for ExportFile {
    async fn batches(&self, run: RunId, from: Seq, enough: usize) -> Result<Vec<Batch>, StoreError> {
        // Reads never wait, and other requests need their turn.
        tokio::task::coop::consume_budget().await;
        let log = self.logs.get(&run).map_or(&[][..], Vec::as_slice);
        let (mut batches, mut size) = (Vec::new(), 0);
        for (first, head, place) in &log[log.partition_point(|(_, head, _)| head.len <= from)..] {
            let bytes = self.read(place)?;
            size += bytes.len().max(Batch::expanded_size(&bytes) as usize);
            batches.push(Batch { first: *first, head: *head, bytes });
            if size >= enough {
                break;
            }
        }
        Ok(batches)
    }

    async fn chunks(&self, digests: &[Digest]) -> Result<Vec<Bytes>, StoreError> {
        tokio::task::coop::consume_budget().await;
        let chunk = |digest: &Digest| {
            StoreError::check_chunk(*digest, self.chunks.get(digest).map(|it| self.read(it)).transpose()?)
        };
        digests.iter().map(chunk).collect()
    }

    async fn plugin(&self, digest: Digest) -> Result<Option<Bytes>, StoreError> {
        self.plugins.get(&digest).map(|place| self.read(place)).transpose()
    }

    fn are_foreign(&self) -> bool {
        true
    }
}
