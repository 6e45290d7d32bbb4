//! What is measured only with a PostgreSQL store.

use std::{fs, time::Duration};

use plane_engine::{Clock, SystemClock};
use plane_graph::grants::NetGrant;
use serde_json::{Value, json};

use crate::{
    door::Door,
    postgres::{Database, sql},
    rig::{Outcome, Rig, serve, ticks_of},
    workloads::{Sample, each_timed, many, percentile, timed},
};

const STARTS: u64 = 200;
const SLOW_SERVER: Duration = Duration::from_millis(250);
const RUNS_PER_WORKER: u32 = 8;
/// By then the runs have been sealed and indexed for search, and the server has counted it all.
const SETTLING: Duration = Duration::from_secs(6);

/// The times from submitting a run until its first node begins on a worker, shortest first.
async fn start_times(rig: &Rig, n: u64) -> Outcome<Vec<f64>> {
    let mut submitted = Vec::new();
    for value in 0..n {
        let start = rig.start("increment", json!({ "value": value }));
        submitted.push((start.run_id().to_string(), SystemClock.now()));
        rig.run(start, value + 1).await?;
    }
    let delay = async |index: u64| {
        let (run, time) = &submitted[index as usize];
        let events = rig.plane(&["events", run, "--json"])?;
        let mut events = events.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let began = events.find(|event| event["kind"] == "began").ok_or("the run has not begun")?;
        let began: jiff::Timestamp = began["time"].as_str().unwrap_or_default().parse()?;
        Ok((began.as_microsecond() - time.0.cast_signed()) as f64 / 1e6)
    };
    each_timed(n, delay).await
}

pub async fn start(rig: &Rig, n: u64) -> Outcome<Sample> {
    let times = start_times(rig, n).await?;
    Ok(Sample { seconds: percentile(&times, 50), notes: format!("p99 {:.2} ms", percentile(&times, 99) * 1000.0) })
}

/// The runs that wait are copies of the row of a real one, half of them with a timer. A claim reads nothing else.
pub async fn crowd(rig: &Rig, n: u64) -> Outcome<Sample> {
    let alone = percentile(&start_times(rig, STARTS).await?, 50);
    let model = rig.client.call(&rig.start("wait", json!({ "seconds": 86_400 }))).await?.run;
    while sql(&rig.store, &format!("SELECT due IS NULL FROM plane.runs WHERE id = '{model}'")) == "t" {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let columns = "len, hash, plugins, standing, summary, status, plugin, started, child, cleared, pending";
    sql(
        &rig.store,
        &format!(
            "INSERT INTO plane.runs (id, due, {columns}) SELECT left(md5(copy::text), 16),
                CASE WHEN copy % 2 = 0 THEN due + copy END, {columns}
             FROM plane.runs, generate_series(1, {n}) copy WHERE id = '{model}'; CHECKPOINT"
        ),
    );
    let seconds = percentile(&start_times(rig, STARTS).await?, 50);
    Ok(Sample { seconds, notes: format!("{:.2} ms without them", alone * 1000.0) })
}

/// Runs that each wait on a slow server, on one worker and then on four.
pub async fn workers(rig: &mut Rig, n: u64) -> Outcome<Sample> {
    let (host, mut times) = (serve(SLOW_SERVER).await?, Vec::new());
    for count in [1, 4] {
        rig.employ(count, RUNS_PER_WORKER)?;
        let post = async |value: u64| {
            let mut start = rig.start("post", json!({ "value": value, "url": format!("http://{host}/") }));
            start.permissions.grants.net.push(NetGrant::parse(&host, false)?);
            rig.run(start, value + 1).await
        };
        // So that each worker has loaded the plugin.
        many(u64::from(RUNS_PER_WORKER) * 4, post).await?;
        times.push(timed(many(n, post)).await?);
    }
    let notes = format!("{:.2} times one worker's {:.0}/s", times[0] / times[1], n as f64 / times[0]);
    Ok(Sample { seconds: times[1], notes })
}

/// Counters that only grow: transactions, those that wrote, bytes of log, bytes of tables, and the
/// ticks of the database, the worker and the submitting runtime.
async fn counters(rig: &Rig, database: &Database) -> Outcome<Vec<f64>> {
    tokio::time::sleep(SETTLING).await;
    let select = "SELECT xact_commit, pg_current_xact_id(), pg_current_wal_lsn() - '0/0', pg_database_size(datname)
        FROM pg_stat_database WHERE datname = current_database()";
    let mut counters = sql(&rig.store, select).split('|').map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    let postmaster = fs::read_to_string(database.directory.join("data/postmaster.pid"))?;
    let postmaster = postmaster.lines().next().unwrap_or_default();
    let backends = fs::read_to_string(format!("/proc/{postmaster}/task/{postmaster}/children"))?;
    let server: u64 = backends.split_whitespace().filter_map(|pid| ticks_of(pid.parse().ok()?).ok()).sum();
    let workers: u64 = rig.workers.iter().map(|worker| ticks_of(worker.id())).sum::<Outcome<_>>()?;
    counters.extend([server, workers, rig.ticks().await?].map(|ticks| ticks as f64));
    Ok(counters)
}

/// What each of `n` runs of three steps costs, with its seal and its search terms.
pub async fn cost(rig: &Rig, door: &Door<'_>, database: &Database, n: u64, is_alone: bool) -> Outcome<Sample> {
    let before = counters(rig, database).await?;
    let seconds = match is_alone {
        true => each_timed(n, async |index| timed(door.three_steps(index)).await).await?.iter().sum(),
        false => timed(many(n, |index| door.three_steps(index))).await?,
    };
    let after = counters(rig, database).await?;
    let [all, writing, logged, stored, server, worker, submitter] =
        std::array::from_fn(|index| (after[index] - before[index]) / n as f64);
    let [server, worker, submitter] = [server, worker, submitter].map(|ticks| ticks * 10.0);
    let notes = format!(
        "each: {all:.2} transactions, of which {writing:.2} write; {logged:.0} bytes of WAL and {stored:.0} of tables; \
         CPU {server:.2} ms in PostgreSQL, {worker:.2} in the worker and {submitter:.2} in the submitter"
    );
    Ok(Sample { seconds, notes })
}
