//! What a line that a person types to a run means, at a prompt or in the terminal UI.
//!
//! Invariant: only a plain yes approves.

use plane_engine::Resolution;
use plane_graph::{Failure, RunId, event::PendingKind};
use plane_server::{
    Client,
    api::{AwaitDelivery, Decide, ListCommands, SendCommand},
    views::PendingItem,
};

use super::show::pending_text;
use crate::{
    commands::{decide, inspect::describe_command, send},
    context::{explain, labelled},
    params::{Schema, help},
    views::text::safe,
};

pub enum Meant {
    Decision(Resolution),
    /// The whole of the request is to be shown.
    View,
    Nothing,
}

/// Whether a typed line can decide it.
pub fn is_askable(item: &PendingItem) -> bool {
    matches!(item.kind, PendingKind::Approval | PendingKind::Question)
}

/// The item, with the fields of its form if it has one.
pub fn question_text(item: &PendingItem) -> String {
    let form = decide::form_of(item).unwrap_or_default();
    let fields = Some(Schema::new(form.as_ref())).filter(|form| !form.fields().is_empty()).map(help::table);
    pending_text(item, false) + &String::from_iter(fields.iter().flatten().map(|line| format!("\n  | {}", safe(line))))
}

pub fn meant(item: &PendingItem, line: &str) -> Result<Meant, Failure> {
    Ok(Meant::Decision(match (item.kind, line.to_lowercase().as_str()) {
        (PendingKind::Approval, "y" | "yes") => Resolution::Approve { params: None },
        (PendingKind::Approval, "n" | "no") => Resolution::Reject { reason: None },
        (PendingKind::Approval, "v" | "view") => return Ok(Meant::View),
        (PendingKind::Approval, _) => return Ok(Meant::Nothing),
        _ if line.starts_with("--") && decide::form_of(item)?.is_some() => {
            Resolution::Answer(decide::answer(item, None, &words(line)?)?)
        }
        _ => Resolution::Answer(decide::answer(item, Some(line), &[])?),
    }))
}

pub async fn resolve(client: &Client, item: &PendingItem, resolution: Resolution) -> Result<(), Failure> {
    client.call(&Decide { items: vec![item.id], resolution }).await?.into_iter().collect()
}

/// Sends the command that `line` spells. What it gives waits for the reply, and puts that into words.
pub async fn send_command(
    client: Client,
    run: RunId,
    line: &str,
) -> Result<impl Future<Output = String> + use<>, Failure> {
    let (words, commands) = (words(line)?, client.call(&ListCommands { run, node: None }).await?);
    let (name, words) = words.split_first().map_or(("help", &[][..]), |(name, words)| (name, words));
    let is_help = name == "help" && commands.iter().all(|command| command.name != name);
    let sent = match is_help || words.iter().any(|word| word == "--help") {
        true => None,
        false => {
            let message = send::message(run, &commands, name, words, None)?;
            Some(client.call(&SendCommand { run, node: None, message }).await?)
        }
    };
    Ok(async move {
        let Some(message) = sent else {
            let lines = commands.iter().flat_map(|command| describe_command("/", command));
            let help = Vec::from_iter(lines.map(|line| format!("  | {}", safe(&line)))).join("\n");
            return if help.is_empty() { "the run takes no commands".into() } else { help };
        };
        match client.call(&AwaitDelivery { run, message }).await {
            Ok(delivery) => delivery.reply.map_or("received".into(), |reply| labelled("reply", &reply.0)),
            Err(error) => explain("error", &error.into()),
        }
    })
}

pub fn words(line: &str) -> Result<Vec<String>, Failure> {
    shlex::split(line).ok_or_else(|| Failure::invalid("a quote is not closed"))
}
