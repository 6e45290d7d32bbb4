//! Trials of another build on a record, and upgrades.

use std::time::Duration;

use plane_engine::{Moved, Resolution};
use plane_graph::{Failure, NodeId, call::Message};
use serde_json::{Value, json};

use crate::rig::{Ended, Guests, HOUR, Machine, pause, step};

/// Every build but `first` logs more. `other` pays someone else, `broken` fails early, `rich` returns more.
fn payments() -> Guests {
    Guests::default()
        .node("pay", |ctx, _| async move {
            if ctx.build != "first" {
                ctx.log("a new line").await?;
            }
            if ctx.build == "broken" {
                return Err(Failure::error("a bug").into());
            }
            let receipt = ctx.send("POST", if ctx.build == "other" { "elsewhere" } else { "pay" }).await?;
            ctx.approve("ship", json!({})).await?;
            Ok(if ctx.build == "rich" { json!([receipt, "rich"]) } else { json!([receipt]) })
        })
        .node("parent", |ctx, own_run| async move {
            let mut child = step("pay", Value::Null);
            child.options.own_run = own_run == true;
            Ok(json!([ctx.call(child).await?, ctx.build]))
        })
}

const APPROVE: Resolution = Resolution::Approve { params: None };

#[test]
fn a_trial_says_where_another_build_would_behave_differently() {
    let machine = Machine::new(payments());
    machine.live(async |host| {
        let run = host.start("pay", Value::Null).await;
        let trial = async |build| {
            let (history, with) = (host.engine.history(run).await.unwrap(), [host.build(build).await]);
            host.engine.replay_with(history, &with).await.unwrap().differences.pop().map(|found| found.what)
        };
        let asked = host.awaited(run).await[0].0;
        assert_eq!(trial("rich").await, None);
        assert!(trial("broken").await.unwrap().contains("a bug"));
        host.engine.decide(asked, &APPROVE, "ada").await.unwrap();
        host.result(run).await.unwrap();
        assert_eq!(trial("chatty").await, None);
        assert!(trial("other").await.unwrap().contains("POST elsewhere"));
        assert!(trial("rich").await.unwrap().contains("ends differently"));
    });
    assert_eq!(machine.server.paths(), ["pay"]);
}

#[test]
fn waiting_nodes_move_with_their_questions_whether_warm_or_after_a_crash() {
    for (own_run, crashes) in [(false, false), (false, true), (true, false), (true, true)] {
        let machine = Machine::new(payments());
        let mut run = crashes.then(|| machine.live(async |host| host.start("parent", own_run.into()).await));
        machine.live(async |_| pause(100).await);
        machine.live(async |host| {
            if run.is_none() {
                run = Some(host.start("parent", own_run.into()).await);
            }
            let (run, with) = (run.unwrap(), [host.build("rich").await]);
            pause(20).await;
            let asked = host.pending().await;
            let dry = host.engine.upgrade(run, &with, true, "ada").await.unwrap();
            assert_eq!(Vec::from_iter(dry.into_iter().map(|node| node.moved)), [Moved::Now(None), Moved::Now(None)]);
            let moved = host.engine.upgrade(run, &with, false, "ada").await.unwrap();
            assert!(moved.len() == 2 && moved.iter().all(|node| matches!(node.moved, Moved::Now(Some(_)))));
            assert_eq!(host.engine.upgrade(run, &with, false, "ada").await.unwrap(), []);
            assert_eq!(host.pending().await, asked);
            host.engine.decide(asked[0].0, &APPROVE, "ada").await.unwrap();
            assert_eq!(host.result(run).await, Ok(json!([["receipt 0", "rich"], "rich"])));
            host.assert_replays(run).await;
        });
        assert_eq!(machine.server.paths(), ["pay"]);
    }
}

#[test]
fn a_node_that_the_build_cannot_replay_changes_at_its_next_next() {
    let machine = Machine::new(Guests::default().node("loop", |ctx, builds| async move {
        if builds.as_array().unwrap().len() == 2 {
            return Ok(builds);
        }
        ctx.send("POST", &ctx.build).await?;
        ctx.receive(None).await?;
        let builds = [builds.as_array().unwrap().clone(), vec![ctx.build.into()]].concat();
        Err(Ended::Next(step("loop", builds.into()).into()))
    }));
    machine.live(async |host| {
        let run = host.start("loop", json!([])).await;
        pause(100).await;
        let moved = host.engine.upgrade(run, &[host.build("second").await], false, "ada").await.unwrap();
        assert!(matches!(&moved[0].moved, Moved::AtNext(why) if why.contains("POST second")), "{moved:?}");
        for _ in 0..2 {
            host.engine.send(run, None, &Message { name: "tell".into(), body: json!(1).into() }, "ada").await.unwrap();
        }
        assert_eq!(host.result(run).await, Ok(json!(["first", "second"])));
        host.assert_replays(run).await;
    });
}

#[test]
fn a_sleep_keeps_its_deadline_and_a_node_its_seed() {
    let machine = Machine::new(Guests::default().node("sleep", |ctx, _| async move {
        ctx.send("POST", "before").await?;
        ctx.sleep(HOUR).await?;
        ctx.send("POST", "after").await.map(|_| ctx.build.into())
    }));
    let run = machine.live(async |host| {
        let run = host.start("sleep", Value::Null).await;
        tokio::time::sleep(HOUR / 2).await;
        host.engine.upgrade(run, &[host.build("second").await], false, "ada").await.unwrap();
        run
    });
    let state = machine.live(async |host| {
        assert_eq!(host.result(run).await, Ok("second".into()));
        host.engine.history(run).await.unwrap().state
    });
    let took = state.node(NodeId(1)).ended.unwrap().1.since(state.started_at);
    assert!((HOUR..HOUR + Duration::from_secs(1)).contains(&took), "{took:?}");
    let sent = machine.server.applied();
    assert_eq!((sent.len(), &sent[0].body[..8]), (2, &sent[1].body[..8]));
}

#[test]
fn a_trial_takes_in_child_runs() {
    Machine::new(payments()).live(async |host| {
        let run = host.start("parent", true.into()).await;
        pause(100).await;
        let (history, with) = (host.engine.history(run).await.unwrap(), [host.build("other").await]);
        let child = history.state.child_runs().into_keys().next();
        let found = host.engine.replay_with(history, &with).await.unwrap().differences.pop().unwrap();
        assert!(found.what.contains("POST elsewhere") && found.child_run == child, "{found:?}");
    });
}
