//! The fold's count of what models use, and amounts of money.

use plane_graph::{
    Digest, NodeId, Time,
    event::{Actor, Birth, Event, Kind, Origin, Payload, Pin},
    fold::RunState,
    model::Usage,
    usage::{Charge, Consumed, Money, Reading, Reservation},
};
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

fn apply(state: &mut RunState, kind: Kind) -> bool {
    let (seq, node) = (state.len, Some(NodeId::ROOT));
    state.apply(&Event { seq, node, time: Time(0), actor: Actor::Host, kind, value: Payload::None }).is_ok()
}

fn started() -> RunState {
    let (mut state, name, causes) = (RunState::default(), "node".into(), Box::default());
    let birth = Birth { origin: Origin::Root, plugin: 0, name, causes, narrows: false, options: None };
    let pin = Pin { name: "plugin".into(), digest: Digest::default() };
    for kind in [Kind::Started(Box::default()), Kind::Pinned(pin.into()), Kind::Spawned(birth.into())] {
        assert!(apply(&mut state, kind));
    }
    state
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn each_attempt_counts_once_in_whatever_order_they_end(
        steps in prop::collection::vec((0..5_u8, 0..1000_u64, any::<Index>()), 0..60),
    ) {
        let (mut state, mut open) = (started(), Vec::new());
        let (mut known, mut known_tokens, mut unknown, mut charged) = (0, 0, 0, 0);
        for (choice, tokens, which) in steps {
            let charge = Charge { tokens, cost: Money(tokens) };
            if choice < 2 || open.is_empty() {
                open.push((state.len, tokens));
                let reservation = Reservation { call: 0, model: format!("model {choice}").into(), charge };
                prop_assert!(apply(&mut state, Kind::Reserved(reservation.into())));
            } else {
                let usage = Usage { input_tokens: tokens, ..Usage::default() };
                let usage = [Consumed::Nothing, Consumed::Unknown, Consumed::Known(usage)][usize::from(choice - 2)];
                let reading = Reading { reserved: open.swap_remove(which.index(open.len())).0, usage, cost: None, charge };
                prop_assert!(apply(&mut state, Kind::Used(reading.clone().into())));
                prop_assert!(!apply(&mut state.clone(), Kind::Used(reading.into())), "it is read twice");
                (known, known_tokens) = if choice == 4 { (known + 1, known_tokens + tokens) } else { (known, known_tokens) };
                (unknown, charged) = (unknown + u64::from(choice == 3), charged + tokens);
            }
            let (total, unknown) = (state.spending.total, unknown + open.len() as u64);
            prop_assert_eq!((total.calls, total.unknown_calls, total.input_tokens), (known + unknown, unknown, known_tokens));
            prop_assert_eq!(state.outlays().iter().map(|outlay| outlay.spend.calls).sum::<u64>(), total.calls);
            prop_assert_eq!(state.accounts[0].models.tokens, charged + open.iter().map(|it| it.1).sum::<u64>());
        }
    }

    #[test]
    fn an_amount_is_read_back_as_it_is_shown(amount in 0..1_000_000 * Money::UNIT) {
        prop_assert_eq!(Money(amount).to_string().parse(), Ok(Money(amount)));
    }
}
