use std::path::{Path, PathBuf};

use plane_graph::{
    FailureKind,
    file::{FileCall, Handle, Position, Postponed},
    grants::files::{
        Access::{self, Read, Write},
        FileGrant, leads_to_grant, mounts, narrow, readings, terms, tidy,
    },
    value,
};
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

const CWD: &str = "/home/me/job";

fn grant(spec: &str, access: Access, ask: bool) -> FileGrant {
    FileGrant::parse(spec, access, ask, Path::new(CWD)).unwrap()
}

fn read_as(grants: &[FileGrant], path: &str) -> Vec<String> {
    readings(grants, path).iter().map(|host| tidy(host).display().to_string()).collect()
}

fn shown(grants: &[FileGrant]) -> Vec<String> {
    grants.iter().map(FileGrant::to_string).collect()
}

#[test]
fn a_directory_is_found_however_it_was_typed_and_is_opened() {
    for spec in ["data", "./data", "data/", "data//.", "/home/me/job/data", "../job/data"] {
        let grants = [grant(spec, Read, false)];
        for path in ["data/x", "home/me/job/data/x", "../job/data/x", "data/sub/../x", "other/../data/x"] {
            assert_eq!(read_as(&grants, path), ["/home/me/job/data/x"], "{spec}: {path}");
        }
        for path in ["x", "database/x", "home/me/x", "../x"] {
            assert!(read_as(&grants, path).is_empty(), "{spec}: {path}");
        }
    }
}

#[test]
fn a_directory_above_or_beside_the_current_one_is_found() {
    let beside = [grant("../data", Read, false)];
    assert_eq!(read_as(&beside, "../data/x"), ["/home/me/data/x"]);
    assert_eq!(read_as(&beside, "data/x"), ["/home/me/data/x"], "as Go sends it");
    assert!(read_as(&[grant("/home/me/data", Read, false)], "data/x").is_empty());

    let both = [grant("../data", Read, false), grant("data", Read, false)];
    assert_eq!(read_as(&both, "data/x"), ["/home/me/job/data/x"]);
    assert_eq!(read_as(&both, "../data/x"), ["/home/me/data/x"]);

    let above = [grant("..", Read, false)];
    assert_eq!(read_as(&above, "x"), ["/home/me/job/x"]);
    assert_eq!(read_as(&above, "../x"), ["/home/me/x"]);
}

#[test]
fn a_linked_directory_is_found_by_both_its_paths() {
    let mut linked = grant("data", Read, false);
    linked.host = "/mnt/disk".into();
    for path in ["data/x", "home/me/job/data/x", "mnt/disk/x"] {
        assert_eq!(read_as(std::slice::from_ref(&linked), path), ["/mnt/disk/x"]);
    }
}

#[test]
fn a_named_directory_is_found_only_by_its_name() {
    let grants = [grant("data::/in/put", Read, false)];
    assert_eq!(read_as(&grants, "in/put/x"), ["/home/me/job/data/x"]);
    assert!(read_as(&grants, "data/x").is_empty() && read_as(&grants, "home/me/job/data/x").is_empty());
    assert!(leads_to_grant(&grants, "in") && !leads_to_grant(&grants, "home"));
    assert!(matches!(&mounts(&grants)[..], [mount] if mount.path == "/in/put" && mount.named && !mount.writable));
}

#[test]
fn a_malformed_grant_is_explained() {
    for (spec, why) in [("", "missing"), ("data::", "missing"), ("::/in", "missing"), ("a::../b", ".."), ("a\0", "NUL")]
    {
        let failure = FileGrant::parse(spec, Read, false, Path::new(CWD)).unwrap_err();
        assert!(failure.kind == FailureKind::Invalid && failure.message.contains(why), "{failure}");
    }
}

#[test]
fn the_innermost_grant_decides_whether_to_ask() {
    let grants = [grant(".", Write, true), grant("out", Write, false), grant("out/final", Write, true)];
    let asks = |path: &str, access| terms(&grants, &Path::new(CWD).join(path), access).unwrap().ask;
    assert!(asks("x", Write) && !asks("out/x", Write) && asks("out/final/x", Write) && !asks("x", Read));
}

#[test]
fn data_that_the_node_can_change_is_recorded_whole() {
    let mut bulk = grant(".", Read, false);
    bulk.digests_only = true;
    let grants = [bulk, grant("out", Write, false)];
    let digests_only = |path: &str| terms(&grants, &Path::new(CWD).join(path), Read).unwrap().digests_only;
    assert!(digests_only("x") && !digests_only("out/x"));
}

#[test]
fn narrowing_keeps_what_both_sides_allow() {
    let grants = [grant("data", Read, false), grant("out", Write, true), grant("/srv::/shared", Write, false)];
    let kept = |access, path| shown(&narrow(&grants, &[(access, path)]));
    assert_eq!(kept(Write, "data/2024"), ["--allow-read /home/me/job/data/2024"]);
    assert_eq!(kept(Write, "/home/me/job/out/a"), ["--ask-write /home/me/job/out/a"]);
    assert_eq!(kept(Read, "out"), ["--allow-read /home/me/job/out"]);
    assert_eq!(kept(Write, "/shared/a"), ["--allow-write /srv/a::/shared/a"]);
    assert_eq!(kept(Write, "/"), shown(&grants));
    assert!(kept(Write, "data/../../other").is_empty() && kept(Write, "/srv").is_empty());
}

#[test]
fn calls_match_across_builds_whatever_their_handles() {
    let write = |number, text: &'static str| FileCall::Write {
        file: Handle { number, path: "out/x".into(), removed: false },
        at: Position::At(0),
        data: text.into(),
        first: Some(Postponed::Replace),
    };
    assert!(write(1, "a").same_meaning(&write(2, "a")) && !write(1, "a").same_meaning(&write(1, "b")));
    assert_eq!(write(1, "a\n\x1b").describe(), r#"write out/x anew with 3 bytes: "a\n\u{1b}""#);
}

fn any_path() -> impl Strategy<Value = String> {
    let start = select(vec!["", "", "", "/", "../", "/home/me/job/"]);
    (start, vec(select(vec!["a", "a", "b", "."]), 1..4))
        .prop_map(|(start, names)| format!("{start}{}", names.join("/")))
}

fn any_access() -> impl Strategy<Value = Access> {
    select(vec![Read, Write])
}

fn any_grant() -> impl Strategy<Value = FileGrant> {
    let name = select(vec!["", "", "::/a", "::/b/a", "::/"]);
    (any_path(), name, any_access(), any::<bool>())
        .prop_map(|(path, name, access, ask)| grant(&format!("{path}{name}"), access, ask))
}

/// Each granted directory, a file in it, and its parent.
fn probes(grants: &[FileGrant]) -> Vec<PathBuf> {
    grants.iter().flat_map(|grant| ["", "x", ".."].map(|name| tidy(&grant.host.join(name)))).collect()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 2000, failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_text_gives_an_error_or_a_grant_that_can_be_stored(spec in "[a.:/ é\\x00-]{0,12}") {
        if let Ok(grant) = FileGrant::parse(&spec, Write, true, Path::new(CWD)) {
            prop_assert!(grant.host.is_absolute());
            prop_assert_eq!(value::decode::<FileGrant>(&value::encode(&grant)).unwrap(), grant.clone());
            prop_assert!(mounts(&[grant]).iter().all(|mount| mount.path.starts_with('/')));
        }
    }

    #[test]
    fn every_mount_leads_into_a_grant(grants in vec(any_grant(), 1..4)) {
        for mount in mounts(&grants) {
            let found = readings(&grants, format!("{}/x", mount.path).trim_start_matches('/'));
            prop_assert!(!found.is_empty() && found.iter().all(|host| terms(&grants, host, Read).is_some()));
        }
    }

    #[test]
    fn narrowing_never_allows_more_nor_asks_less(
        grants in vec(any_grant(), 1..5),
        keep in vec((any_access(), any_path(), select(vec!["", "", "/.."])), 0..3),
    ) {
        let keep: Vec<_> = keep.into_iter().map(|(access, path, end)| (access, path + end)).collect();
        let keep: Vec<_> = keep.iter().map(|(access, path)| (*access, path.as_str())).collect();
        let kept = narrow(&grants, &keep);
        prop_assert!(kept.iter().all(|grant| keep.iter().any(|(access, _)| grant.access <= *access)));
        for (real, access) in probes(&[&grants[..], &kept].concat()).iter().flat_map(|real| [(real, Read), (real, Write)]) {
            if let Some(after) = terms(&kept, real, access) {
                let before = terms(&grants, real, access);
                prop_assert!(before.is_some_and(|before| after.ask || !before.ask), "{access} {real:?} under {kept:#?}");
            }
        }
    }

    #[test]
    fn keeping_the_root_keeps_everything(grants in vec(any_grant(), 1..5)) {
        let kept = narrow(&grants, &[(Write, "/")]);
        for (real, access) in probes(&grants).iter().flat_map(|real| [(real, Read), (real, Write)]) {
            prop_assert_eq!(terms(&kept, real, access), terms(&grants, real, access));
        }
    }
}
