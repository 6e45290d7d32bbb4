//! The fixed limits of a run.

use plane_engine::{NewFork, Update};
use plane_graph::{
    Digest, FailureKind, NodeId, RunId,
    call::{Call, Load, Message, Progress},
    event::{Actor, Event, Kind, Payload},
};
use serde_json::{Value, json};

use crate::rig::{Guests, HOUR, Machine, pause, step};

fn tell() -> Message {
    Message { name: "tell".into(), body: json!(7).into() }
}

#[test]
fn a_run_with_256_plugins_loads_no_more() {
    let guests = Guests::default().node("load", |ctx, count| async move {
        for number in 0..count.as_u64().unwrap() {
            ctx.ask_host(Call::Load(Load::Bytes(number.to_string().into()))).await?;
        }
        Ok(count)
    });
    Machine::new(guests).live(async |host| {
        assert_eq!(host.result(host.start("load", json!(255)).await).await, Ok(json!(255)));
        let failure = host.result(host.start("load", json!(256)).await).await.unwrap_err();
        assert!(failure.kind == FailureKind::Limit && failure.message.contains("256 plugins"), "{failure}");
    });
}

#[test]
fn a_full_mailbox_refuses_the_sender() {
    let guests = Guests::default().node("deaf", |ctx, _| async move { ctx.sleep(HOUR).await.map(|()| Value::Null) });
    Machine::new(guests).live(async |host| {
        let (run, message) = (host.start("deaf", Value::Null).await, tell());
        for _ in 0..100 {
            futures::future::try_join_all((0..1000).map(|_| host.engine.send(run, None, &message, "ada")))
                .await
                .unwrap();
        }
        let failure = host.engine.send(run, None, &message, "ada").await.unwrap_err();
        assert!(failure.kind == FailureKind::Limit && failure.message.contains("100000 unread"), "{failure}");
    });
}

#[test]
fn a_report_of_progress_is_cut() {
    let guests = Guests::default().node("wordy", |ctx, _| async move {
        ctx.receive(None).await?;
        ctx.ask_host(Call::Progress(Progress { done: 1, total: None, text: "é".repeat(1001) })).await?;
        ctx.sleep(HOUR).await.map(|()| Value::Null)
    });
    let told = Machine::new(guests).live(async |host| {
        let run = host.start("wordy", Value::Null).await;
        let mut follower = host.engine.follow(run, 0);
        host.engine.send(run, None, &tell(), "ada").await.unwrap();
        loop {
            if let Update::Progress(_, progress) = follower.next().await.unwrap() {
                break progress.text;
            }
        }
    });
    assert_eq!(told, "é".repeat(1000) + "…");
}

/// To make them one from another would copy two billion events, so the log is written here.
#[test]
fn the_last_of_65535_forks_of_forks_is_forked_only_from_its_start() {
    let machine = Machine::new(Guests::default().node("echo", |_, input| async { Ok(input) }).node(
        "late",
        |ctx, _| async move {
            ctx.receive(None).await?;
            ctx.call(step("echo", Value::Null)).await
        },
    ));
    let (id, new) = (RunId(rand::random()), |at| NewFork { id: RunId(rand::random()), at, ..NewFork::default() });
    let state = machine.live(async |host| {
        let original = host.engine.history(host.start("late", Value::Null).await).await.unwrap();
        host.engine.fork(original, NewFork { id, ..new(None) }, "bob").await.unwrap();
        pause(1000).await;
        host.engine.history(id).await.unwrap().state
    });
    let (time, value) = (state.last_event_at, Payload::of(&Digest::default()));
    let cut = |seq| Event { seq, node: None, time, actor: Actor::Host, kind: Kind::Forked(id), value: value.clone() };
    machine.disk.extend(id, &Vec::from_iter((state.len..state.len + 65_535).map(cut)));
    machine.live(async |host| {
        host.engine.send(id, None, &tell(), "ada").await.unwrap();
        host.result(id).await.unwrap();
        let fork = async |at| host.engine.fork(host.engine.history(id).await.unwrap(), new(at), "bob").await.map(drop);
        let failure = fork(Some(NodeId(1))).await.unwrap_err();
        assert!(failure.kind == FailureKind::Limit && failure.message.contains("65535 forks"), "{failure}");
        assert_eq!(fork(None).await, Ok(()));
    });
}
