//! Turns `#[plane(…)]` on a field or parameter into what serde and schemars read.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::{Attribute, Expr, ExprLit, Field, Lit, Token, parse_quote};

/// The derives that make a type `plane::Data`.
pub fn derives() -> TokenStream {
    quote! {
        #[derive(
            ::plane::__private::serde::Serialize,
            ::plane::__private::serde::Deserialize,
            ::plane::__private::schemars::JsonSchema,
        )]
        #[serde(crate = "::plane::__private::serde")]
        #[schemars(crate = "::plane::__private::schemars")]
    }
}

/// Rewrites the fields' attributes, and gives the functions that they now name for their defaults.
/// `owner` keeps those names apart from another type's.
pub fn translate<'a>(owner: &str, fields: impl IntoIterator<Item = &'a mut Field>) -> syn::Result<TokenStream> {
    let mut functions = TokenStream::new();
    for (index, field) in fields.into_iter().enumerate() {
        let ours: Vec<Attribute> = field.attrs.extract_if(.., |attribute| attribute.path().is_ident("plane")).collect();
        let (mut range, mut length) = (Vec::new(), Vec::new());
        for attribute in ours {
            attribute.parse_nested_meta(|option| {
                let value = || option.value()?.parse::<Expr>();
                match option.path.to_token_stream().to_string().as_str() {
                    "default" if !option.input.peek(Token![=]) => field.attrs.push(parse_quote!(#[serde(default)])),
                    "default" => {
                        let (name, ty) = (format_ident!("__plane_default_{owner}_{index}"), &field.ty);
                        let default = match value()? {
                            Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => {
                                quote!(::core::convert::From::from(#text))
                            }
                            other => other.into_token_stream(),
                        };
                        functions.extend(quote!(#[allow(non_snake_case)] fn #name() -> #ty { #default }));
                        let name = name.to_string();
                        field.attrs.push(parse_quote!(#[serde(default = #name)]));
                    }
                    "min" => range.push(bound("min", value()?)),
                    "max" => range.push(bound("max", value()?)),
                    "min_len" => length.push(bound("min", value()?)),
                    "max_len" => length.push(bound("max", value()?)),
                    "pattern" => {
                        let pattern = value()?;
                        field.attrs.push(parse_quote!(#[schemars(regex(pattern = #pattern))]));
                    }
                    _ => {
                        return Err(option.error("expected `default`, `min`, `max`, `min_len`, `max_len` or `pattern`"));
                    }
                }
                Ok(())
            })?;
        }
        if !range.is_empty() {
            field.attrs.push(parse_quote!(#[schemars(range(#(#range),*))]));
        }
        if !length.is_empty() {
            field.attrs.push(parse_quote!(#[schemars(length(#(#length),*))]));
        }
    }
    Ok(functions)
}

fn bound(side: &str, value: Expr) -> TokenStream {
    let side = format_ident!("{side}");
    quote!(#side = #value)
}

/// The doc comment, as an expression of type `Option<&str>`.
pub fn description(attributes: &[Attribute]) -> TokenStream {
    let lines: Vec<String> = attributes
        .iter()
        .filter(|attribute| attribute.path().is_ident("doc"))
        .filter_map(|attribute| match &attribute.meta.require_name_value().ok()?.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value()),
            _ => None,
        })
        .map(|line| line.strip_prefix(' ').unwrap_or(&line).to_owned())
        .collect();
    match lines.join("\n").trim() {
        "" => quote!(::core::option::Option::None),
        text => quote!(::core::option::Option::Some(#text)),
    }
}
