//! Stays with a run for the length of one request: passes on its progress and logs, and puts its questions.
//!
//! Invariant: a request that ends, for whatever reason, leaves its run alone.

#![expect(deprecated, reason = "the newest version of MCP deprecates logging, which its clients still use")]

use plane_graph::{Failure, call::Progress};
use rmcp::{
    RoleServer,
    model::{
        ElicitRequest, ElicitResult, ElicitationAction, InputRequest, InputRequests, InputRequiredResult,
        InputResponses, LoggingLevel, LoggingMessageNotificationParam, ProgressNotificationParam, ProtocolVersion,
    },
    service::RequestContext,
};

use super::forms::Form;
use crate::{
    api::{Happening, Standing},
    callers::{Desk, Heard, Question, Trail},
    views::{LogLine, Source},
};

pub(super) enum Attended {
    Halted(Standing),
    /// The client is to send the request again, with answers.
    Asks(InputRequiredResult),
}

pub(super) struct Attendant<'a> {
    pub desk: &'a Desk,
    pub context: &'a RequestContext<RoleServer>,
    /// The least that the session wants logged, in the versions that have sessions.
    pub level: LoggingLevel,
}

/// Makes one rising number, as MCP demands, of what any of a run's nodes report.
#[derive(Default)]
struct Gauge {
    last: Option<f64>,
    /// Whether a node has reported any. Until then, ended nodes are counted.
    is_own: bool,
}

impl Attendant<'_> {
    pub async fn attend(&self, mut trail: Trail) -> Result<Attended, Failure> {
        let work = async {
            let mut gauge = Gauge::default();
            loop {
                let standing = match trail.next().await? {
                    Heard::News(happening) => {
                        self.pass_on(happening, &mut gauge).await;
                        continue;
                    }
                    Heard::Halted(standing) => standing,
                };
                let question = standing.questions().next().filter(|_| self.can_elicit());
                let Some(question) = question else { return Ok(Attended::Halted(standing)) };
                if self.desk.find_own(&standing.run.to_string()).await.is_err() {
                    return Ok(Attended::Halted(standing));
                }
                if self.is_sessionless() {
                    let state = standing.bookmark().to_string();
                    return Ok(Attended::Asks(InputRequiredResult::new(Some(requests(&standing)?), Some(state))));
                }
                let filled = self.context.peer.create_elicitation(Form::of(&question).request()?).await;
                let Ok(filled) = filled else { return Ok(Attended::Halted(standing)) };
                if !take(self.desk, &standing, &question, filled).await? {
                    return Ok(Attended::Halted(standing));
                }
            }
        };
        self.context.ct.run_until_cancelled(work).await.unwrap_or_else(|| Err(Failure::cancelled()))
    }

    fn is_sessionless(&self) -> bool {
        self.context.protocol_version().is_some_and(|it| it.as_str() >= ProtocolVersion::V_2026_07_28.as_str())
    }

    fn can_elicit(&self) -> bool {
        self.context.client_capabilities().and_then(|it| it.elicitation).is_some_and(|it| it.supports_form())
    }

    /// A client that has left is noticed through its request's cancellation, so no error matters here.
    async fn pass_on(&self, happening: Happening, gauge: &mut Gauge) {
        let progress = match happening {
            Happening::Line(line) => return self.log(line).await,
            Happening::Progress(progress) => {
                gauge.is_own = true;
                progress
            }
            Happening::Stands(now) if !gauge.is_own && now.pending.is_empty() => {
                let text = format!("run {}: {} of {} nodes have ended", now.run, now.ended_nodes, now.nodes);
                Progress { done: now.ended_nodes, total: None, text }
            }
            _ => return,
        };
        let Some(token) = self.context.meta.get_progress_token() else { return };
        let done = gauge.last.map_or(0.0, f64::next_up).max(progress.done as f64);
        gauge.last = Some(done);
        let mut told = ProgressNotificationParam::new(token, done);
        told.total = progress.total.map(|total| total as f64).filter(|&total| total >= done);
        told.message = Some(progress.text).filter(|text| !text.is_empty());
        let _ = self.context.peer.notify_progress(told).await;
    }

    async fn log(&self, line: LogLine) {
        let level = match line.source {
            Source::Debug => LoggingLevel::Debug,
            Source::Info | Source::Stdout | Source::Stderr => LoggingLevel::Info,
            Source::Warn => LoggingLevel::Warning,
            Source::Error => LoggingLevel::Error,
            Source::Ui => return,
        };
        let least = if self.is_sessionless() { self.context.meta.log_level() } else { Some(self.level) };
        if least.is_some_and(|least| level as u8 >= least as u8) {
            let told = LoggingMessageNotificationParam::new(level, line.text.into()).with_logger(line.name);
            let _ = self.context.peer.notify_logging_message(told).await;
        }
    }
}

/// The run's questions, each under its id.
pub(super) fn requests(standing: &Standing) -> Result<InputRequests, Failure> {
    let request = |question: Question| {
        Ok((question.id.to_string(), InputRequest::Elicitation(ElicitRequest::new(Form::of(&question).request()?))))
    };
    standing.questions().map(request).collect()
}

/// Takes the answers to [`requests`], passing over those that come twice. False if one was put off.
pub(super) async fn take_all(desk: &Desk, standing: &Standing, mut responses: InputResponses) -> Result<bool, Failure> {
    let mut is_decided = true;
    for question in standing.questions() {
        let Some(response) = responses.remove(&question.id.to_string()) else { continue };
        is_decided &= take(desk, standing, &question, super::arguments(response)?).await?;
    }
    Ok(is_decided)
}

/// False if the person put the question off, which leaves it open.
async fn take(desk: &Desk, standing: &Standing, question: &Question, filled: ElicitResult) -> Result<bool, Failure> {
    let answer = match filled.action {
        ElicitationAction::Accept => Some(Form::of(question).answer(filled.content)),
        ElicitationAction::Decline => None,
        _ => return Ok(false),
    };
    let still_waits = format!("run {} still waits; `follow_run` asks again", standing.run);
    desk.answer(standing.run, question.id, answer, None).await.map_err(|failure| match failure.hint {
        Some(_) => failure,
        None => failure.hint(still_waits),
    })?;
    Ok(true)
}
