//! A client of `plane mcp` that does no more than write lines and read them.

use std::{collections::HashMap, process::Stdio, sync::Arc};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, Command},
    sync::{Mutex, oneshot},
};

use crate::rig::Outcome;

/// Dropping it ends the server.
pub struct Session {
    _server: Child,
    requests: Mutex<ChildStdin>,
    /// By the id of the request.
    awaited: Arc<Mutex<HashMap<u64, oneshot::Sender<Value>>>>,
}

impl Session {
    pub fn open(server: std::process::Command) -> Outcome<Self> {
        let mut server =
            Command::from(server).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let (requests, replies) = server.stdin.take().zip(server.stdout.take()).ok_or("no pipes")?;
        let session = Self { _server: server, requests: requests.into(), awaited: Arc::default() };
        let (awaited, mut lines) = (session.awaited.clone(), BufReader::new(replies).lines());
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                let (reply, mut awaited) = (line.parse::<Value>().unwrap_or_default(), awaited.lock().await);
                if let Some(caller) = reply["id"].as_u64().and_then(|id| awaited.remove(&id)) {
                    _ = caller.send(reply);
                }
            }
            awaited.lock().await.clear();
        });
        Ok(session)
    }

    /// Gives the result, or else the whole reply.
    pub async fn call(&self, tool: &str, arguments: Value) -> Outcome<Value> {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": { "name": "bench", "version": "1" },
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let (id, (caller, reply)) = (rand::random::<u64>() >> 12, oneshot::channel());
        let params = json!({ "name": tool, "arguments": arguments, "_meta": meta });
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params });
        self.awaited.lock().await.insert(id, caller);
        self.requests.lock().await.write_all(format!("{request}\n").as_bytes()).await?;
        let reply = reply.await?;
        Ok(reply.pointer("/result/structuredContent/result").unwrap_or(&reply).clone())
    }
}
