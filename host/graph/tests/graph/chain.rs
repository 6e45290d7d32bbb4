//! The stored form of a batch.

use std::collections::HashMap;

use bytes::Bytes;
use data_encoding::HEXLOWER;
use plane_graph::{
    Digest, Json, NodeId, Time,
    call::Wait,
    chain::{Batch, Head, Tree, erase, open, seal, verify},
    event::{Actor, Answer, Birth, Ending, Event, Kind, Origin, Payload},
    step::StepBody,
};
use proptest::{
    collection::vec,
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed},
};

/// The events of `steps` calls in a row, each of which adds one to a number.
fn chain(steps: u32) -> Vec<Event> {
    let mut events = Vec::new();
    for step in 1..=steps {
        let (child, call) = (NodeId(step), events.len() as u64 + 1);
        let (origin, causes) = (Origin::Child(NodeId::ROOT), Box::default());
        let birth = Birth { origin, plugin: 0, name: "add".into(), causes, narrows: false, options: None };
        let input = StepBody { input: Json((step - 1).to_string()), label: None, grants: None };
        let join = Wait::Join { nodes: [child].into(), need: 1 };
        for (node, actor, kind, value) in [
            (child, Actor::Plugin, Kind::Spawned(birth.into()), Payload::of(&input)),
            (NodeId::ROOT, Actor::Plugin, Kind::Waited { wait: join, deadline: None }, Payload::None),
            (child, Actor::Host, Kind::Began, Payload::None),
            (child, Actor::Plugin, Kind::Ended(Ending::Done), Payload::of(&Json(step.to_string()))),
            (NodeId::ROOT, Actor::Host, Kind::Answered { call, answer: Answer::Joined([child].into()) }, Payload::None),
        ] {
            let seq = events.len() as u64;
            let time = Time(1_800_000_000_000_000 + seq * 20 + seq * seq % 19);
            events.push(Event { seq, node: Some(node), time, actor, kind, value });
        }
    }
    events
}

fn carrying(values: impl IntoIterator<Item = Vec<u8>>) -> Vec<Event> {
    let event = |(seq, value): (u64, Vec<u8>)| {
        let value = Payload::Bytes(value.into());
        Event { seq, node: None, time: Time(seq), actor: Actor::Host, kind: Kind::Cleared, value }
    };
    (0..).zip(values).map(event).collect()
}

fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

fn assemble(value: &Payload, chunks: &HashMap<Digest, Bytes>) -> Vec<u8> {
    let fetch = |level: &[Digest]| level.iter().map(|digest| chunks[digest].clone()).collect::<Vec<_>>();
    match value {
        Payload::Bytes(bytes) => bytes.to_vec(),
        Payload::Chunked { len, tree } => {
            let descend = |level: Vec<Digest>, _| {
                let mut below = Vec::new();
                Tree::list(&fetch(&level), *len, &mut below).unwrap();
                below
            };
            fetch(&(0..tree.depth).fold(vec![tree.root], descend)).concat()
        }
        other => panic!("{other:?} has no bytes"),
    }
}

fn events_of(verified: Vec<(Event, Digest)>) -> Vec<Event> {
    verified.into_iter().map(|(event, _)| event).collect()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn events_come_back_however_they_are_batched(steps in 1..8u32, size in 1..12usize, times in vec(any::<u64>(), 40)) {
        let mut events = chain(steps);
        events.iter_mut().zip(times).for_each(|(event, time)| event.time = Time(time));
        let mut head = Head::default();
        for events in events.chunks(size) {
            let batch = seal(head, events).batch;
            prop_assert_eq!(open(&batch).unwrap(), events);
            let verified = verify(head, &batch).unwrap();
            prop_assert_eq!(verified.last().unwrap().1, batch.head.hash);
            prop_assert_eq!(events_of(verified), events);
            head = batch.head;
        }
    }

    #[test]
    fn values_of_any_size_come_back(shapes in vec((0..3u64, 0..150_000usize, any::<Index>()), 1..5)) {
        let values = shapes.into_iter().map(|(seed, len, edit)| {
            let mut value = if seed == 0 { vec![0; len] } else { noise(seed, len) };
            value.insert(edit.index(len + 1), 7);
            value
        });
        let values: Vec<_> = values.collect();
        let sealed = seal(Head::default(), &carrying(values.clone()));
        prop_assert!(sealed.chunks.iter().all(|(digest, chunk)| *digest == Digest::of(chunk)));
        let chunks: HashMap<_, _> = sealed.chunks.iter().cloned().collect();
        prop_assert_eq!(chunks.len(), sealed.chunks.len());
        for ((event, _), value) in verify(Head::default(), &sealed.batch).unwrap().iter().zip(values) {
            prop_assert!(assemble(&event.value, &chunks) == value);
        }
    }

    #[test]
    fn hostile_bytes_never_panic(text in vec(0..6u8, 0..80), noise in vec(any::<u8>(), 0..80), len in any::<u64>()) {
        let packed = lz4_flex::block::compress(&text);
        let framed = [&[1, text.len() as u8, packed.len() as u8], &packed[..], &noise].concat();
        let boasting = [&[1, 0xcf][..], &len.to_be_bytes(), &[packed.len() as u8], &packed].concat();
        for bytes in [framed, boasting, noise] {
            let batch = Batch { first: 0, head: Head { len, hash: Digest::default() }, bytes: bytes.into() };
            prop_assert!(open(&batch).is_err() && verify(Head::default(), &batch).is_err());
        }
    }
}

#[test]
fn any_change_is_caught() {
    let mut events = chain(2);
    events[3].value = Payload::Bytes(noise(1, 30_000).into());
    let batch = erase(&seal(Head::default(), &events).batch, &[5]).unwrap();
    let whole = verify(Head::default(), &batch).unwrap();
    let check = |changed: Batch| verify(Head::default(), &changed);
    for position in 0..batch.bytes.len() {
        assert!(check(Batch { bytes: batch.bytes.slice(..position), ..batch }).is_err());
        for bit in 0..8 {
            let mut bytes = batch.bytes.to_vec();
            bytes[position] ^= 1 << bit;
            // LZ4 has more than one way to write the same text.
            if let Ok(verified) = check(Batch { bytes: bytes.into(), ..batch }) {
                assert_eq!(verified, whole);
            }
        }
    }
    assert!(check(Batch { bytes: [&batch.bytes[..], &[0]].concat().into(), ..batch.clone() }).is_err());
    assert!(check(Batch { head: Head { len: 9, hash: whole[8].1 }, ..batch.clone() }).is_err());
    assert!(check(Batch { head: Head { hash: Digest::default(), ..batch.head }, ..batch.clone() }).is_err());
    assert!(check(Batch { first: 1, ..batch.clone() }).is_err());
    assert!(verify(Head { len: 0, hash: Digest::of(b"another log") }, &batch).is_err());
}

#[test]
fn damage_is_pinned_to_its_event() {
    let mut events = chain(20);
    events[63].value = Payload::Bytes(Bytes::from_static(b"pay 170 to Zq"));
    let batch = seal(Head::default(), &events).batch;
    let mut bytes = batch.bytes.to_vec();
    let amount = bytes.windows(5).position(|window| window == b"170 t").unwrap();
    bytes[amount] = b'9';
    let damage = verify(Head::default(), &Batch { bytes: bytes.into(), ..batch }).unwrap_err();
    // One time in 65,536 an event's short check misses, and the next event's finds it.
    assert!(matches!(damage.seq, 63 | 64), "{damage}");
}

#[test]
fn an_erased_value_leaves_the_chain_whole() {
    let events = carrying([b"kept".to_vec(), b"a home address".to_vec(), noise(1, 50_000)]);
    let batch = seal(Head::default(), &events).batch;
    let erased = erase(&batch, &[1, 2]).unwrap();
    let (before, after) = (verify(Head::default(), &batch).unwrap(), verify(Head::default(), &erased).unwrap());
    assert!(before.iter().zip(&after).all(|(before, after)| before.1 == after.1));
    let values: Vec<_> = events_of(after).into_iter().map(|event| event.value).collect();
    assert_eq!(values, [events[0].value.clone(), Payload::Erased { len: 14 }, Payload::Erased { len: 50_000 }]);

    let holds = |batch: &Batch, part: &[u8]| batch.bytes.windows(part.len()).any(|window| window == part);
    let last_salt = &batch.bytes[batch.bytes.len() - 16..];
    assert!(holds(&batch, b"address") && !holds(&erased, b"address") && !holds(&erased, last_salt));
}

#[test]
fn equal_values_have_unequal_digests() {
    let events = carrying([b"yes".to_vec()]);
    assert_ne!(seal(Head::default(), &events).batch.head, seal(Head::default(), &events).batch.head);
}

#[test]
fn a_step_takes_under_150_bytes() {
    let size = seal(Head::default(), &chain(1000)).batch.bytes.len();
    println!("{} bytes a step", size / 1000);
    assert!(size < 150_000);
}

#[test]
fn a_growing_history_takes_linear_space() {
    let history = noise(1, 8_000_000);
    let chunks = |len: usize| seal(Head::default(), &carrying([history[..len].to_vec()])).chunks;
    // What one more turn adds does not depend on how long the history is.
    for len in [80_000, 800_000, 7_900_000] {
        let stored: HashMap<_, _> = chunks(len).into_iter().collect();
        let added = chunks(len + 500).into_iter().filter(|(digest, _)| !stored.contains_key(digest));
        let added: usize = added.map(|(_, chunk)| chunk.len()).sum();
        assert!(added < 20_000, "a turn after {len} bytes adds {added}");
    }
}

/// These bytes are in users' stores. If this test fails, the change must be undone.
#[test]
fn the_encoding_stays_as_it_is() {
    const BATCH: &str = "\
        01cd0152ccf1f429cf0006651728988000239301a6706c7567696e81a7737061776e65649681a56368696c640000a361646490c2c001\
        0593a130c0c0151d93002c00f617a67761697465649281a46a6f696e92910101c000170d9301a4686f7374a5626567616e0019155c00\
        f125a5656e646564a4646f6e6502cd753001629a5ebdd78d61f5c03c6f69e29f61e5552b78c18571c9c15a1b185e13da2a251b1d9300\
        4c00ff0c81a8616e737765726564920181a66a6f696e65649101000a239302b8000e3f03051fb30008810201c0000e0d9302670003b3\
        00261015570007b3005f0102a13212920000c00681a66a6f696e6564910200500a012d6a0cf0f8d6f37729c68f854c83558698d2e323\
        bd86e5f9f9055d85e2e04f76b58e5c7103223f3a4dd9d82ab0950bf82a204611e8c5b0c7dccec555122c7abb5a2d9b0e48d55cfa0628\
        988fe830d307bedfeb7b5dfd8ee81bd57767feaf0216e4";
    const HASH: &str = "16e48bff5a7cd631bcdb649f31aa268ab753a61244043224e7a4599f8d438aa3";
    let mut events = chain(2);
    events[3].value = Payload::Bytes(noise(1, 30_000).into());
    let fresh = erase(&seal(Head::default(), &events).batch, &[5]).unwrap();
    let head = Head { len: 10, hash: HASH.parse().unwrap() };
    let stored = Batch { first: 0, head, bytes: HEXLOWER.decode(BATCH.as_bytes()).unwrap().into() };
    assert_eq!(events_of(verify(Head::default(), &stored).unwrap()), open(&fresh).unwrap());
}
