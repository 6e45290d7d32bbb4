//! Exports that a stranger has made up and signed, in every view.

use std::{collections::BTreeMap, fs};

use plane_engine::Log;
use plane_fuzz::{Shape, Tree, fuzz};
use plane_graph::{
    Digest, FailureKind, NodeId, RunId, Time,
    chain::{self, Head},
    event::{Actor, Event, Kind, Payload},
    key::Key,
    seal::{Act, Seal, Tip},
    value::{decode, encode},
};
use plane_server::{
    Client, ClientError, Home, Launch,
    api::{Replay, Request},
    export::ExportFile,
    otlp::{Encoding, Spans},
    views::{Diff, Events, Graph, Logs, Show, Subject, Why},
    web::ExportPage,
};

use super::{
    approve_next,
    exports::{CHUNK, PLUGIN, assemble, batch_frame},
    list, text,
};
use crate::support::{Response, TestHome, TestServer, chat, guest};

const RUN: u8 = 1;
const SEAL: u8 = 5;

/// An export's runs, with each value decoded, so that edits reach inside it.
type Runs = Vec<(RunId, Vec<(Option<NodeId>, Time, Actor, Kind, Value)>)>;

#[derive(serde::Serialize, serde::Deserialize)]
enum Value {
    None,
    Kept(Tree),
    Erased(u64),
}

async fn last_run(home: &TestHome) -> Vec<u8> {
    let exported = home.json(&["export", "last", "-o", "true.plane"]);
    let (export, mut runs) = (ExportFile::open(&home.work.join("true.plane")).await.unwrap(), Runs::new());
    for run in list(&exported["runs"]).iter().map(|run| text(run).parse().unwrap()) {
        let (log, mut events) = (Log::new(export.clone(), run), Vec::new());
        let mut walk = log.walk();
        while let Some((event, _)) = walk.next().await.unwrap() {
            let value = match event.value {
                Payload::None => Value::None,
                Payload::Erased { len } => Value::Erased(len),
                _ => Value::Kept(log.value_of(&event).await.unwrap()),
            };
            events.push((event.node, event.time, event.actor, event.kind, value));
        }
        runs.push((run, events));
    }
    encode(&runs).into()
}

/// With times and sizes that nothing can be added to.
fn at_the_limits(seed: &[u8]) -> Vec<u8> {
    let mut runs: Runs = decode(seed).unwrap();
    for (_, time, .., value) in runs.iter_mut().flat_map(|(_, events)| events) {
        *time = Time(u64::MAX);
        if let Value::Erased(len) = value {
            *len = u64::MAX;
        }
    }
    encode(&runs).into()
}

/// Runs that between them hold most kinds of event.
async fn seeds(home: &TestHome) -> Vec<Vec<u8>> {
    let (server, model) = (TestServer::start(|_| Response::ok("paid")), chat::server(|_| chat::says("Hello")));
    home.configure(&chat::alias("default", &model));
    home.write("data/notes.txt", "A note");
    let (url, host, mut seeds) = (server.url("/pay"), server.host(), Vec::new());
    let order =
        ["order", "--customer", "Ann", "--confirm", "--allow-read", "data", "--url", &url, "--allow-net", &host];
    let run = home.detach(&[&[guest("shop")], &order[..]].concat());
    home.wait_for_pending(1);
    seeds.push(last_run(home).await);
    approve_next(home);
    home.wait_for_status(&run, "done");
    seeds.push(last_run(home).await);
    home.plane(&["fork", &run, "--at", "find_discount", "--no-wait"]).exits(3);
    seeds.push(last_run(home).await);
    home.run(&[guest("shop"), "order", "--customer", "Evelyn", "--url", &url, "--allow-net", &host]);
    home.plane(&["store", "erase", "last", "--containing", "Evelyn"]).ok();
    seeds.push(last_run(home).await);
    seeds.extend([at_the_limits(&seeds[1]), at_the_limits(&seeds[3])]);
    home.plane(&["run", guest("conformance"), "prompt", "--text", "Hi"]).exits(1);
    home.plane(&["retry", "last", "--allow-model", "default"]).ok();
    seeds.push(last_run(home).await);
    for node in [&["countdown", "--n", "2"][..], &["time_out"], &["cancel_child"], &["name_a_cause"]] {
        home.run(&[&[guest("conformance")], node].concat());
        seeds.push(last_run(home).await);
    }
    seeds
}

fn forge(runs: Runs, plugins: &BTreeMap<Digest, Vec<u8>>) -> Vec<u8> {
    let (mut frames, mut heads, mut chunks, mut pinned) = (Vec::new(), Vec::new(), BTreeMap::new(), BTreeMap::new());
    for (run, events) in runs {
        let events = Vec::from_iter((0..).zip(events).map(|(seq, (node, time, actor, kind, value))| {
            if let Kind::Pinned(pin) = &kind {
                pinned.extend(plugins.get_key_value(&pin.digest));
            }
            let value = match value {
                Value::None => Payload::None,
                Value::Kept(tree) => Payload::of(&tree),
                Value::Erased(len) => Payload::Erased { len },
            };
            Event { seq, node, time, actor, kind, value }
        }));
        let sealed = chain::seal(Head::default(), &events);
        heads.push((run, sealed.batch.head));
        frames.extend([(RUN, run.0.to_vec()), batch_frame(sealed.batch)]);
        chunks.extend(sealed.chunks);
    }
    frames.extend(chunks.iter().map(|(digest, chunk)| (CHUNK, [&digest.0[..], &chunk[..]].concat())));
    frames.extend(pinned.iter().map(|(digest, wasm)| (PLUGIN, [&digest.0[..], &wasm[..]].concat())));
    let (key, act) = (Key::from_seed(&[7; 32]), Act::Exported("a stranger".into()));
    let seal = Seal { after: Tip::default(), time: Time(0), position: 0, act, runs: heads, signer: key.public() };
    frames.push((SEAL, seal.sign(&key).into()));
    assemble(&frames)
}

/// The view may fail, as long as the runtime says why.
async fn ask<R: Request>(client: &Client, request: R) {
    match client.call(&request).await {
        Ok(_) => {}
        Err(ClientError::Failed(failure)) if failure.kind != FailureKind::Panic => {}
        Err(error) => panic!("{}: {error}", R::NAME),
    }
}

#[test]
fn no_export_that_verifies_breaks_a_view_or_a_replay() {
    let (home, thread) = (TestHome::new(), tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());
    let seeds = thread.block_on(seeds(&home));
    let plugins = ["shop", "conformance"].map(|name| fs::read(guest(name)).unwrap());
    let plugins = BTreeMap::from(plugins.map(|wasm| (Digest::of(&wasm), wasm)));
    let client = Client::new(Home::open(&home.path).unwrap(), home.program.clone(), Launch::Never);
    let subject = |name| Subject::Exported { file: home.work.join(name), run: None };
    let run = || subject("forged.plane");
    fuzz("exports", 40, Shape::MessagePack, &seeds, |input| {
        let Ok(runs) = decode(input) else { return false };
        let file = home.write("forged.plane", forge(runs, &plugins));
        if thread.block_on(ExportFile::open(file.as_ref())).is_err() {
            return false;
        }
        let log_start = fs::read(client.home().log()).unwrap().len();
        thread.block_on(async {
            ask(&client, Show { run: run(), complete: true }).await;
            ask(&client, Show { run: run(), complete: false }).await;
            ask(&client, Events { run: run(), node: None, from: 0, complete: true }).await;
            ask(&client, Logs { run: run(), node: None }).await;
            ask(&client, Why { run: run(), node: None, event: None }).await;
            ask(&client, Why { run: run(), node: None, event: Some(input.len() as u64 % 30) }).await;
            ask(&client, Graph { run: run(), fold_above: Some(3) }).await;
            ask(&client, Diff { runs: [run(), subject("true.plane")], most: 10 }).await;
            ask(&client, Diff { runs: [run(), run()], most: 10 }).await;
            ask(&client, Spans { run: run(), encoding: Encoding::Json }).await;
            ask(&client, ExportPage { run: run() }).await;
            ask(&client, Replay { run: run(), with: Vec::new() }).await;
        });
        // A process for each view would take most of the time.
        let views = [&["show"][..], &["why"], &["events"], &["events", "--json"], &["graph", "--format", "svg"]];
        let view = views[usize::from(Digest::of(input).0[0]) % views.len()];
        let said = home.plane(&[view, &[&*file]].concat()).stderr;
        let logged = String::from_utf8_lossy(&fs::read(client.home().log()).unwrap()[log_start..]).into_owned();
        assert!(!said.contains("panicked") && !logged.contains("panicked"), "{said}{logged}");
        true
    });
}
