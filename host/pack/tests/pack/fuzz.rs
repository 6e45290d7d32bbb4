//! Manifests, packs and references, when they are spoiled.

use std::{
    fs,
    io::{Read, Write},
    path::Path,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use plane_fuzz::{Shape, fuzz, manual_blocks};
use plane_graph::{Failure, key::Key};
use plane_pack::{
    archive,
    consent::{self, Consent, Occasion},
    manifest::{self, Manifest},
    pack::{About, Pack, PackFile},
    remote::{Location, Reference},
    request::{self, Request},
};
use serde_json::json;
use tempfile::TempDir;

const EVERY_KEY: &str = r#"
name = "tool"
version = "1.2.0"
description = "Does a little of everything"
entry = ["first", "tool/second"]
data = ["prompts", "tables/rates.csv"]
config = { limit = 3, names = ["a"], nested = { on = true } }
dependencies.other = { from = "ghcr.io/you/other:1.0" }
grants = [
    { read = "data", reason = "input" },
    { write = "--out", reason = "output", optional = true },
    { net = "GET https://api.example.com/v1", reason = "prices" },
    { net = "POST --url", reason = "a hook" },
    { secret = "KEY@api.example.com; header=x-key", reason = "its key" },
    { env = "REGION", reason = "where" },
    { model = "default", reason = "drafts" },
    { tool = "kit/echo", reason = "echoes" },
    { mail = "@example.com", reason = "reports" },
]
"#;

fn read_manifest(directory: &TempDir, text: &[u8]) -> Result<Manifest, Failure> {
    fs::write(directory.path().join(manifest::FILE), text).unwrap();
    Manifest::read(directory.path())
}

fn key() -> Key {
    Key::from_seed(&[7; 32])
}

fn whole_pack() -> PackFile {
    let pack = |name: &str, about| Pack {
        about: About { name: name.into(), ..about },
        plugins: [(name.into(), b"\0asm\x0d\0\x01\0"[..].into())].into(),
        ..Pack::default()
    };
    let about = read_manifest(&TempDir::new().unwrap(), EVERY_KEY.as_bytes()).unwrap().about;
    let data = [(format!("prompts/{}.txt", "é".repeat(60)), "Be brief.".into())].into();
    let dependencies = vec![pack("other", About::default()).sign(&key()).unwrap()];
    Pack { data, dependencies, ..pack("tool", about) }.sign(&key()).unwrap()
}

/// All that an installation does with requests that have been read.
fn consider(requests: &[Request]) {
    let input = json!({ "out": "report.txt", "url": "https://hooks.example.com/a" });
    let occasion = Occasion { input: &input, directory: Path::new("/work"), variable: &|_| Some("eu".into()) };
    request::dangers(&Vec::from_iter(requests));
    for request in requests {
        assert!(request.covers(request) && !request.words().is_empty(), "{request:?}");
        let _ = consent::grants(&[Consent::offered(request, "me")], &occasion);
    }
}

/// A stranger signs whatever they like, so the signature keeps nothing from the parser.
fn open_signed(file: Vec<u8>) -> bool {
    let Ok(PackFile { pack, .. }) = PackFile::read(file.into(), "tool") else { return false };
    consider(pack.requests());
    let again = pack.sign(&key()).unwrap().pack;
    assert_eq!((&again.about, &again.data, again.members()), (&pack.about, &pack.data, pack.members()));
    true
}

#[test]
fn the_requests_of_a_manifest_can_be_written_and_read_again() {
    let directory = TempDir::new().unwrap();
    let mut seeds = manual_blocks("toml");
    seeds.retain(|block| read_manifest(&directory, block.as_bytes()).is_ok());
    seeds.extend([EVERY_KEY; 3].map(String::from));
    fuzz("manifests", 500, Shape::Toml, &seeds, |input| {
        let Ok(Manifest { about, data, .. }) = read_manifest(&directory, input) else { return false };
        assert!(data.iter().all(|path| path.is_relative() && path.iter().all(|name| name != "..")));
        let requests = about.grants.unwrap_or_default();
        consider(&requests);
        let again = read_manifest(&directory, manifest::section(&requests).as_bytes()).unwrap().about.grants.unwrap();
        assert!(again.iter().map(Request::written).eq(requests.iter().map(Request::written)));
        true
    });
}

#[test]
fn a_pack_with_any_manifest_is_refused_or_can_be_packed_again() {
    let (_, contents) = archive::read(&whole_pack().bytes, &mut { archive::LARGEST_EXPANDED }).unwrap();
    fuzz("pack-manifests", 300, Shape::Json, &[&contents["pack.json"]], |input| {
        let mut contents = contents.clone();
        contents.insert("pack.json".into(), input.to_vec().into());
        open_signed(archive::write(&contents, &key()).unwrap())
    });
}

#[test]
fn a_pack_with_any_archive_is_refused_or_can_be_packed_again() {
    let mut tar = Vec::new();
    GzDecoder::new(&whole_pack().bytes[..]).read_to_end(&mut tar).unwrap();
    fuzz("pack-archives", 300, Shape::Bytes, &[tar], |input| {
        let mut tar = input.to_vec();
        // With a wrong checksum, nothing else in a header would be looked at.
        for block in tar.as_chunks_mut::<512>().0.iter_mut().filter(|block| block[257..].starts_with(b"ustar")) {
            let mut header = tar::Header::from_byte_slice(block).clone();
            header.set_cksum();
            *block = *header.as_bytes();
        }
        let mut gzip = GzEncoder::new(Vec::new(), Compression::none());
        gzip.write_all(&tar).unwrap();
        open_signed(archive::sign(&gzip.finish().unwrap(), &key()))
    });
}

#[test]
fn a_changed_pack_is_never_taken() {
    let whole = whole_pack().bytes;
    fuzz("pack-files", 1000, Shape::Bytes, &[&whole], |input| {
        let read = PackFile::read(input.to_vec().into(), "tool");
        assert_eq!(read.is_ok(), input == whole);
        read.err().is_none_or(|failure| failure.message.contains("signature"))
    });
}

#[test]
fn a_reference_is_shown_as_it_was_read() {
    // A URL drops such characters, so another host would be reached than was shown.
    assert!(Reference::parse("ghcr.io\r.example.com/name").is_err());
    let pinned = format!("oci://localhost:5000/a/b_c:v1@sha256:{}", "0a".repeat(32));
    let seeds = ["ghcr.io/you/name:1.0", "docker.io/name", "[::1]:5000/name", &pinned];
    fuzz("references", 2000, Shape::Bytes, &seeds, |input| {
        let text = String::from_utf8_lossy(input);
        let _ = Location::parse(&text, Path::new("/work")).map(|location| location.stem());
        Reference::parse(&text).map(|it| assert_eq!(Reference::parse(&it.to_string()), Ok(it))).is_ok()
    });
}
