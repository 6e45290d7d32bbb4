//! The attributes of `plane-sdk`. Invariant: their output names no crate but `plane`.

mod commands;
mod data;
mod fields;
mod node;

use proc_macro::TokenStream;
use syn::parse::Parse;

/// Makes a function a node type. Its name, doc comment, parameters and result describe it.
///
/// A parameter may have a doc comment and `#[plane(default = …, min = …, max = …, min_len = …,
/// max_len = …, pattern = "…")]`. The attribute itself takes `entry`, `name = "…"` and
/// `commands = Type`.
///
/// The function's name then stands for the node type, as in `plane::call(name, args)`.
#[proc_macro_attribute]
pub fn node(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(item, |function| node::expand(options.into(), function))
}

/// Lets a struct or enum pass between nodes. Its fields take the same `#[plane(…)]` as a node's
/// parameters, and `#[serde(…)]` and `#[schemars(…)]`. Variants are written in kebab-case.
#[proc_macro_attribute]
pub fn data(options: TokenStream, item: TokenStream) -> TokenStream {
    without_options(options, item, data::expand)
}

/// Makes a struct the plugin's settings, which `plane::config` reads. The defaults of its fields
/// are bundled with the plugin.
#[proc_macro_attribute]
pub fn config(options: TokenStream, item: TokenStream) -> TokenStream {
    without_options(options, item, data::expand_config)
}

/// Makes each variant of an enum a command, named in kebab-case, with its fields as parameters.
#[proc_macro_attribute]
pub fn commands(options: TokenStream, item: TokenStream) -> TokenStream {
    without_options(options, item, commands::expand)
}

type Expansion = syn::Result<proc_macro2::TokenStream>;

fn without_options<I: Parse>(options: TokenStream, item: TokenStream, with: fn(I) -> Expansion) -> TokenStream {
    expand(item, |item| syn::parse::<syn::parse::Nothing>(options).and_then(|_| with(item)))
}

fn expand<I: Parse>(item: TokenStream, with: impl FnOnce(I) -> Expansion) -> TokenStream {
    syn::parse(item).and_then(with).unwrap_or_else(syn::Error::into_compile_error).into()
}
