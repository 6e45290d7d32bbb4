//! Approvals, answers and the resolution of doubts.

use std::{fmt, str::FromStr};

use plane_graph::{
    Blob, Failure, FailureKind, Json, RunId, Seq,
    call::Request,
    event::{Decision, Kind, Payload, PendingKind},
    fold::Pending,
    schema::Schema,
};
use serde::{Deserialize, Serialize};

use super::person;
use crate::{
    Engine,
    fleet::{Errand, Reached},
    run::Guard,
};

/// Names one asking, and so one exact request: `RUN.SEQ`, where `SEQ` is its `Asked` event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(into = "String", try_from = "String")]
pub struct PendingId {
    pub run: RunId,
    pub asked: Seq,
}

impl fmt::Display for PendingId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{}", self.run, self.asked))
    }
}

impl FromStr for PendingId {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let parsed = text.split_once('.').and_then(|(run, asked)| Some((run.parse().ok()?, asked.parse().ok()?)));
        parsed.map(|(run, asked)| Self { run, asked }).ok_or_else(|| {
            Failure::invalid(format!("`{text}` is not the id of a pending item")).hint("`plane pending` lists them")
        })
    }
}

impl From<PendingId> for String {
    fn from(id: PendingId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for PendingId {
    type Error = Failure;

    fn try_from(text: String) -> Result<Self, Failure> {
        text.parse()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Resolution {
    /// If `params` is given, it must be what was asked about. A proposal is let through.
    Approve {
        params: Option<Json>,
    },
    /// For an approval, a question or a proposal.
    Reject {
        reason: Option<String>,
    },
    /// A JSON string, or a value that fits the question's form.
    Answer(Json),
    /// With the effect's result, or else an empty success. For a proposal, that is a stand-in.
    Happened(Option<Blob>),
    Again,
    Fail,
}

impl Resolution {
    fn as_event(&self, id: PendingId, kind: PendingKind) -> Result<(Decision, Payload), Failure> {
        use PendingKind::{Approval, InDoubt, Proposal, Question, Secret};
        Ok(match (self, kind) {
            (Self::Approve { .. }, Approval) => (Decision::Approved, Payload::None),
            (Self::Approve { .. }, Proposal) => (Decision::LetThrough, Payload::None),
            (Self::Reject { reason }, Approval | Question | Proposal) => {
                (Decision::Rejected, reason.as_ref().map_or(Payload::None, Payload::of))
            }
            (Self::Answer(answer), Question) => (Decision::Answered, Payload::of(answer)),
            (Self::Happened(result), InDoubt | Proposal) => {
                (Decision::Happened, result.as_ref().map_or(Payload::None, Payload::of))
            }
            (Self::Again, InDoubt) => (Decision::Again, Payload::None),
            (Self::Fail, InDoubt) => (Decision::Fail, Payload::None),
            (_, kind) => {
                let (what, how) = match kind {
                    Approval => ("an approval", format!("`plane approve {id}` or `plane reject {id}`")),
                    Question => ("a question", format!("`plane answer {id} VALUE` or `plane reject {id}`")),
                    InDoubt => {
                        ("an effect in doubt", format!("`plane resolve {id} --happened`, `--again` or `--fail`"))
                    }
                    Proposal => (
                        "a proposal",
                        format!(
                            "`plane answer {id} REPLY` for a stand-in, `plane approve {id}` or `plane reject {id}`"
                        ),
                    ),
                    Secret => ("a missing secret", format!("`plane resume {}`", id.run)),
                };
                return Err(Failure::invalid(format!("{id} is {what}")).hint(format!("use {how}")));
            }
        })
    }

    fn check_against(&self, request: &Request) -> Result<(), Failure> {
        match (self, request) {
            (Self::Approve { params: Some(given) }, Request::Approve { params, .. }) if given.same_meaning(params) => {
                Ok(())
            }
            (Self::Approve { params: Some(_) }, _) => {
                let failure = Failure::invalid("those are not the parameters that were asked about");
                Err(failure.hint("`plane pending` shows the request; it can only be approved as it is, or rejected"))
            }
            (Self::Answer(answer), Request::Ask { form, .. }) => {
                let form = form.as_ref().map_or(Ok(serde_json::json!({ "type": "string" })), Json::parse)?;
                Schema::compile(Some(&form))?
                    .check(answer)
                    .map_err(|failure| failure.context("the answer does not fit"))
            }
            _ => Ok(()),
        }
    }
}

impl Guard<'_> {
    /// The item, if it still waits for a person.
    fn open_item(&self, id: PendingId, call: Seq) -> Result<Pending, Failure> {
        let item = self.state.pending.get(&call).filter(|item| item.asked == id.asked).filter(|item| {
            let is_late = item.deadline.is_some_and(|deadline| deadline <= self.now());
            item.kind == PendingKind::InDoubt || !(is_late || self.must_land_cancel(item.node))
        });
        item.copied().ok_or_else(|| {
            Failure::error(format!("{id} is no longer pending: it has been decided, has expired, or was cancelled"))
                .hint(format!("`plane events {}` shows what became of it", id.run))
        })
    }
}

impl Engine {
    /// Decides one pending item. Many calls at once share their commits.
    pub async fn decide(&self, id: PendingId, resolution: &Resolution, by: &str) -> Result<(), Failure> {
        let open = match self.reach(id.run, by, || Errand::Decide(id, resolution.clone())).await? {
            Reached::Here(open) => open,
            Reached::There(reply) => return Ok(reply),
        };
        let exists = id.asked < open.lock().state.len;
        let asked = if exists { Some(open.log.event(id.asked).await?) } else { None };
        let Some(&Kind::Asked { call, kind, .. }) = asked.as_ref().map(|event| &event.kind) else {
            return Err(Failure::missing(format!("there is no pending item {id}")).hint("`plane pending` lists them"));
        };
        open.lock().open_item(id, call)?;
        let (decision, value) = resolution.as_event(id, kind)?;
        let request = open.log.value(call).await?;
        resolution.check_against(&request)?;
        {
            let mut run = open.lock();
            let node = run.state.holder(run.open_item(id, call)?.node);
            run.append(Some(node), person(by), Kind::Decided { call, decision }, value);
            match (&request, decision) {
                (Request::Notify { run: to, message }, Decision::LetThrough) => {
                    run.notify(node, call, to.parse()?, message)
                }
                (Request::Notify { .. }, Decision::Happened) => run.hear(node, call, &Ok(Json::null())),
                (Request::Notify { .. }, _) => {
                    run.hear(node, call, &Err(Failure::new(FailureKind::Rejected, format!("rejected by {by}"))));
                }
                _ => {}
            }
            run.touch(node);
        }
        open.acknowledge().await
    }
}
