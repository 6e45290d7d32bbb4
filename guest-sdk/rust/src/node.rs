//! Node types as values, and what a node's function may take and return.

use std::{borrow::Cow, marker::PhantomData};

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Failure, Raw, Result, Step, input::encode, plugin::Returned};

/// A type that can pass between nodes. `#[plane::data]` makes one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot pass between nodes",
    note = "put `#[plane::data]` on its definition"
)]
pub trait Data: Serialize + DeserializeOwned + JsonSchema {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + JsonSchema> Data for T {}

/// A node type whose parameters are the tuple `P` and whose result is `O`.
pub struct Node<P, O> {
    pub(crate) name: Cow<'static, str>,
    /// The keys of the input object, or none if the sole argument is the input itself.
    pub(crate) keys: Option<&'static [&'static str]>,
    types: PhantomData<fn(P) -> O>,
}

/// The parameters of a node that is known only by name: one value, which is its whole input.
pub enum AnyInput {}

/// A node by its name: `plugin/node`, or `node` in this plugin. The host checks its input.
pub fn named<O>(name: impl Into<Cow<'static, str>>) -> Node<AnyInput, O> {
    Node { name: name.into(), keys: None, types: PhantomData }
}

pub fn declared<P, O>(name: &'static str, keys: Option<&'static [&'static str]>) -> Node<P, O> {
    Node { name: Cow::Borrowed(name), keys, types: PhantomData }
}

/// A function marked `#[plane::node]`, or the result of [`named`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a node",
    note = "put `#[plane::node]` on the function, or name another plugin's node with `plane::named`"
)]
pub trait NodeType {
    type Params;
    type Output;

    fn node(self) -> Node<Self::Params, Self::Output>;
}

#[diagnostic::do_not_recommend]
impl<F: FnOnce() -> Node<P, O>, P, O> NodeType for F {
    type Params = P;
    type Output = O;

    fn node(self) -> Node<P, O> {
        self()
    }
}

#[diagnostic::do_not_recommend]
impl<P, O> NodeType for Node<P, O> {
    type Params = P;
    type Output = O;

    fn node(self) -> Self {
        self
    }
}

/// What a node returns if it may hand its place to a successor. See [`next`](crate::next).
pub enum Outcome<T> {
    Done(T),
    Next(Box<Step<T>>),
}

/// Ends a node that returns an [`Outcome`].
pub fn done<T>(value: T) -> Result<Outcome<T>> {
    Ok(Outcome::Done(value))
}

/// What a node's function gives when it does not fail.
#[diagnostic::on_unimplemented(
    message = "a node cannot return `{Self}`",
    note = "put `#[plane::data]` on its definition"
)]
pub trait Ending {
    type Value: Data;

    fn end(self) -> Result<Returned>;
}

#[diagnostic::do_not_recommend]
impl<T: Data> Ending for T {
    type Value = T;

    fn end(self) -> Result<Returned> {
        encode(&self).map(Returned::done)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Data> Ending for Outcome<T> {
    type Value = T;

    fn end(self) -> Result<Returned> {
        match self {
            Self::Done(value) => value.end(),
            Self::Next(step) => step.lower().map(Returned::next),
        }
    }
}

/// Treats a function's return type alike whether or not it is a `Result`.
pub trait Returns<const FALLIBLE: bool> {
    type Success;

    fn into_result(self) -> Result<Self::Success>;
}

impl<T> Returns<false> for T {
    type Success = T;

    fn into_result(self) -> Result<T> {
        Ok(self)
    }
}

impl<T, E: Into<Failure>> Returns<true> for Result<T, E> {
    type Success = T;

    #[track_caller]
    fn into_result(self) -> Result<T> {
        match self {
            Ok(value) => Ok(value),
            Err(error) => Err(error.into()),
        }
    }
}

/// A type that is a node's whole input when it is the only parameter.
pub trait WholeInput {}

impl WholeInput for Value {}
impl<T: WholeInput> WholeInput for Raw<T> {}

/// Answers questions about a type, through any alias. An inherent constant hides the one of
/// [`Otherwise`] wherever its bounds hold.
pub struct Is<T>(PhantomData<T>);

impl<T, E> Is<Result<T, E>> {
    pub const FALLIBLE: bool = true;
}

impl<T: WholeInput> Is<T> {
    pub const WHOLE_INPUT: bool = true;
}

pub trait Otherwise {
    const FALLIBLE: bool = false;
    const WHOLE_INPUT: bool = false;
}

impl<T> Otherwise for Is<T> {}
