//! Forks: what they take from the original, and what they may not do.

use plane_engine::{NewFork, Resolution};
use plane_graph::{
    FailureKind, NodeId, RunId,
    call::{Call, Message, Reply, Request, WhichRun},
    effect::Effect,
    event::PendingKind,
    http::{HttpCall, HttpRequest},
};
use serde_json::{Value, json};

use crate::rig::{Behaviour, Crash, Ctx, Ended, Guests, HOUR, Host, Machine, pause, step};

const APPROVE: Resolution = Resolution::Approve { params: None };

/// A request that is the same under any seed.
async fn send(ctx: &Ctx, request: &Value) -> Result<Value, Ended> {
    let (method, url) = request.as_str().unwrap().split_once(' ').unwrap();
    let (method, url, (headers, body, timeouts)) = (method.into(), url.into(), Default::default());
    Ctx::body(ctx.ask_host(Effect::Http(HttpCall::Send(HttpRequest { method, url, headers, body, timeouts }))).await?)
}

/// `each` calls a child for each `[type, input]`, as a child run if a third item follows.
fn guests() -> Guests {
    Guests::default()
        .node("send", |ctx, request| async move { send(&ctx, &request).await })
        .node("approve", |ctx, _| async move { Ok(ctx.approve("ship", json!({})).await?.into()) })
        .node("seed", |ctx, _| async move { Ok(ctx.seed.to_string().into()) })
        .node("build", |ctx, _| async move { Ok(ctx.build.into()) })
        .node("listen", |ctx, _| async move { Ok(ctx.receive(None).await?.unwrap().1.body.parse()?) })
        .node("notify", |ctx, run| async move {
            let message = Message { name: "tell".into(), body: json!(7).into() };
            ctx.request(Request::Notify { run: run.as_str().unwrap().into(), message }).await.map(|_| Value::Null)
        })
        .node("each", |ctx, steps| async move {
            let mut results = Vec::new();
            for item in steps.as_array().unwrap() {
                let mut child = step(item[0].as_str().unwrap(), item[1].clone());
                child.options.own_run = !item[2].is_null();
                child.options.timeout_ms = Some(HOUR.as_millis() as u64);
                results.push(ctx.call(child).await?);
            }
            Ok(results.into())
        })
}

fn sends(requests: &[&str]) -> Value {
    requests.iter().map(|request| json!(["send", request])).collect()
}

fn with_input(input: Value) -> NewFork {
    NewFork { input: Some(input.into()), ..NewFork::default() }
}

fn at(node: u32) -> NewFork {
    NewFork { at: Some(NodeId(node)), ..NewFork::default() }
}

async fn fork(host: &Host, run: RunId, new: NewFork) -> RunId {
    let (id, original) = (RunId(rand::random()), host.engine.history(run).await.unwrap());
    host.engine.fork(original, NewFork { id, ..new }, "bob").await.unwrap();
    id
}

async fn finished(host: &Host, steps: Value) -> (RunId, Value) {
    let run = host.start("each", steps).await;
    (run, host.result(run).await.unwrap())
}

/// Decides the one pending item, which must be of this kind.
async fn settle(host: &Host, kind: PendingKind, resolution: Resolution, by: &str) {
    pause(100).await;
    let pending = host.pending().await;
    assert_eq!(Vec::from_iter(pending.iter().map(|item| item.1)), [kind]);
    host.engine.decide(pending[0].0, &resolution, by).await.unwrap();
}

async fn length(host: &Host, run: RunId) -> u64 {
    host.engine.history(run).await.unwrap().state.len
}

#[test]
fn known_effects_are_recalled_new_reads_run_and_new_writes_are_proposed() {
    let machine = Machine::new(guests());
    let (run, forked) = machine.live(async |host| {
        let (run, _) = finished(&host, sends(&["POST a", "GET b"])).await;
        let input = sends(&["GET b", "POST a", "GET c", "POST a", "PUT d", "POST e"]);
        let forked = fork(&host, run, with_input(input)).await;
        pause(100).await;
        (run, forked)
    });
    assert_eq!(machine.server.paths(), ["a", "b", "c"]);
    machine.live(async |host| {
        settle(&host, PendingKind::Proposal, Resolution::Happened(Some("stand-in".into())), "bob").await;
        settle(&host, PendingKind::Proposal, APPROVE, "bob").await;
        settle(&host, PendingKind::Proposal, Resolution::Reject { reason: None }, "bob").await;
        assert_eq!(host.result(forked).await.unwrap_err().kind, FailureKind::Rejected);
        let history = host.engine.history(forked).await.unwrap();
        let expected = ["receipt 1", "receipt 0", "receipt 2", "stand-in", "receipt 3"];
        for (node, expected) in (1..).map(NodeId).zip(expected) {
            assert_eq!(history.outcome(node).await.unwrap(), Some(Ok(json!(expected).into())));
        }
        host.engine.purge(&[run], "ada").await.unwrap();
        host.assert_replays(forked).await;
    });
    assert_eq!(machine.server.paths(), ["a", "b", "c", "d"]);
}

#[test]
fn a_fork_asks_again_for_what_the_original_had_approved() {
    let machine = Machine::new(guests());
    machine.live(async |host| {
        let run = host.start("each", json!([["approve"], ["send", "POST ask"]])).await;
        for _ in 0..2 {
            settle(&host, PendingKind::Approval, APPROVE, "ada").await;
        }
        host.result(run).await.unwrap();
        let before = length(&host, run).await;
        for (new, asked, approver) in [(NewFork::default(), 2, "bob"), (at(1), 2, "bob"), (at(2), 1, "ada")] {
            let forked = fork(&host, run, new).await;
            for _ in 0..asked {
                settle(&host, PendingKind::Approval, APPROVE, "bob").await;
            }
            assert_eq!(host.result(forked).await, Ok(json!([approver, "receipt 0"])));
            host.assert_replays(forked).await;
        }
        assert_eq!(length(&host, run).await, before);
    });
    assert_eq!(machine.server.paths(), ["ask"]);
}

#[test]
fn a_fork_at_a_node_keeps_what_came_before_and_has_a_new_seed() {
    let machine = Machine::new(guests());
    let steps = json!([["seed"], ["send", "POST a"], ["send", "GET b"], ["seed"], ["build"]]);
    let (run, original) = machine.live(async |host| finished(&host, steps).await);
    machine.stay_off(2 * HOUR);
    let forked = machine.live(async |host| {
        let with = vec![host.build("second").await];
        fork(&host, run, NewFork { input: Some(json!("GET c").into()), with, ..at(3) }).await
    });
    machine.live(async |host| {
        let result = host.result(forked).await.unwrap();
        assert_eq!(result, json!([original[0], "receipt 0", "receipt 2", result[3], "second"]));
        assert_ne!(result[3], original[3]);
        host.assert_replays(forked).await;
        let again = fork(&host, forked, at(6)).await;
        assert_eq!(host.result(again).await.unwrap()[2], "receipt 2");
        host.assert_replays(again).await;
    });
    assert_eq!(machine.server.paths(), ["a", "b", "c"]);
}

#[test]
fn what_was_under_way_at_the_cut_is_left_to_the_original() {
    let machine = Machine::new(guests().node("both", |ctx, _| async move {
        let Reply::Run(Some(id)) = ctx.ask_host(Call::RunId(WhichRun::Current)).await? else { panic!() };
        let mut own_run = step("approve", id.to_string().into());
        own_run.options.own_run = true;
        let mut children = vec![ctx.spawn(step("send", "POST hangs".into())).await?, ctx.spawn(own_run).await?];
        ctx.sleep(HOUR / 60).await?;
        children.push(ctx.spawn(step("seed", Value::Null)).await?);
        ctx.join(&children, 3).await?;
        Ok(ctx.join(&children[1..2], 1).await?.remove(0).1?)
    }));
    machine.server.plan("hangs", [Behaviour::Hang]);
    machine.live(async |host| {
        let run = host.start("both", Value::Null).await;
        tokio::time::sleep(HOUR).await;
        let (theirs, before) = (host.pending().await, length(&host, run).await);
        let forked = fork(&host, run, at(3)).await;
        pause(100).await;
        let ours = Vec::from_iter(host.pending().await.into_iter().filter(|item| !theirs.contains(item)));
        assert_eq!(ours.len(), 2, "{ours:?}");
        for (id, kind, _) in ours {
            let resolution = if kind == PendingKind::Proposal { Resolution::Happened(None) } else { APPROVE };
            host.engine.decide(id, &resolution, "bob").await.unwrap();
        }
        assert_eq!(host.result(forked).await, Ok("bob".into()));
        host.assert_replays(forked).await;
        assert_eq!((host.pending().await, length(&host, run).await), (theirs, before));
    });
    assert_eq!(machine.server.paths(), ["hangs"]);
}

#[test]
fn child_runs_are_forks_of_the_originals() {
    let machine = Machine::new(guests());
    machine.live(async |host| {
        let (run, _) = finished(&host, json!([["send", "POST a", true], ["send", "POST b", true]])).await;
        let input = json!([["send", "POST b", true], ["send", "POST c", true]]);
        let forked = fork(&host, run, with_input(input)).await;
        settle(&host, PendingKind::Proposal, Resolution::Happened(None), "bob").await;
        assert_eq!(host.result(forked).await, Ok(json!(["receipt 1", ""])));
    });
    assert_eq!(machine.server.paths(), ["a", "b"]);
}

#[test]
fn a_notification_to_another_run_is_a_proposal() {
    Machine::new(guests()).live(async |host| {
        let ((run, _), listener) = (finished(&host, json!([])).await, host.start("listen", Value::Null).await);
        pause(100).await;
        let before = length(&host, listener).await;
        for resolution in [Resolution::Happened(None), APPROVE] {
            let forked = fork(&host, run, with_input(json!([["notify", listener]]))).await;
            pause(100).await;
            assert_eq!(length(&host, listener).await, before);
            let asked = *host.engine.history(forked).await.unwrap().state.pending.values().next().unwrap();
            assert_eq!(asked.kind, PendingKind::Proposal);
            let id = plane_engine::PendingId { run: forked, asked: asked.asked };
            host.engine.decide(id, &resolution, "bob").await.unwrap();
            assert_eq!(host.result(forked).await, Ok(json!([null])));
            host.assert_replays(forked).await;
        }
        assert_eq!(host.result(listener).await, Ok(json!(7)));
    });
}

#[test]
fn a_crash_at_any_commit_of_a_fork_repeats_no_write() {
    let steps = json!([["send", "POST a"], ["send", "POST b", true], ["send", "POST a"], ["send", "POST a"]]);
    for (start, synced) in [(0, false), (0, true), (2, false), (2, true)] {
        for later in 0.. {
            let machine = Machine::new(guests());
            let (run, original) = machine.live(async |host| finished(&host, steps.clone()).await);
            machine.disk.plan(Some(Crash { at_commit: machine.disk.commits() + later + 1, synced }));
            let id = RunId([7; 10]);
            let life = async |host: Host| {
                if host.engine.history(id).await.is_err() {
                    let history = host.engine.history(run).await.unwrap();
                    host.engine.fork(history, NewFork { id, ..at(start) }, "bob").await.unwrap();
                }
                assert_eq!(host.result(id).await.as_ref(), Ok(&original));
                host.assert_replays(id).await;
            };
            let crashed = machine.boot(life).is_none();
            machine.disk.plan(None);
            machine.live(life);
            assert_eq!(machine.server.paths(), ["a", "b", "a", "a"]);
            if !crashed {
                assert!(later > 0);
                break;
            }
        }
    }
}
