//! The types of `plane:node`, to and from the host's own.

use plane_graph::{
    Failure, FailureKind, Json, NodeId, Seq,
    call::{Level, Message},
    seam::Exit,
    step::{RetryPolicy, Step, StepBody, StepOptions},
};
use serde::de::IgnoredAny;
pub use wit::Outcome;

pub mod wit {
    pub use self::plane::node::{
        graph::{Ended, Loadable},
        report::Level,
        types::{Failure, FailureKind, Outcome, Step},
        wait::Message,
    };

    wasmtime::component::bindgen!({ path: "../../wit/node.wit", world: "plugin" });
}

impl From<Outcome> for Exit {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Done(result) => Self::Done(Json(result)),
            Outcome::Next(step) => Self::Next(step.into()),
            Outcome::Failed(failure) => Self::Failed(failure.into()),
        }
    }
}

impl From<wit::Step> for Box<Step> {
    fn from(step: wit::Step) -> Self {
        let retry = step.retry.map(|policy| RetryPolicy {
            attempts: policy.attempts,
            delay_ms: policy.delay_ms,
            factor: policy.factor,
            max_delay_ms: policy.max_delay_ms,
        });
        Box::new(Step {
            node_type: step.node_type.into(),
            causes: step.causes.into_iter().map(NodeId).collect(),
            body: StepBody { input: Json(step.input), label: step.label, grants: step.grants },
            options: StepOptions {
                retry,
                timeout_ms: step.timeout_ms,
                limits: step.limits,
                background: step.background,
                own_run: step.own_run,
            },
        })
    }
}

/// Converts between two enums whose cases have the same names, but for those after a `;`.
macro_rules! same_cases {
    ($from:ty => $to:ty: $($case:ident)* $(; $other:ident => $nearest:ident)*) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                match value { $(<$from>::$case => Self::$case,)* $(<$from>::$other => Self::$nearest,)* }
            }
        }
    };
}

same_cases!(wit::Level => Level: Debug Info Warn Error);
same_cases!(wit::FailureKind => FailureKind: Error Panic Invalid Refused Limit Timeout Cancelled Rejected Diverged);
same_cases!(FailureKind => wit::FailureKind: Error Panic Invalid Refused Limit Timeout Cancelled Rejected Diverged;
    Missing => Invalid; Unavailable => Error);

impl From<wit::Failure> for Failure {
    fn from(wit::Failure { kind, message, hint, trace, data }: wit::Failure) -> Self {
        // Refusing data that is not JSON would hide the failure that it came with.
        let data = data.map(|text| match serde_json::from_str::<IgnoredAny>(&text) {
            Ok(_) => Json(text),
            Err(_) => serde_json::Value::String(text).into(),
        });
        Self { kind: kind.into(), message, hint, trace: trace.map(Into::into), data }
    }
}

impl From<Failure> for wit::Failure {
    fn from(Failure { kind, message, hint, trace, data }: Failure) -> Self {
        Self { kind: kind.into(), message, hint, trace: trace.map(Into::into), data: data.map(|data| data.0) }
    }
}

impl From<(NodeId, Result<Json, Failure>)> for wit::Ended {
    fn from((node, outcome): (NodeId, Result<Json, Failure>)) -> Self {
        Self { node: node.0, outcome: outcome.map(|result| result.0).map_err(Into::into) }
    }
}

impl From<(Seq, Message)> for wit::Message {
    fn from((id, Message { name, body }): (Seq, Message)) -> Self {
        Self { id, name, body: body.0 }
    }
}
