//! `plane completions` and `plane manual`, both written from the definition of the commands.

use std::{io::Write, path::PathBuf};

use plane_pack::io_failure;

use crate::{
    context::{Context, Result},
    whole_definition,
};

/// Print the completions for a shell
#[derive(clap::Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub async fn run(self, context: &Context) -> Result {
        let script = crate::packs::completions::script(self.shell, context).await?;
        Ok(std::io::stdout().write_all(script.as_bytes())?)
    }
}

/// Write the manual pages into a directory
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Manual {
    dir: PathBuf,
}

impl Manual {
    pub async fn run(self, _: &Context) -> Result {
        let written =
            std::fs::create_dir_all(&self.dir).and_then(|()| clap_mangen::generate_to(whole_definition(), &self.dir));
        Ok(written.map_err(io_failure("write into", &self.dir))?)
    }
}
