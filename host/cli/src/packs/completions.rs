//! Completions for plane, and for an application with its nodes.
//!
//! Invariant: a shell runs them, so of a pack's text only plain names get in.

use std::path::Path;

use clap::{Arg, ArgAction, Command};
use clap_complete::Shell;
use plane_graph::description::NodeType;

use super::app;
use crate::{
    context::{Context, Result},
    params::{Schema, Shape, help::bare},
    target::Target,
};

pub async fn script(shell: Shell, context: &Context) -> Result<String> {
    let mut root = with_nodes(crate::whole_definition(), context).await?;
    // The script for bash loses its way in a command whose name has a `-`.
    let name = root.get_name().to_owned();
    let (stand_in, mut script) = (if shell == Shell::Bash { name.replace('-', "_") } else { name.clone() }, Vec::new());
    clap_complete::generate(shell, &mut root, &stand_in, &mut script);
    Ok(String::from_utf8_lossy(&script).replace(&format!("default {stand_in}\n"), &format!("default {name}\n")))
}

/// For an application, gives `run` its nodes as subcommands, each with its parameters.
async fn with_nodes(root: Command, context: &Context) -> Result<Command> {
    let Some(app) = app::current() else { return Ok(root) };
    let target = Target::load(context, Path::new(&app.name)).await?;
    Ok(root.mut_subcommand("run", |run| {
        let flags = Vec::from_iter(run.get_arguments().filter(|arg| !arg.is_positional()).cloned());
        let bare = Command::new("run").about("Run a node, and print its result").disable_help_subcommand(true);
        target.entries().fold(bare.args(&flags), |run, (_, node)| {
            let is_new = is_plain(&node.name) && run.find_subcommand(&node.name).is_none();
            if is_new { run.subcommand(with_parameters(node, &flags)) } else { run }
        })
    }))
}

fn is_plain(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_alphanumeric())
        && word.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
        && !word.contains("__")
}

fn with_parameters(node: &NodeType, own_flags: &[Arg]) -> Command {
    Schema::new(node.input.as_ref()).fields().iter().fold(Command::new(&node.name).args(own_flags), |command, field| {
        let long = field.flag()[2..].to_owned();
        let is_taken =
            ["help", "json"].contains(&&*long) || command.get_arguments().any(|it| it.get_long() == Some(&long));
        if is_taken || !is_plain(&long) {
            return command;
        }
        let flag = Arg::new(format!("parameter-{long}")).long(long);
        command.arg(match field.schema.shape() {
            Shape::Switch => flag.action(ArgAction::SetTrue),
            Shape::Choice(choices) => {
                flag.value_parser(Vec::from_iter(choices.into_iter().map(bare).filter(|it| is_plain(it))))
            }
            _ => flag,
        })
    })
}
