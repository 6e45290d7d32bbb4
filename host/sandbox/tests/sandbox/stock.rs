//! Brief nodes in quick succession, most of which get a sandbox that was made ahead.

use std::time::Duration;

use plane_graph::{
    Digest, FailureKind,
    limits::Limit,
    seam::{Exit, Job, Plugin},
};

use crate::support::*;

/// Runs many nodes, with pauses in which the stock is renewed.
async fn in_succession(plugin: &dyn Plugin, job: impl Fn(u32) -> Job) -> Vec<Exit> {
    let mut exits = Vec::new();
    for index in 0..400 {
        exits.push(plugin.run(job(index), FakeHost::usual()).await);
        if index % 10 == 0 {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
    exits
}

#[tokio::test]
async fn a_sandbox_from_stock_has_run_no_node() {
    let items = "(global $used (mut i32) (i32.const 0))";
    let run = format!(
        "(if (i32.or (global.get $used) (i32.load (i32.const 3000))) (then unreachable))
         (global.set $used (i32.const 1)) (i32.store (i32.const 3000) (i32.const 1)) {ECHO}"
    );
    let plugin = load(&reactor(ONE_NODE, items, &run)).await;
    assert_eq!(in_succession(&*plugin, |_| job()).await, vec![done("[]"); 400]);
}

#[tokio::test]
async fn a_start_function_sees_its_own_job() {
    let items = r#"(import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
        (func (export "_initialize")
            (drop (call $random (i32.const 3000) (i32.const 8)))
            (i64.store (i32.const 3000)
                (i64.or (i64.and (i64.load (i32.const 3000)) (i64.const 0x0707070707070707)) (i64.const 0x3030303030303030))))"#;
    let plugin = load(&reactor(ONE_NODE, items, "(call $done (i32.const 3000) (i32.const 8))")).await;
    let exits = in_succession(&*plugin, |index| Job { seed: Digest::of(&[index as u8 % 2]), ..job() }).await;
    assert_ne!(exits[0], exits[1]);
    assert!(exits.chunks(2).all(|pair| pair == &exits[..2]), "{exits:?}");
}

#[tokio::test]
async fn a_sandbox_from_stock_counts_against_its_nodes_memory() {
    let plugin = load(&reactor(ONE_NODE, "", ECHO)).await;
    let is_tight = |index: u32| index % 10 == 1;
    let exits = in_succession(&*plugin, |index| if is_tight(index) { limited(Limit::Memory, 1 << 20) } else { job() });
    for (index, exit) in (0..).zip(exits.await) {
        match is_tight(index) {
            true => assert_eq!(failure(exit).kind, FailureKind::Limit),
            false => assert_eq!(exit, done("[]")),
        }
    }
}
