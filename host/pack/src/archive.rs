//! The pack file: a `.tar.gz` whose gzip comment holds a key, and its signature of all that follows.
//!
//! Invariant: the same files and key give the same bytes, and nothing is expanded until the
//! signature holds, so no byte of a pack can change unnoticed.

use std::{
    collections::BTreeMap,
    io::{self, Read},
};

use bytes::Bytes;
use data_encoding::HEXLOWER;
use flate2::{Compression, bufread::GzDecoder, write::GzEncoder};
use plane_graph::{
    Failure, FailureKind,
    key::{Key, PublicKey},
    text::shorten,
};
use tar::{Archive, Builder, EntryType, Header};

/// The most bytes of a pack file, and of all that it and its dependencies expand to.
pub const LARGEST_FILE: u64 = 256 << 20;
pub const LARGEST_EXPANDED: u64 = 512 << 20;
const MOST_FILES: usize = 10_000;
const LONGEST_PATH: usize = 1000;

const PURPOSE: &str = "plane pack";
/// A gzip header with a comment and no time, and the start of that comment.
const START: &[u8] = b"\x1f\x8b\x08\x10\0\0\0\0\0\xffplane-pack 1 ";
const PLAIN_HEADER_BYTES: usize = 10;

pub type Contents = BTreeMap<String, Bytes>;

/// As registries and `sha256sum` name these bytes.
pub fn sha256(bytes: &[u8]) -> String {
    format!("sha256:{}", HEXLOWER.encode(ring::digest::digest(&ring::digest::SHA256, bytes).as_ref()))
}

pub fn is_pack(start: &[u8]) -> bool {
    start.starts_with(&START[..2])
}

pub fn write(contents: &Contents, key: &Key) -> io::Result<Vec<u8>> {
    let mut tar = Builder::new(GzEncoder::new(Vec::new(), Compression::new(3)));
    for (path, bytes) in contents {
        let mut header = Header::new_gnu();
        header.set_entry_type(EntryType::Regular);
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        tar.append_data(&mut header, path, &bytes[..])?;
    }
    Ok(sign(&tar.into_inner()?.finish()?, key))
}

/// Makes a pack file of a `.tar.gz` whose header has no name or comment.
pub fn sign(gzip: &[u8], key: &Key) -> Vec<u8> {
    let body = gzip.get(PLAIN_HEADER_BYTES..).unwrap_or_default();
    let signature = [&key.public().0[..], &key.sign(PURPOSE, body)].concat();
    [START, HEXLOWER.encode(&signature).as_bytes(), b"\0", body].concat()
}

pub fn too_large() -> Failure {
    Failure::new(FailureKind::Limit, "the pack expands to more than 512 MiB")
        .hint("keep large data outside the pack, and have users grant it")
}

/// Takes `bytes` from `room`, which is how many more may be expanded.
pub fn spend(room: &mut u64, bytes: u64) -> Result<(), Failure> {
    *room = room.checked_sub(bytes).ok_or_else(too_large)?;
    Ok(())
}

/// The signer and the files.
pub fn read(file: &[u8], room: &mut u64) -> Result<(PublicKey, Contents), Failure> {
    let signer = verify(file)?;
    let damaged = |error: io::Error| Failure::invalid(format!("the pack is malformed: {error}")).hint("pack it again");
    // Headers and long names are expanded too, and each file's take well under 4 KiB.
    let mut tar = Archive::new(GzDecoder::new(file).take(*room + 4096 * MOST_FILES as u64));
    let mut contents = Contents::new();
    for entry in tar.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let refused = |why| Failure::invalid(format!("the pack holds `{}`, which {why}", shorten(&path, 100)));
        if path.len() > LONGEST_PATH {
            return Err(refused("is a path of more than 1,000 bytes").hint("shorten its names, or nest it less"));
        }
        if !stays_inside(&path) {
            return Err(refused("is not a path inside it"));
        }
        if entry.header().entry_type() != EntryType::Regular {
            return Err(refused("is a link or something else that is not a file"));
        }
        if contents.len() == MOST_FILES {
            return Err(Failure::new(FailureKind::Limit, format!("the pack holds more than {MOST_FILES} files")));
        }
        spend(room, entry.size())?;
        let mut bytes = Vec::new();
        if entry.read_to_end(&mut bytes).map_err(damaged)? as u64 != entry.size() {
            return Err(refused("is cut short"));
        }
        if contents.insert(path.clone(), bytes.into()).is_some() {
            return Err(refused("it has twice"));
        }
    }
    Ok((signer, contents))
}

fn verify(file: &[u8]) -> Result<PublicKey, Failure> {
    const SIGNATURE_DIGITS: usize = 2 * (32 + 64);
    let rest = file.strip_prefix(START).ok_or_else(|| {
        Failure::invalid("it is neither a pack nor a `.wasm`, or its start is damaged")
            .hint("`plane pack DIR` makes a pack")
    })?;
    let signer = rest.split_at_checked(SIGNATURE_DIGITS).and_then(|(digits, rest)| {
        let decoded = HEXLOWER.decode(digits).ok()?;
        let (key, signature) = decoded.split_first_chunk()?;
        Some(PublicKey(*key))
            .filter(|key| rest.strip_prefix(b"\0").is_some_and(|body| key.has_signed(PURPOSE, body, signature)))
    });
    signer.ok_or_else(|| {
        Failure::invalid("the pack's signature does not hold: it was altered or cut short")
            .hint("get it again from whoever made it")
    })
}

fn stays_inside(path: &str) -> bool {
    !path.contains(|it: char| it == '\\' || it == char::REPLACEMENT_CHARACTER || it.is_control())
        && path.split('/').all(|name| !matches!(name, "" | "." | ".."))
}
