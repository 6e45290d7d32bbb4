//! What a line does: `:` runs one of plane's commands, `/` sends one of the run's, and text answers.
//!
//! Invariant: text decides only the item that was on the screen before its first key was pressed.

use std::process::Stdio;

use plane_graph::{Failure, RunId};
use plane_server::{Client, api::FindRun};
use tokio::{process::Command, sync::mpsc::Sender};

use super::{News, Screen};
use crate::{
    attach::{self, Meant},
    context::{explain, program},
    packs::app,
};

/// They never end, or need the terminal for themselves.
const NOT_HERE: [&str; 4] = ["tui", "serve", "worker", "mcp"];

impl Screen {
    pub(super) fn enter(&mut self) {
        let line = std::mem::take(&mut self.line).trim().to_owned();
        if line.is_empty() {
            if let Some(run) = self.runs.get(self.selected).filter(|_| self.current.is_none()) {
                self.take(News::Open(run.id));
            }
            return;
        }
        self.transcript().back = 0;
        self.transcript().say(&format!("> {line}"));
        let done = match line.split_at_checked(1) {
            Some((":", rest)) if !rest.starts_with(':') => self.run_command(rest),
            Some(("/", rest)) if !rest.starts_with('/') => self.send_command(rest.into()),
            Some((":" | "/", rest)) => self.answer(rest),
            _ => self.answer(&line),
        };
        if let Err(failure) = done {
            self.transcript().say(&explain("error", &failure));
        }
        // An earlier yes must not be there to bring back for another item.
        if line.starts_with([':', '/']) {
            self.history.retain(|earlier| *earlier != line);
            self.history.push(line);
        }
    }

    fn run(&self) -> Option<RunId> {
        self.current.map(|tab| self.tabs[tab].run)
    }

    /// Prints what `work` gives, where the line was typed.
    fn in_background(&mut self, work: impl Future<Output = Result<String, Failure>> + Send + 'static) {
        let (tell, run) = (self.tell.clone(), self.run());
        self.tasks.spawn(async move {
            let text = work.await.unwrap_or_else(|failure| explain("error", &failure));
            let _ = tell.send(News::Said(run, text)).await;
        });
    }

    fn answer(&mut self, line: &str) -> Result<(), Failure> {
        let hint = "`:help` lists plane's commands, and `/help` the run's";
        let tab = self.current.map(|tab| &mut self.tabs[tab]).filter(|tab| tab.item().is_some_and(attach::is_askable));
        let tab = tab.ok_or_else(|| Failure::invalid("nothing here waits for an answer").hint(hint))?;
        let item = tab.item_read_by(self.began).cloned();
        let item =
            item.ok_or_else(|| Failure::invalid("that was typed before the item below came, so it was not sent"))?;
        match attach::meant(&item, line)? {
            Meant::Nothing => return Err(Failure::invalid("type y, n or v")),
            Meant::View => tab.transcript.say(&attach::pending_text(&item, true)),
            Meant::Decision(resolution) => {
                let (client, run, tell) = (self.client.clone(), tab.run, self.tell.clone());
                self.in_background(async move {
                    attach::resolve(&client, &item, resolution).await?;
                    let _ = tell.send(News::Decided(run, item.id)).await;
                    Ok(String::new())
                });
            }
        }
        Ok(())
    }

    fn send_command(&mut self, line: String) -> Result<(), Failure> {
        let run = self.run().ok_or_else(|| Failure::invalid("`/` commands go to a run").hint("open one with Enter"))?;
        let client = self.client.clone();
        self.in_background(async move { Ok(attach::send_command(client, run, &line).await?.await) });
        Ok(())
    }

    fn run_command(&mut self, line: &str) -> Result<(), Failure> {
        let mut words = attach::words(line)?;
        let name = words.first().cloned().unwrap_or_default();
        if matches!(name.as_str(), "q" | "quit" | "exit") {
            self.has_left = true;
            return Ok(());
        } else if NOT_HERE.contains(&name.as_str()) {
            return Err(Failure::invalid(format!("`{name}` needs a terminal of its own")));
        }
        let definition = crate::Command::definition(name.as_ref());
        let command = definition.as_ref().and_then(|root| root.find_subcommand(&name));
        // `purge` and `clear` take a list, and without one every run.
        let names_none = words.iter().skip(1).all(|word| word.starts_with('-'));
        let first = command.and_then(|it| it.get_positionals().next());
        let takes_run = first.is_some_and(|it| it.get_id() == "run" || (it.get_id() == "named" && names_none));
        if let Some(run) = self.run().filter(|_| takes_run && words.get(1).is_none_or(|word| word.starts_with('-'))) {
            words.insert(1, run.to_string());
        }
        let detaches = name != "send" && command.is_some_and(|it| it.get_arguments().any(|it| it.get_id() == "detach"));
        if detaches && !words.iter().any(|word| word == "-d" || word == "--detach") {
            let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
            words.insert(end, "--detach".into());
        }
        let (client, tell) = (self.client.clone(), self.tell.clone());
        self.in_background(async move {
            if let ("follow", Some(run)) = (name.as_str(), words.get(1)) {
                return open(&client, &tell, run).await;
            }
            let (is_done, [stdout, stderr]) = execute(&words).await?;
            match detaches && is_done && stdout.trim().parse::<RunId>().is_ok() {
                true => open(&client, &tell, stdout.trim()).await.map(|_| stderr),
                false => Ok(stdout + &stderr),
            }
        });
        Ok(())
    }
}

async fn open(client: &Client, tell: &Sender<News>, run: &str) -> Result<String, Failure> {
    let _ = tell.send(News::Open(client.call(&FindRun(run.into())).await?)).await;
    Ok(String::new())
}

/// Gives whether the command succeeded, and what it wrote to each stream.
async fn execute(words: &[String]) -> Result<(bool, [String; 2]), Failure> {
    let mut command = Command::new(program()?);
    crate::remote::pass_on(&mut command);
    if let Some(app) = app::current() {
        command.arg(app::COMMAND).arg(&app.installed_in).arg(&app.name);
    }
    let output = command.args(words).stdin(Stdio::null()).kill_on_drop(true).output().await;
    let output = output.map_err(|error| Failure::error(format!("cannot run the command: {error}")))?;
    Ok((output.status.success(), [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into())))
}
