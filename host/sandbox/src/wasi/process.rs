//! Arguments, the environment, terminals and exiting.

use plane_graph::{
    call::{Call, Reply, Request},
    seam::Job,
};
use serde_json::Value;
use wasmtime::{Result, component::Resource};

use crate::{
    compile::EXIT_INTERFACE,
    link::Links,
    state::{State, unexpected},
};

/// Stops a guest that asked to end with this status.
#[derive(Debug, thiserror::Error)]
#[error("exited with status {0}")]
pub struct Exited(pub u32);

fn exit(status: impl Into<u32>) -> Result<()> {
    Err(Exited(status.into()).into())
}

/// Whether the host has a terminal is no part of the record, so no guest has one.
enum TerminalInput {}
enum TerminalOutput {}

fn arguments(job: &Job) -> Result<Vec<String>> {
    let mut arguments = vec![job.plugin_name.to_string()];
    if job.attached
        && let Value::Array(given) = job.input.parse()?
    {
        arguments.extend(given.into_iter().map(|argument| match argument {
            Value::String(text) => text,
            other => other.to_string(),
        }));
    }
    Ok(arguments)
}

async fn environment(state: &mut State, (): ()) -> Result<(Vec<(String, String)>,)> {
    if state.wasi.environment.is_none() {
        match state.call(Call::Request(Request::Environment)).await? {
            Reply::Environment(variables) => state.wasi.environment = Some(variables),
            other => return Err(unexpected(other)),
        }
    }
    Ok((state.wasi.environment.clone().unwrap_or_default(),))
}

pub fn link(links: &mut Links) -> Result<()> {
    let mut api = links.wasi("cli/environment")?;
    api.recorded("get-environment", environment)?;
    api.derived("get-arguments", |state, ()| Ok((arguments(&state.job)?,)))?;
    api.derived("initial-cwd", |_, ()| Ok((None::<String>,)))?;

    let mut api = links.wasi("cli/exit")?;
    api.derived("exit", |_, (status,): (Result<(), ()>,)| exit(status.is_err()))?;
    api.derived("exit-with-code", |_, (status,): (u8,)| exit(status))?;
    links.interface(EXIT_INTERFACE.into())?.derived("exit", |_, (status,): (u32,)| exit(status))?;

    links.wasi("cli/terminal-input")?.resource::<TerminalInput>("terminal-input")?;
    links.wasi("cli/terminal-output")?.resource::<TerminalOutput>("terminal-output")?;
    let no_input = |_: &mut State, ()| Ok((None::<Resource<TerminalInput>>,));
    let no_output = |_: &mut State, ()| Ok((None::<Resource<TerminalOutput>>,));
    links.wasi("cli/terminal-stdin")?.derived("get-terminal-stdin", no_input)?;
    links.wasi("cli/terminal-stdout")?.derived("get-terminal-stdout", no_output)?;
    links.wasi("cli/terminal-stderr")?.derived("get-terminal-stderr", no_output)
}
