//! A response on its way from the server to the log: decompressed, filtered and cut into chunks.
//!
//! Invariant: little more than a chunk is held at a time, and a body that broke off ends in a
//! failure, never as if it were whole.

use std::{
    io::{self, Write},
    time::Duration,
};

use bytes::Bytes;
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use http::{HeaderMap, header};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use plane_graph::{Failure, grants::Origin};
use tokio::time::{Instant, timeout_at};

use super::{connect::explain, deadline::Deadline};
use crate::secrets::Filter;

const CHUNK: usize = 256 * 1024;
/// How long a read waits for what follows closely, so that a download is not recorded in crumbs.
const LINGER: Duration = Duration::from_millis(20);
const LINGER_WITHOUT_LENGTH: Duration = Duration::from_millis(2);
/// Deflate expands by at most about a thousand times.
const COMPRESSED_PIECE: usize = 1024;

enum Decoder {
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
    Zlib(Box<ZlibDecoder<Vec<u8>>>),
}

impl Decoder {
    /// An error names an encoding that plane cannot undo.
    fn for_response(headers: &HeaderMap) -> Result<Option<Self>, String> {
        let values = [header::CONTENT_ENCODING, header::TRANSFER_ENCODING].map(|name| headers.get_all(name));
        let values = values.iter().flatten().map(|value| String::from_utf8_lossy(value.as_bytes()).to_lowercase());
        let values: Vec<String> = values.collect();
        let codings = values.iter().flat_map(|value| value.split(',')).map(str::trim);
        // Some servers put a character set or the like here, which changes no bytes.
        let compressing = ["gzip", "x-gzip", "deflate", "br", "zstd", "compress", "x-compress", "dcb", "dcz"];
        match codings.filter(|coding| compressing.contains(coding)).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            ["gzip" | "x-gzip"] => Ok(Some(Self::Gzip(MultiGzDecoder::new(Vec::new()).into()))),
            ["deflate"] => Ok(Some(Self::Zlib(ZlibDecoder::new(Vec::new()).into()))),
            ref others => Err(others.join(", ")),
        }
    }

    /// Empty `input` marks the end.
    fn decode(&mut self, input: &[u8]) -> io::Result<Vec<u8>> {
        let output = match self {
            Self::Gzip(it) if input.is_empty() => it.try_finish().map(|()| it.get_mut()),
            Self::Zlib(it) if input.is_empty() => it.try_finish().map(|()| it.get_mut()),
            Self::Gzip(it) => it.write_all(input).and_then(|()| it.flush()).map(|()| it.get_mut()),
            Self::Zlib(it) => it.write_all(input).and_then(|()| it.flush()).map(|()| it.get_mut()),
        };
        output.map(std::mem::take)
    }
}

pub(super) struct Body {
    origin: Origin,
    incoming: Incoming,
    longest_pause_ms: Option<u64>,
    /// Gives the connection back once the body has been read.
    release: Option<Box<dyn FnOnce() + Send>>,
    decoder: Option<Decoder>,
    undecoded: Bytes,
    pub filter: Filter,
    ready: Vec<u8>,
    end: Option<Result<(), Failure>>,
    /// Whether the guest gets other bytes, or another number of them, than the server sent.
    pub is_decoded: bool,
}

impl Body {
    pub fn new(
        origin: Origin,
        headers: &HeaderMap,
        incoming: Incoming,
        filter: Filter,
        longest_pause_ms: Option<u64>,
        release: Box<dyn FnOnce() + Send>,
    ) -> Self {
        let (decoder, end) = match Decoder::for_response(headers) {
            _ if incoming.is_end_stream() => (None, None),
            Err(coding) if filter.is_needed() => {
                let message = format!("{origin} compressed its reply with `{coding}`, which could hide a credential");
                (None, Some(Err(Failure::error(message).hint("have the server honour `Accept-Encoding: identity`"))))
            }
            decoder => (decoder.unwrap_or_default(), None),
        };
        let (is_decoded, release) = (decoder.is_some(), Some(release));
        Self {
            origin,
            incoming,
            longest_pause_ms,
            release,
            decoder,
            undecoded: Bytes::new(),
            filter,
            ready: Vec::new(),
            end,
            is_decoded,
        }
    }

    /// Whether the server said how long the body is.
    pub fn has_length(&self) -> bool {
        self.incoming.size_hint().exact().is_some()
    }

    /// Reads until there is a chunk, or the end, or `until` has come.
    pub async fn gather(&mut self, until: Instant, deadline: Deadline) {
        let fill = async {
            while self.end.is_none() && self.ready.len() < CHUNK {
                self.advance(deadline).await;
            }
        };
        _ = timeout_at(until, fill).await;
    }

    /// At least a byte unless the body has ended, and whether it is then whole.
    pub async fn next_chunk(&mut self, deadline: Deadline) -> Result<(Bytes, bool), Failure> {
        while self.end.is_none() && self.ready.is_empty() {
            self.advance(deadline).await;
        }
        let linger = if self.has_length() { LINGER } else { LINGER_WITHOUT_LENGTH };
        self.gather(Instant::now() + linger, deadline).await;
        match &self.end {
            Some(Err(failure)) if self.ready.is_empty() => Err(failure.clone()),
            _ => self.take().await,
        }
    }

    /// What has been gathered, and whether the body is then whole.
    pub async fn take(&mut self) -> Result<(Bytes, bool), Failure> {
        self.filter.save().await?;
        Ok((std::mem::take(&mut self.ready).into(), self.end == Some(Ok(()))))
    }

    /// Loses nothing if it is dropped.
    async fn advance(&mut self, deadline: Deadline) {
        let (what, failure) = match deadline.or_after(self.longest_pause_ms).bound(self.try_advance()).await {
            Ok(Ok(())) => return,
            Ok(Err(cause)) => ("broke off", Failure::error(explain(&cause))),
            Err(timeout) => ("stalled", timeout),
        };
        self.end = Some(Err(failure.context(format!("the reply from {} {what}", self.origin))));
    }

    async fn try_advance(&mut self) -> io::Result<()> {
        if let Some(decoder) = self.decoder.as_mut().filter(|_| !self.undecoded.is_empty()) {
            tokio::task::coop::consume_budget().await;
            let piece = self.undecoded.split_to(self.undecoded.len().min(COMPRESSED_PIECE));
            self.filter.body(&decoder.decode(&piece)?, false, &mut self.ready);
            return Ok(());
        }
        let frame = if self.incoming.is_end_stream() { None } else { self.incoming.frame().await };
        match (
            frame.transpose().map_err(io::Error::other)?.map(|it| it.into_data().unwrap_or_default()),
            &mut self.decoder,
        ) {
            (Some(data), Some(_)) => self.undecoded = data,
            (Some(data), None) => self.filter.body(&data, false, &mut self.ready),
            (None, decoder) => {
                let last = decoder.as_mut().map(|decoder| decoder.decode(&[])).transpose()?;
                self.filter.body(&last.unwrap_or_default(), true, &mut self.ready);
                self.end = Some(Ok(()));
                self.release.take().into_iter().for_each(|release| release());
            }
        }
        Ok(())
    }
}
