//! Each way to use too much ends in a named limit.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use plane_graph::{
    FailureKind,
    call::{Call, Reply},
    limits::Limit,
    seam::{Exit, Halt, Host},
};
use tokio::sync::Notify;

use crate::support::{
    FakeHost, ONE_NODE, command, compile, done, failure, job, limited, load, reactor, run, sandbox_with,
};

const MIB: u64 = 1 << 20;
const SPIN: &str = "(loop $spin (br $spin))";
const READ_CLOCK: &str = "(drop (call $clock_time_get (i32.const 0) (i64.const 0) (i32.const 16)))";
const COUNT: &str = "(local.set $i (i32.const 200000000))
    (loop $count (br_if $count (local.tee $i (i32.sub (local.get $i) (i32.const 1)))))";

#[track_caller]
fn assert_over(exit: Exit, limit: &str) {
    let failure = failure(exit);
    assert_eq!(failure.kind, FailureKind::Limit, "{failure:?}");
    assert!(failure.message.contains(&format!("over the `{limit}` limit")), "{failure:?}");
}

#[tokio::test]
async fn memories_and_tables_count_together() {
    let two = command(
        "(memory $other 0)",
        "(drop (memory.grow (i32.const 100))) (drop (memory.grow $other (i32.const 100)))",
    );
    assert_eq!(run(&two, limited(Limit::Memory, 14 * MIB)).await.0, done("null"));
    assert_over(run(&two, limited(Limit::Memory, 10 * MIB)).await.0, "memory");
    assert_over(run(&two, limited(Limit::Memory, 1)).await.0, "memory");

    let table =
        command("(table 0 funcref)", "(loop $more (drop (table.grow (ref.null func) (i32.const 1000))) (br $more))");
    assert_over(run(&table, limited(Limit::Memory, MIB)).await.0, "memory");
    assert_over(run(&table, job()).await.0, "table");
}

#[tokio::test]
async fn one_memory_stops_at_4_gib_whatever_the_node_may_have() {
    let wasm = command("", "(if (i32.ne (memory.grow (i32.const 65536)) (i32.const -1)) (then unreachable))");
    assert_eq!(run(&wasm, limited(Limit::Memory, 8 << 30)).await.0, done("null"));
}

#[tokio::test]
async fn recursion_meets_the_stack_limit() {
    let exit = run(&command("(func $deeper (call $deeper))", "(call $deeper)"), job()).await.0;
    assert!(failure(exit.clone()).trace.unwrap().starts_with("deeper"));
    assert_over(exit, "stack");
    assert_over(run(&command("", "(i32.store (i32.const -16) (i32.const 0))"), job()).await.0, "stack");
}

#[tokio::test]
async fn a_trap_is_a_panic_with_a_trace() {
    let wasm = command("(func $divide (drop (i32.div_u (i32.const 1) (i32.const 0))))", "(call $divide)");
    let failure = failure(run(&wasm, job()).await.0);
    assert_eq!(failure.kind, FailureKind::Panic);
    assert_eq!(failure.message, "the node crashed: integer divide by zero");
    assert!(failure.trace.unwrap().starts_with("divide\nmain"));
}

#[tokio::test]
async fn handles_are_limited() {
    let wasm = wat::parse_str(
        r#"(component
            (import "wasi:io/streams@0.2.0" (instance $streams (export "output-stream" (type (sub resource)))))
            (alias export $streams "output-stream" (type $stream))
            (import "wasi:cli/stdout@0.2.0" (instance $stdout (export "get-stdout" (func (result (own $stream))))))
            (core func $open (canon lower (func $stdout "get-stdout")))
            (core module $main
                (import "" "open" (func $open (result i32)))
                (func (export "run") (result i32) (loop $more (drop (call $open)) (br $more)) unreachable))
            (core instance $main (instantiate $main (with "" (instance (export "open" (func $open))))))
            (func $run (result (result)) (canon lift (core func $main "run")))
            (instance $cli (export "run" (func $run)))
            (export "wasi:cli/run@0.2.0" (instance $cli)))"#,
    );
    assert_over(run(&wasm.unwrap(), job()).await.0, "handles");
}

#[tokio::test]
async fn one_call_carries_a_limited_amount() {
    let import = r#"(import "plane:node/report@0.1.0" "log" (func $log (param i32 i32 i32)))"#;
    let wasm =
        reactor(ONE_NODE, import, "(call $log (i32.const 1) (i32.const 100000) (i32.const 3000000)) unreachable");
    let (exit, host) = run(&wasm, limited(Limit::Value, MIB)).await;
    assert_over(exit, "value");
    assert_eq!(host.calls(), []);
}

/// Takes its time over each call, and is replaying or not throughout.
struct Slow {
    pause: Duration,
    replaying: bool,
}

#[async_trait]
impl Host for Slow {
    async fn call(&self, call: Call) -> Result<Reply, Halt> {
        tokio::time::sleep(self.pause).await;
        FakeHost::usual().call(call).await
    }

    fn is_replaying(&self) -> bool {
        self.replaying
    }
}

#[tokio::test]
async fn only_live_computing_counts_against_the_compute_limit() {
    assert_over(run(&command("", SPIN), limited(Limit::Compute, 20)).await.0, "compute");

    let counting = load(&command("", COUNT)).await;
    let host = |replaying| Arc::new(Slow { pause: Duration::ZERO, replaying });
    assert_over(counting.run(limited(Limit::Compute, 0), host(false)).await, "compute");
    assert_eq!(counting.run(limited(Limit::Compute, 0), host(true)).await, done("null"));

    let waiting = load(&command("", &format!("{READ_CLOCK} {}", COUNT.replace("200000000", "20000000")))).await;
    let host = Arc::new(Slow { pause: Duration::from_millis(2100), replaying: false });
    assert_eq!(waiting.run(limited(Limit::Compute, 2000), host).await, done("null"));
}

/// Never answers, and says when it has been called.
#[derive(Default)]
struct Stalled(Notify);

#[async_trait]
impl Host for Stalled {
    async fn call(&self, _: Call) -> Result<Reply, Halt> {
        self.0.notify_one();
        std::future::pending().await
    }
}

#[tokio::test]
async fn a_spinning_guest_shares_its_thread_and_stops_when_dropped() {
    let sandbox = sandbox_with(|options| options.slots = 2);
    let spinning = compile(&sandbox, &command("", SPIN)).await.unwrap();
    let counting = compile(&sandbox, &command("", COUNT)).await.unwrap();
    // The second round fits only if the first gave its slots back.
    for _ in 0..2 {
        tokio::select! {
            biased;
            exit = spinning.run(job(), FakeHost::usual()) => panic!("it ended: {exit:?}"),
            exit = counting.run(job(), FakeHost::usual()) => assert_eq!(exit, done("null")),
        }
    }
}

#[tokio::test]
async fn a_sandbox_is_crowded_out_only_by_others() {
    let by_memory = sandbox_with(|options| options.memory_budget = Some(MIB));
    let by_slots = sandbox_with(|options| options.slots = 1);
    // The pool has some slots more, for sandboxes that are made ahead.
    for (sandbox, most) in [(by_memory, 1), (by_slots, 64)] {
        let wasm = command("", &format!("(drop (memory.grow (i32.const 100))) {READ_CLOCK}"));
        let (plugin, stalled) = (compile(&sandbox, &wasm).await.unwrap(), Arc::new(Stalled::default()));
        let mut waiting = Vec::new();
        let exit = loop {
            let mut another = plugin.run(job(), stalled.clone());
            tokio::select! {
                exit = &mut another => break exit,
                () = stalled.0.notified() => waiting.push(another),
            }
            assert!(waiting.len() <= most);
        };
        assert_eq!((exit, waiting.is_empty()), (Exit::Crowded, false));
        drop(waiting);
        assert_eq!(plugin.run(job(), FakeHost::usual()).await, done("null"));
    }
}
