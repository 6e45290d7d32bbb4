//! `plane send`.

use plane_graph::{
    Failure, Json, NodeId, RunId,
    call::Message,
    description::CommandType,
    text::{shorten, suggest},
};
use plane_server::api::{AwaitDelivery, FindRun, ListCommands, SendCommand};
use serde_json::json;

use super::inspect::describe_command;
use crate::{
    context::{Context, Error, Result, print_json},
    params::{self, Schema, words::Words},
    values::document,
};

/// Send a command to a running node, and print its reply
#[derive(clap::Args)]
pub struct Args {
    /// A run's id, the start of one, or `last`
    run: String,
    /// Its parameters follow as flags. Without one, the run's commands are listed
    command: Option<String>,
    /// The node to send it to, if several take it
    #[arg(long, value_name = "NUMBER")]
    node: Option<u32>,
    /// The command's whole input
    #[arg(long, value_name = "JSON|@FILE|-", allow_negative_numbers = true)]
    input: Option<String>,
    /// Return once it is in the node's mailbox
    #[arg(short, long)]
    detach: bool,
    #[command(flatten)]
    words: Words,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let (run, node) = (context.call(&FindRun(self.run)).await?, self.node.map(NodeId));
        let commands = context.call(&ListCommands { run, node }).await?;
        if self.command.is_none() && !self.words.wants_help() && (self.input.is_some() || !self.words.all().is_empty())
        {
            let failure = Failure::invalid("no command is named");
            return Err(Error::Usage(failure.hint("write `plane send RUN COMMAND --name value`")));
        }
        let Some(name) = self.command.filter(|_| !self.words.wants_help()) else {
            let prefix = format!("plane send {run} ");
            return context.print(&commands, || commands.iter().flat_map(|command| describe_command(&prefix, command)));
        };
        let base = self.input.as_deref().map(document).transpose();
        let message = base.and_then(|base| message(run, &commands, &name, &self.words.all(), base));
        let message = context.call(&SendCommand { run, node, message: message.map_err(Error::Usage)? }).await?;
        if self.detach {
            return context.print(&json!({ "id": run, "seq": message }), || None);
        }
        match context.call(&AwaitDelivery { run, message }).await?.reply {
            Some(reply) => print_json(&reply),
            None => context.print(&(), || None),
        }
    }
}

pub fn message(
    run: RunId,
    commands: &[CommandType],
    name: &str,
    words: &[String],
    base: Option<Json>,
) -> Result<Message, Failure> {
    let plain = |name: &str| name.replace('_', "-").to_lowercase();
    let exact = commands.iter().find(|command| command.name == name);
    let command = exact.or_else(|| commands.iter().find(|command| plain(&command.name) == plain(name)));
    let command = command.ok_or_else(|| {
        Failure::invalid(format!("no node of run {run} takes the command `{}`", shorten(name, 100)))
            .hint(suggest(name, commands.iter().map(|command| command.name.as_str())))
    })?;
    let body = params::parse(Schema::new(command.input.as_ref()), words, base, &[])?;
    Ok(Message { name: command.name.clone(), body })
}
