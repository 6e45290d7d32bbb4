//! Measures plane, and its peers beside it. `docs/benchmarks.md` has the method.
//!
//! Invariant: every sample comes from a fresh home with default settings, and every result is checked.

mod bare;
mod door;
mod fleet;
mod growth;
mod http;
mod mcp;
mod models;
mod operate;
mod overhead;
mod peers;
#[allow(dead_code, reason = "only the tests crash it")]
#[path = "../../../tests/e2e/support/postgres.rs"]
mod postgres;
mod rig;
#[cfg(target_os = "linux")]
mod slow_disk;
mod soak;
#[path = "../../../tests/e2e/support/stock.rs"]
mod stock;
mod switch;
mod tools;
mod workloads;

use std::path::PathBuf;

use clap::Parser;
use rig::{Bench, Outcome};
use workloads::{Job, Sample, Workload};

const USUAL: &[&str] = &[
    "chain",
    "fanout",
    "effects",
    "payload",
    "runs",
    "latency",
    "child-runs",
    "rounds",
    "operate",
    "runs@http",
    "latency@http",
    "followers:1",
    "followers",
    "latency@mcp",
    "tools",
    "cli-cold",
    "cli-warm",
    "chain:100000",
    "fanout:100000",
    "effects:5000",
    "payload:5000",
    "waiting",
    "model-call",
    "first-token",
    "models-waiting",
];

const ON_POSTGRES: [&str; 10] =
    ["chain", "fanout", "effects", "runs", "latency", "start", "workers", "crowd", "cost", "cost-alone"];

#[derive(Parser)]
struct Args {
    /// Each is `WORKLOAD[:N][@INTERFACE]`, where the interface is `socket`, `http`, `mcp` or `cli`
    #[arg(default_values = USUAL, default_values_if("postgres", "true", ON_POSTGRES))]
    jobs: Vec<Job>,
    /// The source of the guest, from the root of the repository
    #[arg(long, default_value = "plugins/bench")]
    guest: PathBuf,
    /// The median of this many samples counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    samples: u8,
    /// Leave the peers out
    #[arg(long)]
    alone: bool,
    /// Keep the runs in a PostgreSQL on this machine, and have a worker carry them out
    #[arg(long)]
    postgres: bool,
    /// Add this many milliseconds to each sync, for plane and the peers alike
    #[cfg(target_os = "linux")]
    #[arg(long, value_name = "MS")]
    sync_delay: Option<u64>,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

fn median(samples: u8, mut measure: impl FnMut() -> Outcome<Sample>) -> Outcome<Sample> {
    let mut samples = (0..samples).map(|_| measure()).collect::<Outcome<Vec<_>>>()?;
    samples.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    Ok(samples.swap_remove(samples.len() / 2))
}

fn main() -> Outcome {
    if std::env::args().any(|arg| arg == tools::SERVE) {
        return tools::serve();
    }
    let mut args = Args::parse();
    #[cfg(target_os = "linux")]
    if let Some(millis) = args.sync_delay {
        slow_disk::delay_syncs(std::time::Duration::from_millis(millis))?;
    }
    let threads = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    // These have a guest and a table of their own.
    for job in args.jobs.extract_if(.., |job| matches!(job.workload, Workload::Growth | Workload::Soak)) {
        let bench = Bench::build("tests/guests".as_ref(), false)?;
        match job.workload {
            Workload::Growth => threads.block_on(growth::print_table(&bench, job.n))?,
            _ => threads.block_on(soak::print_table(&bench, job.n))?,
        }
    }
    for job in args.jobs.extract_if(.., |job| job.workload == Workload::Overhead) {
        overhead::print_table(&threads, &Bench::build(&args.guest, false)?, job.n, args.samples)?;
    }
    if args.jobs.is_empty() {
        return Ok(());
    }
    let bench = Bench::build(&args.guest, args.postgres)?;
    let script = if args.alone { None } else { peers::find() };
    println!("| Workload | n | plane | Notes | Peers | Times the fastest |\n|---|---|---|---|---|---|");
    for job in args.jobs {
        let own = median(args.samples, || threads.block_on(job.measure(&bench)))?;
        let mut others = Vec::new();
        if let Some(script) = &script {
            for peer in peers::of(job, &bench) {
                others.push((peer, median(args.samples, || peers::measure(script, peer, job, &bench))?.seconds));
            }
        }
        others.sort_by(|a, b| a.1.total_cmp(&b.1));
        let shown = |seconds: f64| if seconds.is_finite() { job.figure(seconds) } else { "timed out".into() };
        let listed = Vec::from_iter(others.iter().map(|(peer, seconds)| format!("{peer} {}", shown(*seconds))));
        let ratio = others.first().map_or(String::new(), |(_, seconds)| format!("{:.1}", seconds / own.seconds));
        let (name, n, figure) = (job.name(), job.n, job.figure(own.seconds));
        println!("| `{name}` | {n} | {figure} | {} | {} | {ratio} |", own.notes, listed.join(", "));
    }
    Ok(())
}
