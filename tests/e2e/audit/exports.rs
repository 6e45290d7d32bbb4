use std::fs;

use plane_engine::Trust;
use plane_graph::{
    Digest,
    chain::{self, Head},
    event::{Actor, Event, Kind, Payload},
};
use plane_server::export::ExportFile;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{CUSTOMER, all_events, child_of, file_holds, order, order_args, text, with_variables, words};
use crate::support::{Response, TestHome, TestServer, full, guest, repository};

const START: usize = 14;
const END_FRAME: usize = 5 + 32;
const BATCH: u8 = 2;
pub const CHUNK: u8 = 3;
pub const PLUGIN: u8 = 4;
const SEAL: u8 = 5;

type Frame = (u8, Vec<u8>);

/// All but the last, read as `docs/log-format.md` describes them.
fn frames(file: &[u8]) -> Vec<Frame> {
    let (mut frames, mut rest) = (Vec::new(), &file[START..]);
    while let Some((&[kind, a, b, c, d], after)) = rest.split_first_chunk() {
        let (body, next) = after.split_at(u32::from_le_bytes([a, b, c, d]) as usize);
        frames.push((kind, body.to_vec()));
        rest = next;
    }
    frames.pop();
    frames
}

/// With a true hash at its end, so that only the deeper checks can object.
pub fn assemble(frames: &[Frame]) -> Vec<u8> {
    let put =
        |file: Vec<u8>, (kind, body): &Frame| [&file, &[*kind][..], &(body.len() as u32).to_le_bytes(), body].concat();
    let file = frames.iter().fold(b"plane-export\n\x01".to_vec(), put);
    let end = (6, Digest::of(&file).0.to_vec());
    put(file, &end)
}

fn batch(body: &[u8]) -> chain::Batch {
    let number = |at: usize| u64::from_le_bytes(body[at..at + 8].try_into().unwrap());
    let head = Head { len: number(8), hash: Digest(body[16..48].try_into().unwrap()) };
    chain::Batch { first: number(0), head, bytes: body[48..].to_vec().into() }
}

pub fn batch_frame(chain::Batch { first, head, bytes }: chain::Batch) -> Frame {
    (BATCH, [&first.to_le_bytes()[..], &head.len.to_le_bytes(), &head.hash.0, &bytes].concat())
}

fn exported_order(home: &TestHome) -> Vec<u8> {
    home.plane(&["export", &order(home, CUSTOMER, None), "-o", "order.plane"]).ok();
    fs::read(home.work.join("order.plane")).unwrap()
}

#[test]
fn an_export_is_read_and_replayed_in_an_empty_home() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("paid")));
    let run = order(&home, CUSTOMER, Some(&server));
    let (child, exported) = (child_of(&home, &run), home.json(&["export", "last", "-o", "order.plane"]));
    assert_eq!(exported["runs"], serde_json::json!([run, child]));
    home.plane(&["verify"]).ok();

    let other = TestHome::new();
    fs::rename(home.work.join("order.plane"), other.work.join("order")).unwrap();
    fs::remove_dir_all(home.work.join("data")).unwrap();
    for view in ["show", "why", "graph", "logs", "events", "replay"] {
        assert_eq!(
            other.plane(&[view, "order", "--json"]).ok().stdout,
            home.plane(&[view, &run, "--json"]).ok().stdout
        );
    }
    assert_eq!(other.json(&["show", "order", "--child", &child]), home.json(&["show", &child]));
    assert_eq!(other.json(&["replay", "order"])["same"], true);
    assert_eq!((server.requests().len(), other.json(&["ls"])), (1, serde_json::json!([])));

    other.plane(&["verify", "order", "--key", &text(&exported["signer"])]).ok();
    let stranger = other.plane(&["verify", "order", "--key", &text(&other.json(&["store", "head"])["key"])]);
    assert!(stranger.exits(1).stdout.contains("signed by another key"));
}

#[test]
fn the_revenue_run_replays_elsewhere_with_its_code_and_data_gone() {
    let (home, other) = (TestHome::new(), TestHome::new());
    for file in ["orders.csv", "customers.csv"] {
        home.write(&format!("data/{file}"), fs::read(repository().join("examples/revenue/data").join(file)).unwrap());
    }
    let report = home.run(&[guest("revenue"), "--data", "data", "--allow-read", "data"]);
    home.plane(&["export", "last", "-o", other.work.join("revenue.plane").to_str().unwrap()]).ok();
    drop(home);
    assert_eq!(other.plane(&["replay", "revenue.plane"]).ok().json(), report);
    assert!(other.plane(&["why", "revenue.plane"]).ok().stdout.contains("because #3 run_sql failed"));
}

#[test]
fn replaying_an_export_compiles_its_own_plugin_and_reads_no_file() {
    let (home, other) = (TestHome::new(), TestHome::new());
    home.write("data/notes.txt", "kept only as a digest");
    home.run(&[guest("shop"), "read_notes", "--allow-read-digests", "data"]);
    home.plane(&["replay", "last"]).ok();
    home.plane(&["export", "last", "-o", other.work.join("run.plane").to_str().unwrap()]).ok();
    fs::remove_file(other.path.join("cache")).unwrap();
    other.plane(&["replay", "run.plane"]).exits(1).says("the export has only the data's digest");
}

#[test]
fn any_change_to_an_export_is_caught() {
    let (home, mut random) = (TestHome::new(), StdRng::seed_from_u64(6));
    let (file, threads) = (exported_order(&home), tokio::runtime::Runtime::new().unwrap());
    let passes = |bytes: &[u8]| {
        let path = home.write("changed.plane", bytes);
        threads.block_on(ExportFile::verify(path.as_ref(), &Trust::default())).is_ok_and(|(it, _)| it.flaws.is_empty())
    };
    let whole = frames(&file);
    assert!(assemble(&whole) == file && passes(&file));
    for _ in 0..if full() { 20_000 } else { 200 } {
        let (mut changed, at, other) =
            (whole.clone(), random.random_range(0..whole.len()), random.random_range(0..whole.len()));
        let byte = random.random_range(0..whole[at].1.len());
        let change = random.random_range(0..6);
        match change {
            0 | 1 => changed[at].1[byte] ^= 1 << random.random_range(0..8),
            2 => drop(changed.remove(at)),
            3 => changed.insert(other, whole[at].clone()),
            4 => changed.swap(at, other),
            _ => changed[at].1.truncate(byte),
        }
        // Compression can spell the same events in two ways.
        let events = |frames: &[Frame]| chain::open(&batch(&frames[at].1)).ok();
        let is_harmless = changed == whole
            || (change < 2 && whole[at].0 == BATCH && byte >= 48 && events(&changed) == events(&whole));
        assert!(is_harmless || !passes(&assemble(&changed)), "change {change} to frame {at}, byte {byte}");

        let (mut raw, byte) = (file.clone(), random.random_range(0..file.len()));
        raw[byte] ^= 1 << random.random_range(0..8);
        assert!(!passes(&raw) && !passes(&file[..byte]), "byte {byte}");
    }
}

#[test]
fn a_bad_export_is_refused_with_the_place() {
    let home = TestHome::new();
    let file = exported_order(&home);
    let whole = frames(&file);
    let refused = |bytes: Vec<u8>, why: &str| {
        let found = home.plane(&["verify", &home.write("bad.plane", bytes)]).exits(1).stdout;
        assert!(found.contains(why), "no `{why}` in {found}");
        home.plane(&["replay", "bad.plane"]).exits(1).says("does not verify");
    };
    let changed = |change: &dyn Fn(&mut Vec<Frame>)| {
        let mut frames = whole.clone();
        change(&mut frames);
        assemble(&frames)
    };
    let first = |kind| whole.iter().position(|frame| frame.0 == kind).unwrap();
    refused(file[..START + 15 + 60].to_vec(), "event 0: at byte 29, the file is cut short");
    refused([&file[..], b"\n"].concat(), "bytes follow");
    refused(changed(&|frames| frames[first(PLUGIN)].1[100] ^= 1), "event 2: its plugin `shop` does not match");
    refused(changed(&|frames| drop(frames.remove(first(CHUNK)))), "is missing");
    let stray = (CHUNK, [&[0; 32][..], b"smuggled"].concat());
    refused(changed(&|frames| frames.insert(first(CHUNK), stray.clone())), "no event names the chunk");

    let last = batch(&whole[first(CHUNK) - 1].1).head;
    let with_event = |value| {
        let event = Event {
            seq: last.len,
            node: None,
            time: Default::default(),
            actor: Actor::Host,
            kind: Kind::Cleared,
            value,
        };
        changed(&|frames| frames.insert(first(CHUNK), batch_frame(chain::seal(last, [&event]).batch)))
    };
    refused(with_event(Payload::None), &format!("event {}: it was added after the export", last.len));
    let tree = chain::Tree { root: Digest::default(), depth: 5 };
    refused(with_event(Payload::Chunked { len: 1 << 40, tree }), "expands past the limit");
    let swollen = chain::Batch { first: last.len, head: Head { len: 1 << 40, ..last }, bytes: vec![1, 0, 0].into() };
    refused(changed(&|frames| frames.insert(first(CHUNK), batch_frame(swollen.clone()))), "expand past the limit");

    home.plane(&["verify", &home.write("notes.txt", "plain text")]).exits(1).says("is not an export");
    home.plane(&["show", &home.write("new.plane", "plane-export\n\x02")]).exits(1).says("upgrade plane");
    home.plane(&["show", "missing.plane"]).exits(1).says("cannot read");
    home.plane(&["export", "last"]).exits(2).says("-o FILE");
    home.plane(&["export", "last", "-o", home.path.join("plane.db").to_str().unwrap()])
        .exits(1)
        .says("inside plane's home");
}

#[test]
fn an_export_has_limits_on_its_frames_and_its_seals() {
    let home = TestHome::new();
    let file = exported_order(&home);
    let mut sealed = file[..file.len() - END_FRAME].to_vec();
    sealed.extend([SEAL, 0, 0, 0, 0].repeat(1001));
    let announced = [&file[..START + 1], &((512_u32 << 20) + 1).to_le_bytes()].concat();
    for (bytes, why) in [(sealed, "more than 1,000 seals"), (announced, "limit of 512 MiB")] {
        let found = home.plane(&["verify", &home.write("bad.plane", bytes)]).exits(1);
        assert!(found.stdout.contains(why) || found.stderr.contains(why), "no `{why}` in {found:?}");
    }
}

#[test]
fn a_secret_that_a_server_echoes_is_in_no_export_or_span() {
    const SECRET: &str = "sk-4f9d2c7e81b35a60";
    let echo = |request: &crate::support::Request| Response::new(401, request.header("authorization").unwrap());
    let (home, server) = (TestHome::new(), TestServer::start(echo));
    let collector = TestServer::start(|_| Response::ok(""));
    let (args, binding) = (order_args(&home, CUSTOMER, Some(&server)), format!("TOKEN@{}", server.host()));
    let variables = [("TOKEN", SECRET), ("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url(""))];
    with_variables(&home, &variables, &[&["run"], &words(&args, &["--secret", &binding])[..]].concat()).exits(1);
    assert!(server.requests()[0].header("authorization").unwrap().contains(SECRET));

    for format in ["plane", "otlp", "otlp-proto"] {
        home.plane(&["export", "last", "--format", format, "-o", format]).ok();
        assert!(file_holds(&home.work.join(format), "charge") && !file_holds(&home.work.join(format), SECRET));
    }
    let events = all_events(&home, &["./plane"]);
    assert!(events.contains("Bearer plane-") && !events.contains(SECRET));
    let sent = || String::from_iter(collector.requests().iter().map(|request| request.text()));
    crate::support::wait_until("the request's span", || sent().contains("401"));
    assert!(!sent().contains(SECRET));
}
