//! Who asks, what they may ask for, and how a face in this process asks on their behalf.
//!
//! Invariant: every request is held against its caller's roles in one place, whichever face it came
//! through, and one that names no role is an admin's.

mod identity;
mod limited;
mod tokens;

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures::{FutureExt, Stream, StreamExt};
use plane_graph::Failure;
use tokio::{sync::mpsc, task::JoinHandle};

pub use self::{
    identity::{Identity, Role},
    tokens::{CreateToken, FindOwnName, ListTokens, NewToken, RevokeToken, TokenRow},
};
pub(crate) use self::{
    limited::{admins_only, check_marks, check_no_more, check_server_path, serve_as},
    tokens::{FRESH, Tokens},
};
use crate::{
    Next, Runtime,
    api::{Caller, Request},
};

/// How many items a request may push ahead of a face that is slow to take them.
const AHEAD: usize = 64;

/// The API, as one identity may use it. A handler takes it as an argument, which requires a token.
#[derive(Clone)]
pub struct Access {
    /// What a face does with it directly passes no check.
    pub runtime: Arc<Runtime>,
    pub identity: Arc<Identity>,
}

impl Access {
    /// Gives the reply, and drops any items.
    pub async fn call<R: Request>(&self, request: R) -> Result<R::Reply, Failure> {
        let mut parts = self.stream(request);
        loop {
            if let Next::Reply(reply) = parts.next().await.ok_or_else(unanswered)?? {
                return Ok(reply);
            }
        }
    }

    /// The request is served in a task of its own, so a change is made whole even if the face gives up.
    pub fn stream<R: Request>(&self, request: R) -> Parts<R> {
        let (Self { runtime, identity }, (sender, items)) = (self.clone(), mpsc::channel(AHEAD));
        let served = async move { serve_as(request, &runtime, &mut Caller::in_process(&identity, sender)).await };
        Parts { items, reply: Some(tokio::spawn(Box::pin(served))) }
    }
}

/// A request's items, and last its reply or its failure. Dropping it tells the request that nobody waits.
pub struct Parts<R: Request> {
    items: mpsc::Receiver<R::Item>,
    reply: Option<JoinHandle<Result<R::Reply, Failure>>>,
}

impl<R: Request> Stream for Parts<R> {
    type Item = Result<Next<R>, Failure>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Some(item) = ready!(self.items.poll_recv(context)) {
            return Poll::Ready(Some(Ok(Next::Item(item))));
        }
        let Some(reply) = &mut self.reply else { return Poll::Ready(None) };
        let reply = ready!(reply.poll_unpin(context));
        self.reply = None;
        Poll::Ready(Some(reply.map_err(|_| unanswered()).flatten().map(Next::Reply)))
    }
}

fn unanswered() -> Failure {
    Failure::new(plane_graph::FailureKind::Panic, "the runtime failed while it served the request")
        .hint("it may have taken effect, so look before you repeat it; the runtime's log has the cause")
}

/// For the names of tokens and hooks, which stand as they are in URLs, in file names and in the log.
pub(crate) fn check_name(name: &str, of: &str) -> Result<(), Failure> {
    const LONGEST: usize = 64;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.@".contains(c);
    if name.len() <= LONGEST && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_plain) {
        return Ok(());
    }
    Err(Failure::invalid(format!("`{}` cannot name {of}", plane_graph::text::shorten(name, 80)))
        .hint(format!("use a letter or digit, then more of them or `-`, `_`, `.` and `@`, at most {LONGEST} in all")))
}
