//! Prompts a person at a terminal for approvals, answers and commands.
//!
//! Invariant: a line decides only the item that is on the screen, by its id.

use std::collections::HashSet;

use plane_engine::PendingId;
use plane_graph::{Failure, RunId, event::PendingKind};
use plane_server::views::PendingItem;
use tokio::task::JoinSet;

use super::{
    Keyboard,
    show::{Show, pending_text},
    typed::{Meant, is_askable, meant, question_text, resolve, send_command},
};
use crate::context::{Context, explain};

/// A terminal drops what is typed on one line beyond this.
const LONGEST_LINE: usize = 4_095;

pub struct Dialogue<'a> {
    context: &'a Context,
    run: RunId,
    attended: bool,
    takes_commands: bool,
    /// The item on the screen.
    open: Option<PendingItem>,
    /// Decided here, though the runtime may not have said so yet.
    decided: HashSet<PendingId>,
    /// Each gives the line that tells of a command's reply.
    replies: JoinSet<String>,
}

impl<'a> Dialogue<'a> {
    pub fn new(context: &'a Context, run: RunId, attended: bool) -> Self {
        let (decided, replies) = (HashSet::new(), JoinSet::new());
        Self { context, run, attended, takes_commands: false, open: None, decided, replies }
    }

    pub fn listens(&self) -> bool {
        self.attended && (self.open.is_some() || self.takes_commands)
    }

    pub fn offer_commands(&mut self, show: &mut Show) {
        if !std::mem::replace(&mut self.takes_commands, true) && self.attended {
            show.screen.freeze();
            show.screen.print(format!("run {} takes commands: type /help", self.run));
        }
    }

    /// Brings the screen up to date with `show.pending`.
    pub fn ask_next(&mut self, show: &mut Show, keyboard: &mut Keyboard) {
        if self.open.take_if(|open| show.pending.iter().all(|item| item.id != open.id)).is_some() {
            show.screen.release("\nthat is no longer pending\n");
        }
        show.print_pending(|item| self.decided.contains(&item.id) || (self.attended && is_askable(item)));
        if self.open.is_some() || !self.attended {
            return;
        }
        self.open = show.pending.iter().find(|item| is_askable(item) && !self.decided.contains(&item.id)).cloned();
        let Some(item) = &self.open else { return };
        keyboard.discard_typed();
        show.screen.ask(&format!("{}\n{}", question_text(item), prompt(item)));
    }

    /// Takes a line, or nothing for the end of the input.
    pub async fn hear(&mut self, typed: &[u8], show: &mut Show) {
        if typed.is_empty() {
            (self.attended, self.open) = (false, None);
            return show.screen.release("\n");
        }
        let line = String::from_utf8_lossy(typed);
        let said = match line.trim() {
            _ if typed.len() > LONGEST_LINE => {
                let problem = format!("a line on a terminal has at most {LONGEST_LINE} bytes, with its end");
                Err(Failure::invalid(problem).hint("use `plane answer` or `plane send`"))
            }
            "" => Ok(None),
            line => match line.strip_prefix('/') {
                Some(command) if self.takes_commands && !command.starts_with('/') => self.command(command).await,
                Some(text) if self.takes_commands => self.decide(text).await,
                _ => self.decide(line).await,
            },
        };
        let said = said.unwrap_or_else(|failure| Some(explain("error", &failure)));
        let said = said.map(|text| text + "\n").unwrap_or_default();
        match &self.open {
            Some(item) if self.decided.contains(&item.id) => {
                self.open = None;
                show.screen.release(&said);
            }
            Some(item) => show.screen.ask(&format!("{said}{}", prompt(item))),
            None if said.is_empty() => {}
            None => show.screen.print(said.trim_end().into()),
        }
    }

    async fn decide(&mut self, line: &str) -> Result<Option<String>, Failure> {
        let Some(item) = &self.open else {
            return Err(Failure::invalid("the run has asked nothing").hint("commands start with `/`; type /help"));
        };
        match meant(item, line)? {
            Meant::Nothing => {}
            Meant::View => return Ok(Some(pending_text(item, true))),
            Meant::Decision(resolution) => {
                resolve(&self.context.client, item, resolution).await?;
                self.decided.insert(item.id);
            }
        }
        Ok(None)
    }

    async fn command(&mut self, line: &str) -> Result<Option<String>, Failure> {
        self.replies.spawn(send_command(self.context.client.clone(), self.run, line).await?);
        Ok(None)
    }

    /// Waits for the reply to a command. Safe to cancel.
    pub async fn reply(&mut self) -> String {
        match self.replies.join_next().await {
            Some(Ok(line)) => line,
            _ => std::future::pending().await,
        }
    }
}

fn prompt(item: &PendingItem) -> String {
    let id = item.id;
    match item.kind {
        PendingKind::Approval => format!("approve {id}? [y]es, [n]o, [v]iew all of it: "),
        _ => format!("answer {id}: "),
    }
}
