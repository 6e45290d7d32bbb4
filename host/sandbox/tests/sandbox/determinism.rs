//! A guest learns nothing but its job and the replies.

use std::{collections::BTreeSet, fs, path::Path};

use plane_graph::{
    Digest, Time,
    call::{Call, Deadline, Reply, Sources, Wait},
    effect::{Effect, EffectReply},
    seam::Job,
};
use plane_sandbox::Origin;

use crate::support::{FakeHost, command, compile, done, job, load, run, sandbox, sandbox_with};

/// `imports.txt` is the decision on each import. Add a line for a new one only once its answer
/// cannot depend on anything but the job and the replies.
#[test]
fn every_import_has_a_decision() {
    let offered: BTreeSet<String> = (sandbox().imports().iter())
        .filter(|import| import.origin != Origin::Unreachable)
        .map(|import| {
            let interface = import.interface.split('@').next().unwrap();
            format!("{interface} {} {:?}", import.function, import.origin).to_lowercase()
        })
        .collect();
    let decided: BTreeSet<String> = include_str!("imports.txt").lines().map(String::from).collect();
    let list = |lines: BTreeSet<String>| Vec::from_iter(lines).join("\n");
    let (undecided, gone) = (list(&offered - &decided), list(&decided - &offered));
    assert!(offered == decided, "undecided:\n{undecided}\n\nno longer offered:\n{gone}\n");
}

/// The list above would not notice an import that began to ask the machine itself.
#[test]
fn no_import_asks_the_machine() {
    const WAYS_OUT: [&str; 8] = ["SystemTime", "Instant", "env::", "fs::", "net::", "rustix", "tokio", "getrandom"];
    for module in ["files", "http", "io", "node", "wasi"] {
        for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module)).unwrap() {
            let path = file.unwrap().path();
            let code = fs::read_to_string(&path).unwrap();
            assert_eq!(WAYS_OUT.iter().find(|way| code.contains(**way)), None, "{}", path.display());
        }
    }
}

#[tokio::test]
async fn randomness_is_chacha20_on_the_seed() {
    let wasm = command(
        "",
        "(drop (call $random_get (i32.const 100) (i32.const 8))) (call $print (i32.const 1) (i32.const 100) (i32.const 8))",
    );
    let draw = async |seed| run(&wasm, Job { seed, ..job() }).await.1.stdout();
    // The start of the cipher's stream for a key and nonce of zeros.
    assert_eq!(draw(Digest::default()).await, [0x76, 0xb8, 0xe0, 0xad, 0xa0, 0xf1, 0x3d, 0x90]);
    assert_ne!(draw(Digest::of(b"one")).await, draw(Digest::of(b"two")).await);
}

#[tokio::test]
async fn both_clocks_are_the_hosts_reply() {
    let wasm = command(
        "",
        "(drop (call $clock_time_get (i32.const 0) (i64.const 0) (i32.const 104)))
         (drop (call $clock_time_get (i32.const 1) (i64.const 0) (i32.const 112)))
         (call $print (i32.const 1) (i32.const 104) (i32.const 16))",
    );
    assert_eq!(run(&wasm, job()).await.1.stdout(), (FakeHost::NOW.0 * 1000).to_le_bytes().repeat(2));
}

#[tokio::test]
async fn a_nan_has_the_same_bits_on_every_processor() {
    let wasm = command(
        "",
        "(f32.store (i32.const 100) (f32.div (f32.load (i32.const 200)) (f32.load (i32.const 204))))
         (call $print (i32.const 1) (i32.const 100) (i32.const 4))",
    );
    assert_eq!(run(&wasm, job()).await.1.stdout(), 0x7fc0_0000_u32.to_le_bytes());
}

#[tokio::test]
async fn a_node_never_sees_anothers_memory() {
    // More than is kept resident, so that both ways of resetting a slot are used.
    let main = "(drop (memory.grow (i32.const 63)))
        (if (i32.ne (i32.load8_u (i32.const 0)) (global.get $first)) (then unreachable))
        (global.set $first (i32.const 255))
        (local.set $i (i32.const 8))
        (loop $next
            (if (i64.ne (i64.load (local.get $i)) (i64.const 0)) (then unreachable))
            (br_if $next (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 8))) (i32.const 0x400000))))
        (memory.fill (i32.const 0) (i32.const 255) (i32.const 0x400000))";
    let sandbox = sandbox_with(|options| options.slots = 1);
    // More plugins than the pool has memories, so that they take over each other's.
    let mut plugins = Vec::new();
    for first in 0..18 {
        let items = format!(r#"(global $first (mut i32) (i32.const {first})) (data (i32.const 0) "\{first:02x}")"#);
        plugins.push(compile(&sandbox, &command(&items, main)).await.unwrap());
    }
    for plugin in plugins.iter().chain(&plugins).flat_map(|plugin| [plugin, plugin]) {
        assert_eq!(plugin.run(job(), FakeHost::usual()).await, done("null"));
    }
}

/// Polls a timer of one second, and also standard input if `count` is 2. Prints the first event's
/// index.
fn polling(count: u32) -> Vec<u8> {
    command(
        "",
        &format!(
            "(i32.store (i32.const 1040) (i32.const 1)) (i64.store (i32.const 1048) (i64.const 1000000000))
             (i64.store (i32.const 1072) (i64.const 1)) (i32.store8 (i32.const 1080) (i32.const 1))
             (drop (call $poll_oneoff (i32.const 1024) (i32.const 2048) (i32.const {count}) (i32.const 16)))
             (call $print (i32.const 1) (i32.const 2048) (i32.const 1))"
        ),
    )
}

const DUE: Time = Time(FakeHost::NOW.0 + 1_000_000);

fn waking(found: Sources, time: Time) -> std::sync::Arc<FakeHost> {
    FakeHost::new(move |call| match call {
        Call::Wait(..) => Some(Ok(Reply::Ready(found, time))),
        Call::Finish => Some(Ok(Reply::Effect(EffectReply::Stdin("x".into())))),
        _ => None,
    })
}

#[tokio::test]
async fn a_sleep_is_one_wait() {
    let host = waking(Sources::default(), DUE);
    assert_eq!(load(&polling(1)).await.run(job(), host.clone()).await, done("null"));
    assert_eq!(host.calls()[..2], [Call::Clock, Call::Wait(Wait::Any(Sources::default()), Some(Deadline::At(DUE)))]);
    assert_eq!(host.calls().len(), 3);
}

#[tokio::test]
async fn the_reply_decides_a_race_between_an_effect_and_a_timer() {
    let effect = Sources { effect: true, ..Sources::default() };
    let race = [Call::Clock, Call::Begin(Effect::Stdin), Call::Wait(Wait::Any(effect), Some(Deadline::At(DUE)))];
    for (host, winner, ending) in
        [(waking(effect, FakeHost::NOW), 1, Call::Finish), (waking(Sources::default(), DUE), 0, Call::Abandon)]
    {
        assert_eq!(load(&polling(2)).await.run(job(), host.clone()).await, done("null"));
        assert_eq!(host.calls()[..3], race);
        assert!(host.calls().contains(&ending), "{:?}", host.calls());
        assert_eq!(host.stdout(), [winner]);
    }
}
