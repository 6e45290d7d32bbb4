//! Properties of the fold, on the logs of random workflows.

use plane_graph::{
    NodeId,
    event::{Event, Kind},
    fold::RunState,
    outline::{self, Detail, Shape},
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Case;

fn logs(seed: u64) -> Vec<Vec<Event>> {
    let machine = Case::new(seed).play(&[]).unwrap();
    machine.live(async |host| {
        let mut logs = Vec::new();
        for (run, _) in machine.disk.summaries() {
            let history = host.engine.history(run).await.unwrap();
            let mut events = Vec::new();
            for seq in 0..history.state.len {
                events.push(Event::clone(&history.log.event(seq).await.unwrap()));
            }
            logs.push(events);
        }
        logs
    })
}

#[test]
fn every_prefix_folds() {
    for events in (0..200).flat_map(logs) {
        let mut state = RunState::default();
        for event in &events {
            state.apply(event).unwrap();
            for (id, node) in (0..).map(NodeId).zip(&state.nodes) {
                assert!(node.parent.iter().chain(node.causes.iter()).all(|&earlier| earlier < id));
                assert_eq!(node.ended.is_some(), node.status.has_ended());
                assert!(node.record.is_sorted_by_key(|entry| entry.call));
                let supervisor = state.supervisor(id).map(|parent| state.node(parent));
                assert!(node.ended.is_some() || supervisor.is_none_or(|parent| parent.ended.is_none()));
            }
            assert_eq!(
                state.status().has_ended(),
                state.root().is_some() && state.nodes.iter().all(|it| it.ended.is_some())
            );
        }
    }
}

#[test]
fn a_saved_outline_says_what_the_fold_does() {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    for events in (0..100).flat_map(logs) {
        let mut state = RunState::default();
        events[..random.random_range(0..=events.len())].iter().for_each(|event| state.apply(event).unwrap());
        let part = |number| outline::part(&state, number).unwrap();
        let shape = Shape::decode(&part(outline::SHAPE_PART)).unwrap();
        assert_eq!(shape.count(), state.nodes.len());
        for (id, node) in shape.ids().zip(&state.nodes) {
            let found = (shape.name(id), shape.status(id), shape.parent(id), shape.causes(id));
            assert_eq!(found, (&*node.name, node.status, node.parent, &*node.causes));
            assert!(shape.children(node.parent).contains(&id));
            let (page, index) = outline::page_of(id);
            assert_eq!(outline::read_page(&part(page)).unwrap()[index], Detail::of(&state, id));
        }
        for _ in 0..50 {
            let mut damaged = part(outline::SHAPE_PART).to_vec();
            let at = random.random_range(0..damaged.len());
            damaged[at] = random.random();
            let Some(shape) = Shape::decode(&damaged) else { continue };
            let listed = shape.ids().flat_map(|id| [shape.causes(id), shape.children(Some(id))]).flatten();
            assert!(listed.into_iter().all(|&node| shape.sort(node) < shape.sorts().len()));
        }
    }
}

/// Drops, repeats, moves or misdirects an event, as damage or a forger might.
fn garble(events: &mut Vec<Event>, random: &mut ChaCha8Rng) {
    let [at, other] = [(); 2].map(|()| random.random_range(0..events.len()));
    match random.random_range(0..6) {
        0 => drop(events.remove(at)),
        1 => events.insert(at, events[other].clone()),
        2 => events.swap(at, other),
        3 => events[at].node = random.random_ratio(9, 10).then(|| NodeId(random.random_range(0..12))),
        4 => events[at].kind = events[other].kind.clone(),
        _ => match &mut events[at].kind {
            Kind::Attempted { call, .. }
            | Kind::Asked { call, .. }
            | Kind::Decided { call, .. }
            | Kind::Heard { call, .. }
            | Kind::Answered { call, .. } => *call = other as u64,
            _ => events[at].node = events[other].node,
        },
    }
    (0..).zip(events).for_each(|(seq, event)| event.seq = seq);
}

#[test]
fn no_event_makes_the_fold_panic() {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let (mut refused, mut tried) = (0, 0);
    for events in (0..200).flat_map(logs) {
        for _ in 0..200 {
            let mut garbled = events.clone();
            (0..random.random_range(1..4)).for_each(|_| garble(&mut garbled, &mut random));
            let mut state = RunState::default();
            match garbled.iter().try_for_each(|event| state.apply(event)) {
                Ok(()) => assert_eq!(state.summary().nodes, state.nodes.len() as u64),
                Err(_) => refused += 1,
            }
            tried += 1;
        }
    }
    assert!(refused > tried / 2, "only {refused} of {tried} garbled logs were refused");
}
