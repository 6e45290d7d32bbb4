use std::{cell::Cell, fs, path::Path, time::Duration};

use plane_graph::{Digest, Failure, NodeId, RunId, description::Description, event::Pin, seam::NodeContext};
use plane_server::config::{Config, ConfigFile, Subject};
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{self, RngSeed},
};
use serde_json::json;
use tempfile::TempDir;

fn parse(text: &str) -> Result<Config, Failure> {
    Config::parse(Path::new("config.toml"), text)
}

#[test]
fn a_mistake_names_its_line_and_its_fix() {
    for (text, expected) in [
        ("\n[Limits]", "`limits`"),
        ("[grants]\nallow_net = 'a.test'", "`allow-net`"),
        ("grants.allow-net = ['a.test',\n'a.test; onec']", "`once`"),
        ("[grants]\nallow-net = true", "must be text"),
        ("[grants]\nallow-read = 'data'", "`~/`"),
        ("[grants]\nsecret = 'KEY@a.test'", "KEY=file:PATH@a.test"),
        ("[grants]\nallow-env = 'REGION'", "NAME=VALUE"),
        ("[limits]\ncompute = '5 minuets'", "`minutes`"),
        ("[hosts.'a.test']\nconcurency = 2", "`concurrency`"),
        ("[hosts.'a.test']\nconcurrency = 0", "from 1"),
        ("[hosts.'a.test']\nrate = 10", "`10/s`"),
        ("\n[hosts.a.test]", "quotes"),
        ("\n[plugins.p.grants]\nallow-net = 'a.test'", "`digest`"),
        ("[config]\nname = \u{201c}x\u{201d}", "straight quotes"),
        ("config.a = 1\nconfig.a = 2", "duplicate"),
    ] {
        let failure = parse(text).unwrap_err();
        assert!(failure.message.starts_with("config.toml:2:"), "{text}: {failure}");
        assert!(format!("{failure:?}").contains(expected), "{text}: {failure:?}");
    }
    assert!(parse(&format!("config.a = {}", "[".repeat(100_000))).is_err());
    assert!(parse(&format!("config{} = 1", ".a".repeat(100_000))).is_err());
}

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    let text = "[config]\nname = 'x'\n\n[plugins.p.nodes.n]\nrate = '600 / Min'\n";
    let saved = parse(&format!("\u{feff}{}", text.replace('\n', " \r\n"))).unwrap();
    assert_eq!(saved.rows(), parse(text).unwrap().rows());
    assert_eq!(saved.throttles()[0].interval, Some(Duration::from_millis(100)));
}

#[test]
fn a_digest_ties_grants_to_one_build() {
    let config = parse(&format!("[plugins.p]\ndigest = '{}'\ngrants.allow-net = 'a.test'", Digest::of(b"a"))).unwrap();
    let granted = |wasm: &[u8]| {
        let (pin, description) = (&Pin { name: "p".into(), digest: Digest::of(wasm) }, &Description::default());
        config.permissions(&Subject { pin, description, source: None }, Path::new("/")).unwrap().grants.net.len()
    };
    assert_eq!((granted(b"a"), granted(b"b")), (1, 0));
}

#[test]
fn the_file_is_read_only_when_it_changes_and_a_mistake_leaves_running_nodes_alone() {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("config.toml");
    let (file, reads) = (ConfigFile::new(path.clone()), Cell::new(0));
    let refresh = || file.refresh(|_| reads.set(reads.get() + 1)).map(drop);
    let (plugin_name, node_type, config_defaults) =
        ("p".into(), "n".into(), Some(json!({ "a": { "b": 1, "c": [1] } })));
    let node = NodeContext {
        run: RunId::default(),
        node: NodeId::ROOT,
        plugin_name,
        node_type,
        config_defaults,
        in_fork: false,
        empty_stdin: false,
    };
    let values = || Vec::from_iter(file.values_for(&node).unwrap().into_iter().map(|(key, it)| format!("{key}={it}")));

    fs::write(&path, "config.a.c = [2, 3]").unwrap();
    fs::File::open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    (0..3).try_for_each(|_| refresh()).unwrap();
    assert_eq!(reads.get(), 1);
    for broken in [&b"config.a.c = "[..], b"\xff\xfec\0", &[b'\n'; 2 << 20]] {
        fs::write(&path, broken).unwrap();
        assert!(refresh().is_err());
        assert_eq!(values(), ["a.b=1", "a.c=[2,3]"]);
    }
    fs::write(&path, "config.a = 'flat'").unwrap();
    refresh().unwrap();
    assert_eq!(values(), ["a=flat"]);
}

proptest! {
    #![proptest_config(test_runner::Config {
        cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_file_is_read_or_refused_with_its_place(lines in vec((
        select(&["config", "grants", "limits", "hosts.'*'", "plugins.p", "plugins.p.nodes.n", "plugins.''", "é"][..]),
        select(&["", ".rate", ".concurrency", ".memory", ".allow-net", ".secret", ".path", ".config.''", ".config"][..]),
        select(&["1", "-1", "nan", "1e400", "'1/0s'", "'1/9999y'", "'/'", "''", "[]", "[[1]]", "{}", "2027-01-01"][..]),
    ), 0..3)) {
        let text = String::from_iter(lines.iter().map(|(table, key, value)| format!("{table}{key} = {value}\n")));
        match parse(&text) {
            Ok(config) => prop_assert!(config.rows().iter().all(|row| row.source == "default" || row.source.starts_with("config.toml:"))),
            Err(failure) => prop_assert!(failure.message.starts_with("config.toml:"), "{failure}"),
        }
    }
}
