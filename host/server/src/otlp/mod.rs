//! OpenTelemetry: each node is a span, with its causes as links and its effects beneath it.
//!
//! Invariant: spans are derived from the log, so they are the same whenever they are made. They hold
//! no input, result, body, header or query.

mod genai;
mod live;
mod messages;
mod settings;
mod spans;

use std::{collections::BTreeSet, sync::Arc};

pub(crate) use live::Exporter;
pub(crate) use live::POSITION;
pub use messages::Encoding;
use plane_engine::Log;
use plane_graph::{Blob, Failure};
use serde::{Deserialize, Serialize};

use self::{messages::Traces, spans::Tracer};
use crate::{
    Runtime,
    api::{Caller, Request, Role},
    views::Subject,
};

const SPANS_PER_REQUEST: usize = 512;

/// The spans of a run and its child runs. Each item is an `ExportTraceServiceRequest`.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Spans {
    pub run: Subject,
    pub encoding: Encoding,
}

impl Request for Spans {
    const NAME: &str = "spans";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = Blob;
    type Reply = ();

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, Blob>) -> Result<(), Failure> {
        let top = self.run.log(&runtime.engine).await?;
        let (mut runs, mut seen, mut spans) = (vec![top.run()], BTreeSet::from([top.run()]), Vec::new());
        let request = |spans: Vec<_>| Traces::new(settings::resource(), spans).encoded(self.encoding).into();
        while let Some(run) = runs.pop() {
            let mut tracer = Tracer::new(Log::new(top.records().clone(), run));
            while tracer.step(0, &mut spans).await? {
                if spans.len() >= SPANS_PER_REQUEST {
                    caller.push(request(std::mem::take(&mut spans))).await?;
                }
            }
            for node in tracer.unfinished() {
                spans.push(tracer.node_span(node).await?);
                if spans.len() >= SPANS_PER_REQUEST {
                    caller.push(request(std::mem::take(&mut spans))).await?;
                }
            }
            runs.extend(tracer.children.iter().filter(|&&child| seen.insert(child)));
        }
        if spans.is_empty() { Ok(()) } else { caller.push(request(spans)).await }
    }
}
