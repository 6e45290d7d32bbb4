use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use plane_graph::key::Key;
use plane_pack::{
    archive,
    pack::{About, Pack, PackFile},
    request::{Kind, Request},
};
use proptest::prelude::*;
use tar::{EntryType, Header};

fn key() -> Key {
    Key::from_seed(&[7; 32])
}

fn small(name: &str) -> Pack {
    let plugins = [(name.into(), b"\0asm\x0d\0\x01\0"[..].into())].into();
    Pack { about: About { name: name.into(), ..About::default() }, plugins, ..Pack::default() }
}

/// A well signed pack with one more entry, which claims `size` bytes and has none.
fn with_entry(path: &str, kind: EntryType, size: u64) -> String {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(header.as_bytes()).unwrap();
    PackFile::read(archive::sign(&gzip.finish().unwrap(), &key()).into(), "").unwrap_err().message
}

#[test]
fn no_byte_can_change_or_go() {
    let bytes = small("tool").sign(&key()).unwrap().bytes;
    for at in 0..bytes.len() {
        for bit in [0x01, 0x20] {
            let mut altered = bytes.to_vec();
            altered[at] ^= bit;
            assert!(PackFile::read(altered.into(), "tool").is_err(), "byte {at}");
        }
        assert!(PackFile::read(bytes.slice(..at), "tool").is_err(), "cut at {at}");
    }
    assert!(PackFile::read([&bytes[..], b"\0"].concat().into(), "tool").is_err());
}

#[test]
fn a_signed_pack_may_still_not_leave_itself_or_be_huge() {
    for path in ["../a", "/etc/a", "data/../../a", "data//a", "data\\..\\a", "./data/a"] {
        assert!(with_entry(path, EntryType::Regular, 0).contains("not a path inside it"), "{path}");
    }
    for kind in [EntryType::Symlink, EntryType::Link, EntryType::Fifo] {
        assert!(with_entry("data/a", kind, 0).contains("not a file"));
    }
    assert!(with_entry("data/a", EntryType::Regular, archive::LARGEST_EXPANDED + 1).contains("more than 512 MiB"));
    assert!(with_entry("data/a", EntryType::Regular, 10).contains("cut short"));
}

#[test]
fn names_and_nesting_are_checked_on_reading() {
    assert!(small("../tool").sign(&key()).is_err() && small("a+b").sign(&key()).is_err());
    let nested = (0..10).try_fold(Vec::new(), |dependencies, depth| {
        Pack { dependencies, ..small(&format!("p{depth}")) }.sign(&key()).map(|file| vec![file])
    });
    assert!(nested.unwrap_err().message.contains("dependencies 8 deep"));
}

#[test]
fn a_pack_past_a_limit_is_told_which() {
    let request =
        |length| Request { kind: Kind::Read, what: "a".repeat(length), reason: "To read".into(), optional: false };
    let with = |change: &dyn Fn(&mut Pack)| {
        let mut pack = small("tool");
        change(&mut pack);
        pack.sign(&key()).unwrap_err().message
    };
    let wasm = &small("tool").plugins["tool"];
    for (refusal, limit) in [
        (with(&|it| it.data.extend((0..9_999).map(|name| (name.to_string(), "".into())))), "more than 10000 files"),
        (with(&|it| it.data = [("a".repeat(996), "".into())].into()), "more than 1,000 bytes"),
        (with(&|it| it.about.config = Some("x".repeat(1 << 20).into())), "over 1 MiB"),
        (with(&|it| it.about.grants = Some(vec![request(1); 101])), "at most 100 requests"),
        (with(&|it| it.about.grants = Some(vec![request(501)])), "over 500 bytes"),
        (with(&|it| it.plugins.extend((0..64).map(|name| (format!("p{name}"), wasm.clone())))), "at most 64 plugins"),
        (PackFile::read(vec![0; (256 << 20) + 1].into(), "tool").unwrap_err().message, "at most 256 MiB"),
    ] {
        assert!(refusal.contains(limit), "no `{limit}` in {refusal}");
    }
}

#[test]
fn a_plugin_cannot_swallow_its_terms() {
    let mut pack = small("tool");
    pack.about.grants = Some(Vec::new());
    let header = pack.plugins["tool"].clone();
    let terms = pack.members().unwrap()[0].1.len() - header.len();
    let open_section = [0, u8::try_from(terms + 1).unwrap(), 0];
    pack.plugins.insert("tool".into(), [&header[..], &open_section].concat().into());
    assert!(pack.members().unwrap_err().message.contains("not well-formed"));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn data_comes_back_as_it_went_in(data in prop::collection::btree_map("[a-zé ]{1,80}(/[a-z]{1,80}){0,3}", any::<Vec<u8>>(), 0..4)) {
        let pack = Pack { data: data.into_iter().map(|(path, bytes)| (path, bytes.into())).collect(), ..small("tool") };
        let file = pack.sign(&key()).unwrap();
        prop_assert_eq!((file.pack.data, file.signer), (pack.data, Some(key().public())));
    }

    #[test]
    fn signed_noise_is_refused(noise in prop::collection::vec(any::<u8>(), 0..2000)) {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(&noise).unwrap();
        for gzip in [gzip.finish().unwrap(), noise] {
            prop_assert!(PackFile::read(archive::sign(&gzip, &key()).into(), "tool").is_err());
        }
    }
}
