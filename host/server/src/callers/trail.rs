//! Follows one run for a caller, until it ends or needs someone.
//!
//! Invariant: the run does not depend on this. If the runtime leaves, the next one is followed from
//! the same event.

use std::{fmt, str::FromStr, time::Duration};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use plane_graph::{Failure, RunId, Seq};
use tokio::time::Instant;

use super::{Desk, Link};
use crate::{
    ClientError, Leaving, Next,
    api::{Halt, Happening, Relay, Standing, Start},
};

/// How many runtimes may leave during one following.
const MOST_LOSSES: u32 = 20;

/// A place in a run's log. Callers hand it back to go on from there, so it is trusted no more than a run's id.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bookmark {
    pub run: RunId,
    pub next: Seq,
}

impl Bookmark {
    pub fn start(run: RunId) -> Self {
        Self { run, next: 0 }
    }

    pub fn present(run: RunId) -> Self {
        Self { run, next: Seq::MAX }
    }
}

impl Standing {
    pub(crate) fn bookmark(&self) -> Bookmark {
        Bookmark { run: self.run, next: self.next }
    }
}

impl fmt::Display for Bookmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.run, self.next)
    }
}

impl FromStr for Bookmark {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let parsed = text.split_once('@').and_then(|(run, next)| Some((run.parse().ok()?, next.parse().ok()?)));
        parsed.map(|(run, next)| Self { run, next }).ok_or_else(|| Failure::invalid("plane did not give this out"))
    }
}

pub enum Heard {
    News(Happening),
    Halted(Standing),
}

pub struct Trail {
    desk: Desk,
    pub at: Bookmark,
    halt: Halt,
    patience: Option<Duration>,
    /// When the present stretch of following began.
    since: Option<Instant>,
    /// Until it is certain that the run has started.
    start: Option<Start>,
    answer: Option<BoxStream<'static, Result<Next<Relay>, ClientError>>>,
    ahead: Option<Heard>,
    losses: u32,
}

impl Desk {
    /// Nothing happens until the trail is read.
    pub(crate) fn begin(&self, start: Start, halt: Halt, patience: Option<Duration>) -> Trail {
        let trail = self.follow(Bookmark::start(start.run_id()), halt, patience);
        Trail { start: Some(start), ..trail }
    }

    pub(crate) fn follow(&self, at: Bookmark, halt: Halt, patience: Option<Duration>) -> Trail {
        Trail { desk: self.clone(), at, halt, patience, since: None, start: None, answer: None, ahead: None, losses: 0 }
    }

    /// How a run stands now.
    pub(crate) async fn standing(&self, run: RunId) -> Result<Standing, Failure> {
        self.follow(Bookmark::present(run), Halt::Never, Some(Duration::ZERO)).halted().await
    }
}

impl Trail {
    /// After a halt, it goes on from there, with fresh patience.
    pub async fn next(&mut self) -> Result<Heard, Failure> {
        if let Some(heard) = self.ahead.take() {
            return Ok(heard);
        }
        loop {
            match self.part().await {
                Ok(Next::Item(item)) => {
                    (self.at.next, self.start) = (item.next, None);
                    return Ok(Heard::News(item.happening));
                }
                Ok(Next::Reply(Ok(standing))) => {
                    (self.at.next, self.start, self.answer, self.since) = (standing.next, None, None, None);
                    return Ok(Heard::Halted(standing));
                }
                Ok(Next::Reply(Err(Leaving::HandingOver))) | Err(ClientError::Lost) if self.losses < MOST_LOSSES => {
                    (self.losses, self.answer) = (self.losses + 1, None);
                }
                Ok(Next::Reply(Err(_))) | Err(ClientError::Lost) => {
                    let failure = Failure::error(format!("plane stopped before run {} had ended", self.at.run));
                    return Err(failure.hint("the run carries on when plane does; follow it, and do not start another"));
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Waits until the run is known to exist, so that a start that is refused is no part of a stream.
    pub async fn open(&mut self) -> Result<(), Failure> {
        self.ahead = Some(self.next().await?);
        Ok(())
    }

    /// Passes over the news.
    pub async fn halted(&mut self) -> Result<Standing, Failure> {
        loop {
            if let Heard::Halted(standing) = self.next().await? {
                return Ok(standing);
            }
        }
    }

    async fn part(&mut self) -> Result<Next<Relay>, ClientError> {
        if let Some(answer) = &mut self.answer {
            return answer.next().await.unwrap_or(Err(ClientError::Lost));
        }
        let spent = self.since.get_or_insert_with(Instant::now).elapsed();
        let patience = self.patience.map(|patience| patience.saturating_sub(spent));
        let relay =
            Relay { start: self.start.clone(), run: self.at.run, from: self.at.next, halt: self.halt, patience };
        let answer = match &self.desk.link {
            Link::InProcess(access) => access.stream(relay).map(|part| Ok(part?)).boxed(),
            Link::Socket(client) => {
                stream::unfold(client.send(&relay).await?, async |mut answer| Some((answer.next().await, answer)))
                    .boxed()
            }
        };
        self.answer.insert(answer).next().await.unwrap_or(Err(ClientError::Lost))
    }
}
