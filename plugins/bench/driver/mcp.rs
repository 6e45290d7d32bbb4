//! A client of `plane mcp` that does no more than write a line and read one.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
};

use serde_json::{Value, json};

use crate::rig::{Bench, Outcome, Rig};

/// Dropping it ends the server.
pub struct Session {
    server: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
}

impl Session {
    pub fn open(rig: &Rig, bench: &Bench) -> Outcome<Self> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_plane"));
        command.args(["mcp", &bench.wasm, "--node", "chain"]).env("PLANE_HOME", rig.client.home().path());
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (requests, replies) = server.stdin.take().zip(server.stdout.take()).ok_or("no pipes")?;
        let mut session = Self { server, requests, replies: BufReader::new(replies) };
        // The first call also waits for the process to start.
        session.three_steps(0).map(|()| session)
    }

    pub fn three_steps(&mut self, start: u64) -> Outcome {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": { "name": "bench", "version": "1" },
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let params = json!({ "name": "chain", "arguments": { "n": 3, "start": start }, "_meta": meta });
        let request =
            json!({ "jsonrpc": "2.0", "id": rand::random::<u32>(), "method": "tools/call", "params": params });
        self.requests.write_all(format!("{request}\n").as_bytes())?;
        let mut line = String::new();
        self.replies.read_line(&mut line)?;
        match serde_json::from_str::<Value>(&line)?["result"]["structuredContent"]["result"] == start + 3 {
            true => Ok(()),
            false => Err(format!("the reply is {line}").into()),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
