//! The time that plane adds to a tool call, measured against the same calls made without it.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
    time::Instant,
};

use plane_graph::grants::{Service, ServiceGrant};
use serde_json::{Value, json};

use crate::{
    rig::{Outcome, Rig},
    workloads::Sample,
};

/// With this argument the driver is the MCP server.
pub const SERVE: &str = "--serve-tool";

pub fn serve() -> Outcome {
    for line in std::io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let result = match request["method"].as_str() {
            _ if request["id"].is_null() => continue,
            Some("initialize") => {
                let about = json!({ "name": "bench", "version": "1" });
                json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {} }, "serverInfo": about })
            }
            Some("tools/list") => json!({ "tools": [{ "name": "increment", "inputSchema": { "type": "object" } }] }),
            _ => {
                let value = request["params"]["arguments"]["value"].as_u64().ok_or("no value")?;
                json!({ "content": [{ "type": "text", "text": (value + 1).to_string() }] })
            }
        };
        let reply = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result });
        std::io::stdout().write_all(format!("{reply}\n").as_bytes())?;
    }
    Ok(())
}

/// The seconds that `n` calls take over a bare pipe.
fn direct(n: u64) -> Outcome<f64> {
    let mut server =
        Command::new(std::env::current_exe()?).arg(SERVE).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut input, output) = server.stdin.take().zip(server.stdout.take()).ok_or("no pipes")?;
    let mut replies = BufReader::new(output).lines();
    let mut call = |value: u64| -> Outcome {
        let request = json!({ "id": value, "method": "tools/call", "params": { "arguments": { "value": value } } });
        input.write_all(format!("{request}\n").as_bytes())?;
        Ok(replies.next().ok_or("no reply")?.map(drop)?)
    };
    call(0)?;
    let began = Instant::now();
    (0..n).try_for_each(call)?;
    let seconds = began.elapsed().as_secs_f64();
    drop(input);
    server.wait()?;
    Ok(seconds)
}

pub async fn measure(rig: &Rig, n: u64) -> Outcome<Sample> {
    let program = std::env::current_exe()?;
    let section = format!("[tools.bench]\ncommand = {program:?}\nargs = [{SERVE:?}]\nhandshake = true\n");
    std::fs::write(rig.client.home().config(), section)?;
    let calls = async |n: u64| -> Outcome<f64> {
        let mut start = rig.start("tools", json!({ "n": n }));
        start.permissions.grants.services.push(ServiceGrant::parse(Service::Tool, "bench", false)?);
        let began = Instant::now();
        rig.run(start, n).await.map(|()| began.elapsed().as_secs_f64())
    };
    calls(1).await?;
    let (whole, bare) = (calls(n).await? / n as f64, direct(n)? / n as f64);
    let notes = format!("added to each call, its commit included; the server's own {:.2} ms", bare * 1000.0);
    Ok(Sample { seconds: whole - bare, notes })
}
