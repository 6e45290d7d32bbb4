//! Puts together the body of a response that was recorded in pieces.

use std::collections::HashMap;

use plane_engine::Log;
use plane_graph::{
    Digest, Failure, Seq,
    call::{Reply, Request},
    effect::{Effect, EffectReply},
    event::{Answer, CallKind, Kind},
    fold::{Entry, EntryKind},
    http::{BodyId, Fingerprint, HttpCall, HttpReply, HttpResponse},
    value::meaning,
};

/// A longer body is told apart by its bytes, and not by its meaning.
const MOST_KEPT: usize = 16 << 20;

pub struct Body {
    pub start: Vec<u8>,
    /// None if the node did not read to the end.
    pub gist: Option<Digest>,
}

/// The answers to one node's calls for more of a body.
#[derive(Default)]
pub struct Pieces {
    read: HashMap<BodyId, Seq>,
    /// By the fingerprint of what had come when the connection was lost.
    resumed: HashMap<Digest, Seq>,
}

impl Pieces {
    pub async fn of(log: &Log, record: &[Entry]) -> Result<Self, Failure> {
        let mut pieces = Self::default();
        for entry in record.iter().filter(|entry| entry.kind == EntryKind::Called(CallKind::Continuation)) {
            if let (Some(answer), Some(Request::Effect(Effect::Http(call)))) =
                (entry.answered, log.kept(entry.call).await?)
            {
                match call {
                    HttpCall::Read(id) => pieces.read.insert(id, answer),
                    HttpCall::Resume { fingerprint, .. } => pieces.resumed.insert(fingerprint, answer),
                    HttpCall::Send(_) | HttpCall::Close(_) => None,
                };
            }
        }
        Ok(pieces)
    }

    /// Each piece is given out once, so a forged record cannot lead in a circle.
    pub async fn join(&mut self, log: &Log, response: &HttpResponse) -> Result<Body, Failure> {
        let (mut arrived, mut bytes) =
            (Fingerprint::of_head(response.status, &response.headers), Fingerprint::of_head(0, &[]));
        let (mut start, mut piece) = (Vec::new(), HttpReply::Chunk(response.body.clone(), response.rest));
        loop {
            let answer = match piece {
                HttpReply::Chunk(chunk, rest) => {
                    arrived.add(&chunk);
                    bytes.add(&chunk);
                    start.extend_from_slice(&chunk[..chunk.len().min(MOST_KEPT - start.len())]);
                    let Some(rest) = rest else {
                        let gist = if start.len() < MOST_KEPT { meaning(&start) } else { bytes.digest() };
                        return Ok(Body { start, gist: Some(gist) });
                    };
                    self.read.remove(&rest)
                }
                HttpReply::Gone => self.resumed.remove(&arrived.digest()),
                HttpReply::Response(_) | HttpReply::Error(_) => None,
            };
            match reply_at(log, answer).await? {
                Some(Reply::Effect(EffectReply::Http(next))) => piece = next,
                _ => return Ok(Body { start, gist: None }),
            }
        }
    }
}

async fn reply_at(log: &Log, answer: Option<Seq>) -> Result<Option<Reply>, Failure> {
    let Some(answer) = answer else { return Ok(None) };
    let event = log.event(answer).await?;
    match event.kind {
        Kind::Answered { answer: Answer::Reply(_), .. } => log.kept_of(&event).await,
        _ => Ok(None),
    }
}
