//! The plugin's two exports. Each `#[plane::node]` registers itself, so there is no list to keep.

use std::panic::{self, PanicHookInfo};

use serde::de::DeserializeOwned;

use crate::{
    Failure, FailureKind, Result,
    bindings::{exports::plane::node::nodes::Guest, report, types},
    describe::{Package, Schemas, describe},
    input::decode,
    node::Ending,
};

pub struct Registration {
    pub name: &'static str,
    pub description: Option<&'static str>,
    pub entry: bool,
    pub package: Package,
    /// The module and line, by which nodes are listed.
    pub place: (&'static str, u32),
    pub run: fn(&str) -> Result<Returned>,
    pub schemas: fn() -> Schemas,
}

inventory::collect!(Registration);

/// A result or a successor.
pub struct Returned(types::Outcome);

impl Returned {
    pub(crate) fn done(json: String) -> Self {
        Self(types::Outcome::Done(json))
    }

    pub(crate) fn next(step: types::Step) -> Self {
        Self(types::Outcome::Next(step))
    }
}

pub fn parse_input<T: DeserializeOwned>(input: &str) -> Result<T> {
    decode(input, "the input")
}

pub fn finish(result: Result<impl Ending>) -> Result<Returned> {
    result?.end()
}

pub struct Plugin;

impl Guest for Plugin {
    fn describe() -> String {
        describe()
    }

    fn run(node_type: String, input: String) -> types::Outcome {
        panic::set_hook(Box::new(abort));
        let returned = match inventory::iter::<Registration>().find(|node| node.name == node_type) {
            Some(node) => (node.run)(&input),
            None => Err(Failure::invalid(format!("this plugin has no node `{node_type}`"))),
        };
        returned.map_or_else(|failure| types::Outcome::Failed(failure.lower()), |returned| returned.0)
    }
}

fn abort(panic: &PanicHookInfo) {
    let mut failure = Failure::untraced(FailureKind::Panic, panic.payload_as_str().unwrap_or("panicked"));
    failure.trace = panic.location().map(ToString::to_string);
    report::abort(&failure.lower());
}
