//! Cancelling, timeouts, races and what a parent owes its children.

use std::time::Duration;

use plane_engine::{Cancelled, NewRun, Resolution};
use plane_graph::{
    Failure, FailureKind,
    event::PendingKind,
    fold::{NodeStatus, RunStatus},
};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::rig::{Behaviour, Ended, Guests, HOUR, Machine, pause, step};

/// `timed` takes `[milliseconds, succeeds]`, and `join` takes `[need, [each member's input]]`.
fn joins() -> Guests {
    Guests::default()
        .node("timed", |ctx, input| async move {
            ctx.sleep(Duration::from_millis(input[0].as_u64().unwrap())).await?;
            if input[1] == true { Ok(input[0].clone()) } else { Err(Failure::error("no").into()) }
        })
        .node("join", |ctx, input| async move {
            let mut members = Vec::new();
            for member in input[1].as_array().unwrap() {
                members.push(ctx.spawn(step("timed", member.clone())).await?);
            }
            let outcomes = ctx.join(&members, input[0].as_u64().unwrap() as usize).await?;
            Ok(outcomes.into_iter().map(|(_, outcome)| outcome.unwrap_or_else(|it| it.message.into())).collect())
        })
}

#[test]
fn a_race_outlives_a_failure_and_a_hopeless_quorum_ends_at_once() {
    let cases = [
        (json!([1, [[50, true], [10, false], [9_000_000, true]]]), json!(["no", 50, "cancelled"])),
        (json!([2, [[9_000_000, true], [10, false], [50, false]]]), json!(["no", "no", "cancelled"])),
    ];
    for (input, expected) in cases {
        Machine::new(joins()).live(async |host| {
            let started = Instant::now();
            assert_eq!(host.result(host.start("join", input).await).await, Ok(expected));
            assert!(started.elapsed() < Duration::from_secs(1), "the clock is simulated");
        });
    }
}

#[test]
fn a_cancel_at_any_instant_gives_one_truthful_end_and_no_survivors() {
    let guests = joins().node("spawner", |ctx, _| async move {
        for number in 0..4 {
            let mut child = step("join", json!([1, [[3, true]]]));
            child.options.own_run = number % 2 == 0;
            ctx.spawn(child).await?;
            ctx.sleep(Duration::from_millis(2)).await?;
        }
        Ok(Value::Null)
    });
    let mut replies = Vec::new();
    for (after, force) in (0..30).flat_map(|after| [(after, false), (after, true)]) {
        let machine = Machine::new(guests.clone());
        machine.live(async |host| {
            let run = host.start("spawner", Value::Null).await;
            pause(after).await;
            let reply = host.engine.cancel(run, force, "ada").await.unwrap();
            let outcome = host.result(run).await.map_err(|failure| failure.kind);
            match reply {
                Cancelled::Stopping => assert_eq!(outcome, Err(FailureKind::Cancelled)),
                Cancelled::AlreadyEnded(status) => assert_eq!((status, outcome), (RunStatus::Done, Ok(Value::Null))),
            }
            replies.push(reply);
            for (run, _) in machine.disk.summaries() {
                let state = host.engine.history(run).await.unwrap().state;
                assert!(state.nodes.iter().all(|node| node.status.has_ended()));
            }
        });
    }
    assert!(replies.contains(&Cancelled::Stopping) && replies.contains(&Cancelled::AlreadyEnded(RunStatus::Done)));
}

#[test]
fn a_cancelled_node_may_clean_up_until_its_grace_ends() {
    let guests = Guests::default().node("tidy", |ctx, _| async move {
        let Err(Ended::Failed(_)) = ctx.sleep(HOUR).await else { return Err(Ended::Halted) };
        ctx.send("DELETE", "lock").await?;
        ctx.sleep(HOUR).await?;
        ctx.send("DELETE", "too-late").await
    });
    for (force, cleaned) in [(false, &["lock"][..]), (true, &[])] {
        let machine = Machine::new(guests.clone());
        let run = machine.live(async |host| (host.start("tidy", Value::Null).await, pause(100).await).0);
        machine.live(async |host| {
            host.engine.cancel(run, force, "ada").await.unwrap();
            assert_eq!(host.result(run).await.unwrap_err().kind, FailureKind::Cancelled);
            host.assert_replays(run).await;
        });
        assert_eq!(machine.server.paths(), cleaned);
    }
}

#[test]
fn a_loser_stopped_in_a_post_leaves_a_doubt_that_blocks_only_purging() {
    let guests =
        joins().node("pay", |ctx, _| async move { ctx.send("POST", "pay").await }).node("race", |ctx, _| async move {
            let members =
                [ctx.spawn(step("pay", Value::Null)).await?, ctx.spawn(step("timed", json!([50, true]))).await?];
            Ok(ctx.join(&members, 1).await?.remove(0).1?)
        });
    let machine = Machine::new(guests);
    machine.server.plan("pay", [Behaviour::Hang]);
    machine.live(async |host| {
        let run = host.start("race", Value::Null).await;
        assert!(host.engine.purge(&[run], "ada").await.unwrap_err().message.contains("has not ended"));
        assert_eq!(host.result(run).await, Ok(json!(50)));
        let pending = host.pending().await;
        assert_eq!(pending[0].1, PendingKind::InDoubt);
        assert!(host.engine.purge(&[run], "ada").await.unwrap_err().message.contains("in doubt"));
        host.engine.decide(pending[0].0, &Resolution::Happened(None), "ada").await.unwrap();
        host.engine.purge(&[run], "ada").await.unwrap();
        assert!(host.engine.history(run).await.is_err());
    });
    assert_eq!(machine.server.paths(), ["pay"]);
}

#[test]
fn a_parent_that_returns_waits_for_its_children_and_takes_on_their_failures() {
    let guests = joins().node("parent", |ctx, child| async move {
        let mut background = step("timed", json!([9_000_000, true]));
        background.options.background = true;
        ctx.spawn(background).await?;
        ctx.spawn(step("timed", child)).await.map(|_| json!("mine"))
    });
    for (succeeds, outcome) in [(true, Ok(json!("mine"))), (false, Err("`timed` failed and nothing received it: no"))] {
        Machine::new(guests.clone()).live(async |host| {
            let run = host.start("parent", json!([60_000, succeeds])).await;
            assert_eq!(host.result(run).await.map_err(|failure| failure.message), outcome.map_err(String::from));
            let nodes = host.engine.history(run).await.unwrap().state.nodes;
            let child = if succeeds { NodeStatus::Done } else { NodeStatus::Failed };
            assert_eq!([nodes[1].status, nodes[2].status], [NodeStatus::Cancelled, child]);
            host.assert_replays(run).await;
        });
    }
}

#[test]
fn the_runs_timeout_stops_everything() {
    Machine::new(joins()).live(async |host| {
        let new = host.new_run("join", json!([1, [[9_000_000, true]]])).await;
        let started = Instant::now();
        let run = host.engine.start(NewRun { timeout: Some(Duration::from_secs(1)), ..new }).await.unwrap().run;
        assert_eq!(host.result(run).await.unwrap_err().kind, FailureKind::Timeout);
        assert_eq!(started.elapsed().as_secs(), 1, "the clock is simulated");
    });
}
