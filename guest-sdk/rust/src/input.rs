//! Turns a call's arguments into a node's input, and JSON back into values.

use std::path::{Path, PathBuf};

use serde::{Serialize, de::DeserializeOwned};

use crate::{AnyInput, Failure, Raw, Result};

pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<String> {
    serde_json::to_string(value).map_err(|error| Failure::invalid(format!("the value has no JSON form: {error}")))
}

pub fn decode<T: DeserializeOwned>(json: &str, what: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| Failure::invalid(format!("{what} does not fit its type: {error}")))
}

/// What may be passed for a parameter of type `T`: a `T`, a borrowed form of it, or a [`Raw`] one.
#[diagnostic::on_unimplemented(message = "the node takes `{T}`, not `{Self}`")]
pub trait Arg<T> {
    #[doc(hidden)]
    fn into_json(self) -> Result<String>;
}

macro_rules! encoded_args {
    ($([$($generic:ident)?] $given:ty => $taken:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl$(<$generic: Serialize>)? Arg<$taken> for $given {
            fn into_json(self) -> Result<String> {
                encode(&self)
            }
        }
    )*};
}

encoded_args! {
    [T] T => T;
    [T] &T => T;
    [T] &[T] => Vec<T>;
    [] &str => String;
    [] &str => PathBuf;
    [] &Path => PathBuf;
}

#[diagnostic::do_not_recommend]
impl<T> Arg<T> for Raw<T> {
    fn into_json(self) -> Result<String> {
        Ok(self.json)
    }
}

#[diagnostic::do_not_recommend]
impl<T> Arg<T> for &Raw<T> {
    fn into_json(self) -> Result<String> {
        Ok(self.json.clone())
    }
}

/// The arguments for the parameters `P`: `()` for none, the value for one, a tuple for several.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not fit the node's parameters, `{P}`",
    note = "pass `()` for no parameter, the value for one, and a tuple for several"
)]
pub trait Args<P> {
    #[doc(hidden)]
    fn into_input(self, keys: Option<&[&str]>) -> Result<String>;
}

/// `keys` are Rust identifiers, so they need no escaping.
fn object(keys: &[&str], values: &[String]) -> String {
    let size = keys.iter().zip(values).map(|(key, value)| key.len() + value.len() + 4).sum::<usize>();
    let mut json = String::with_capacity(size + 2);
    json.push('{');
    for (index, (key, value)) in keys.iter().zip(values).enumerate() {
        json.extend([if index == 0 { "\"" } else { ",\"" }, key, "\":", value]);
    }
    json.push('}');
    json
}

#[diagnostic::do_not_recommend]
impl<A: Serialize> Args<AnyInput> for A {
    fn into_input(self, _: Option<&[&str]>) -> Result<String> {
        encode(&self)
    }
}

#[diagnostic::do_not_recommend]
impl Args<()> for () {
    fn into_input(self, _: Option<&[&str]>) -> Result<String> {
        Ok("{}".into())
    }
}

#[diagnostic::do_not_recommend]
impl<T, A: Arg<T>> Args<(T,)> for A {
    fn into_input(self, keys: Option<&[&str]>) -> Result<String> {
        let json = self.into_json()?;
        Ok(match keys {
            Some(keys) => object(keys, &[json]),
            None => json,
        })
    }
}

macro_rules! tuple_args {
    ($last:ident $last_type:ident $last_value:ident) => {};
    ($first:ident $first_type:ident $first_value:ident $($arg:ident $type:ident $value:ident)+) => {
        #[diagnostic::do_not_recommend]
        impl<$first_type, $first: Arg<$first_type>, $($type, $arg: Arg<$type>),+> Args<($first_type, $($type),+)>
            for ($first, $($arg),+)
        {
            fn into_input(self, keys: Option<&[&str]>) -> Result<String> {
                let ($first_value, $($value),+) = self;
                Ok(object(keys.unwrap_or_default(), &[$first_value.into_json()?, $($value.into_json()?),+]))
            }
        }
        tuple_args!($($arg $type $value)+);
    };
}

tuple_args!(A TA a B TB b C TC c D TD d E TE e F TF f G TG g H TH h I TI i J TJ j K TK k L TL l);
