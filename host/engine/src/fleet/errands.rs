//! Carries a person's request to the member that owns the run.
//!
//! Invariant: the owner serves it with the very method that was called here, so a request means the
//! same wherever it is made, and the run's work in flight is not disturbed.

use plane_graph::{
    Failure, NodeId, RunId,
    call::Message,
    event::Pin,
    value::{decode, encode},
};
use plane_store::Letter;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::are_local;
use crate::{Engine, PendingId, Resolution, Resume, Retry, run::Open};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Errand {
    Cancel { force: bool },
    Resume(Resume),
    Clear,
    Decide(PendingId, Resolution),
    Send(Option<NodeId>, Message),
    Retry(Retry),
    Upgrade { with: Vec<Pin>, dry: bool, is_top: bool },
}

impl Errand {
    /// Paths would mean other things on the owner's machine.
    fn can_travel(&self) -> bool {
        match self {
            Self::Resume(more) | Self::Retry(Retry { more, .. }) => !are_local(&more.grants),
            _ => true,
        }
    }
}

pub(crate) enum Reached<T> {
    Here(Open),
    /// The owner has served the request, with this reply.
    There(T),
}

impl Engine {
    /// Opens a run, or has its owner carry out `errand`. The run has no events if it does not exist.
    pub(crate) async fn reach_any<T: DeserializeOwned>(
        &self,
        id: RunId,
        by: &str,
        errand: impl Fn() -> Errand,
    ) -> Result<Reached<T>, Failure> {
        loop {
            let (holder, fleet) = match (self.try_open(id).await?, self.fleet()) {
                (Ok(open), _) => return Ok(Reached::Here(open)),
                (Err(holder), Some(fleet)) if errand().can_travel() => (holder, fleet),
                (Err(_), _) => return self.open(id).await.map(Reached::Here),
            };
            if let Some(reply) = fleet.ask(&holder, encode(&(id, by, errand()))).await? {
                return decode::<Result<T, Failure>>(&reply).map_err(|_| foreign())?.map(Reached::There);
            }
        }
    }

    /// The same for a run that must exist.
    pub(crate) async fn reach<T: DeserializeOwned>(
        &self,
        id: RunId,
        by: &str,
        errand: impl Fn() -> Errand,
    ) -> Result<Reached<T>, Failure> {
        match self.reach_any(id, by, errand).await? {
            Reached::Here(open) => open.existing().map(Reached::Here),
            there => Ok(there),
        }
    }

    pub(super) async fn run_errand(self, Letter { id: number, body }: Letter) {
        let _busy = self.busy();
        let reply = match decode::<(RunId, String, Errand)>(&body) {
            Err(_) => encode(&Err::<(), _>(foreign())),
            Ok((id, by, errand)) => match errand {
                Errand::Cancel { force } => encode(&self.cancel(id, force, &by).await),
                Errand::Resume(more) => encode(&self.resume(id, more, &by).await),
                Errand::Clear => encode(&self.clear(id, &by).await),
                Errand::Decide(item, resolution) => encode(&self.decide(item, &resolution, &by).await),
                Errand::Send(to, message) => encode(&self.send(id, to, &message, &by).await),
                Errand::Retry(retry) => encode(&self.retry(id, retry, &by).await),
                Errand::Upgrade { with, dry, is_top } => {
                    encode(&self.upgrade_family(id, &with, dry, is_top, &by).await)
                }
            },
        };
        if let Some(fleet) = self.fleet() {
            // If the reply is lost, the asker gives up in the end, and says so.
            _ = fleet.reply(number, reply).await;
        }
    }
}

fn foreign() -> Failure {
    Failure::error("the worker that has the run is of another release").hint("run one release on all machines")
}
