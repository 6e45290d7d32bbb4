//! The client of a request, on the socket or in this process.

use plane_graph::Failure;
use serde::Serialize;
use tokio::sync::mpsc;

use crate::{
    access::Identity,
    wire::{Part, Wire},
};

pub struct Caller<'a, Item> {
    /// The person whom decisions are recorded as made by.
    pub user: &'a str,
    pub identity: &'a Identity,
    outlet: Outlet<'a, Item>,
}

enum Outlet<'a, Item> {
    Socket(&'a mut Wire),
    Face(mpsc::Sender<Item>),
}

impl<'a, Item: Serialize> Caller<'a, Item> {
    pub(crate) fn on_socket(identity: &'a Identity, wire: &'a mut Wire) -> Self {
        Self { user: &identity.name, identity, outlet: Outlet::Socket(wire) }
    }

    pub(crate) fn in_process(identity: &'a Identity, items: mpsc::Sender<Item>) -> Self {
        Self { user: &identity.name, identity, outlet: Outlet::Face(items) }
    }

    /// Sends an item, gathered with others until [`Self::flush`] or the reply. It waits for a slow
    /// client, and fails if the client has left.
    pub async fn push(&mut self, item: Item) -> Result<(), Failure> {
        match &mut self.outlet {
            Outlet::Socket(wire) => {
                wire.queue(&Part::<_, ()>::Item(item))?;
                if wire.is_full() { self.flush().await } else { Ok(()) }
            }
            Outlet::Face(_) if self.identity.is_revoked() => Err(self.identity.revoked().await),
            Outlet::Face(items) => items.send(item).await.map_err(|_| left()),
        }
    }

    pub async fn flush(&mut self) -> Result<(), Failure> {
        match &mut self.outlet {
            Outlet::Socket(wire) => wire.flush().await.map_err(|_| left()),
            Outlet::Face(_) => Ok(()),
        }
    }

    /// Gives up on `work` if the client leaves.
    pub async fn waits_for<T>(&mut self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        tokio::select! {
            biased;
            done = work => done,
            gone = self.gone() => Err(gone),
        }
    }

    /// Waits for the client to leave, or to lose its token.
    pub async fn gone(&mut self) -> Failure {
        match &mut self.outlet {
            Outlet::Socket(wire) => wire.stirred().await,
            Outlet::Face(items) => tokio::select! {
                () = items.closed() => {}
                revoked = self.identity.revoked() => return revoked,
            },
        }
        left()
    }
}

fn left() -> Failure {
    Failure::error("the client has left")
}
