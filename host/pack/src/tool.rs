//! Runs compilers and installers. Invariant: all that they and we say goes to stderr, as it comes.

use std::{
    io::{self, Write},
    process::{Command, Stdio},
};

use plane_graph::Failure;

/// Shows progress.
pub fn say(text: &str) {
    // A closed stderr is no reason to stop building.
    let _ = writeln!(io::stderr(), "{text}");
}

/// Whether a tool succeeded. If not, it has said why. `install` is the hint for one that is missing.
pub fn run(command: &mut Command, install: &str) -> Result<bool, Failure> {
    Ok(output(command.stdout(io::stderr()), install)?.is_some())
}

/// As [`run`], but gives the stdout of a tool that succeeded.
pub fn output(command: &mut Command, install: &str) -> Result<Option<String>, Failure> {
    let output = command.stdin(Stdio::null()).stderr(Stdio::inherit()).output().map_err(|error| {
        let program = command.get_program().display();
        Failure::error(format!("cannot run `{program}`, which this build needs: {error}")).hint(install)
    })?;
    Ok(output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned()))
}
