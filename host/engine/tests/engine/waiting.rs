//! People, messages and timers.

use std::time::Duration;

use plane_engine::Resolution;
use plane_graph::{
    FailureKind, RunId,
    call::{Message, Reply, Request},
    event::Actor,
};
use serde_json::{Value, json};

use crate::rig::{Ended, Guests, HOUR, Host, Machine, pause, step};

const APPROVE: Resolution = Resolution::Approve { params: None };

fn approvals() -> Machine {
    let guests = Guests::default()
        .node("one", |ctx, name| async move {
            Ok(json!([name, ctx.approve(name.as_str().unwrap(), json!({ "eur": 5 })).await?]))
        })
        .node("three", |ctx, _| async move {
            let mut nodes = Vec::new();
            for name in ["a", "b", "c"] {
                nodes.push(ctx.spawn(step("one", json!(name))).await?);
            }
            Ok(ctx.join(&nodes, 3).await?.into_iter().map(|(_, outcome)| outcome.unwrap()).collect())
        });
    Machine::new(guests)
}

#[test]
fn each_approval_reaches_its_own_node_across_restarts() {
    let machine = approvals();
    let run = machine.live(async |host| host.start("three", Value::Null).await);
    let asked = machine.live(async |host| host.awaited(run).await);
    for (left, person) in [(3, "cy"), (2, "bo"), (1, "al")] {
        machine.live(async |host| {
            assert_eq!(host.awaited(run).await, asked[..left]);
            host.engine.decide(asked[left - 1].0, &APPROVE, person).await.unwrap();
        });
    }
    assert_eq!(machine.live(async |host| host.result(run).await), Ok(json!([["c", "cy"], ["b", "bo"], ["a", "al"]])));
}

#[test]
fn an_approval_is_refused_with_other_parameters_or_twice_or_after_a_cancel() {
    approvals().live(async |host| {
        let run = host.start("three", Value::Null).await;
        let asked = host.awaited(run).await;
        let decide = async |index: usize, resolution| host.engine.decide(asked[index].0, &resolution, "ada").await;
        let with = |params: Value| Resolution::Approve { params: Some(params.into()) };

        assert!(decide(0, with(json!({ "eur": 500 }))).await.unwrap_err().message.contains("not the parameters"));
        assert!(decide(0, Resolution::Again).await.unwrap_err().message.contains("is an approval"));
        decide(0, with(json!({ "eur": 5 }))).await.unwrap();
        assert!(decide(0, APPROVE).await.unwrap_err().message.contains("no longer pending"));
        host.engine.cancel(run, false, "bo").await.unwrap();
        assert!(decide(1, APPROVE).await.unwrap_err().message.contains("no longer pending"));

        assert_eq!(host.result(run).await.unwrap_err().kind, FailureKind::Cancelled);
        assert_eq!(host.pending().await, []);
        let events = host.engine.history(run).await.unwrap().log.page(0).await.unwrap();
        assert!(events.iter().any(|event| event.actor == Actor::Person("bo".into())));
    });
}

#[test]
fn an_answer_must_fit_its_form_and_come_in_time() {
    let machine = Machine::new(Guests::default().node("ask", |ctx, _| async move {
        let form = Some(json!({ "type": "integer", "maximum": 9 }).into());
        match ctx.request(Request::Ask { prompt: "how many?".into(), form, timeout_ms: Some(3_600_000) }).await? {
            Reply::Json(answer) => Ok(answer.parse()?),
            other => panic!("{other:?}"),
        }
    }));
    let late = machine.live(async |host| {
        let run = host.start("ask", Value::Null).await;
        let id = host.awaited(run).await[0].0;
        let answer = async |value: Value| host.engine.decide(id, &Resolution::Answer(value.into()), "ada").await;
        assert!(answer(json!(10)).await.unwrap_err().message.contains("maximum"));
        answer(json!(9)).await.unwrap();
        assert_eq!(host.result(run).await, Ok(json!(9)));
        let late = host.start("ask", Value::Null).await;
        host.awaited(late).await;
        late
    });
    machine.stay_off(2 * HOUR);
    assert_eq!(machine.live(async |host| host.result(late).await).unwrap_err().kind, FailureKind::Timeout);
}

#[test]
fn an_effect_under_an_ask_grant_leaves_only_once_approved() {
    let machine =
        Machine::new(Guests::default().node("pay", |ctx, _| async move { ctx.send("POST", "ask/pay").await }));
    let rejection = Resolution::Reject { reason: Some("too much".into()) };
    for (resolution, outcome) in [(rejection, Err("rejected by ada: too much")), (APPROVE, Ok(json!("receipt 0")))] {
        let run = machine.live(async |host| host.start("pay", Value::Null).await);
        machine.live(async |host| {
            let id = host.awaited(run).await[0].0;
            assert!(machine.server.paths().is_empty());
            host.engine.decide(id, &resolution, "ada").await.unwrap();
            assert_eq!(host.result(run).await.map_err(|failure| failure.message), outcome.map_err(String::from));
        });
    }
}

async fn tell(host: &Host, run: RunId, number: Value) -> Result<Option<Value>, String> {
    let sent = async {
        let message = Message { name: "tell".into(), body: number.into() };
        host.engine.delivery(run, host.engine.send(run, None, &message, "ada").await?).await
    };
    sent.await.map(|delivery| delivery.reply.map(|reply| reply.parse().unwrap())).map_err(|failure| failure.message)
}

/// Takes one message in each of three nodes that follow one another, after a pause in each.
fn collector() -> Machine {
    Machine::new(Guests::default().node("collect", |ctx, seen| async move {
        let mut seen: Vec<Value> = serde_json::from_value(seen).unwrap();
        ctx.sleep(Duration::from_millis(5)).await?;
        let (message, Message { body, .. }) = ctx.receive(None).await?.unwrap();
        seen.push(body.parse()?);
        ctx.request(Request::Respond { message, body: json!(seen.len()).into() }).await?;
        if seen.len() < 3 { Err(Ended::Next(step("collect", seen.into()).into())) } else { Ok(seen.into()) }
    }))
}

#[test]
fn a_message_is_received_once_or_refused_whenever_it_comes() {
    for gap in 0..12 {
        collector().live(async |host| {
            let run = host.start("collect", json!([])).await;
            let host = &host;
            let sends = (0..5).map(|number| async move {
                pause(gap * number).await;
                tell(host, run, json!(number)).await
            });
            let replies = futures::future::join_all(sends).await;
            assert_eq!(host.result(run).await, Ok(json!([0, 1, 2])));
            assert_eq!(replies[..3], [1, 2, 3].map(|count| Ok(Some(json!(count)))));
            assert!(
                replies[3..].iter().all(|reply| reply.as_ref().is_err_and(|why| why.contains("ended"))),
                "{replies:?}"
            );
        });
    }
}

#[test]
fn a_wrong_command_is_refused_before_it_is_delivered() {
    collector().live(async |host| {
        let run = host.start("collect", json!([])).await;
        assert!(tell(&host, run, json!("seven")).await.unwrap_err().contains("integer"));
        let misspelt = Message { name: "tel".into(), body: json!(7).into() };
        let refusal = host.engine.send(run, None, &misspelt, "ada").await.unwrap_err();
        assert_eq!(refusal.hint.unwrap(), "did you mean `tell`?");
    });
}

#[test]
fn a_waiting_run_is_let_go_and_wakes_on_time() {
    let machine = Machine::new(Guests::default().node("nap", |ctx, _| async move {
        let before = ctx.now().await?;
        ctx.sleep(HOUR).await?;
        ctx.approve("wake", Value::Null).await?;
        Ok(ctx.now().await?.since(before).as_secs().into())
    }));
    machine.live(async |host| {
        let run = host.start("nap", Value::Null).await;
        pause(1000).await;
        let commits = machine.disk.commits();
        pause(3_000_000).await;
        assert_eq!(machine.disk.commits(), commits);
        assert!(!host.engine.is_idle(), "it has a timer");
        let id = host.awaited(run).await[0].0;
        host.engine.idle().await;
        host.engine.decide(id, &APPROVE, "ada").await.unwrap();
        assert_eq!(host.result(run).await, Ok(json!(3600)));
    });
}
