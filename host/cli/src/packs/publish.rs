//! `plane pack` and `plane push`.

use std::path::{Path, PathBuf};

use plane_pack::{
    Project, Purpose, keys,
    pack::{Pack, PackFile},
    remote::{Location, Reference, Registry},
    shelf::Label,
};
use serde_json::json;

use super::{
    inspect,
    open::{compile, fetch},
};
use crate::{
    context::{Context, Error, Result, directory, say},
    target,
};

/// Build a project into one signed file, and print its path
#[derive(clap::Args)]
pub struct Make {
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// [default: NAME.pack]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The key to sign with
    #[arg(long, value_name = "NAME", default_value = keys::DEFAULT)]
    key: String,
}

pub async fn build(context: &Context, directory: &Path, key: &str) -> Result<PackFile> {
    let key = context.keys().own(key)?;
    Ok(Pack::assemble(&Project::open(directory)?, Purpose::Release, &target::cache(context)).await?.sign(&key)?)
}

impl Make {
    pub async fn run(self, context: &Context) -> Result {
        let file = build(context, &self.dir, &self.key).await?;
        // So that its author, and not a user, hears of a plugin that cannot run.
        compile(context, &file.pack, false).await?;
        let path = self.output.unwrap_or_else(|| format!("{}.pack", file.pack.about.name).into());
        let is_input = |old: &PackFile| file.pack.dependencies.iter().any(|it| it.digest == old.digest);
        crate::output::check_replaceable(context, &path, "a pack that this one can replace", |old| {
            PackFile::read(old.into(), &file.pack.about.name).is_ok_and(|old| old.signer.is_some() && !is_input(&old))
        })?;
        plane_pack::save(&directory()?.join(&path), &file.bytes)?;
        let mut summary = inspect::summary(context, &Label::of(&file))?;
        summary["path"] = json!(path.to_string_lossy());
        say(&format!("packed {} as {}", file.pack.about.title(), file.digest));
        context.print(&summary, || [path.display().to_string()])
    }
}

/// Push a pack or a `.wasm` to an OCI registry, with Docker's stored credentials
#[derive(clap::Args)]
pub struct Push {
    /// A pack file or a `.wasm`
    file: PathBuf,
    /// `REGISTRY/NAME[:TAG]`. The tag is by default the pack's version, or else `latest`
    reference: String,
}

impl Push {
    pub async fn run(self, context: &Context) -> Result {
        let reference = Reference::parse(&self.reference).map_err(Error::Usage)?;
        let file = fetch(&Location::File(self.file)).await?;
        say(&format!("pushing {} KiB to {reference}", file.bytes.len() >> 10));
        let pushed = Registry::new(reference).push(&file).await?;
        let summary = json!({ "reference": pushed.to_string(), "manifest": pushed.digest, "digest": file.digest });
        context.print(&summary, || [pushed.to_string()])
    }
}
