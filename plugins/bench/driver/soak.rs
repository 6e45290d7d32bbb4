//! A long mixed load at a steady pace, under which nothing in the runtime may grow.

use std::{
    fs,
    time::{Duration, Instant},
};

use plane_engine::Until;
use plane_graph::{
    fold::RunStatus,
    grants::{Access, FileGrant, NetGrant},
};
use plane_server::{
    api::{Await, Cancel, Follow, Retry, StartAndAwait, Watch},
    views::{FollowList, Show, Subject},
};
use plane_store::RunQuery;
use serde_json::json;
use tempfile::TempDir;
use tokio::time::MissedTickBehavior;

use crate::{
    growth::{follow_and_approve, start_asking},
    rig::{Bench, Outcome, Rig, serve},
};

const BETWEEN_ROUNDS: Duration = Duration::from_millis(125);
/// Each tenth of the time has at least one purge.
const LONGEST_BETWEEN_PURGES: Duration = Duration::from_secs(30);
/// So many runs wait at any time, and each is woken in its turn.
const WAITING: usize = 50;

/// What is watched, and by what factor and amount its later readings may exceed its earlier ones.
const GAUGES: [(&str, f64, f64); 4] =
    [("Memory, MB", 1.1, 4.0), ("Descriptors", 1.0, 6.0), ("Threads", 1.0, 4.0), ("Write-ahead log, MB", 1.25, 1.0)];

struct Load<'a> {
    rig: &'a Rig,
    host: String,
    files: TempDir,
}

impl Load<'_> {
    async fn round(&self, round: u64) -> Outcome {
        let rig = self.rig;
        let sized = |node, n: u64| rig.run(rig.start(node, json!({ "n": n })), n);
        let url = format!("http://{}/{round}", self.host);
        let mut requests = rig.start("grow_requests", json!({ "n": 8, "method": "POST", "url": url }));
        requests.permissions.grants.net.push(NetGrant::parse(&self.host, false)?);
        let mut file = rig.start("pass_through_file", json!({ "n": 20_000, "path": format!("/data/{round}") }));
        file.permissions.grants.files.push(FileGrant::parse(".::/data", Access::Write, false, self.files.path())?);
        tokio::try_join!(
            sized("grow_long", 20 + round % 20),
            sized("grow_wide", if round.is_multiple_of(50) { 2_000 } else { 100 }),
            sized("grow_value", 50_000 + round % 1000),
            sized("outlast_failures", 3),
            rig.run(requests, 8),
            rig.run(file, 20_000),
            self.fail_and_retry(),
            self.follow_and_cancel(),
        )?;
        Ok(())
    }

    async fn fail_and_retry(&self) -> Outcome {
        let (client, until) = (&self.rig.client, Until::Ended);
        let start = self.rig.start("refuse_to_work", json!({}));
        let run = client.call(&StartAndAwait { start, until }).await?.0.run;
        client.call(&Retry { run, retry: Default::default(), supplies: Default::default() }).await?;
        expect(client.call(&Await { run, until }).await?.status, RunStatus::Failed)
    }

    /// Its followers leave without a word.
    async fn follow_and_cancel(&self) -> Outcome {
        let (client, until) = (&self.rig.client, Until::Ended);
        let run = client.call(&self.rig.start("doze", json!({ "seconds": 3600 }))).await?.run;
        client.send(&Follow { run, from: 0, watch: Watch { until, tree: true } }).await?.next().await?;
        client.send(&FollowList(RunQuery { limit: Some(20), ..RunQuery::default() })).await?.next().await?;
        client.call(&Show { run: Subject::Stored(run.to_string()), complete: false }).await?;
        client.call(&Cancel { run, force: false }).await?;
        expect(client.call(&Await { run, until }).await?.status, RunStatus::Cancelled)
    }
}

fn expect(status: RunStatus, wanted: RunStatus) -> Outcome {
    if status == wanted { Ok(()) } else { Err(format!("a run is {status:?}, not {wanted:?}").into()) }
}

async fn read_gauges(rig: &Rig, pid: u32) -> Outcome<[f64; GAUGES.len()]> {
    if rig.pid().await? != pid {
        return Err("the runtime has died".into());
    }
    let count = |what| fs::read_dir(format!("/proc/{pid}/{what}")).map(|entries| entries.count() as f64);
    let log = fs::metadata(format!("{}-wal", rig.client.home().store().display())).map_or(0, |file| file.len());
    Ok([rig.megabytes("RssAnon").await? as f64, count("fd")?, count("task")?, log as f64 / 1e6])
}

/// Prints the median of each gauge by tenths of the time, and fails if the last tenths lie above the early ones.
pub async fn print_table(bench: &Bench, seconds: u64) -> Outcome {
    let rig = &Rig::new(bench).await?;
    let load = Load { rig, host: serve(Duration::ZERO).await?, files: TempDir::new()? };
    let (pid, tenth) = (rig.pid().await?, Duration::from_secs(seconds) / 10);
    let between_purges = tenth.min(LONGEST_BETWEEN_PURGES);
    let mut pace = tokio::time::interval(BETWEEN_ROUNDS);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut round, mut purged, mut waiting) = (0, Instant::now(), std::collections::VecDeque::new());
    let mut tenths: Vec<[f64; GAUGES.len()]> = Vec::new();
    println!("| Tenth | Rounds | Cores | {} |", GAUGES.map(|gauge| gauge.0).join(" | "));
    println!("{}|", "|---".repeat(GAUGES.len() + 3));
    for number in 1..=10 {
        let (began, ticks, mut readings) = (Instant::now(), rig.ticks().await?, Vec::new());
        while readings.is_empty() || began.elapsed() < tenth {
            pace.tick().await;
            round += 1;
            load.round(round).await?;
            waiting.push_back((start_asking(rig, "await_approval", round).await?, round));
            if waiting.len() > WAITING
                && let Some((run, result)) = waiting.pop_front()
            {
                follow_and_approve(rig, run, 2, result).await?;
            }
            readings.push(read_gauges(rig, pid).await?);
            if purged.elapsed() >= between_purges {
                rig.plane(&["ls"])?;
                rig.plane(&["purge", "--older-than", &format!("{}ms", between_purges.as_millis())])?;
                purged = Instant::now();
            }
        }
        let medians = std::array::from_fn(|gauge| {
            readings.sort_by(|a, b| a[gauge].total_cmp(&b[gauge]));
            readings[readings.len() / 2][gauge]
        });
        let cores = (rig.ticks().await? - ticks) as f64 / 100.0 / began.elapsed().as_secs_f64();
        let cells = medians.map(|median: f64| format!("{}", (median * 10.0).round() / 10.0)).join(" | ");
        println!("| {number} | {} | {cores:.2} | {cells} |", readings.len());
        tenths.push(medians);
    }
    for (gauge, (name, factor, slack)) in GAUGES.into_iter().enumerate() {
        // In the first tenth the store and the caches fill.
        let mean = |from: usize| tenths[from..from + 3].iter().map(|tenth| tenth[gauge]).sum::<f64>() / 3.0;
        let (early, late) = (mean(1), mean(7));
        if late > early * factor + slack {
            return Err(format!("not flat: {name} went from {early:.1} to {late:.1}").into());
        }
    }
    Ok(())
}
