//! Picks the events that a program which follows a run should hear of.
//!
//! Invariant: apart from what nodes themselves say and call, what is told is bounded however large the run.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use plane_engine::{Tokens, Update, Watched};
use plane_graph::{
    Failure, Json, NodeId, Seq,
    call::{self, Progress, Reply},
    effect::{Effect, EffectReply},
    event::{Answer, CallKind, Event, Kind},
    model::{ModelCall, ModelReply},
    tool::ToolCall,
};
use serde::{Deserialize, Serialize};

use super::Standing;
use crate::views::{Lines, LogLine};

/// Later nodes are only counted.
const MOST_STEPS: u32 = 1000;
/// Past this many reports of progress, they are thinned out.
const FIRST_PROGRESS: u32 = 100;
const BETWEEN_PROGRESS: Duration = Duration::from_millis(100);

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub enum Happening {
    /// Comes first, once the run is on disk.
    Attached,
    Began {
        node: NodeId,
        name: String,
    },
    Ended(NodeId),
    /// What a node logs or prints, or a message of its for a front end.
    Line(LogLine),
    /// Provisional.
    Progress(Progress),
    /// More of a model's reply to the event `call`. If an attempt broke off, the whole reply follows its `last`.
    Text {
        call: Seq,
        text: String,
        last: bool,
    },
    ToolUsed {
        call: Seq,
        tool: String,
        arguments: Json,
    },
    ToolAnswered {
        call: Seq,
        text: String,
    },
    /// Now and then while the run moves, and whenever other items wait for a person.
    Stands(Box<Standing>),
}

enum Asked {
    /// With the text that has been told.
    Model(String),
    Tool,
}

impl Asked {
    fn by(effect: &Effect) -> Option<Self> {
        match effect {
            Effect::Model(ModelCall::Chat(_)) => Some(Self::Model(String::new())),
            Effect::Tool(ToolCall::Use { .. } | ToolCall::Answer(_)) => Some(Self::Tool),
            _ => None,
        }
    }
}

#[derive(Default)]
pub(super) struct Witness {
    pub told: Vec<Happening>,
    /// The first event seen. A call before it may be answered after it.
    first: Option<Seq>,
    lines: Lines,
    unanswered: HashMap<Seq, Asked>,
    progress: Option<(u32, Instant)>,
}

impl Witness {
    pub async fn see(&mut self, watched: &Watched, event: &Event) -> Result<(), Failure> {
        let Some(node) = event.node else { return Ok(()) };
        let (log, is_step) = (watched.log(), node.0 < MOST_STEPS);
        let first = *self.first.get_or_insert(event.seq);
        if let Kind::Answered { call, answer: Answer::Reply(_) } = event.kind
            && call < first
            && let Some(call::Request::Effect(effect)) = log.kept(call).await?
            && let Some(asked) = Asked::by(&effect)
        {
            self.unanswered.entry(call).or_insert(asked);
        }
        let happening = match event.kind {
            Kind::Began if is_step => Some(Happening::Began { node, name: watched.name(node).into() }),
            Kind::Ended(_) => {
                self.lines.end_node(node);
                is_step.then_some(Happening::Ended(node))
            }
            Kind::Called(CallKind::Note | CallKind::Effect) => match log.kept_of(event).await? {
                Some(call::Request::Note(note)) => {
                    self.lines.add(event, node, &watched.name(node), note);
                    None
                }
                Some(call::Request::Effect(effect)) => {
                    self.unanswered.extend(Asked::by(&effect).map(|asked| (event.seq, asked)));
                    match effect {
                        Effect::Tool(ToolCall::Use { tool, arguments }) => {
                            Some(Happening::ToolUsed { call: event.seq, tool, arguments: arguments.into() })
                        }
                        Effect::Tool(ToolCall::Answer(it)) => {
                            Some(Happening::ToolUsed { call: event.seq, tool: it.tool, arguments: it.arguments.into() })
                        }
                        _ => None,
                    }
                }
                _ => None,
            },
            Kind::Answered { call, ref answer } if let Some(asked) = self.unanswered.remove(&call) => {
                let reply = if matches!(answer, Answer::Reply(_)) { log.kept_of(event).await? } else { None };
                let text = match reply {
                    Some(Reply::Effect(EffectReply::Model(ModelReply::Chat(said)))) => Ok(said.message.text),
                    Some(Reply::Effect(EffectReply::Tool(reply))) => Ok(reply.describe()),
                    Some(Reply::Failed(failure) | Reply::Effect(EffectReply::Failed(failure))) => Err(failure.message),
                    _ => Err("no reply".into()),
                };
                Some(match asked {
                    Asked::Tool => Happening::ToolAnswered { call, text: text.unwrap_or_else(|why| why) },
                    Asked::Model(told) => {
                        let whole = text.unwrap_or_else(|_| told.clone());
                        let rest = whole.strip_prefix(&told);
                        self.told.extend(rest.is_none().then(|| Happening::Text {
                            call,
                            text: String::new(),
                            last: true,
                        }));
                        Happening::Text { call, text: rest.unwrap_or(&whole).into(), last: true }
                    }
                })
            }
            _ => None,
        };
        self.told.extend(self.lines.whole.drain(..).map(Happening::Line).chain(happening));
        Ok(())
    }

    /// Takes in what is not on disk.
    pub fn hear(&mut self, update: Update) {
        match update {
            Update::Progress(_, progress) => {
                let (count, last) = self.progress.unwrap_or((0, Instant::now()));
                if count < FIRST_PROGRESS || last.elapsed() > BETWEEN_PROGRESS {
                    self.progress = Some((count.saturating_add(1), Instant::now()));
                    self.told.push(Happening::Progress(progress));
                }
            }
            Update::Tokens(Tokens { call, text, .. }) => {
                // The call may lie before the first event that was seen.
                if let Asked::Model(told) = self.unanswered.entry(call).or_insert(Asked::Model(String::new())) {
                    told.push_str(&text);
                    self.told.push(Happening::Text { call, text, last: false });
                }
            }
            Update::Events(_) | Update::Stalled(_) => {}
        }
    }

    /// Tells what was printed without a line end.
    pub fn finish(&mut self) {
        self.lines.end_all();
        self.told.extend(self.lines.whole.drain(..).map(Happening::Line));
    }
}
