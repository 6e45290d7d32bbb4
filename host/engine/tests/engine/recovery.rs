//! Crashes, doubts and a failing disk.

use plane_engine::{Resolution, Until};
use plane_graph::{FailureKind, event::PendingKind, fold::RunStatus};
use serde_json::{Value, json};

use crate::rig::{Behaviour, Ctx, Guests, HOUR, Machine, pause, step};

fn payer() -> Guests {
    Guests::default().node("pay", |ctx, _| async move { ctx.send("POST", "pay").await })
}

#[test]
fn a_post_that_a_crash_cuts_short_waits_in_doubt() {
    let resolutions = [
        (Resolution::Happened(Some("mine".into())), Ok(json!("mine")), 1),
        (Resolution::Happened(None), Ok(json!("")), 1),
        (Resolution::Again, Ok(json!("receipt 0")), 2),
        (Resolution::Fail, Err(FailureKind::Error), 1),
    ];
    for (resolution, outcome, requests) in resolutions {
        let machine = Machine::new(payer());
        machine.server.plan("pay", [Behaviour::Hang]);
        let run = machine.live(async |host| (host.start("pay", Value::Null).await, pause(50).await).0);
        for _ in 0..2 {
            let pending = machine.live(async |host| host.awaited(run).await);
            assert_eq!((pending[0].1, pending[0].2.as_str()), (PendingKind::InDoubt, "POST pay"));
            assert_eq!(machine.server.paths(), ["pay"]);
        }
        machine.live(async |host| {
            host.engine.decide(host.awaited(run).await[0].0, &resolution, "ada").await.unwrap();
            assert_eq!(host.result(run).await.map_err(|failure| failure.kind), outcome);
            host.assert_replays(run).await;
        });
        assert_eq!(machine.server.paths().len(), requests);
    }
}

#[test]
fn an_idempotency_key_is_trusted_only_while_it_lasts() {
    let guests = Guests::default().node("pay", |ctx, _| async move {
        let headers = [("idempotency-key", "k"), ("plane-effect", "idempotent; keys-last=2h")];
        Ctx::body(ctx.ask_host(ctx.http("POST", "pay", &headers).await?).await?)
    });
    for (downtime, status, requests) in [(HOUR, RunStatus::Done, 2), (3 * HOUR, RunStatus::Waiting, 1)] {
        let machine = Machine::new(guests.clone());
        machine.server.plan("pay", [Behaviour::Hang]);
        let run = machine.live(async |host| (host.start("pay", Value::Null).await, pause(50).await).0);
        machine.stay_off(downtime);
        let outcome = machine.live(async |host| host.engine.outcome(run, Until::NeedsPerson).await.unwrap());
        assert_eq!(outcome.status, status);
        let applied = machine.server.applied();
        assert_eq!(applied.len(), requests);
        assert_eq!(applied.first(), applied.last());
    }
}

#[test]
fn branches_keep_their_order_and_results_through_a_crash() {
    let guests = Guests::default()
        .node("nap", |ctx, hours| async move { ctx.sleep(HOUR * hours.as_u64().unwrap() as u32).await.map(|()| hours) })
        .node("both", |ctx, _| async move {
            let names =
                [(ctx.spawn(step("nap", json!(2))).await?, "slow"), (ctx.spawn(step("nap", json!(1))).await?, "quick")];
            let mut order = Vec::new();
            while let Some(node) = ctx.next_ended().await? {
                let name = names.iter().find(|(named, _)| *named == node).unwrap().1;
                order.push(json!([name, ctx.join(&[node], 1).await?.remove(0).1?]));
            }
            Ok(order.into())
        });
    let machine = Machine::new(guests);
    let run = machine.live(async |host| (host.start("both", Value::Null).await, pause(90 * 60_000).await).0);
    assert_eq!(machine.live(async |host| host.result(run).await), Ok(json!([["quick", 1], ["slow", 2]])));
}

#[test]
fn a_full_disk_holds_effects_back_until_there_is_room() {
    let guests = payer().node("later", |ctx, _| async move {
        ctx.sleep(HOUR).await?;
        ctx.call(step("pay", Value::Null)).await
    });
    let machine = Machine::new(guests);
    machine.live(async |host| {
        let run = host.start("later", Value::Null).await;
        pause(100).await;
        machine.disk.set_full(true);
        let refused = host.engine.start(host.new_run("pay", Value::Null).await).await.unwrap_err();
        assert!(refused.message.contains("full"), "{refused}");
        assert!(host.engine.outcome(run, Until::Ended).await.unwrap_err().message.contains("full"));
        pause(60_000).await;
        assert!(machine.server.paths().is_empty());

        machine.disk.set_full(false);
        pause(60_000).await;
        assert_eq!(host.result(run).await, Ok(json!("receipt 0")));
    });
    assert_eq!(machine.server.paths(), ["pay"]);
    assert_eq!(machine.disk.summaries().len(), 1);
}

#[test]
fn a_planned_stop_leaves_nothing_in_doubt() {
    let guests = Guests::default().node("pay", |ctx, _| async move {
        for number in 0..20 {
            ctx.send("POST", &format!("pay/{number}")).await?;
        }
        Ok(Value::Null)
    });
    for stop_after in 1..12 {
        let machine = Machine::new(guests.clone());
        let run = machine.live(async |host| {
            let run = host.start("pay", Value::Null).await;
            pause(stop_after).await;
            host.engine.shut_down(HOUR).await;
            run
        });
        assert!(machine.server.paths().len() < 20);
        let outcome = machine.live(async |host| host.engine.outcome(run, Until::NeedsPerson).await.unwrap());
        assert_eq!((outcome.status, machine.server.paths().len()), (RunStatus::Done, 20));
    }
}

#[test]
fn one_key_gives_one_run() {
    let machine = Machine::new(payer());
    let start = |input: Value| {
        machine.live(async |host| {
            let new = plane_engine::NewRun { key: Some("invoice 7".into()), ..host.new_run("pay", input).await };
            let (first, second) = tokio::join!(host.engine.run(new.clone(), Until::Ended), host.engine.start(new));
            Ok::<_, plane_graph::Failure>([first?.0, second?])
        })
    };
    let starts = [start(json!(1)).unwrap(), start(json!(1)).unwrap()].concat();
    assert_eq!(starts.iter().filter(|started| started.created).count(), 1);
    assert!(starts.iter().all(|started| started.run == starts[0].run));
    assert!(start(json!(2)).unwrap_err().message.contains("another node or input"));
    assert_eq!(machine.server.paths(), ["pay"]);
}

#[test]
fn a_start_that_is_wrongly_taken_for_unseen_still_gives_one_run() {
    let machine = Machine::new(payer());
    let start = || {
        machine.live(async |host| {
            let id = Some(plane_graph::RunId([1; 10]));
            let new = plane_engine::NewRun { id, ..host.new_run("pay", Value::Null).await };
            let (started, outcome) = host.engine.run_unseen(new, Until::Ended).await.unwrap();
            (started.created, outcome.status)
        })
    };
    assert_eq!([start(), start()], [(true, RunStatus::Done), (false, RunStatus::Done)]);
    assert_eq!(machine.server.paths(), ["pay"]);
}

#[test]
fn replay_reports_a_guest_that_does_not_follow_its_record() {
    use std::sync::atomic::{AtomicU64, Ordering};
    static LIVES: AtomicU64 = AtomicU64::new(0);
    let guests = Guests::default()
        .node("other-result", |_, _| async { Ok(LIVES.fetch_add(1, Ordering::Relaxed).into()) })
        .node("other-call", |ctx, _| async move {
            ctx.send("POST", &format!("pay/{}", LIVES.fetch_add(1, Ordering::Relaxed))).await
        });
    let machine = Machine::new(guests);
    for (node, expected) in [("other-result", "ends differently"), ("other-call", "departs from its record")] {
        machine.live(async |host| {
            let run = host.start(node, Value::Null).await;
            host.result(run).await.unwrap();
            let differences = host.engine.replay(run).await.unwrap().differences;
            assert!(differences[0].what.contains(expected), "{differences:?}");
        });
    }
    assert_eq!(machine.server.paths().len(), 1);
}
