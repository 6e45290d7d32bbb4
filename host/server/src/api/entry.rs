//! A request with its type erased, as the socket and HTTP find it by its name.

use std::sync::Arc;

use futures::future::BoxFuture;
use plane_graph::Failure;
use schemars::{Schema, SchemaGenerator};

use super::{Caller, REQUESTS, Request, Role};
use crate::{
    Runtime,
    access::{Access, Identity, serve_as},
    http::requests::{Encoded, Format, encoded},
    wire::{Frame, Part, Wire, mismatch},
};

type OnSocket = for<'a> fn(Frame, &'a Arc<Runtime>, &'a Identity, &'a mut Wire) -> BoxFuture<'a, Result<(), Failure>>;

pub(crate) struct Entry {
    pub name: &'static str,
    /// Any one will do.
    pub roles: Vec<Role>,
    pub has_items: bool,
    /// Of the request, its items and its reply.
    pub schemas: fn(&mut SchemaGenerator) -> [Schema; 3],
    on_socket: OnSocket,
    pub over_http: fn(&Access, Format, &[u8]) -> Result<Encoded, Failure>,
}

impl Entry {
    pub fn of<R: Request>() -> Self {
        let schemas = |it: &mut SchemaGenerator| {
            [it.subschema_for::<R>(), it.subschema_for::<R::Item>(), it.subschema_for::<R::Reply>()]
        };
        let (name, roles, has_items) =
            (R::NAME, [R::ROLE].into_iter().chain(R::OR_ROLE).collect(), size_of::<R::Item>() > 0);
        Self { name, roles, has_items, schemas, on_socket: on_socket::<R>, over_http: encoded::<R> }
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        REQUESTS.iter().find(|entry| entry.name == name)
    }
}

/// Boxed, so that a connection takes the memory of its own request, not of the largest.
fn on_socket<'a, R: Request>(
    body: Frame,
    runtime: &'a Arc<Runtime>,
    identity: &'a Identity,
    wire: &'a mut Wire,
) -> BoxFuture<'a, Result<(), Failure>> {
    Box::pin(async move {
        let reply = serve_as(body.decode::<R>()?, runtime, &mut Caller::on_socket(identity, wire)).await?;
        wire.queue(&Part::<(), _>::Reply(reply))
    })
}

pub(crate) async fn dispatch(name: &str, body: Frame, runtime: &Arc<Runtime>, identity: &Identity, wire: &mut Wire) {
    let answered = match Entry::named(name) {
        Some(entry) => (entry.on_socket)(body, runtime, identity, wire).await,
        None => Err(mismatch(format!("there is no request `{name}`"))),
    };
    if let Err(failure) = answered {
        // A failure is plain text, so it can always be queued.
        let _ = wire.queue(&Part::<(), ()>::Failed(failure));
    }
}
