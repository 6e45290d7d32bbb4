//! `plane fork`.

use std::path::PathBuf;

use plane_effects::Supplies;
use plane_engine::{ForkPoint, Moved, NewFork};
use plane_graph::{
    Failure, Json,
    grants::{Grants, Service},
};
use plane_server::{
    api::{FindForkFiles, FindForkPoint, Fork},
    views::Subject,
};
use serde_json::{Value, json};

use super::{resume::resupply, upgrade};
use crate::{
    attach::{self, AttachFlags},
    context::{Context, Error, Result, labelled, say},
    grants::GrantFlags,
    params::{self, Schema, help, words::Words},
    target::builds,
    values::{document, label, timeout},
    views::{subject::subject, text::safe},
};

/// Try a run again with another input, configuration, model or build, changing nothing unless you let it
#[derive(clap::Args)]
pub struct Args {
    /// A run's id, the start of one, `last`, or a file that `plane export` wrote. `--help` after it lists its parameters
    #[arg(value_name = "RUN|FILE")]
    run: PathBuf,
    /// Keep all that happened before this node started: its number, label or type
    #[arg(long, value_name = "NODE")]
    at: Option<String>,
    /// The whole input of that node, or of the first. Its flags override parts of it, or of the original's
    #[arg(long, value_name = "JSON|@FILE|-", allow_negative_numbers = true)]
    input: Option<String>,
    /// Use this build: a `.wasm` file, a pack or a source directory
    #[arg(long, value_name = "BUILD")]
    with: Vec<PathBuf>,
    /// Replace a value of the configuration, for this fork only
    #[arg(long, value_name = "KEY=VALUE")]
    config: Vec<String>,
    /// Have this model answer in place of every other, or of the one that nodes call `OLD`
    #[arg(long, value_name = "[OLD=]MODEL")]
    model: Vec<String>,
    /// Tag the fork, for `plane ls --label`
    #[arg(long, value_name = "NAME=VALUE")]
    label: Vec<String>,
    /// Fail the fork after this long, waiting included
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,
    #[command(flatten)]
    attach: AttachFlags,
    #[command(flatten)]
    grants: GrantFlags,
    #[command(flatten)]
    words: Words,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let (permissions, timeout) = (self.grants.resolve()?, timeout(self.timeout.as_deref())?);
        let labels = self.label.iter().map(|text| label(text)).collect::<Result<_>>()?;
        let config = self.config.iter().map(|text| setting(text)).collect::<Result<_>>()?;
        let models = self.model.iter().map(|text| replacement(text)).collect::<Result<_>>()?;
        let (mut run, with) = (subject(&self.run, None)?, builds(context, &self.with).await?);
        let (original, point) =
            context.call(&FindForkPoint { run: run.clone(), at: self.at.clone(), with: with.clone() }).await?;
        if self.words.wants_help() {
            return context.print(&point.node_type, || help::table(Schema::new(point.node_type.input.as_ref())));
        }
        let input = self.input(&point).map_err(Error::Usage)?;

        let (grants, limits) =
            (Some(permissions.grants).filter(|given| *given != Grants::default()), permissions.limits);
        let mut supplies = match (&grants, &run) {
            (None, Subject::Stored(_)) => resupply(context, original, Default::default()).await?.1,
            _ => Supplies::gather(&grants.clone().unwrap_or_default()).map_err(Error::Usage)?,
        };
        grants.iter().for_each(|grants| super::tools::supply(context, &mut supplies, grants));
        if let Subject::Stored(name) = &mut run {
            *name = original.to_string();
        }
        let fork = NewFork {
            at: Some(point.node),
            input,
            with,
            config,
            grants,
            limits,
            labels,
            timeout,
            models,
            ..NewFork::default()
        };
        let request = Fork::new(run, fork, supplies);
        let (id, mut forked) = (request.fork.id, context.call(&request).await?);
        let report = json!({ "id": id, "original": original, "nodes": forked.upgraded });
        forked.upgraded.retain(|node| matches!(node.moved, Moved::AtNext(_)));
        upgrade::describe(&forked.upgraded).iter().for_each(|line| say(&safe(line)));
        if self.attach.detach {
            return context.print(&report, || [id.to_string()]);
        }
        say(&format!("run {id} is a fork of {original}"));
        let followed = attach::follow(context, id, forked.from, self.attach.no_wait).await;
        if let Ok(Some(files)) = context.call(&FindForkFiles(id)).await {
            say(&labelled("note", &format!("the files that it changed are under {}", files.display())));
        }
        followed
    }

    /// None if it is to be the original's.
    fn input(&self, point: &ForkPoint) -> Result<Option<Json>, Failure> {
        let whole = self.input.as_deref().map(document).transpose().map_err(|failure| failure.context("`--input`"))?;
        match (self.words.all(), self.words.mixed.first()) {
            (words, _) if words.is_empty() => Ok(whole),
            (_, Some(flag)) if point.is_command => Err(Failure::invalid(format!("plane has no flag `{flag}`"))
                .hint("a plain command's own arguments go after `--`")),
            (words, _) if point.is_command => Ok(Some(Value::from(words).into())),
            (words, _) => {
                let own = ["at", "input", "with", "config", "model", "label", "timeout"].map(String::from);
                let base = whole.or(point.input.clone()).filter(|base| base.0.trim() != "null");
                params::parse(Schema::new(point.node_type.input.as_ref()), &words, base, &own).map(Some)
            }
        }
    }
}

fn replacement(text: &str) -> Result<(String, String)> {
    let (old, new) = text.split_once('=').unwrap_or((plane_graph::event::Fork::ANY_MODEL, text));
    let name = |text| Service::Model.parse_name(text).map_err(|failure| Error::Usage(failure.context("`--model`")));
    Ok((name(old)?, name(new)?))
}

fn setting(text: &str) -> Result<(String, String)> {
    match text.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => Ok((key.trim().into(), value.into())),
        _ => Err(Error::Usage(
            Failure::invalid(format!("`{text}` is not a setting")).hint("write it like `mail.port=25`"),
        )),
    }
}
