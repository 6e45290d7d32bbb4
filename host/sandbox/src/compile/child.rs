//! The compiling process.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::AsFd,
    process::ExitCode,
};

use plane_graph::{Failure, description::Description, source};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use wasmparser::Parser;
use wasmtime::component::Component;

use super::{MOST_MEMORY, MOST_TIME, Verdict, describe::describe, diagnose, preview1};
use crate::{machine::Machine, plugin::Program};

/// All that the compiling child process does. It needs no arguments, and must not be called inside
/// an async runtime.
pub fn compile_child_main() -> ExitCode {
    match serve() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "{error}");
            ExitCode::FAILURE
        }
    }
}

fn serve() -> io::Result<()> {
    let cores = std::thread::available_parallelism()?.get() as u64;
    restrict(Resource::Data, MOST_MEMORY.0)?;
    // The parent keeps the time, but may itself be killed.
    restrict(Resource::Cpu, MOST_TIME.as_secs() * cores)?;
    restrict(Resource::Core, 0)?;

    let mut socket = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut wasm = Vec::new();
    socket.read_to_end(&mut wasm)?;
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let (verdict, code): (Verdict, _) = match runtime.block_on(compile(wasm)) {
        Ok((description, code)) => (Ok(description), code),
        Err(failure) => (Err(failure), Vec::new()),
    };
    socket.write_all((serde_json::to_string(&verdict)? + "\n").as_bytes())?;
    socket.write_all(&code)
}

fn restrict(resource: Resource, most: u64) -> io::Result<()> {
    let most = Some(getrlimit(resource).current.map_or(most, |present| present.min(most)));
    Ok(setrlimit(resource, Rlimit { current: most, maximum: most })?)
}

async fn compile(mut wasm: Vec<u8>) -> Result<(Description, Vec<u8>), Failure> {
    diagnose::check_file(&wasm)?;
    let interpreter_size = source::interpreter(&wasm).map(<[u8]>::len);
    wasm.truncate(interpreter_size.unwrap_or(wasm.len()));
    if Parser::is_core_wasm(&wasm) {
        wasm = preview1::wrap(&wasm)?;
    }
    let machine = Machine::new(1, u64::MAX)?;
    let component = Component::from_binary(&machine.engine, &wasm).map_err(diagnose::uncompilable)?;
    let program = Program::new(machine.clone(), &component, Description::default())?;
    // What an interpreter offers depends on its source, and its code is cached without that.
    let mut description = if interpreter_size.is_some() { Description::default() } else { describe(&program).await? };
    description.imports = diagnose::imports(&machine, &component);
    Ok((description, component.serialize().map_err(diagnose::unusable)?))
}
