//! What is measured. Times run from submitting to the durable result, in a warm runtime.

use std::{
    str::FromStr,
    time::{Duration, Instant},
};

use clap::{ValueEnum, builder::PossibleValue};
use futures::{StreamExt, TryStreamExt};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::{
    door::{Door, Interface},
    fleet,
    rig::{Bench, Outcome, Rig, serve},
};

const IN_FLIGHT: usize = 64;
const WARM_UP: Duration = Duration::from_millis(500);
const REST: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Workload {
    Chain,
    Fanout,
    Effects,
    Payload,
    Runs,
    Latency,
    ChildRuns,
    /// A loop of `next`.
    Rounds,
    /// The commands that a person gives to a run of `n` steps.
    Operate,
    /// The delay until `n` followers have an event, and their cost.
    Followers,
    /// What plane adds to each of `n` calls of an MCP server's tool.
    Tools,
    CliCold,
    CliWarm,
    /// The time to restart beside `n` runs that wait.
    Waiting,
    ModelCall,
    FirstToken,
    /// The time until `n` model calls wait at once.
    ModelsWaiting,
    /// `plane switch import` of `n` logged calls, and then `map` and `cases`.
    SwitchJsonl,
    SwitchClaudeCode,
    SwitchCodex,
    SwitchDemo,
    /// From submitting a run until it begins on a worker.
    Start,
    /// `Start`, beside `n` runs that wait.
    Crowd,
    /// Four workers against one.
    Workers,
    /// `Runs`, with what each costs.
    Cost,
    /// The same, one run at a time.
    CostAlone,
    /// Each way in which a job can be large, at `n` times a usual size and at ten times that.
    Growth,
    /// A mixed load for `n` seconds.
    Soak,
    /// Computing and files against stock wasmtime, at `n` times a usual size.
    Overhead,
}

impl Workload {
    pub fn needs_postgres(self) -> bool {
        matches!(self, Self::Start | Self::Crowd | Self::Workers | Self::Cost | Self::CostAlone)
    }

    pub fn usual_n(self) -> u64 {
        match self {
            Self::Chain | Self::Fanout | Self::Effects | Self::Tools | Self::Rounds | Self::Operate => 1000,
            Self::ModelCall | Self::ModelsWaiting => 1000,
            Self::FirstToken => 200,
            Self::Runs | Self::Followers => 500,
            Self::Payload | Self::Latency | Self::ChildRuns => 200,
            Self::CliCold | Self::CliWarm => 5,
            Self::Waiting => 100_000,
            Self::Start => 200,
            Self::Workers => 320,
            Self::SwitchJsonl | Self::SwitchClaudeCode | Self::SwitchCodex => 100_000,
            Self::SwitchDemo | Self::Growth | Self::Overhead => 1,
            Self::Soak => 1800,
            Self::Cost | Self::CostAlone => 5000,
            Self::Crowd => 1_000_000,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Job {
    pub workload: Workload,
    pub n: u64,
    pub interface: Interface,
}

impl FromStr for Job {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (text, interface) = text.split_once('@').unwrap_or((text, "socket"));
        let interface = Interface::from_str(interface, true)?;
        let (name, n) = text.split_once(':').map_or((text, None), |(name, n)| (name, Some(n)));
        let workload = Workload::from_str(name, true)?;
        let n = n.map(str::parse::<std::num::NonZeroU64>).transpose().map_err(|error| error.to_string())?;
        Ok(Self { workload, n: n.map_or(workload.usual_n(), u64::from), interface })
    }
}

pub struct Sample {
    /// Of all `n` for a rate, and else of the median one.
    pub seconds: f64,
    pub notes: String,
}

pub async fn timed(work: impl Future<Output = Outcome>) -> Outcome<f64> {
    let began = Instant::now();
    work.await.map(|()| began.elapsed().as_secs_f64())
}

/// The times of `n` calls, shortest first.
pub async fn each_timed(n: u64, mut work: impl AsyncFnMut(u64) -> Outcome<f64>) -> Outcome<Vec<f64>> {
    let mut times = Vec::new();
    for index in 0..n {
        times.push(work(index).await?);
    }
    times.sort_by(f64::total_cmp);
    Ok(times)
}

pub fn percentile(sorted: &[f64], percent: usize) -> f64 {
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

pub async fn many<F: Future<Output = Outcome>>(n: u64, work: impl FnMut(u64) -> F) -> Outcome {
    futures::stream::iter(0..n).map(work).buffer_unordered(IN_FLIGHT).try_collect().await
}

async fn one_command(rig: &Rig, bench: &Bench) -> Outcome {
    match rig.plane(&["run", &bench.wasm, "chain", "--n", "1"])?.trim() {
        "1" => Ok(()),
        other => Err(format!("the command printed {other}").into()),
    }
}

impl Job {
    pub fn name(self) -> String {
        let name = |value: Option<PossibleValue>| value.map(|value| value.get_name().to_owned());
        let interface = self.interface.to_possible_value().filter(|_| self.interface != Interface::Socket);
        [self.workload.to_possible_value(), interface].into_iter().filter_map(name).collect::<Vec<_>>().join("@")
    }

    pub fn figure(self, seconds: f64) -> String {
        match self.workload {
            Workload::ModelCall
            | Workload::FirstToken
            | Workload::ModelsWaiting
            | Workload::Latency
            | Workload::Operate
            | Workload::Followers
            | Workload::Tools
            | Workload::CliCold
            | Workload::CliWarm
            | Workload::SwitchDemo
            | Workload::Waiting
            | Workload::Start
            | Workload::Crowd => {
                format!("{:.2} ms", seconds * 1000.0)
            }
            _ => format!("{:.0}/s", self.n as f64 / seconds),
        }
    }

    pub async fn measure(self, bench: &Bench) -> Outcome<Sample> {
        if self.workload.needs_postgres() && bench.database.is_none() {
            return Err(format!("`{}` needs `--postgres`", self.name()).into());
        }
        let (mut rig, n) = (Rig::new(bench).await?, self.n);
        let host = if self.workload == Workload::Effects { Some(serve(Duration::ZERO).await?) } else { None };
        let (door, began) = (Door::open(self.interface, &rig, bench, host.as_deref()).await?, Instant::now());
        while began.elapsed() < WARM_UP {
            door.three_steps(0).await?;
        }
        tokio::time::sleep(REST).await;
        let (idle, stored) = (rig.megabytes("VmRSS").await?, rig.stored_bytes()?);
        let whole = |node, expected| timed(door.run(node, json!({ "n": n }), expected));
        let mut notes = String::new();
        let seconds = match self.workload {
            Workload::Chain => whole("chain", n).await?,
            Workload::Payload => whole("payload", n).await?,
            Workload::ChildRuns => whole("child_runs", n).await?,
            Workload::Rounds => whole("rounds", n).await?,
            Workload::Operate => return crate::operate::measure(self.interface, &rig, bench, n).await,
            Workload::SwitchJsonl | Workload::SwitchClaudeCode | Workload::SwitchCodex | Workload::SwitchDemo => {
                return crate::switch::measure(&rig, self.workload, n);
            }
            Workload::Fanout => whole("fanout", n * (n + 1) / 2).await?,
            Workload::Effects => {
                let host = host.as_deref().unwrap_or_default();
                let seconds =
                    timed(door.run("effects", json!({ "n": n, "url": format!("http://{host}/") }), n)).await?;
                let bare = crate::bare::commit_and_post(rig.client.home().path(), host, n).await?;
                notes = format!("; {:.0}% of a bare loop's {}", 100.0 * bare / seconds, self.figure(bare));
                seconds
            }
            Workload::Followers => return crate::http::followers(self, &rig, bench).await,
            Workload::Runs => timed(many(n, |index| door.three_steps(index))).await?,
            Workload::Latency => {
                let times = each_timed(n, async |index| timed(door.three_steps(index)).await).await?;
                let notes = format!("p99 {}; {idle} MB when idle", self.figure(percentile(&times, 99)));
                return Ok(Sample { seconds: percentile(&times, 50), notes });
            }
            Workload::Tools => return crate::tools::measure(&rig, n).await,
            Workload::CliCold | Workload::CliWarm => {
                let command = async |_| {
                    if self.workload == Workload::CliCold {
                        rig.plane(&["runtime", "stop"])?;
                    }
                    timed(one_command(&rig, bench)).await
                };
                return Ok(Sample { seconds: percentile(&each_timed(n, command).await?, 50), notes: String::new() });
            }
            Workload::ModelCall => return crate::models::call(&rig, n).await,
            Workload::FirstToken => return crate::models::first_token(&rig, n).await,
            Workload::ModelsWaiting => return crate::models::waiting(&rig, n).await,
            Workload::Waiting => return waiting(&rig, bench, n).await,
            Workload::Growth | Workload::Soak | Workload::Overhead => unreachable!("they print tables of their own"),
            Workload::Start => return fleet::start(&rig, n).await,
            Workload::Crowd => return fleet::crowd(&rig, n).await,
            Workload::Workers => return fleet::workers(&mut rig, n).await,
            Workload::Cost | Workload::CostAlone => {
                let database = bench.database.as_ref().ok_or("no database")?;
                return fleet::cost(&rig, &door, database, n, self.workload == Workload::CostAlone).await;
            }
        };
        let (peak, each) = (rig.megabytes("VmHWM").await?, (rig.stored_bytes()? - stored) / n);
        // With workers, the runtime only submits.
        let peak = if rig.workers.is_empty() { format!("peak {peak} MB; ") } else { String::new() };
        Ok(Sample { seconds, notes: format!("{peak}{each} bytes each{notes}") })
    }
}

/// Half of the runs wait for a command alone, and half have a deadline too.
async fn waiting(rig: &Rig, bench: &Bench, n: u64) -> Outcome<Sample> {
    const WATCHED: Duration = Duration::from_secs(4);
    let start = async |index: u64| {
        let seconds = index.is_multiple_of(2).then_some(86_400 + index);
        Ok(rig.client.call(&rig.start("wait", json!({ "seconds": seconds }))).await.map(drop)?)
    };
    many(n, start).await?;
    while rig.plane(&["ls", "--status", "running", "--json"])?.trim() != "[]" {
        tokio::time::sleep(REST).await;
    }
    // The runtime goes on to seal the runs and index them for search.
    let (started, mut ticks) = (Instant::now(), rig.ticks().await?);
    let settled = loop {
        let since_start = started.elapsed();
        tokio::time::sleep(WATCHED).await;
        match std::mem::replace(&mut ticks, rig.ticks().await?) {
            before if before == ticks => break since_start.as_secs(),
            _ if since_start > 20 * WATCHED => return Err("the runtime never comes to rest".into()),
            _ => {}
        }
    };
    let memory = rig.megabytes("VmRSS").await?;
    kill_process(Pid::from_raw(rig.pid().await?.cast_signed()).ok_or("no such process")?, Signal::KILL)?;
    let seconds = timed(one_command(rig, bench)).await?;
    Ok(Sample { seconds, notes: format!("{memory} MB and no CPU, {settled} s after the last start") })
}
