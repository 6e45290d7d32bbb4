//! JSON as the validator sees it, with a bound on the stack and on the problems that a check may use.
//!
//! Invariant: no schema and no value overflows the stack, or fills memory with explanations. The
//! validator cannot be told to stop, so a check that goes past a bound is unwound.

use std::{
    borrow::Cow,
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
};

use jsonschema_value::{Array, Json, LazyInstance, Node, NodeIdentity, Object, SerdeJson, types::JsonType};
use serde_json::Value;

const MOST_STACK_BYTES: usize = 512 << 10;
const MOST_PROBLEMS: usize = 10_000;

thread_local! {
    static STACK_AT_START: Cell<usize> = const { Cell::new(0) };
    static PROBLEMS: Cell<usize> = const { Cell::new(0) };
}

struct OverBound;

fn stack_position() -> usize {
    let marker = 0_u8;
    (&raw const marker).addr()
}

/// Gives none if `check` went past a bound.
pub fn within_bounds<T>(check: impl FnOnce() -> T) -> Option<T> {
    STACK_AT_START.set(stack_position());
    PROBLEMS.set(0);
    match catch_unwind(AssertUnwindSafe(check)) {
        Ok(checked) => Some(checked),
        Err(stop) if stop.is::<OverBound>() => None,
        Err(panic) => resume_unwind(panic),
    }
}

fn stop_if(is_over: bool) {
    if is_over {
        resume_unwind(Box::new(OverBound));
    }
}

/// Comes before each step into an array or an object.
fn check_stack() {
    stop_if(stack_position().abs_diff(STACK_AT_START.get()) > MOST_STACK_BYTES);
}

pub struct GuardedJson;

#[derive(Clone)]
pub struct GuardedNode<'a>(pub &'a Value);

type PlainObject<'a> = <&'a Value as Node<'a, SerdeJson>>::Object;
type PlainArray<'a> = <&'a Value as Node<'a, SerdeJson>>::Array;
type Members<'a> = <PlainObject<'a> as Object<'a, SerdeJson>>::MembersIter;
type Elements<'a> = <PlainArray<'a> as Array<'a, SerdeJson>>::ElementsIter;

pub struct GuardedObject<'a>(PlainObject<'a>);
pub struct GuardedMembers<'a>(Members<'a>);
pub struct GuardedArray<'a>(PlainArray<'a>);
pub struct GuardedElements<'a>(Elements<'a>);

impl Json for GuardedJson {
    type Node<'a> = GuardedNode<'a>;
    type PreparedKey = String;
    type StringBuffer = <SerdeJson as Json>::StringBuffer;

    const KEYS_PER_LOOKUP: usize = SerdeJson::KEYS_PER_LOOKUP;
    const MEMBERS_PER_PROPERTY: usize = SerdeJson::MEMBERS_PER_PROPERTY;
    const ACYCLIC: bool = SerdeJson::ACYCLIC;

    fn prepare_key(key: &str) -> String {
        SerdeJson::prepare_key(key)
    }

    fn with_string_node<T>(buffer: &mut Self::StringBuffer, text: &str, check: impl FnOnce(Self::Node<'_>) -> T) -> T {
        SerdeJson::with_string_node(buffer, text, |node| check(GuardedNode(node)))
    }
}

/// Methods that the value answers itself.
macro_rules! pass_on {
    ($trait:ident: $($name:ident($($argument:ident: $type:ty)?) -> $result:ty;)*) => {$(
        fn $name(&self $(, $argument: $type)?) -> $result {
            $trait::<SerdeJson>::$name(&self.0 $(, $argument)?)
        }
    )*};
}

impl<'a> Node<'a, GuardedJson> for GuardedNode<'a> {
    type Object = GuardedObject<'a>;
    type Array = GuardedArray<'a>;
    type Number = &'a serde_json::Number;

    fn as_object(&self) -> Option<Self::Object> {
        check_stack();
        Node::<SerdeJson>::as_object(&self.0).map(GuardedObject)
    }

    fn as_array(&self) -> Option<Self::Array> {
        check_stack();
        Node::<SerdeJson>::as_array(&self.0).map(GuardedArray)
    }

    /// Each problem asks for it once.
    fn lazy_value(&self) -> LazyInstance<'a> {
        stop_if(PROBLEMS.replace(PROBLEMS.get() + 1) >= MOST_PROBLEMS);
        Node::<SerdeJson>::lazy_value(&self.0)
    }

    pass_on! {
        Node:
        as_string() -> Option<Cow<'a, str>>;
        as_number() -> Option<Self::Number>;
        as_boolean() -> Option<bool>;
        is_null() -> bool;
        json_type() -> JsonType;
        string_length() -> Option<u64>;
        equals_value(expected: &Value) -> bool;
        to_value() -> Cow<'a, Value>;
        identity() -> Option<NodeIdentity>;
    }
}

impl<'a> Object<'a, GuardedJson> for GuardedObject<'a> {
    type Node = GuardedNode<'a>;
    type MemberName = &'a str;
    type MembersIter = GuardedMembers<'a>;

    fn get(&self, key: &String) -> Option<Self::Node> {
        Object::<SerdeJson>::get(&self.0, key).map(GuardedNode)
    }

    fn members(&self) -> Self::MembersIter {
        GuardedMembers(Object::<SerdeJson>::members(&self.0))
    }

    pass_on! { Object: len() -> usize; }
}

impl<'a> Array<'a, GuardedJson> for GuardedArray<'a> {
    type Node = GuardedNode<'a>;
    type ElementsIter = GuardedElements<'a>;

    fn elements(&self) -> Self::ElementsIter {
        GuardedElements(Array::<SerdeJson>::elements(&self.0))
    }

    pass_on! {
        Array:
        len() -> usize;
        is_unique() -> bool;
    }
}

impl<'a> Iterator for GuardedMembers<'a> {
    type Item = (&'a str, GuardedNode<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|(name, value)| (name, GuardedNode(value)))
    }
}

impl<'a> Iterator for GuardedElements<'a> {
    type Item = GuardedNode<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(GuardedNode)
    }
}
