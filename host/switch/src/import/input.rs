//! Reads a file as JSON records, whether it has one a line or is one document, in bounded memory.

use std::{
    borrow::Cow,
    cell::Cell,
    fmt,
    fs::File,
    io::{self, BufRead, BufReader, Cursor, Read},
    path::Path,
    sync::LazyLock,
};

use regex::{Captures, Regex};
use serde::{
    Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};

use super::{
    doc::{Doc, Without},
    shard::Shard,
};
use crate::state::decoded;

const CHUNK_BYTES: u64 = 2 << 20;
const LONGEST_LINE: u64 = 64 << 20;

pub struct Input {
    /// The start of the text, which tells what it is.
    pub head: Vec<u8>,
    rest: Box<dyn BufRead + Send>,
}

/// How a source's records lie in its files.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    /// Fields whose lists hold the records. What an object has before such a field comes as a
    /// record of its own, marked as a wrapper.
    pub containers: &'static [&'static str],
    /// Large fields that are never needed.
    pub unwanted: &'static [&'static str],
}

/// The field that marks a wrapper, and names the container that follows it.
pub const WRAPS: &str = "\0wraps";

pub type Take<'a> = &'a mut dyn FnMut(&Doc, &mut Shard);

/// Whole lines.
pub struct Chunk {
    bytes: Vec<u8>,
    lines_before: u64,
    /// A line follows that was too long to keep.
    overflows: bool,
}

impl Input {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("zst") => Self::new(zstd::Decoder::new(file)?),
            Some("gz") => Self::new(flate2::read::MultiGzDecoder::new(file)),
            _ => Self::new(file),
        }
    }

    pub fn new(bytes: impl Read + Send + 'static) -> io::Result<Self> {
        let (mut rest, mut head) = (BufReader::new(decoded(bytes)), Vec::with_capacity(CHUNK_BYTES as usize));
        rest.by_ref().take(CHUNK_BYTES).read_to_end(&mut head)?;
        Ok(Self { head, rest: Box::new(rest) })
    }

    /// The caller renews `ration` after each record.
    pub fn into_reader(self, ration: &Ration) -> impl BufRead {
        BufReader::new(Rationed(Cursor::new(self.head).chain(self.rest), ration))
    }

    pub fn head_lines(&self) -> impl Iterator<Item = &[u8]> {
        self.head.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty())
    }

    /// Either of the first two lines may be broken, as in a log that was cut.
    pub fn has_record_a_line(&self) -> bool {
        let is_json = |line: &[u8]| serde_json::from_slice::<IgnoredAny>(line).is_ok();
        let is_object = |line: &[u8]| {
            line.starts_with(b"{")
                && line.trim_ascii().ends_with(b"}")
                && (is_json(line) || is_json(mended(line).as_bytes()))
        };
        let is_list = self.head_lines().next().is_some_and(|line| {
            line.trim_ascii().strip_prefix(b"[").is_some_and(|rest| matches!(rest.trim_ascii(), [] | [b'{', ..]))
        });
        let is_first_whole = || self.head_lines().next().is_some_and(|line| is_object(line.trim_ascii()));
        !is_list && (is_first_whole() || self.head_lines().skip(1).take(2).any(is_object))
    }

    pub fn chunks(self) -> impl Iterator<Item = io::Result<Chunk>> + Send {
        let (mut head, mut rest, mut lines, mut has_failed) = (Some(self.head), self.rest, 0, false);
        let mut next = move || {
            let mut bytes = head.take().unwrap_or_else(|| Vec::with_capacity(CHUNK_BYTES as usize + (64 << 10)));
            rest.by_ref().take(CHUNK_BYTES - bytes.len() as u64).read_to_end(&mut bytes)?;
            let overflows = rest.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes)? as u64 == LONGEST_LINE;
            if overflows {
                if !bytes.ends_with(b"\n") {
                    rest.skip_until(b'\n')?;
                }
                bytes.truncate(memchr::memrchr(b'\n', &bytes[..bytes.len() - 1]).map_or(0, |at| at + 1));
            }
            let lines_before = lines;
            lines += memchr::memchr_iter(b'\n', &bytes).count() as u64 + u64::from(overflows);
            Ok((overflows || !bytes.is_empty()).then_some(Chunk { bytes, lines_before, overflows }))
        };
        std::iter::from_fn(move || {
            let chunk: io::Result<_> = if has_failed { Ok(None) } else { next() };
            has_failed = chunk.is_err();
            chunk.transpose()
        })
    }

    pub fn records(self, layout: Layout, shard: &mut Shard, take: Take) {
        if self.has_record_a_line() {
            return self.chunks().for_each(|chunk| Chunk::records(chunk, layout, shard, take));
        }
        let ration = Ration::default();
        let mut json = serde_json::Deserializer::from_reader(BufReader::new(self.into_reader(&ration)));
        let mut number = 0;
        let mut take = |record: &Doc| {
            ration.renew();
            number += u64::from(!record[WRAPS].exists());
            shard.position = ("record", number);
            take(record, shard);
        };
        let mut read = Ok(());
        while read.is_ok() && json.end().is_err() {
            read = Walk { layout, take: &mut take }.deserialize(&mut json);
        }
        if let Err(error) = read {
            shard.position = ("line", error.line() as u64);
            shard.skip(match error.classify() {
                serde_json::error::Category::Eof => "the end of a document that is cut short".into(),
                serde_json::error::Category::Io => unreadable(error),
                _ => "the rest of a document, from a mistake in its JSON".into(),
            });
        }
    }
}

/// The bytes that have been read for one record. It is held whole, so it may be no longer than a line.
#[derive(Default)]
pub struct Ration(Cell<u64>);

impl Ration {
    pub fn renew(&self) {
        self.0.set(0);
    }
}

struct Rationed<'a, R>(R, &'a Ration);

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(text, Ration(used)) = self;
        if used.get() > LONGEST_LINE {
            return Err(io::Error::other("the rest of a file, from a record of more than 64 MiB"));
        }
        text.read(buffer).inspect(|&read| used.set(used.get() + read as u64))
    }
}

pub fn unreadable(error: impl fmt::Display) -> String {
    format!("what cannot be read: {error}")
}

impl Chunk {
    pub fn records(chunk: io::Result<Self>, layout: Layout, shard: &mut Shard, take: Take) {
        let Self { bytes, lines_before: mut number, overflows } = match chunk {
            Ok(chunk) => chunk,
            Err(error) => return shard.skip(unreadable(error)),
        };
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &bytes).chain([bytes.len()]) {
            let line = bytes[start..end].trim_ascii();
            (start, number) = (end + 1, number + 1);
            shard.position = ("line", number);
            let mut read = |line: &str| read_line(line, layout, &mut |record| take(record, shard));
            if !line.is_empty() && !str::from_utf8(line).is_ok_and(&mut read) && !read(&mended(line)) {
                shard.skip(if end == bytes.len() { "a half-written last line" } else { "a line that is not JSON" });
            }
        }
        if overflows {
            shard.skip("a line of more than 64 MiB");
        }
    }
}

/// Gives nothing from a line unless all of it is JSON.
fn read_line(line: &str, layout: Layout, take: &mut dyn FnMut(&Doc)) -> bool {
    let Ok(doc @ (Doc::Map(_) | Doc::List(_))) = Doc::parse_without(line, layout.unwanted) else { return false };
    unwrap(&doc, layout, take);
    true
}

/// A call wraps nothing, even if a field of its own has a container's name.
fn is_call(fields: &[(Cow<str>, Doc)]) -> bool {
    fields.iter().any(|(key, _)| matches!(&**key, "request" | "messages" | "response"))
}

/// As [`Walk`], for what is in memory.
fn unwrap(doc: &Doc, layout: Layout, take: &mut dyn FnMut(&Doc)) {
    if let Doc::List(items) = doc {
        return items.iter().for_each(|item| unwrap(item, layout, take));
    }
    if is_call(doc.fields()) {
        return take(doc);
    }
    let is_container = |key: &str, value: &Doc| {
        layout.containers.contains(&key) && !value.fields().is_empty() | matches!(value, Doc::List(_))
    };
    let mut wraps = false;
    for (key, value) in doc.fields().iter().filter(|(key, value)| is_container(key, value)) {
        let plain = doc.fields().iter().filter(|(key, _)| !layout.containers.contains(&&**key)).cloned();
        take(&Doc::Map(plain.chain([(WRAPS.into(), Doc::Text(key.clone()))]).collect()));
        unwrap(value, layout, take);
        wraps = true;
    }
    if !wraps {
        take(doc);
    }
}

/// Programs cut text in the middle of a character, Python writes `NaN`, and files get joined with
/// their byte-order marks.
fn mended(line: &[u8]) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}")
            .expect("the pattern is valid")
    });
    static NOT_FINITE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"("(?:[^"\\]|\\.)*")|NaN|-?Infinity"#).expect("the pattern is valid"));
    let line = String::from_utf8_lossy(line);
    let line =
        NOT_FINITE.replace_all(&line, |found: &Captures| found.get(1).map_or("null", |it| it.as_str()).to_owned());
    let whole_or_replaced = |escape: &Captures| escape.get(1).map_or("\u{fffd}", |whole| whole.as_str()).to_owned();
    ESCAPE.replace_all(line.trim_start_matches('\u{feff}'), whole_or_replaced).into_owned()
}

/// Gives each record of a document as soon as it has been read.
struct Walk<'a> {
    layout: Layout,
    take: &'a mut dyn FnMut(&Doc),
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object or a list")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    /// An interface may list a record's id in its place.
    fn visit_str<E>(self, id: &str) -> Result<(), E> {
        (self.take)(&Doc::Text(id.into()));
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(Walk { layout: self.layout, take: self.take })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (mut fields, mut wraps) = (Vec::new(), false);
        while let Some(key) = map.next_key::<String>()? {
            if self.layout.containers.contains(&&*key) && !is_call(&fields) {
                let mark = (WRAPS.into(), Doc::Text(key.into()));
                (self.take)(&Doc::Map(fields.iter().cloned().chain([mark]).collect()));
                map.next_value_seed(Walk { layout: self.layout, take: self.take })?;
                wraps = true;
            } else {
                fields.push((key.into(), map.next_value_seed(Without(&[]))?));
            }
        }
        if !wraps || is_call(&fields) {
            (self.take)(&Doc::Map(fields));
        }
        Ok(())
    }
}

/// The names of the fields of the first object in `json`, as far as that goes.
pub fn first_keys(json: &[u8]) -> Vec<String> {
    struct Keys<'a>(&'a mut Vec<String>);

    impl<'de> Visitor<'de> for Keys<'_> {
        type Value = ();

        fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
            out.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
            while let Some(key) = map.next_key()? {
                self.0.push(key);
                map.next_value::<IgnoredAny>()?;
            }
            Ok(())
        }
    }

    let (mut keys, json) = (Vec::new(), json.trim_ascii_start());
    let _ =
        serde_json::Deserializer::from_slice(json.strip_prefix(b"[").unwrap_or(json)).deserialize_map(Keys(&mut keys));
    keys
}
