//! The ways in which a caller starts a run and gets its result.

use clap::ValueEnum;
use plane_graph::grants::NetGrant;
use serde_json::Value;

use crate::{
    http, mcp,
    rig::{Bench, Outcome, Rig},
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Interface {
    Socket,
    Http,
    Mcp,
    Cli,
}

pub struct Door<'a> {
    rig: &'a Rig,
    bench: &'a Bench,
    /// The one that runs may reach.
    host: Option<&'a str>,
    way: Way,
}

enum Way {
    Socket,
    Http(Box<http::Session>),
    Mcp(Box<mcp::Session>),
    Cli,
}

impl<'a> Door<'a> {
    pub async fn open(interface: Interface, rig: &'a Rig, bench: &'a Bench, host: Option<&'a str>) -> Outcome<Self> {
        let way = match interface {
            Interface::Socket => Way::Socket,
            Interface::Http => Way::Http(http::Session::open(rig, bench, host).await?.into()),
            Interface::Mcp => {
                let mut server = rig.command(&["mcp", &bench.wasm, "--all-nodes", "--wait", "10m"]);
                server.args(flags(host));
                Way::Mcp(mcp::Session::open(server)?.into())
            }
            Interface::Cli => Way::Cli,
        };
        Ok(Self { rig, bench, host, way })
    }

    /// Returns when the run's result is on disk, and is `expected`.
    pub async fn run(&self, node: &str, input: Value, expected: u64) -> Outcome {
        let result = match &self.way {
            Way::Socket => {
                let mut start = self.rig.start(node, input);
                start.permissions.grants.net.extend(self.host.map(|host| NetGrant::parse(host, false)).transpose()?);
                return self.rig.run(start, expected).await;
            }
            Way::Http(session) => session.run(node, input).await?,
            Way::Mcp(session) => session.call(node, input).await?,
            Way::Cli => {
                let mut command = self.rig.command(&["run", &self.bench.wasm, node, "--input", &input.to_string()]);
                command.args(flags(self.host));
                let output = tokio::process::Command::from(command).output().await?;
                serde_json::from_slice(&output.stdout)
                    .unwrap_or_else(|_| String::from_utf8_lossy(&output.stderr).into())
            }
        };
        if result == expected { Ok(()) } else { Err(format!("the result is {result}, not {expected}").into()) }
    }

    pub async fn three_steps(&self, start: u64) -> Outcome {
        self.run("chain", serde_json::json!({ "n": 3, "start": start }), start + 3).await
    }
}

fn flags(host: Option<&str>) -> impl Iterator<Item = &str> {
    host.into_iter().flat_map(|host| ["--allow-net", host])
}
