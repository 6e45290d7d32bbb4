//! Stays with a run: shows what it does, asks its questions, and prints its outcome.
//!
//! Invariant: the run does not depend on this. If the runtime dies, the next one is followed from
//! the same event.

mod dialogue;
mod keyboard;
mod replies;
mod screen;
mod show;
mod typed;

use std::time::{Duration, Instant};

use dialogue::Dialogue;
use keyboard::Keyboard;
use plane_engine::{Outcome, Until};
use plane_graph::{Failure, RunId, Seq};
use plane_server::{
    Answer, ClientError, Launch, Leaving, Next,
    api::{FeedInput, Follow, Followed, News, Report, Request, Start, StartAndFollow, Watch},
    signalled,
};
use serde_json::json;
use show::Show;
pub use show::{log_line, pending_text, print_pending, progress_lines, tally};
use tokio::signal::unix::SignalKind;
pub use typed::{Meant, is_askable, meant, question_text, resolve, send_command, words};

use crate::context::{Context, Error, Result, print_json, say};

/// The client gives up when this many runtimes in a row have each died soon after it attached.
const MOST_QUICK_DEATHS: u32 = 200;
const SOON: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct AttachFlags {
    /// Print the run's id, and leave it to run in the background
    #[arg(short, long)]
    pub detach: bool,
    /// Leave, with exit status 3, when the run waits for a person
    #[arg(long, conflicts_with = "detach")]
    pub no_wait: bool,
}

pub async fn start(context: &Context, start: Start, no_wait: bool) -> Result {
    let session = Session::new(context, start.run_id(), 0, no_wait);
    let watch = session.watch;
    session.stay(&StartAndFollow { start, watch }).await
}

pub async fn follow(context: &Context, run: RunId, from: Seq, no_wait: bool) -> Result {
    let session = Session::new(context, run, from, no_wait);
    let watch = session.watch;
    session.stay(&Follow { run, from, watch }).await
}

struct Session<'a> {
    context: &'a Context,
    run: RunId,
    next: Seq,
    watch: Watch,
    show: Show,
    keyboard: Keyboard,
    dialogue: Dialogue<'a>,
    /// Whether the run's command waits for standard input.
    wants_input: bool,
}

impl<'a> Session<'a> {
    fn new(context: &'a Context, run: RunId, next: Seq, no_wait: bool) -> Self {
        let show = Show::new(run);
        let watch =
            Watch { until: if no_wait { Until::NeedsPerson } else { Until::Ended }, tree: show.screen.is_live() };
        let dialogue = Dialogue::new(context, run, !no_wait && Keyboard::is_attended());
        Self { context, run, next, watch, show, keyboard: Keyboard::default(), dialogue, wants_input: false }
    }

    async fn stay(mut self, first: &impl Request<Item = News, Reply = Followed>) -> Result {
        let (run, hosts) = (self.run, self.context.client.launches() == Launch::Foreground);
        let reached = tokio::select! {
            biased;
            () = signalled(SignalKind::interrupt()) => Err(Error::Exit(Error::INTERRUPTED)),
            () = signalled(SignalKind::terminate()), if hosts => Err(Error::Exit(Error::TERMINATED)),
            reached = self.reach(first) => reached,
        };
        self.show.finish(reached.as_ref().ok());
        match reached {
            Ok(outcome) => self.conclude(outcome),
            Err(error @ Error::Exit(Error::INTERRUPTED | Error::TERMINATED)) => {
                let fate =
                    if self.context.client.is_hosting() { "carries on when a runtime next starts" } else { "goes on" };
                say(&format!("\nrun {run} {fate}\n  follow it: plane follow {run}\n  cancel it: plane cancel {run}"));
                Err(error)
            }
            Err(error) => Err(error),
        }
    }

    async fn reach(&mut self, first: &impl Request<Item = News, Reply = Followed>) -> Result<Outcome> {
        let (client, run) = (&self.context.client, self.run);
        let mut followed = self.read(client.send(first).await?).await?;
        let (mut quick_deaths, mut since) = (0, Instant::now());
        loop {
            quick_deaths = if since.elapsed() < SOON { quick_deaths + 1 } else { 0 };
            since = Instant::now();
            followed = match followed {
                Followed::Reached(outcome) => return Ok(outcome),
                Followed::RuntimeLeft(Leaving::Stopped) => {
                    let failure = Failure::error(format!("the runtime was stopped before run {run} had ended"));
                    return Err(failure
                        .hint(format!("`plane follow {run}` starts it again, and the run carries on"))
                        .into());
                }
                Followed::RuntimeLeft(Leaving::HandingOver) if quick_deaths > MOST_QUICK_DEATHS => {
                    let failure = Failure::error(format!("the runtime keeps stopping while it resumes run {run}"));
                    return Err(failure.hint(format!("see {}", client.home().log().display())).into());
                }
                Followed::RuntimeLeft(Leaving::HandingOver) => {
                    self.wants_input = false;
                    self.read(client.send(&Follow { run, from: self.next, watch: self.watch }).await?).await?
                }
            };
        }
    }

    async fn read<R: Request<Item = News, Reply = Followed>>(&mut self, mut answer: Answer<R>) -> Result<Followed> {
        loop {
            let listens = self.dialogue.listens();
            tokio::select! {
                biased;
                typed = self.keyboard.read(), if listens || self.wants_input => match typed {
                    typed if listens => {
                        self.dialogue.hear(&typed.unwrap_or_default(), &mut self.show).await;
                        self.ask_next();
                    }
                    typed => self.feed(typed).await?,
                },
                () = answer.ready() => match answer.next().await {
                    Ok(Next::Item(news)) => self.take(news)?,
                    Ok(Next::Reply(followed)) => return Ok(followed),
                    Err(ClientError::Lost) => return Ok(Followed::RuntimeLeft(Leaving::HandingOver)),
                    Err(error) => return Err(error.into()),
                },
                reply = self.dialogue.reply() => self.show.screen.print(reply),
                () = Show::until(self.show.refusals_due) => self.show.print_refusals(None),
            }
        }
    }

    async fn feed(&mut self, read: std::io::Result<Vec<u8>>) -> Result {
        let bytes = read.map_err(|error| Failure::error(format!("cannot read standard input: {error}")))?;
        self.wants_input = false;
        // If the run is past wanting it, the news of why is on its way.
        let _ = self.context.call(&FeedInput { run: self.run, bytes: bytes.into() }).await;
        Ok(())
    }

    fn take(&mut self, News { next, report }: News) -> Result {
        self.next = next;
        match report {
            Report::WantsInput => self.wants_input = true,
            Report::TakesCommands => self.dialogue.offer_commands(&mut self.show),
            Report::Pending { oldest, count } => {
                (self.show.pending, self.show.pending_count) = (oldest, count);
                self.ask_next();
            }
            report => self.show.report(report)?,
        }
        Ok(())
    }

    fn ask_next(&mut self) {
        self.dialogue.ask_next(&mut self.show, &mut self.keyboard);
    }

    fn conclude(&self, Outcome { status, result }: Outcome) -> Result {
        let (run, command) = (self.run, self.show.command);
        match result {
            None => {
                if self.context.json && !command {
                    print_json(&json!({ "id": run, "status": status, "pending": self.show.pending }))?;
                }
                say(&format!("run {run} waits for a person; `plane follow {run}` attaches to it again"));
                Err(Error::Exit(Error::WAITING))
            }
            Some(Ok(_)) if command => Ok(()),
            Some(Ok(result)) => print_json(&result),
            Some(Err(failure)) => {
                let status = failure.data.as_ref().and_then(|data| data.parse().ok()?["exit"].as_i64());
                // The system keeps the low byte, which must not turn a failure into a success.
                let status = status.filter(|_| command).map(|status| (status as u8).max(Error::FAILED));
                Err(status.map_or(Error::Failed(failure), Error::Exit))
            }
        }
    }
}
