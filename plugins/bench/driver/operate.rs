//! What a person does to a run, a command at a time: beside the runtime, or from afar over HTTP.

use std::time::Instant;

use plane_engine::Until;
use plane_server::{access::Role, api::Await};
use serde_json::json;

use crate::{
    door::Interface,
    rig::{Bench, Outcome, Rig, output},
    workloads::Sample,
};

/// The run has `n` steps behind it. The figure is the time of all the commands together.
pub async fn measure(interface: Interface, rig: &Rig, bench: &Bench, n: u64) -> Outcome<Sample> {
    let variables = match interface {
        Interface::Http => {
            let (url, token) = crate::http::listen(rig, Role::Admin).await?;
            vec![("PLANE_SERVER", url), ("PLANE_TOKEN", token)]
        }
        Interface::Mcp => return Err("a caller over MCP only starts runs and answers their questions".into()),
        Interface::Socket | Interface::Cli => Vec::new(),
    };
    let run = rig.client.call(&rig.start("operated", json!({ "n": n }))).await?.run;
    let (id, export) = (&*run.to_string(), &*format!("{}.run", bench.wasm));
    let mut times = Vec::new();
    let mut time = |args: &[&str]| {
        let began = Instant::now();
        let printed = output(rig.command(args).envs(variables.clone()))?;
        times.push((args[0].to_owned(), began.elapsed().as_secs_f64()));
        Outcome::Ok(printed)
    };
    let until = async |run, until| rig.client.call(&Await { run, until }).await;

    until(run, Until::NeedsPerson).await?;
    time(&["pending"])?;
    time(&["cancel", id])?;
    time(&["retry", id, "-d"])?;
    until(run, Until::NeedsPerson).await?;
    time(&["approve", "--all"])?;
    time(&["send", id, "wake"])?;
    if until(run, Until::Ended).await?.result != Some(Ok(json!(n).into())) {
        return Err("the run has another result".into());
    }
    time(&["ls"])?;
    for command in ["show", "why", "events", "graph", "verify", "replay"] {
        time(&[command, id])?;
    }
    time(&["export", id, "-o", export])?;
    std::fs::remove_file(export)?;
    let fork = time(&["fork", id, "-d"])?;
    until(fork.trim().parse()?, Until::NeedsPerson).await?;
    time(&["diff", id, fork.trim()])?;

    let notes = Vec::from_iter(times.iter().map(|(name, seconds)| format!("{name} {:.0}", seconds * 1000.0)));
    Ok(Sample { seconds: times.iter().map(|(_, seconds)| seconds).sum(), notes: notes.join(", ") })
}
