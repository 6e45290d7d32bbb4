//! Width, depth, length, and the limits on them.

use std::time::Duration;

use plane_engine::Throttle;
use plane_graph::{FailureKind, NodeId, limits::Limit};
use serde_json::{Value, json};

use crate::rig::{Guests, Machine, step};

fn shapes() -> Guests {
    Guests::default()
        .node("echo", |_, input| async { Ok(input) })
        .node("slow", |ctx, input| async move { ctx.send("GET", "slow").await.map(|_| input) })
        .node("deep", |ctx, depth| async move {
            match depth.as_u64().unwrap() {
                0 => Ok(json!(0)),
                depth => Ok(json!(ctx.call(step("deep", json!(depth - 1))).await?.as_u64().unwrap() + 1)),
            }
        })
        .node("long", |ctx, length| async move {
            for number in 0..length.as_u64().unwrap() {
                ctx.call(step("slow", json!(number))).await?;
            }
            Ok(length)
        })
        .node("wide", |ctx, input| async move {
            let mut nodes = Vec::new();
            for number in 0..input[1].as_u64().unwrap() {
                nodes.push(ctx.spawn(step(input[0].as_str().unwrap(), json!(number))).await?);
            }
            Ok(ctx.join(&nodes, nodes.len()).await?.len().into())
        })
}

#[test]
fn no_depth_or_width_deadlocks_a_small_pool() {
    let mut machine = Machine::new(shapes());
    machine.options.slots = 16;
    for (node, input, result) in [("deep", json!(10_000), 10_000), ("wide", json!(["deep", 60]), 60)] {
        assert_eq!(machine.live(async |host| host.result(host.start(node, input).await).await), Ok(json!(result)));
    }
}

#[test]
fn a_long_parent_stays_linear() {
    let calls_for = |length: u64| {
        let mut machine = Machine::new(shapes());
        machine.options.slots = 4;
        machine.live(async |host| {
            // More parents than slots, so that each is always in the others' way.
            let mut runs = Vec::new();
            for _ in 0..5 {
                runs.push(host.start("long", json!(length)).await);
            }
            for run in runs {
                assert_eq!(host.result(run).await, Ok(json!(length)));
            }
        });
        machine.guests.calls()
    };
    let (short, long) = (calls_for(300), calls_for(3000));
    assert!(short > 5 * (300 * 4), "no parent was ever evicted");
    assert!(long < 15 * short, "{short} calls for a length of 300, and {long} for 3,000");
}

#[test]
fn causes_follow_from_what_the_parent_received() {
    let guests = shapes().node("stages", |ctx, _| async move {
        let echo = || step("echo", Value::Null);
        let first = [ctx.spawn(echo()).await?, ctx.spawn(echo()).await?];
        ctx.join(&first, 2).await?;
        let second = [ctx.spawn(echo()).await?, ctx.spawn(echo()).await?];
        ctx.call(plane_graph::step::Step { causes: vec![first[1]], ..echo() }).await?;
        ctx.join(&second, 2).await.map(|_| Value::Null)
    });
    let state = Machine::new(guests).live(async |host| {
        let run = host.start("stages", Value::Null).await;
        host.result(run).await.unwrap();
        host.engine.history(run).await.unwrap().state
    });
    let numbers = |nodes: &[NodeId]| nodes.iter().map(|node| node.0).collect::<std::collections::BTreeSet<_>>();
    let causes: Vec<_> = state.nodes.iter().map(|node| Vec::from_iter(numbers(&node.causes))).collect();
    assert_eq!(causes, [vec![], vec![0], vec![0], vec![1, 2], vec![1, 2], vec![2]]);
    assert!(std::sync::Arc::ptr_eq(&state.nodes[3].causes, &state.nodes[4].causes));
    assert_eq!(numbers(state.nodes[0].informed_by.as_ref().unwrap()), [3, 4, 5].into());
}

#[test]
fn a_budget_holds_for_the_run_and_for_a_step_that_lowers_it() {
    let guests = shapes().node("frugal", |ctx, _| async move {
        let mut wide = step("wide", json!(["echo", 50]));
        wide.options.limits = vec!["nodes=10".into()];
        let kind = ctx.attempt(wide).await?.unwrap_err().kind;
        Ok(json!([kind, ctx.call(step("wide", json!(["echo", 50]))).await?]))
    });
    Machine::new(guests).live(async |host| {
        assert_eq!(host.result(host.start("frugal", Value::Null).await).await, Ok(json!(["limit", 50])));
        for (limit, amount) in [(Limit::Nodes, 20), (Limit::Record, 20_000)] {
            let mut new = host.new_run("wide", json!(["echo", u64::MAX])).await;
            new.settings.limits.set(limit, amount);
            let failure = host.result(host.engine.start(new).await.unwrap().run).await.unwrap_err();
            assert_eq!((failure.kind, failure.hint), (FailureKind::Limit, limit.exceeded(amount).hint));
        }
    });
}

#[test]
fn a_throttle_holds_across_runs() {
    let throttle = |concurrency, interval| Throttle { plugin: None, node: Some("slow".into()), concurrency, interval };
    for (throttle, most_at_once) in [(throttle(Some(3), None), 3), (throttle(None, Some(Duration::from_secs(1))), 1)] {
        Machine::new(shapes()).live(async |host| {
            host.engine.set_throttles(vec![throttle]);
            let runs = [host.start("wide", json!(["slow", 30])).await, host.start("wide", json!(["slow", 30])).await];
            let mut spans = Vec::new();
            for run in runs {
                host.result(run).await.unwrap();
                let nodes = host.engine.history(run).await.unwrap().state.nodes;
                spans.extend(nodes[1..].iter().map(|node| node.began_at.unwrap()..node.ended.unwrap().1));
            }
            let at_once = spans.iter().map(|span| spans.iter().filter(|it| it.contains(&span.start)).count());
            assert_eq!(at_once.max(), Some(most_at_once));
        });
    }
}

#[test]
fn a_short_run_costs_one_commit_and_no_delay() {
    let machine = Machine::new(shapes());
    machine.live(async |host| {
        let (new, began) = (host.new_run("deep", json!(3)).await, tokio::time::Instant::now());
        host.engine.run(new, plane_engine::Until::Ended).await.unwrap();
        // The clock is simulated, and a commit takes a millisecond on it.
        assert_eq!((machine.disk.commits(), began.elapsed()), (1, Duration::from_millis(1)));
    });
}
