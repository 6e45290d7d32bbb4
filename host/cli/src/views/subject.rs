//! The argument that names a run.

use plane_server::views::Subject;

use crate::context::Result;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct RunArg {
    /// A run's id, the start of one, or `last`
    run: String,
}

impl RunArg {
    pub fn subject(&self) -> Result<Subject> {
        Ok(Subject::Stored(self.run.clone()))
    }
}
