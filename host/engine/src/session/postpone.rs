//! Effects that wait for something outside by looking again and again, such as for an agent's answer.
//!
//! Invariant: between two looks only the log says that the node waits, so it needs no sandbox and
//! survives a restart. However often it looks, its record has one entry.

use std::time::Duration;

use plane_graph::{NodeId, Seq, event::Kind, fold::Block};

use super::{Answered, Caller};
use crate::run::Guard;

/// A pause is this part of the time that the call has taken so far, which bounds how late its reply is seen.
const PART_OF_AGE: u32 = 8;
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

impl Guard<'_> {
    pub(super) fn is_postponed(&self, node: NodeId) -> bool {
        matches!(self.state.node(node).block(), Some(&Block::Postponed { until, .. }) if until > self.now())
    }
}

impl Caller {
    pub(super) async fn postpone(&mut self, call: Seq) -> Answered<()> {
        let called = self.run.log.event(call).await?.time;
        self.go_live(0).await?;
        let mut run = self.run.lock();
        let pause = (run.now().since(called) / PART_OF_AGE).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        let until = run.now().after(pause);
        run.note(self.node, Kind::Postponed { call, until });
        Ok(())
    }
}
