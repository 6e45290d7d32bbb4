//! Tells a server that works from one that only talks.
//!
//! Invariant: between one request or reply and the next, a server can make plane hold only a bounded
//! amount, and keep it busy for only so long.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage, ServerNotification},
    transport::Transport,
};
use tokio::time::Instant;

/// The largest message that a server may send.
pub(super) const LARGEST_MESSAGE: usize = 16 << 20;
/// In messages, lines and KiB.
const NOISE_A_MINUTE: usize = 100_000;
/// Each takes a task and an answer.
const NOISE_OF_REQUEST: usize = 100;

#[derive(Default)]
pub(super) struct Health {
    /// Since when it has been counted, and how much there has been.
    noise: Mutex<Option<(Instant, usize)>>,
    /// Why the connection is of no more use. The first reason counts.
    ended: OnceLock<String>,
    /// The list of tools is to be fetched again.
    pub is_outdated: AtomicBool,
}

impl Health {
    pub fn end(&self, why: impl Into<String>) {
        _ = self.ended.set(why.into());
    }

    pub fn ended(&self) -> Option<&str> {
        self.ended.get().map(String::as_str)
    }

    pub fn hear_noise(&self, amount: usize) {
        let mut noise = self.noise.lock();
        noise.take_if(|(since, _)| since.elapsed() > Duration::from_secs(60));
        let (_, heard) = noise.get_or_insert_with(|| (Instant::now(), 0));
        *heard += amount;
        if *heard > NOISE_A_MINUTE {
            self.end("it floods plane with output that is no reply");
        }
    }

    /// A request has been sent or answered.
    pub fn make_progress(&self) {
        *self.noise.lock() = None;
    }
}

/// A transport that lets through only what plane acts on, and closes when there is too much else.
pub(super) struct Sieve<T>(pub T, pub Arc<Health>);

impl<T: Transport<RoleClient>> Transport<RoleClient> for Sieve<T> {
    type Error = T::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        if matches!(message, JsonRpcMessage::Request(_)) {
            self.1.make_progress();
        }
        self.0.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while self.1.ended().is_none() {
            let message = self.0.receive().await?;
            self.1.hear_noise(if matches!(message, JsonRpcMessage::Request(_)) { NOISE_OF_REQUEST } else { 1 });
            let JsonRpcMessage::Notification(told) = &message else { return Some(message) };
            match told.notification {
                ServerNotification::CancelledNotification(_) => return Some(message),
                ServerNotification::ToolListChangedNotification(_) => self.1.is_outdated.store(true, Ordering::Relaxed),
                _ => {}
            }
        }
        None
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.0.close().await
    }
}
