//! Stands in for the people who answer a case's questions.

use plane_engine::{Engine, PendingId, Resolution};
use plane_graph::{Failure, call::Request, text::shorten};
use plane_store::RunQuery;

use super::{Answer, difference};

/// Whom an answer is from, unless it says.
pub(super) const TESTER: &str = "test";

pub(super) enum Turn {
    Answered,
    /// With a question that the case has no answer to, if there is one. It may yet run out of time.
    Silent(Option<Failure>),
}

/// Gives one waiting question its answer from `unused`. Only one, as it may end a race, and with it
/// the other questions.
pub(super) async fn answer(engine: &Engine, unused: &mut Vec<Answer>) -> Result<Turn, Failure> {
    let mut unanswered = None;
    for row in engine.store().runs(&RunQuery { only_pending: true, ..RunQuery::default() }).await? {
        let history = engine.history(row.id).await?;
        for (&call, pending) in &history.state.pending {
            let (subject, params) = match history.log.value(call).await? {
                Request::Ask { prompt, .. } => (prompt, None),
                Request::Approve { action, params, .. } => (action, Some(params.parse()?)),
                _ => continue,
            };
            let fits = |answer: &Answer| {
                let same = |expected| params.as_ref().is_some_and(|params| difference(expected, params).is_none());
                subject.contains(&answer.to) && answer.params.as_ref().is_none_or(same)
            };
            let exact = unused.iter().position(|answer| answer.to == subject && fits(answer));
            let Some(index) = exact.or_else(|| unused.iter().position(fits)) else {
                let with = params.map(|params| format!(" with {}", shorten(&params.to_string(), 300)));
                let message = format!("nothing answers {:?}{}", shorten(&subject, 300), with.unwrap_or_default());
                let hint = r#"add {"to": "…", "answer": …} or {"to": "…", "approve": true} to "answers""#;
                unanswered.get_or_insert(Failure::error(message).hint(hint));
                continue;
            };
            let Answer { to, answer, approve, by, .. } = unused.remove(index);
            let resolution = match (answer, approve) {
                (Some(answer), None) => Resolution::Answer(answer.into()),
                (None, Some(true)) => Resolution::Approve { params: None },
                (None, Some(false)) => Resolution::Reject { reason: None },
                _ => return Err(Failure::invalid(format!("the answer to {to:?} needs either `answer` or `approve`"))),
            };
            let (id, by) = (PendingId { run: row.id, asked: pending.asked }, by.as_deref().unwrap_or(TESTER));
            let unfit =
                |failure: Failure| Failure { hint: None, ..failure }.context(format_args!("the answer to {to:?}"));
            engine.decide(id, &resolution, by).await.map_err(unfit)?;
            return Ok(Turn::Answered);
        }
    }
    Ok(Turn::Silent(unanswered))
}
