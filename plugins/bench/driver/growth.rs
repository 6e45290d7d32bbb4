//! What a job costs at a usual size and at ten times that, to run it and then to read it.
//!
//! It counts CPU time, of the runtime and of the commands together, so a busy machine changes little.

use std::fs;

use futures::future::try_join_all;
use plane_engine::{Resolution, Until};
use plane_graph::RunId;
use plane_server::{
    Next,
    api::{Decide, Follow, Followed, StartAndAwait, Watch},
    views::ListPending,
};
use serde_json::json;
use tempfile::TempDir;

use crate::{
    rig::{Bench, Outcome, Rig},
    workloads::many,
};

#[derive(Clone, Copy)]
enum Dimension {
    /// The `n` of this node.
    Of(&'static str),
    Files,
    Runs,
    WaitingRuns,
    Followers,
}

const CASES: [(&str, Dimension, u64); 10] = [
    ("Nodes in a row", Dimension::Of("grow_long"), 5_000),
    ("Nodes at once", Dimension::Of("grow_wide"), 10_000),
    ("Depth", Dimension::Of("grow_deep"), 1_000),
    ("Bytes in a value", Dimension::Of("grow_value"), 5_000_000),
    ("Items in a value", Dimension::Of("grow_list"), 500_000),
    ("Calls of a node", Dimension::Of("grow_calls"), 10_000),
    ("Files in a directory", Dimension::Files, 1_000),
    ("Runs in a store", Dimension::Runs, 1_000),
    ("Waiting runs", Dimension::WaitingRuns, 1_000),
    ("Followers of 20,000 nodes", Dimension::Followers, 10),
];

const VIEWS: [&[&str]; 8] = [
    &["ls"],
    &["show", "last"],
    &["why", "last"],
    &["events", "last"],
    &["pending"],
    &["graph", "last"],
    &["verify"],
    &["replay", "last"],
];

/// Starts a run of a node that asks for an approval first, and returns when it has.
pub async fn start_asking(rig: &Rig, node: &str, n: u64) -> Outcome<RunId> {
    let start = rig.start(node, json!({ "n": n }));
    Ok(rig.client.call(&StartAndAwait { start, until: Until::NeedsPerson }).await?.0.run)
}

/// Has `followers` clients follow a run that asks, approves it, and checks that each is told of the result `n`.
pub async fn follow_and_approve(rig: &Rig, run: RunId, followers: u64, n: u64) -> Outcome {
    let mut answers = Vec::new();
    for _ in 0..followers {
        let watch = Watch { until: Until::Ended, tree: false };
        let mut answer = rig.client.send(&Follow { run, from: 0, watch }).await?;
        answer.next().await?;
        answers.push(answer);
    }
    let items = rig.client.call(&ListPending { run: Some(run.to_string()) }).await?;
    let items = items.iter().map(|item| item.id).collect();
    rig.client.call(&Decide { items, resolution: Resolution::Approve { params: None } }).await?;
    let ends = answers.into_iter().map(async |mut answer| {
        loop {
            match answer.next().await? {
                Next::Item(_) => {}
                Next::Reply(Followed::Reached(end)) if end.result == Some(Ok(json!(n).into())) => {
                    return Outcome::Ok(());
                }
                Next::Reply(other) => return Err(format!("a follower was told {other:?}").into()),
            }
        }
    });
    try_join_all(ends).await.map(drop)
}

impl Dimension {
    async fn run(self, rig: &Rig, bench: &Bench, n: u64) -> Outcome {
        let command = |args: &[&str]| match rig.plane(&[&["run", &bench.wasm], args].concat())?.trim() {
            printed if printed == n.to_string() => Ok(()),
            printed => Err(format!("the result is {printed}, not {n}").into()),
        };
        match self {
            Self::Of(node) => command(&[node, "--n", &n.to_string()]),
            Self::Files => {
                let directory = TempDir::new()?;
                (0..n).try_for_each(|name| fs::write(directory.path().join(name.to_string()), "a line\n"))?;
                let grant = format!("{}::/data", directory.path().display());
                command(&["grow_files", "--directory", "/data", "--allow-read", &grant])
            }
            Self::Runs => many(n, |_| rig.run(rig.start("grow_long", json!({ "n": 3 })), 3)).await,
            Self::WaitingRuns => many(n, async |item| start_asking(rig, "await_approval", item).await.map(drop)).await,
            Self::Followers => {
                const NODES: u64 = 20_000;
                follow_and_approve(rig, start_asking(rig, "grow_after_approval", NODES).await?, n, NODES).await
            }
        }
    }
}

/// The time that this process's children have spent computing, as far as they have been waited for.
fn ticks_of_commands() -> Outcome<u64> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    Ok(stat.split(' ').skip(15).take(2).map(str::parse::<u64>).sum::<Result<_, _>>()?)
}

/// The seconds that the runtime and the commands spend on `work`.
async fn seconds(rig: &Rig, work: impl Future<Output = Outcome>) -> Outcome<String> {
    // A runtime that has stopped is a child too, and is waited for at some `await`, so the order matters.
    let before = rig.ticks().await? + ticks_of_commands()?;
    work.await?;
    Ok(format!("{:.2}", (ticks_of_commands()? + rig.ticks().await? - before) as f64 / 100.0))
}

/// The seconds and the peak of memory to run it, the seconds of each view, and the peak of a runtime that only reads.
async fn measure(bench: &Bench, dimension: Dimension, n: u64) -> Outcome<Vec<String>> {
    let rig = Rig::new(bench).await?;
    let mut cells = vec![seconds(&rig, dimension.run(&rig, bench, n)).await?];
    cells.push(rig.megabytes("VmHWM").await?.to_string());
    // A search first brings the index up to date, which would otherwise be counted against a view.
    rig.plane(&["ls", "--error", "none"])?;
    rig.plane(&["runtime", "stop"])?;
    rig.plane(&["ls"])?;
    for view in VIEWS {
        cells.push(seconds(&rig, async { rig.plane(view).map(drop) }).await?);
    }
    cells.push(rig.megabytes("VmHWM").await?.to_string());
    Ok(cells)
}

/// `scale` multiplies every size.
pub async fn print_table(bench: &Bench, scale: u64) -> Outcome {
    let views = VIEWS.map(|view| format!("`{}`", view[0])).join(" | ");
    println!("Seconds of CPU, and the runtime's peak memory, at n → at ten times n\n");
    println!("| What grows | n | Running | MB | {views} | MB to read |\n{}|", "|---".repeat(VIEWS.len() + 5));
    for (name, dimension, usual) in CASES {
        let n = usual * scale;
        let (small, large) = (measure(bench, dimension, n).await?, measure(bench, dimension, 10 * n).await?);
        let cells = Vec::from_iter(small.iter().zip(large).map(|(small, large)| format!("{small} → {large}")));
        println!("| {name} | {n} | {} |", cells.join(" | "));
    }
    Ok(())
}
