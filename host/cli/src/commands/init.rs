//! `plane init`.

use std::path::PathBuf;

use plane_graph::text::shell_word;
use plane_pack::init;
use serde_json::json;

use crate::context::{Context, Result};

/// Start a project that builds, runs and has a passing test
#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = ".")]
    dir: PathBuf,
    #[arg(long, value_name = "LANGUAGE", required_unless_present = "refresh", help = languages())]
    lang: Option<String>,
    /// Replace a project's copy of the SDK with the one in this `plane`, and change nothing else
    #[arg(long, conflicts_with = "lang")]
    refresh: bool,
}

fn languages() -> String {
    format!("One of {}", Vec::from_iter(init::templates()).join(", "))
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let dir = shell_word(&self.dir.to_string_lossy());
        let (name, lines) = match &self.lang {
            Some(lang) => {
                let name = init::init(&self.dir, lang)?;
                let made = format!("Made {name}. Try:");
                (name, vec![made, format!("  plane run {dir} --name World"), format!("  plane test {dir}")])
            }
            None => {
                let name = init::refresh(&self.dir)?;
                let refreshed = format!("{name} now has the SDK of plane {}", env!("CARGO_PKG_VERSION"));
                (name, vec![refreshed])
            }
        };
        context.print(&json!({ "name": name, "path": self.dir.to_string_lossy() }), || lines)
    }
}
