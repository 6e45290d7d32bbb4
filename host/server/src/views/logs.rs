//! What a run's nodes logged and printed, line by line.

use std::{collections::BTreeMap, sync::Arc};

use plane_engine::Log;
use plane_graph::{
    Failure, NodeId, Seq,
    call::{self, Level, Note},
    event::{CallKind, Event, Kind},
    fold::RunState,
};
use serde::{Deserialize, Serialize};

use super::{Stamp, Subject};
use crate::{
    Runtime,
    api::{Caller, Request, Role},
};

/// Output without a line end is passed on in parts of about this size.
const LONGEST_LINE: usize = 1 << 20;

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Logs {
    pub run: Subject,
    pub node: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct LogLine {
    pub seq: Seq,
    pub time: Stamp,
    pub node: NodeId,
    pub name: String,
    pub source: Source,
    /// One line of a stream, or a whole logged message.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Debug,
    Info,
    Warn,
    Error,
    Stdout,
    Stderr,
    Ui,
}

impl Request for Logs {
    const NAME: &str = "logs";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = LogLine;
    type Reply = ();

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, LogLine>) -> Result<(), Failure> {
        let (log, only) = super::events::open(runtime, &self.run, self.node.as_deref()).await?;
        let (mut walk, mut lines) = (log.walk(), Lines::default());
        while let Some((event, _)) = walk.next().await? {
            let Some(node) = event.node.filter(|&node| only.is_none_or(|only| only == node)) else { continue };
            match event.kind {
                Kind::Called(CallKind::Note) => {
                    if let Some(call::Request::Note(note)) = log.kept_of(&event).await? {
                        lines.add(&event, node, &walk.state.node(node).name, note);
                    }
                }
                Kind::Ended(_) => lines.end_node(node),
                _ => {}
            }
            for line in lines.whole.drain(..) {
                caller.push(line).await?;
            }
        }
        lines.end_all();
        for line in lines.whole {
            caller.push(line).await?;
        }
        Ok(())
    }
}

/// Puts streams back together, since a write may end inside a line or a character.
#[derive(Default)]
pub(crate) struct Lines {
    pub whole: Vec<LogLine>,
    unfinished: BTreeMap<(NodeId, Source), (LogLine, Vec<u8>)>,
}

impl Lines {
    pub fn add(&mut self, event: &Event, node: NodeId, name: &str, note: Note) {
        let line =
            |source, text| LogLine { seq: event.seq, time: Stamp(event.time), node, name: name.into(), source, text };
        let (source, bytes) = match note {
            Note::Log(Level::Debug, text) => return self.whole.push(line(Source::Debug, text)),
            Note::Log(Level::Info, text) => return self.whole.push(line(Source::Info, text)),
            Note::Log(Level::Warn, text) => return self.whole.push(line(Source::Warn, text)),
            Note::Log(Level::Error, text) => return self.whole.push(line(Source::Error, text)),
            Note::Ui(message) => return self.whole.push(line(Source::Ui, message.0)),
            Note::Stdout(bytes) => (Source::Stdout, bytes),
            Note::Stderr(bytes) => (Source::Stderr, bytes),
        };
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            let start = || (line(source, String::new()), Vec::new());
            let (_, so_far) = self.unfinished.entry((node, source)).or_insert_with(start);
            so_far.extend_from_slice(part);
            if part.ends_with(b"\n") || so_far.len() >= LONGEST_LINE {
                self.end((node, source));
            }
        }
    }

    pub fn end_node(&mut self, node: NodeId) {
        [Source::Stdout, Source::Stderr].into_iter().for_each(|source| self.end((node, source)));
    }

    pub fn end_all(&mut self) {
        while let Some(&stream) = self.unfinished.keys().next() {
            self.end(stream);
        }
    }

    fn end(&mut self, stream: (NodeId, Source)) {
        if let Some((line, bytes)) = self.unfinished.remove(&stream) {
            let text = String::from_utf8_lossy(&bytes).lines().next().unwrap_or_default().into();
            self.whole.push(LogLine { text, ..line });
        }
    }
}

/// All that a node wrote to its standard output.
pub(crate) async fn printed(state: &RunState, log: &Log, node: NodeId) -> Result<Vec<u8>, Failure> {
    let mut output = Vec::new();
    for entry in &state.node(node).record {
        let event = log.event(entry.call).await?;
        if event.kind == Kind::Called(CallKind::Note)
            && let Some(call::Request::Note(Note::Stdout(bytes))) = log.kept_of(&event).await?
        {
            output.extend_from_slice(&bytes);
        }
    }
    Ok(output)
}
