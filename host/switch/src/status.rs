//! Where things stand in a state directory.

use std::path::{Path, PathBuf};

use plane_graph::{Failure, RunId};
use serde::Serialize;

use crate::{
    State,
    cases::Cases,
    import::Imported,
    map::Workflows,
    replay::Replay,
    state::{CALLS, CASES, IMPORT, PROFILE, REPLAY, REPORT, WORKFLOWS},
};

#[derive(Debug, Serialize)]
pub struct Status {
    pub state_dir: PathBuf,
    pub stages: Vec<Stage>,
    /// The first stage that is not done.
    pub next: Option<&'static str>,
    /// The replay's run, while its results have not been collected.
    pub run: Option<RunId>,
}

#[derive(Debug, Serialize)]
pub struct Stage {
    pub name: &'static str,
    pub file: &'static str,
    /// `missing`, `done`, `unfinished`, or `stale` if a file that it was made from has changed since.
    pub status: &'static str,
    pub summary: String,
}

pub fn status(directory: &Path) -> Result<Status, Failure> {
    const STAGES: [(&str, &str, &[&str]); 6] = [
        ("import", IMPORT, &[]),
        ("profile", PROFILE, &[CALLS]),
        ("map", WORKFLOWS, &[CALLS]),
        ("cases", CASES, &[CALLS, WORKFLOWS]),
        ("replay", REPLAY, &[]),
        ("report", REPORT, &[CASES, REPLAY]),
    ];
    let changed = |name: &str| directory.join(name).metadata().and_then(|file| file.modified()).ok();
    let (mut stages, mut run) = (Vec::new(), None);
    for (name, file, inputs) in STAGES {
        let mut stage = Stage { name, file, status: "missing", summary: String::new() };
        if State::exists(directory) && changed(file).is_some() {
            let state = State::open(directory)?;
            stage.status = if inputs.iter().any(|input| changed(input) > changed(file)) { "stale" } else { "done" };
            stage.summary = match file {
                IMPORT => format!("{} model calls", state.need::<Imported>(file, name)?.totals.model_calls),
                WORKFLOWS => format!("{} workflows", Workflows::read(&state)?.workflows.len()),
                CASES => format!("{} cases", Cases::read(&state)?.cases.len()),
                REPLAY => {
                    let replay: Replay = state.need(file, name)?;
                    let missing = replay.missing(&Cases::read(&state).unwrap_or_default()).len();
                    run = replay.open.as_ref().map(|open| open.run());
                    stage.status = if run.is_some() || missing > 0 { "unfinished" } else { "done" };
                    format!("{} answers from {}, {missing} to get", replay.answered(), replay.setup.target.title())
                }
                _ => String::new(),
            };
        }
        stages.push(stage);
    }
    let next = stages.iter().find(|stage| stage.status != "done").map(|stage| stage.name);
    Ok(Status { state_dir: directory.into(), stages, next, run })
}
