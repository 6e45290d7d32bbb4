//! Runs the same workloads on other systems, through the scripts in `../shared/peers`.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::Value;

use crate::{
    rig::{Bench, Outcome, repository},
    workloads::{Job, Sample, Workload},
};

pub fn find() -> Option<PathBuf> {
    let script = repository().join("../shared/peers/run.py");
    if !script.exists() {
        eprintln!("measuring plane alone, as there is no ../shared/peers");
    }
    script.exists().then_some(script)
}

/// The peers that sync each step and have this workload. They are measured only at its usual size.
pub fn of(job: Job, bench: &Bench) -> &'static [&'static str] {
    match job.workload {
        _ if job.n != job.workload.usual_n() => &[],
        Workload::Waiting | Workload::Mcp | Workload::Tools => &[],
        _ if job.workload.needs_postgres() => &[],
        _ if bench.database.is_some() => &["dbos"],
        Workload::HttpRuns | Workload::HttpLatency | Workload::Followers => &[],
        Workload::CliCold => &["langgraph", "dbos"],
        Workload::CliWarm => &["restate", "temporal"],
        _ => &["langgraph", "dbos", "restate", "temporal"],
    }
}

pub fn measure(script: &Path, peer: &str, job: Job, bench: &Bench) -> Outcome<Sample> {
    // A peer commits each step of a chain, as plane does only where steps have effects.
    let workload = if job.workload == Workload::Effects { "chain".into() } else { job.name() };
    let shared = bench.database.iter().flat_map(|it| ["--host-network".into(), "--database".into(), it.create()]);
    let output = Command::new(script).args([peer, &workload]).args(shared).stderr(Stdio::inherit()).output()?;
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let seconds = report["p50_ms"].as_f64().map(|millis| millis / 1000.0).or(report["seconds"].as_f64());
    let failed = || format!("{peer} gave no figure for `{workload}` ({report}); run its setup.sh, or pass `--alone`");
    Ok(Sample { seconds: seconds.ok_or_else(failed)?, notes: String::new() })
}
