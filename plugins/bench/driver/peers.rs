//! Runs the same workloads on other systems, through the scripts in `../shared/peers`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

use crate::{
    door::Interface,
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
        _ if job.interface != Interface::Socket => &[],
        Workload::CliCold | Workload::CliWarm if bench.database.is_some() => &[],
        Workload::CliCold => &["langgraph", "dbos"],
        Workload::CliWarm => &["restate", "temporal"],
        Workload::Chain
        | Workload::Fanout
        | Workload::Effects
        | Workload::Payload
        | Workload::Runs
        | Workload::Latency => {
            if bench.database.is_some() {
                &["dbos"]
            } else {
                &["langgraph", "dbos", "restate", "temporal"]
            }
        }
        _ => &[],
    }
}

/// A temporary copy of the scripts, in which DBOS keeps its workflows at `url` and not in SQLite.
fn with_dbos_on(script: &Path, url: &str) -> Outcome<TempDir> {
    let copy = TempDir::new()?;
    for entry in fs::read_dir(script.with_file_name(""))? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            fs::copy(entry.path(), copy.path().join(entry.file_name()))?;
        }
    }
    let (module, url) = (copy.path().join("peer_dbos.py"), url.replace("postgres://", "postgresql://"));
    let config = format!("name='bench', system_database_url='{url}', enable_otlp=False, log_level='WARNING'");
    let source =
        fs::read_to_string(&module)? + &format!("\ndef start():\n DBOS(config=dict({config}))\n DBOS.launch()\n");
    fs::remove_file(&module)?;
    fs::write(module, source)?;
    Ok(copy)
}

/// A peer that does not finish within the scripts' time has taken for ever.
pub fn measure(script: &Path, peer: &str, job: Job, bench: &Bench) -> Outcome<Sample> {
    // A peer commits each step of a chain, as plane does only where steps have effects.
    let workload = if job.workload == Workload::Effects { "chain".into() } else { job.name() };
    let copy = bench.database.as_ref().map(|database| with_dbos_on(script, &database.create())).transpose()?;
    let mut command = Command::new(copy.as_ref().map_or(script.into(), |copy| copy.path().join("run.py")));
    // The database is on this machine's own loopback.
    command.args([peer, &workload]).args(copy.is_some().then_some("--host-network"));
    let output = command.stderr(Stdio::inherit()).output()?;
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let seconds = report["p50_ms"].as_f64().map(|millis| millis / 1000.0).or(report["seconds"].as_f64());
    let timed_out = report["error"].as_str().is_some_and(|error| error.starts_with("timed out"));
    let seconds = seconds.or(timed_out.then_some(f64::INFINITY));
    let failed = || format!("{peer} gave no figure for `{workload}` ({report}); run its setup.sh, or pass `--alone`");
    Ok(Sample { seconds: seconds.ok_or_else(failed)?, notes: String::new() })
}
