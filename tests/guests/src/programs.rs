//! Runs programs as a test says.

use std::time::Duration;

use plane::{Result, Value, exec, json};

/// An argument `read:PATH` or `write:PATH` is declared as a path.
#[plane::node]
fn run_program(
    program: String,
    #[plane(default)] args: Vec<String>,
    cwd: Option<String>,
    stdin: Option<String>,
    millis: Option<u64>,
) -> Result<Value> {
    let mut program = exec::program(program).stdin(stdin.unwrap_or_default()).any_status();
    for argument in args {
        program = match argument.split_once(':') {
            Some(("read", path)) => program.reads(path),
            Some(("write", path)) => program.writes(path),
            _ => program.arg(argument),
        };
    }
    program = cwd.into_iter().fold(program, exec::Program::cwd);
    let finished = millis.map(Duration::from_millis).into_iter().fold(program, exec::Program::timeout).run()?;
    let [stdout, stderr] = [&finished.stdout, &finished.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    Ok(json!({ "status": finished.status, "stdout": stdout, "stderr": stderr }))
}
