//! Offers functions to guests.
//!
//! Invariant: wasmtime's linker is reached only through [`Links`], which notes for each function
//! where its answer comes from. A function that cannot await cannot make a call.

use std::future::Future;

use wasmtime::{
    Engine, Result,
    component::{ComponentNamedList, Lift, Linker, LinkerInstance, Lower, Resource, ResourceType},
};

use crate::state::State;

/// Guests built for any 0.2 release link to this one.
const WASI_VERSION: &str = "0.2.12";

/// A function that guests can import.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Import {
    /// With its version.
    pub interface: String,
    pub function: String,
    pub origin: Origin,
}

/// Where an import's answer comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// It makes calls, unless earlier replies already hold the answer.
    Recorded,
    /// The job and earlier replies.
    Derived,
    /// A method of a resource that no guest can obtain.
    Unreachable,
}

pub struct Links {
    pub linker: Linker<State>,
    pub imports: Vec<Import>,
}

impl Links {
    pub fn all(engine: &Engine) -> Result<Self> {
        let mut links = Self { linker: Linker::new(engine), imports: Vec::new() };
        crate::io::link(&mut links)?;
        crate::files::link(&mut links)?;
        crate::http::link(&mut links)?;
        crate::node::link(&mut links)?;
        crate::wasi::link(&mut links)?;
        Ok(links)
    }

    /// `name` is like `io/streams`.
    pub fn wasi(&mut self, name: &str) -> Result<Interface<'_>> {
        self.interface(format!("wasi:{name}@{WASI_VERSION}"))
    }

    pub fn interface(&mut self, name: String) -> Result<Interface<'_>> {
        Ok(Interface { instance: self.linker.instance(&name)?, name, imports: &mut self.imports })
    }
}

/// Parameters and results are tuples: `(value,)` for one, `()` for none. An `Err` stops the guest.
pub struct Interface<'a> {
    name: String,
    instance: LinkerInstance<'a, State>,
    imports: &'a mut Vec<Import>,
}

/// An `async fn(&mut State, P) -> Result<R>`, or a closure like it with its parameters' types
/// written out. Unlike `AsyncFn`, this can say that the future is `Send`.
pub trait AsyncImport<'a, P, R>: Fn(&'a mut State, P) -> Self::Answer {
    type Answer: Future<Output = Result<R>> + Send + 'a;
}

impl<'a, P, R, F, A> AsyncImport<'a, P, R> for F
where
    F: Fn(&'a mut State, P) -> A,
    A: Future<Output = Result<R>> + Send + 'a,
{
    type Answer = A;
}

impl Interface<'_> {
    /// A function that makes no call.
    pub fn derived<P, R>(&mut self, name: &'static str, function: fn(&mut State, P) -> Result<R>) -> Result<()>
    where
        P: ComponentNamedList + Lift + 'static,
        R: ComponentNamedList + Lower + 'static,
    {
        self.note(name, Origin::Derived);
        self.instance.func_wrap(name, move |mut store, params| function(store.data_mut().importing(), params))
    }

    /// A function that may make calls.
    pub fn recorded<P, R, F>(&mut self, name: &'static str, function: F) -> Result<()>
    where
        P: ComponentNamedList + Lift + 'static,
        R: ComponentNamedList + Lower + 'static,
        F: for<'a> AsyncImport<'a, P, R> + Copy + Send + Sync + 'static,
    {
        self.note(name, Origin::Recorded);
        self.instance.func_wrap_async(name, move |mut store, params| {
            Box::new(async move { function(store.data_mut().importing(), params).await })
        })
    }

    /// A resource that no guest can obtain, so that its methods, of whatever type, are never called.
    /// Each of `methods` is names with spaces between them.
    pub fn unobtainable<T: Send + 'static>(&mut self, name: &str, methods: &[&str]) -> Result<()> {
        for method in methods.iter().flat_map(|names| names.split_whitespace()) {
            self.unreachable(&format!("[method]{name}.{method}"))?;
        }
        self.resource::<T>(name)
    }

    /// One method, of whatever type, of a resource that no guest can obtain.
    pub fn unreachable(&mut self, name: &str) -> Result<()> {
        self.note(name, Origin::Unreachable);
        self.instance.func_new(name, |_, _, _, _| wasmtime::bail!("no node can hold this resource"))
    }

    /// A resource whose values are `T`s in [`State::table`].
    pub fn resource<T: Send + 'static>(&mut self, name: &str) -> Result<()> {
        self.instance.resource(name, ResourceType::host::<T>(), |mut store, rep| {
            store.data_mut().table.delete(Resource::<T>::new_own(rep))?;
            Ok(())
        })
    }

    /// Like [`Self::resource`], but `close` gets each value that the guest drops. Those that it
    /// still holds when it ends are only dropped.
    pub fn closing_resource<T: Send + 'static, F>(&mut self, name: &str, close: F) -> Result<()>
    where
        F: for<'a> AsyncImport<'a, T, ()> + Copy + Send + Sync + 'static,
    {
        self.instance.resource_async(name, ResourceType::host::<T>(), move |mut store, rep| {
            Box::new(async move {
                let value = store.data_mut().table.delete(Resource::<T>::new_own(rep))?;
                close(store.data_mut(), value).await
            })
        })
    }

    fn note(&mut self, function: &str, origin: Origin) {
        self.imports.push(Import { interface: self.name.clone(), function: function.into(), origin });
    }
}
