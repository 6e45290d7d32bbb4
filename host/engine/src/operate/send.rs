//! Commands from people to running nodes.

use plane_graph::{
    Failure, Json, NodeId, RunId, Seq,
    call::{Message, Request, Wait},
    event::{Answer, CallKind, Kind, Origin},
};
use serde::{Deserialize, Serialize};

use super::person;
use crate::{
    Engine, Update,
    fleet::{Errand, Reached},
    run::unread,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Delivery {
    /// The node that received the command.
    pub node: NodeId,
    /// None if it went on to its next `receive`, or ended, without replying.
    pub reply: Option<Json>,
}

impl Engine {
    /// Checks a command and puts it, durably, in the mailbox of the node that declares it, or of
    /// `to`. Only [`Self::delivery`], given the event that this returns, says that it was received.
    pub async fn send(&self, id: RunId, to: Option<NodeId>, message: &Message, by: &str) -> Result<Seq, Failure> {
        let open = match self.reach(id, by, || Errand::Send(to, message.clone())).await? {
            Reached::Here(open) => open,
            Reached::There(reply) => return Ok(reply),
        };
        open.load_plugins().await?;
        let delivered = open.lock().deliver(message, to, None, person(by))?;
        open.acknowledge().await?;
        Ok(delivered)
    }

    /// Waits until the command delivered at `message` has been dealt with. Fails if its node ends
    /// without receiving it. It reads only the log, so it can be asked again after a crash.
    pub async fn delivery(&self, id: RunId, message: Seq) -> Result<Delivery, Failure> {
        let mut follower = self.follow(id, message);
        let mut receiver = None;
        loop {
            let Update::Events(events) = follower.next().await? else { continue };
            for event in events {
                let is_receiver = receiver.is_some() && event.node == receiver;
                match (&event.kind, receiver) {
                    (Kind::Bounced { message: bounced }, _) if *bounced == message => return Err(unread(id)),
                    (Kind::Answered { answer: Answer::Received(Some(taken)), .. }, _) if *taken == message => {
                        receiver = event.node;
                    }
                    (Kind::Spawned(birth), Some(node))
                        if [Origin::Next(node), Origin::Upgrade(node)].contains(&birth.origin) =>
                    {
                        receiver = event.node;
                    }
                    (Kind::Called(CallKind::Respond(to)), Some(node)) if *to == message => {
                        if let Request::Respond { body, .. } = follower.log().value_of(&event).await? {
                            return Ok(Delivery { node, reply: Some(body) });
                        }
                    }
                    (kind, Some(node)) if is_receiver && has_moved_on(kind) => {
                        return Ok(Delivery { node, reply: None });
                    }
                    _ => {}
                }
            }
        }
    }
}

fn has_moved_on(kind: &Kind) -> bool {
    match kind {
        Kind::Waited { wait: Wait::Any(sources), .. } => sources.message,
        _ => matches!(kind, Kind::Waited { wait: Wait::Receive, .. } | Kind::Returned { .. } | Kind::Ended(_)),
    }
}
