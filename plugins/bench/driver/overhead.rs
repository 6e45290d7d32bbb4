//! What plane adds to computing and to files, against the same guest on stock wasmtime.
//!
//! Stock wasmtime runs in this process. It records nothing, syncs nothing, and cannot stop its guest.

use std::{fs, process::Command, time::Instant};

use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::{
    rig::{Bench, Outcome, Rig, output, repository, ticks_of},
    stock::Stock,
};

/// What is measured, the guest's job, its usual size, and the flag that grants its directory.
const CASES: [(&str, &str, u64, &str); 7] = [
    ("Sorting and counting, rounds", "integers", 200, "--allow-read"),
    ("Multiplying matrices, rounds", "floats", 200, "--allow-read"),
    ("Reading a file, MiB", "read", 256, "--allow-read"),
    ("The same, keeping digests", "read", 1024, "--allow-read-digests"),
    ("Writing a file, MiB", "write", 256, "--allow-write"),
    ("Reading files of 1 KiB", "read-small", 10_000, "--allow-read"),
    ("Writing files of 1 KiB", "write-small", 2000, "--allow-write"),
];

/// What `work` prints, and the seconds that it takes: by the clock, and of the CPU in the process `pid`.
fn timed(pid: u32, work: impl FnOnce() -> Outcome<String>) -> Outcome<(String, [f64; 2])> {
    let (ticks, began) = (ticks_of(pid)?, Instant::now());
    let printed = work()?;
    Ok((printed, [began.elapsed().as_secs_f64(), (ticks_of(pid)? - ticks) as f64 / 100.0]))
}

/// Every size is `scale` times the usual.
pub fn print_table(threads: &Runtime, bench: &Bench, scale: u64, samples: u8) -> Outcome {
    let build = ["build", "--release", "--target", "wasm32-wasip2", "-p", "commands", "--bin", "work"];
    output(Command::new(env!("CARGO")).args(build).current_dir(repository()))?;
    let wasm = format!("{}/../wasm32-wasip2/release/work.wasm", env!("CARGO_TARGET_TMPDIR"));
    let stock = Stock::compile(&wasm)?;
    println!("| Job | n | plane, s | Stock, s | Times | plane, s of CPU | Stock, s of CPU | Times |");
    println!("|---|---|---|---|---|---|---|---|");
    for (name, job, n, flag) in CASES {
        let n = (n * scale).to_string();
        let sample = || -> Outcome<[f64; 4]> {
            let (rig, work) = (threads.block_on(Rig::new(bench))?, TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?);
            let data = work.path().join("data");
            let on_stock = |job: &str| -> Outcome<String> { Ok(stock.run(work.path(), &["data"], &[job, &n])?) };
            let on_plane = |job: &str, n: &str| {
                output(rig.command(&["run", &wasm, flag, "data", "--", job, n]).current_dir(&work))
            };
            let (maker, reads) = (job.replace("read", "write"), job.starts_with("read"));
            fs::create_dir(&data)?;
            on_plane("integers", "1")?;
            if reads {
                on_stock(&maker)?;
                rustix::fs::sync();
            }
            let (ours, [wall, cpu]) = timed(threads.block_on(rig.pid())?, || on_plane(job, &n))?;
            if !reads {
                fs::remove_dir_all(&data).and_then(|()| fs::create_dir(&data))?;
            }
            let (theirs, [stock_wall, stock_cpu]) = timed(std::process::id(), || on_stock(job))?;
            if ours != theirs {
                return Err(format!("`{job}` gives {ours} on plane, and {theirs} on stock wasmtime").into());
            }
            Ok([wall, stock_wall, cpu, stock_cpu])
        };
        let mut samples = (0..samples).map(|_| sample()).collect::<Outcome<Vec<_>>>()?;
        let [wall, stock_wall, cpu, stock_cpu] = std::array::from_fn(|column| {
            samples.sort_by(|a, b| a[column].total_cmp(&b[column]));
            samples[samples.len() / 2][column]
        });
        let compared = |own: f64, other: f64| format!("{own:.2} | {other:.2} | {:.2}", own / other);
        println!("| {name} | {n} | {} | {} |", compared(wall, stock_wall), compared(cpu, stock_cpu));
    }
    Ok(())
}
