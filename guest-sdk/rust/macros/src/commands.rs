//! `#[plane::commands]`. A variant's body is a hidden struct of its fields, or the type it wraps.

use heck::ToKebabCase;
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Error, Fields, ItemEnum, ext::IdentExt};

use crate::{Expansion, fields};

pub fn expand(mut item: ItemEnum) -> Expansion {
    if !item.generics.params.is_empty() {
        return Err(Error::new_spanned(&item.generics, "commands cannot be generic"));
    }
    let mut bodies = TokenStream::new();
    let (mut descriptions, mut decoders, mut encoders) = (Vec::new(), Vec::new(), Vec::new());
    for variant in &mut item.variants {
        let ident = &variant.ident;
        let (body_type, body, pattern) = match &mut variant.fields {
            Fields::Unnamed(wrapped) if wrapped.unnamed.len() == 1 => {
                let ty = &wrapped.unnamed[0].ty;
                bodies.extend(quote! {
                    const _: () = {
                        use ::plane::__private::Otherwise as _;
                        assert!(
                            ::plane::__private::Is::<#ty>::WHOLE_INPUT,
                            "a command has named fields, or wraps one `#[plane::data]` struct",
                        );
                    };
                });
                (quote!(#ty), quote!(body), quote!(Self::#ident(body)))
            }
            Fields::Unnamed(unnamed) => return Err(Error::new_spanned(unnamed, "give a command's fields names")),
            named => {
                let (body, derives) = (format_ident!("__{ident}"), fields::derives());
                let defaults = fields::translate(&ident.unraw().to_string(), &mut *named)?;
                let (declared, names) = (named.iter(), Vec::from_iter(named.iter().map(|field| field.ident.clone())));
                bodies.extend(quote!(#derives struct #body { #(#declared),* } #defaults));
                named.iter_mut().for_each(|field| field.attrs.retain(|attribute| attribute.path().is_ident("doc")));
                (quote!(#body), quote!(#body { #(#names),* }), quote!(Self::#ident { #(#names),* }))
            }
        };
        let (name, description) = (ident.unraw().to_string().to_kebab_case(), fields::description(&variant.attrs));
        descriptions.push(quote! {
            ::plane::__private::CommandType {
                name: #name,
                description: #description,
                input: ::plane::__private::input_schema::<#body_type>(),
            }
        });
        decoders.push(quote! {
            #name => ::plane::__private::decode::<#body_type>(json, "the command").map(|#body| Some(#pattern))
        });
        encoders.push(quote!(#pattern => ::plane::__private::encode(&#body).map(|json| (#name, json))));
    }
    let name = &item.ident;
    Ok(quote! {
        #item
        const _: () = {
            #bodies
            impl ::plane::Commands for #name {
                fn describe() -> Vec<::plane::__private::CommandType> {
                    vec![#(#descriptions),*]
                }

                fn decode(name: &str, json: &str) -> ::plane::Result<Option<Self>> {
                    match name {
                        #(#decoders,)*
                        _ => ::plane::Result::Ok(None),
                    }
                }

                fn encode(self) -> ::plane::Result<(&'static str, String)> {
                    match self {
                        #(#encoders,)*
                    }
                }
            }
        };
    })
}
