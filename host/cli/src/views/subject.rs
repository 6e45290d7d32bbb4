//! The argument that names a run.

use std::path::{Path, PathBuf};

use plane_graph::Failure;
use plane_server::views::Subject;

use crate::context::Result;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct RunArg {
    /// A run's id, the start of one, `last`, or a file that `plane export` wrote
    #[arg(value_name = "RUN|FILE")]
    run: PathBuf,
    /// In a file: one of the child runs
    #[arg(long, value_name = "RUN")]
    child: Option<String>,
}

impl RunArg {
    pub fn subject(&self) -> Result<Subject> {
        subject(&self.run, self.child.clone())
    }
}

/// A word of letters and digits is a run, unless it is too short for a whole id and names a file.
pub fn subject(given: &Path, child: Option<String>) -> Result<Subject> {
    let word = given.to_str().map(str::trim).filter(|word| word.bytes().all(|byte| byte.is_ascii_alphanumeric()));
    let is_run = |word: &&str| {
        word.eq_ignore_ascii_case("last") || word.parse::<plane_graph::RunId>().is_ok() || !given.is_file()
    };
    match word.filter(is_run) {
        Some(word) => Ok(Subject::Stored(child.unwrap_or_else(|| word.into()))),
        None => {
            crate::remote::refuse("reading an export")?;
            Ok(Subject::Exported { file: absolute(given)?, run: child })
        }
    }
}

/// The runtime's directory is not the user's. A link is followed, so that its target is what gets replaced.
pub fn absolute(path: &Path) -> Result<PathBuf> {
    let found = path.canonicalize().or_else(|_| std::path::absolute(path));
    Ok(found.map_err(|error| Failure::invalid(format!("cannot find `{}`: {error}", path.display())))?)
}
