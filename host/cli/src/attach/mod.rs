//! Stays with a run: shows what it does, and prints its outcome.
//!
//! Invariant: the run does not depend on this. If the runtime dies, the next one is followed from
//! the same event.

use std::io::{self, Write};

use plane_engine::{Outcome, Until};
use plane_graph::{Failure, RunId, call::Note};
use plane_server::{
    Answer, ClientError, Leaving, Next,
    api::{FeedInput, Follow, Followed, News, Report, Request, Start, StartAndFollow, Watch},
};
use tokio::io::AsyncReadExt;

use crate::context::{Context, Error, Result, explain, labelled, print_json, say};

#[derive(Default, clap::Args)]
pub struct AttachFlags {
    /// Print the run's id, and leave it to run in the background
    #[arg(short, long)]
    pub detach: bool,
    /// Leave, with exit status 3, when the run waits for a person
    #[arg(long, conflicts_with = "detach")]
    pub no_wait: bool,
}

pub async fn start(context: &Context, start: Start, flags: &AttachFlags) -> Result {
    let watch = Watch { until: if flags.no_wait { Until::NeedsPerson } else { Until::Ended } };
    let mut seen = Seen { run: start.run_id(), next: 0, command: false };
    let mut followed = seen.read(context, context.client.send(&StartAndFollow { start, watch }).await?).await?;
    loop {
        match followed {
            Followed::Reached(outcome) => return seen.conclude(outcome),
            Followed::RuntimeLeft(Leaving::Stopped) => return Err(Failure::error("the runtime was stopped").into()),
            Followed::RuntimeLeft(Leaving::HandingOver) => {
                let answer = context.client.send(&Follow { run: seen.run, from: seen.next, watch }).await?;
                followed = seen.read(context, answer).await?;
            }
        }
    }
}

struct Seen {
    run: RunId,
    next: u64,
    command: bool,
}

impl Seen {
    async fn read<R>(&mut self, context: &Context, mut answer: Answer<R>) -> Result<Followed>
    where
        R: Request<Item = News, Reply = Followed>,
    {
        loop {
            let News { next, report } = match answer.next().await {
                Ok(Next::Item(news)) => news,
                Ok(Next::Reply(followed)) => return Ok(followed),
                Err(ClientError::Lost) => return Ok(Followed::RuntimeLeft(Leaving::HandingOver)),
                Err(error) => return Err(error.into()),
            };
            self.next = next;
            match report {
                Report::Attached { command } => self.command = command,
                Report::WantsInput => {
                    let mut bytes = Vec::with_capacity(256 << 10);
                    tokio::io::stdin().read_buf(&mut bytes).await?;
                    context.call(&FeedInput { run: self.run, bytes: bytes.into() }).await?;
                }
                Report::Note { note: Note::Stdout(bytes), .. } if self.command => {
                    io::stdout().write_all(&bytes)?;
                    io::stdout().flush()?;
                }
                Report::Note { note: Note::Stderr(bytes), .. } if self.command => io::stderr().write_all(&bytes)?,
                Report::Note { name, note, .. } => say(&labelled(
                    crate::views::text::safe(&name),
                    &match note {
                        Note::Log(_, text) => text,
                        Note::Stdout(bytes) | Note::Stderr(bytes) => String::from_utf8_lossy(&bytes).into(),
                        Note::Ui(message) => message.0,
                    },
                )),
                Report::Stalled(why) => say(&explain("stalled", &why)),
            }
        }
    }

    fn conclude(&self, outcome: Outcome) -> Result {
        match outcome.result {
            None => Err(Error::Exit(Error::WAITING)),
            Some(Ok(_)) if self.command => Ok(()),
            Some(Ok(result)) => print_json(&result),
            Some(Err(failure)) => {
                let status = failure.data.as_ref().and_then(|data| data.parse().ok()?["exit"].as_u64());
                Err(status.filter(|_| self.command).map_or(Error::Failed(failure), |status| Error::Exit(status as u8)))
            }
        }
    }
}
