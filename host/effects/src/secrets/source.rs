//! Reads a secret's value from its variable, file or command.
//!
//! Invariant: no message holds a value, nor anything that a command printed.

use std::{
    fmt,
    fs::File,
    io::{self, Read},
    path::Path,
    process::{Command, ExitStatus, Stdio},
    time::Duration,
};

use plane_graph::{
    Failure,
    grants::{SecretGrant, SecretSource},
};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;

/// A shorter one could not be scrubbed from replies without mangling them.
const SHORTEST: usize = 4;
const LONGEST: usize = 16 * 1024;
const COMMAND_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SecretValue(pub(super) String);

impl fmt::Debug for SecretValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

impl SecretValue {
    pub(crate) fn text(&self) -> &str {
        &self.0
    }

    /// Takes a value as an editor or a program leaves it, with a byte-order mark or a line end.
    pub fn new(bytes: &[u8]) -> Result<Self, String> {
        if bytes.len() > LONGEST {
            return Err(format!("it is longer than {LONGEST} bytes"));
        }
        match plane_graph::text::decode(bytes).map_err(|_| "it is not UTF-8 text")?.trim() {
            "" => Err("it is empty".into()),
            value if value.contains(['\n', '\r']) => Err("it has more than one line".into()),
            value if value.contains(char::is_control) => Err("it holds a control character".into()),
            value if value.len() < SHORTEST => Err(format!("it is shorter than {SHORTEST} characters")),
            value => Ok(Self(value.into())),
        }
    }
}

/// In the client, which has the user's variables and terminal.
pub(crate) fn resolve_for_user(grant: &SecretGrant) -> Result<SecretValue, Failure> {
    let name = &grant.name;
    let value = match &grant.source {
        SecretSource::Variable => match std::env::var_os(name) {
            Some(value) => SecretValue::new(value.as_encoded_bytes()),
            None => Err("the variable is not set".into()),
        },
        SecretSource::File(path) => from_file(path),
        SecretSource::Command { line, directory } => {
            let prompts = || if io::IsTerminal::is_terminal(&io::stdin()) { Stdio::inherit() } else { Stdio::null() };
            from_output(output_for_user(shell(line, directory).stdin(prompts())))
        }
    };
    value.map_err(|why| {
        Failure::invalid(format!("cannot read the secret `{name}`: {why}")).hint(format!(
            "give the value alone, on one line, in `${name}`, in `{name}=file:PATH` or from `{name}=cmd:PROGRAM`"
        ))
    })
}

/// In the runtime, whose variables are not the user's. The error says why not.
pub(super) async fn resolve_unattended(grant: &SecretGrant) -> Result<SecretValue, String> {
    match grant.source.clone() {
        SecretSource::Variable => {
            Err(format!("it comes from the variable `{}`, whose value plane keeps only in memory", grant.name))
        }
        SecretSource::File(path) => {
            tokio::task::spawn_blocking(move || from_file(&path)).await.map_err(|error| error.to_string())?
        }
        SecretSource::Command { line, directory } => {
            let output = tokio::time::timeout(COMMAND_TIME, output_unattended(shell(&line, &directory))).await;
            from_output(output.map_err(|_| format!("its command did not end within {COMMAND_TIME:?}"))?)
        }
    }
}

fn from_file(path: &Path) -> Result<SecretValue, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(LONGEST as u64 + 1).read_to_end(&mut bytes));
    let value = read.map_err(|error| error.to_string()).and_then(|_| SecretValue::new(&bytes));
    value.map_err(|why| format!("{}: {why}", path.display()))
}

fn shell(line: &str, directory: &Path) -> Command {
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(line).current_dir(directory).stdout(Stdio::piped());
    command
}

/// A command is stopped once it has printed more than a secret can be, since it may never end.
fn output_for_user(command: &mut Command) -> io::Result<(ExitStatus, Vec<u8>)> {
    let (mut child, mut printed) = (command.spawn()?, Vec::new());
    if let Some(stdout) = child.stdout.take() {
        stdout.take(LONGEST as u64 + 1).read_to_end(&mut printed)?;
    }
    if printed.len() > LONGEST {
        child.kill()?;
    }
    Ok((child.wait()?, printed))
}

/// The same, with nobody to read its complaints.
async fn output_unattended(command: Command) -> io::Result<(ExitStatus, Vec<u8>)> {
    let (mut command, mut printed) = (tokio::process::Command::from(command), Vec::new());
    let mut child = command.stdin(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn()?;
    if let Some(stdout) = child.stdout.take() {
        stdout.take(LONGEST as u64 + 1).read_to_end(&mut printed).await?;
    }
    if printed.len() > LONGEST {
        child.start_kill()?;
    }
    Ok((child.wait().await?, printed))
}

fn from_output(output: io::Result<(ExitStatus, Vec<u8>)>) -> Result<SecretValue, String> {
    match output.map_err(|error| format!("its command did not start: {error}"))? {
        (status, printed) if status.success() || printed.len() > LONGEST => {
            SecretValue::new(&printed).map_err(|why| format!("what its command printed is no use, as {why}"))
        }
        (status, _) => Err(format!("its command failed with {status}")),
    }
}
