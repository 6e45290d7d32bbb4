//! Compiles and describes plugins, in a child process.
//!
//! Invariant: whatever a `.wasm` file holds, the worst that it does here is end that process.

mod child;
mod describe;
mod diagnose;
mod preview1;

use std::{
    ffi::OsString,
    io,
    os::{fd::OwnedFd, unix::process::ExitStatusExt},
    path::PathBuf,
    process::{Output, Stdio},
    time::Duration,
};

use bytesize::ByteSize;
pub use child::compile_child_main;
pub use describe::describe;
pub use diagnose::{no_entry, unlinkable};
use plane_graph::{Failure, FailureKind, description::Description, text::shorten};
pub use preview1::EXIT_INTERFACE;
use rustix::process::Signal;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
    process::Command,
};

const MOST_WASM: ByteSize = ByteSize::mib(256);
const MOST_MEMORY: ByteSize = ByteSize::gib(4);
const MOST_TIME: Duration = Duration::from_secs(600);

/// The child's standard input is a socket. It reads the plugin there, and answers with this as a
/// line of JSON, followed by the code.
type Verdict = Result<Description, Failure>;

/// A command that calls [`compile_child_main`].
#[derive(Clone, Debug)]
pub struct Compiler {
    pub program: PathBuf,
    pub args: Vec<OsString>,
}

impl Compiler {
    pub(crate) async fn compile(&self, wasm: &[u8]) -> Result<(Vec<u8>, Description), Failure> {
        if wasm.len() as u64 > MOST_WASM.0 {
            return Err(too_much(format!("is larger than {MOST_WASM}")));
        }
        let exchange = tokio::time::timeout(MOST_TIME, self.exchange(wasm)).await;
        let exchange = exchange.map_err(|_| too_much(format!("takes over {MOST_TIME:?} to compile")))?;
        let (mut answer, output) = exchange.map_err(|error| {
            Failure::error(format!("cannot start the compiler {}: {error}", self.program.display()))
                .hint("if plane has been moved or removed, run `plane runtime stop` and try again")
        })?;
        let line_end = answer.iter().position(|byte| *byte == b'\n').filter(|_| output.status.success());
        let verdict = line_end.and_then(|end| serde_json::from_slice::<Verdict>(answer.drain(..=end).as_slice()).ok());
        let description = verdict.ok_or_else(|| crashed(&output))??;
        Ok((answer, description))
    }

    async fn exchange(&self, wasm: &[u8]) -> io::Result<(Vec<u8>, Output)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let child = Command::new(&self.program)
            .args(&self.args)
            .env("RUST_BACKTRACE", "0")
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        ours.set_nonblocking(true)?;
        let (mut socket, mut answer) = (UnixStream::from_std(ours)?, Vec::new());
        let talk = async {
            socket.write_all(wasm).await?;
            socket.shutdown().await?;
            socket.read_to_end(&mut answer).await
        };
        // If the talk broke off, how the child ended says why.
        let (_, output) = tokio::join!(talk, child.wait_with_output());
        Ok((answer, output?))
    }
}

fn too_much(what: String) -> Failure {
    Failure::new(FailureKind::Limit, format!("the plugin {what}"))
        .hint("build it with optimisation and without debug information, or split it")
}

fn crashed(output: &Output) -> Failure {
    let said = String::from_utf8_lossy(&output.stderr);
    if said.contains("memory allocation of") {
        too_much(format!("takes over {MOST_MEMORY} of memory to compile"))
    } else if output.status.signal() == Some(Signal::KILL.as_raw()) {
        too_much("could not be compiled: the compiler was killed, perhaps for want of memory".into())
    } else {
        Failure::error(format!("the compiler failed ({}): {}", output.status, shorten(said.trim(), 1000)))
    }
}
