//! Retry policies, and retries that a person asks for.

use plane_engine::{Resolution, Resume, Retry};
use plane_graph::{
    Failure, FailureKind, NodeId,
    event::PendingKind,
    fold::NodeStatus,
    grants::{Grants, NetGrant},
    step::{RetryPolicy, Step},
};
use serde_json::{Value, json};

use crate::rig::{Behaviour, Ctx, Guests, HOUR, Machine, pause, step};

fn with_attempts(mut step: Step, attempts: u32) -> Step {
    step.options.retry = Some(RetryPolicy { attempts, delay_ms: 60_000, factor: 2, max_delay_ms: 3_600_000 });
    step
}

/// `parent` calls `child` with three attempts, and a timeout if its input is one.
fn under_policy(guests: Guests) -> Machine {
    Machine::new(guests.node("parent", |ctx, timeout| async move {
        let mut child = with_attempts(step("child", Value::Null), 3);
        child.options.timeout_ms = timeout.as_u64();
        ctx.call(child).await
    }))
}

fn two_payments() -> Guests {
    Guests::default().node("child", |ctx, _| async move {
        Ok(json!([ctx.send("POST", "first").await?, ctx.send("POST", "second").await?]))
    })
}

#[test]
fn attempts_are_counted_across_restarts() {
    let machine = under_policy(Guests::default().node("child", |_, _| async { Err(Failure::error("no").into()) }));
    let run = machine.live(async |host| host.start("parent", Value::Null).await);
    for _ in 0..10 {
        machine.live(async |_| pause(40_000).await);
    }
    let history = machine.live(async |host| host.engine.history(run).await.unwrap());
    let attempts = &history.state.nodes[1..];
    assert_eq!(
        attempts.iter().map(|node| (node.attempt, node.status)).collect::<Vec<_>>(),
        [1, 2, 3].map(|n| (n, NodeStatus::Failed))
    );
    assert_eq!(*attempts[2].causes, [NodeId(2)]);
    let pause_before = |n: usize| attempts[n].began_at.unwrap().since(attempts[n - 1].ended.unwrap().1).as_secs();
    assert_eq!([pause_before(1), pause_before(2)], [60, 120]);
    assert_eq!(history.state.nodes[0].status, NodeStatus::Failed);
}

#[test]
fn a_retry_goes_live_at_a_write_that_was_refused() {
    let machine = under_policy(two_payments());
    machine.server.plan("second", [Behaviour::Status(503), Behaviour::Status(400)]);
    let result = machine.live(async |host| host.result(host.start("parent", Value::Null).await).await);
    assert_eq!(result, Ok(json!(["receipt 0", "receipt 1"])));
    assert_eq!(machine.server.paths(), ["first", "second"]);
}

#[test]
fn a_post_that_may_have_been_applied_is_in_doubt_before_a_retry_sends_it() {
    for (behaviour, timeout) in [(Behaviour::Status(504), Value::Null), (Behaviour::Hang, json!(500))] {
        let machine = under_policy(two_payments());
        machine.server.plan("second", [behaviour]);
        machine.live(async |host| {
            let run = host.start("parent", timeout).await;
            host.awaited(run).await;
            tokio::time::sleep(HOUR).await;
            let pending = host.pending().await;
            assert_eq!(
                pending.iter().map(|item| (item.1, &*item.2)).collect::<Vec<_>>(),
                [(PendingKind::InDoubt, "POST second")]
            );
            host.engine.decide(pending[0].0, &Resolution::Happened(Some("known".into())), "ada").await.unwrap();
            assert_eq!(host.result(run).await, Ok(json!(["receipt 0", "known"])));
            host.assert_replays(run).await;
        });
        assert_eq!(machine.server.paths(), ["first", "second"]);
    }
}

#[test]
fn a_retry_sends_the_same_key_and_bytes_to_a_host_that_honours_keys() {
    let machine = under_policy(Guests::default().node("child", |ctx, _| async move {
        let headers = [("idempotency-key", &*ctx.seed.to_string()), ("plane-effect", "idempotent; keys-last=24h")];
        Ctx::body(ctx.ask_host(ctx.http("POST", "pay", &headers).await?).await?)
    }));
    machine.server.plan("pay", [Behaviour::Status(504)]);
    machine.live(async |host| host.result(host.start("parent", Value::Null).await).await).unwrap();
    let applied = machine.server.applied();
    assert_eq!(applied.len(), 2);
    assert_eq!(applied[0], applied[1]);
}

#[test]
fn a_fixed_build_carries_on_and_pays_nobody_twice() {
    const PAYMENTS: u64 = 5000;
    let guests = Guests::default()
        .node("pay", |ctx, number| async move {
            match ctx.build.as_str() {
                "first" if number == 3001 => return Err(Failure::error("a bug").into()),
                "first" => {}
                _ => ctx.log("a line that the first build lacks").await?,
            }
            ctx.send("POST", &format!("pay/{number}")).await
        })
        .node("all", |ctx, _| async move {
            ctx.approve("pay", json!(PAYMENTS)).await?;
            let mut payments = Vec::new();
            for number in 1..=PAYMENTS {
                if ctx.build != "first" {
                    ctx.now().await?;
                }
                payments.push(ctx.spawn(step("pay", json!(number))).await?);
            }
            let outcomes = ctx.join(&payments, payments.len()).await?;
            Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect::<Result<Vec<_>, _>>()?.len().into())
        });
    let mut machine = Machine::new(guests);
    machine.options.slots = 64;
    machine.live(async |host| {
        let run = host.start("all", Value::Null).await;
        host.engine.decide(host.awaited(run).await[0].0, &Resolution::Approve { params: None }, "ada").await.unwrap();
        assert_eq!(host.result(run).await.unwrap_err().message, "a bug");
        assert!((2900..3100).contains(&machine.server.paths().len()));
        assert_eq!(host.pending().await, []);

        let retry = Retry { with: vec![host.build("fixed").await], ..Retry::default() };
        host.engine.retry(run, retry, "ada").await.unwrap();
        assert_eq!(host.result(run).await, Ok(json!(PAYMENTS)));
        host.assert_replays(run).await;
    });
    let paths = machine.server.paths();
    assert_eq!((paths.len(), paths.iter().collect::<std::collections::HashSet<_>>().len()), (5000, 5000));
}

#[test]
fn a_build_that_would_send_something_else_stops_before_any_effect() {
    let guests = Guests::default().node("pay", |ctx, _| async move {
        match ctx.build.as_str() {
            "first" => ctx.send("POST", "pay/10").await.and(Err(Failure::error("a bug").into())),
            "skips" => Ok(Value::Null),
            "fixed" => ctx.send("POST", "pay/10").await,
            _ => ctx.send("POST", "pay/99").await,
        }
    });
    let machine = Machine::new(guests);
    machine.live(async |host| {
        let run = host.start("pay", Value::Null).await;
        host.result(run).await.unwrap_err();
        let retry_with = async |build| {
            let retry = Retry { with: vec![host.build(build).await], ..Retry::default() };
            host.engine.retry(run, retry, "ada").await.unwrap();
            host.result(run).await
        };
        let failure = retry_with("other").await.unwrap_err();
        assert_eq!(failure.kind, FailureKind::Diverged);
        assert!(failure.message.contains("pay/10") && failure.message.contains("pay/99"), "{failure}");
        assert_eq!(retry_with("skips").await.unwrap_err().kind, FailureKind::Diverged);
        assert_eq!(retry_with("fixed").await, Ok(json!("receipt 0")));
        host.assert_replays(run).await;
    });
    assert_eq!(machine.server.paths(), ["pay/10"]);
}

#[test]
fn a_futile_retry_says_so_and_lists_the_writes_that_from_would_repeat() {
    let guests = Guests::default().node("parent", |ctx, _| async move { ctx.call(step("child", Value::Null)).await });
    let machine = Machine::new(guests.node("child", |ctx, _| async move {
        ctx.send("POST", "first").await?;
        ctx.send("POST", "second").await?;
        Err(Failure::error("always").into())
    }));
    machine.live(async |host| {
        let run = host.start("parent", Value::Null).await;
        host.result(run).await.unwrap_err();
        let refusal = host.engine.retry(run, Retry::default(), "ada").await.unwrap_err();
        assert!(refusal.message.contains("same failure of `child`"), "{refusal}");
        let hint = refusal.hint.unwrap();
        let line = hint.lines().find(|line| line.ends_with("POST second")).unwrap();
        assert!(hint.contains("POST first"), "{hint}");

        let from = |seq| Retry { from: Some(seq), ..Retry::default() };
        assert!(host.engine.retry(run, from(0), "ada").await.unwrap_err().message.contains("not a call"));
        host.engine.retry(run, from(line.split_whitespace().next().unwrap().parse().unwrap()), "ada").await.unwrap();
        host.result(run).await.unwrap_err();
    });
    assert_eq!(machine.server.paths(), ["first", "second", "second"]);
}

#[test]
fn a_retry_accepts_new_grants() {
    let machine = Machine::new(Guests::default().node("pay", |ctx, _| async move {
        ctx.send("POST", "open").await?;
        ctx.send("POST", "guarded").await.map_err(|_| Failure::error("permission denied").into())
    }));
    machine.live(async |host| {
        let run = host.start("pay", Value::Null).await;
        assert_eq!(host.result(run).await.unwrap_err().hint.unwrap(), "allow it with `--allow-net guarded`");
        let grants = Grants { net: vec![NetGrant::parse("guarded", false).unwrap()], ..Grants::default() };
        let retry = Retry { more: Resume { grants, limits: Vec::new() }, ..Retry::default() };
        host.engine.retry(run, retry, "ada").await.unwrap();
        host.result(run).await.unwrap();
    });
    assert_eq!(machine.server.paths(), ["open", "guarded"]);
}

#[test]
fn a_retry_does_not_revive_the_losers_of_a_race() {
    let guests = Guests::default()
        .node("bid", |ctx, hours| async move {
            ctx.sleep(HOUR * hours.as_u64().unwrap() as u32).await?;
            ctx.send("POST", &format!("bid/{hours}")).await
        })
        .node("race", |ctx, _| async move {
            let bids = [ctx.spawn(step("bid", json!(1))).await?, ctx.spawn(step("bid", json!(2))).await?];
            ctx.join(&bids, 1).await?;
            ctx.send("GET", "flaky").await
        });
    let machine = Machine::new(guests);
    machine.server.plan("flaky", [Behaviour::Status(503)]);
    machine.live(async |host| {
        let run = host.start("race", Value::Null).await;
        host.result(run).await.unwrap_err();
        host.engine.retry(run, Retry::default(), "ada").await.unwrap();
        host.result(run).await.unwrap();
        assert_eq!(host.engine.history(run).await.unwrap().state.nodes.len(), 4);
    });
}

#[test]
fn a_child_run_is_not_purged_while_a_retry_of_its_parent_would_repeat_its_writes() {
    let machine = Machine::new(two_payments().node("parent", |ctx, _| async move {
        let mut child = step("child", Value::Null);
        child.options.own_run = true;
        ctx.call(child).await
    }));
    machine.server.plan("second", [Behaviour::Status(503)]);
    machine.live(async |host| {
        let run = host.start("parent", Value::Null).await;
        host.result(run).await.unwrap_err();
        let children = Vec::from_iter(host.engine.history(run).await.unwrap().state.child_runs().into_keys());
        let refusal = host.engine.purge(&children, "ada").await.err();
        host.engine.retry(run, Retry::default(), "ada").await.unwrap();
        host.result(run).await.unwrap();
        assert_eq!(machine.server.paths(), ["first", "second"]);
        assert!(refusal.unwrap().hint.unwrap().contains(&format!("plane purge {run}")));
        host.engine.purge(&children, "ada").await.unwrap();
    });
}

#[test]
fn what_a_cancelled_node_returned_after_cleaning_up_is_no_result_of_its_retry() {
    let machine = Machine::new(Guests::default().node("book", |ctx, _| async move {
        ctx.send("POST", "reserve").await?;
        let is_cancelled = ctx.sleep(HOUR).await.is_err();
        ctx.send("POST", if is_cancelled { "release" } else { "confirm" }).await
    }));
    machine.live(async |host| {
        let run = host.start("book", Value::Null).await;
        pause(1000).await;
        host.engine.cancel(run, false, "ada").await.unwrap();
        host.result(run).await.unwrap_err();
        host.engine.retry(run, Retry::default(), "ada").await.unwrap();
        assert!(host.result(run).await.unwrap_err().hint.unwrap().contains("--from"));
        host.assert_replays(run).await;

        let record = host.engine.history(run).await.unwrap().state.nodes.pop().unwrap().record;
        let from = record.iter().find(|entry| entry.is_write()).map(|entry| entry.call);
        host.engine.retry(run, Retry { from, ..Retry::default() }, "ada").await.unwrap();
        host.result(run).await.unwrap();
    });
    assert_eq!(machine.server.paths(), ["reserve", "release", "reserve", "confirm"]);
}
