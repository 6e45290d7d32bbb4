//! Standard input, read only when something wants it.
//!
//! Invariant: what was typed before a question was shown never answers it.

use std::io::{self, IsTerminal};

use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};
use tokio::task::JoinHandle;

const BLOCK: usize = 256 << 10;

#[derive(Default)]
pub struct Keyboard {
    reading: Option<JoinHandle<io::Result<Vec<u8>>>>,
}

impl Keyboard {
    /// Whether a person sees questions and can answer. A job in the background would be stopped for reading.
    pub fn is_attended() -> bool {
        let in_background = || tcgetpgrp(io::stdin()).is_ok_and(|group| group != rustix::process::getpgrp());
        io::stdin().is_terminal() && io::stderr().is_terminal() && !in_background()
    }

    /// A line from a terminal, a block from anything else, and nothing at the end. Safe to cancel.
    pub async fn read(&mut self) -> io::Result<Vec<u8>> {
        let read_block = || {
            let mut block = vec![0; BLOCK];
            let length = rustix::io::retry_on_intr(|| rustix::io::read(io::stdin(), &mut block[..]))?;
            block.truncate(length);
            Ok(block)
        };
        let read = self.reading.get_or_insert_with(|| tokio::task::spawn_blocking(read_block)).await;
        self.reading = None;
        read?
    }

    pub fn discard_typed(&mut self) {
        let _ = tcflush(io::stdin(), QueueSelector::IFlush);
        self.reading.take_if(|reading| reading.is_finished());
    }
}
