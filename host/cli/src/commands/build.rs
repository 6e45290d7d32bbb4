//! `plane build`.

use std::path::PathBuf;

use plane_graph::Failure;
use plane_pack::Purpose;
use serde_json::json;

use crate::{
    context::{Context, Result},
    target,
};

/// Build a source directory, and print the path of its `.wasm`
#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Copy the `.wasm` to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let built = target::build(context, &self.dir, Purpose::Release)?;
        if let Some(output) = &self.output {
            crate::output::check_replaceable(context, output, "WebAssembly", |old| plane_pack::pack::is_wasm(&old))?;
            // Read whole first, as the two may be one file.
            std::fs::read(&built).and_then(|wasm| std::fs::write(output, wasm)).map_err(|error| {
                Failure::error(format!("cannot write `{}`: {error}", output.display()))
                    .hint("name a file in a directory that exists")
            })?;
        }
        let path = self.output.unwrap_or(built).display().to_string();
        context.print(&json!({ "path": path }), || [path.clone()])
    }
}
