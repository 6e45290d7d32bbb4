//! A request with its type erased, as the socket and HTTP find it by its name.

use std::{marker::PhantomData, sync::Arc};

use futures::future::BoxFuture;
use plane_graph::Failure;
use schemars::{JsonSchema, Schema, SchemaGenerator};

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
    pub fn of<R: Request>(schemas: fn(&mut SchemaGenerator) -> [Schema; 3]) -> Self {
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

/// `(&Probe::<T>::NEW).schema(..)` is the schema of `T` if it has one, and else that of any JSON: a
/// method of the value is found before a method of a reference to it.
pub(crate) struct Probe<T>(PhantomData<T>);

impl<T> Probe<T> {
    pub const NEW: Self = Self(PhantomData);
}

pub(crate) trait Described {
    fn schema(&self, generator: &mut SchemaGenerator) -> Schema;
}

impl<T: JsonSchema> Described for Probe<T> {
    fn schema(&self, generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

impl<T> Described for &Probe<T> {
    fn schema(&self, _: &mut SchemaGenerator) -> Schema {
        Schema::default()
    }
}

macro_rules! requests {
    ($($request:ty,)*) => {{
        use entry::{Described, Probe};
        #[allow(clippy::needless_borrow, reason = "the borrow chooses the method")]
        let all = vec![$(Entry::of::<$request>(|generator| [
            (&Probe::<$request>::NEW).schema(generator),
            (&Probe::<<$request as Request>::Item>::NEW).schema(generator),
            (&Probe::<<$request as Request>::Reply>::NEW).schema(generator),
        ]),)*];
        all
    }};
}
pub(super) use requests;
