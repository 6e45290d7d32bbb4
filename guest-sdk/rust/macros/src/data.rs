//! `#[plane::data]` and `#[plane::config]`.

use quote::{ToTokens, quote};
use syn::{Data, DataStruct, DeriveInput, Error, Fields, ItemStruct, ext::IdentExt, parse_quote};

use crate::{Expansion, fields};

pub fn expand(mut item: DeriveInput) -> Expansion {
    let (name, owner) = (item.ident.clone(), item.ident.unraw().to_string());
    let defaults = match &mut item.data {
        Data::Struct(data) => fields::translate(&owner, &mut data.fields)?,
        Data::Enum(data) => {
            fields::translate(&owner, data.variants.iter_mut().flat_map(|variant| &mut variant.fields))?
        }
        Data::Union(_) => return Err(Error::new(name.span(), "a union cannot pass between nodes; use an enum")),
    };
    if matches!(item.data, Data::Enum(_)) && !has_serde_option(&item, "rename_all") {
        item.attrs.push(parse_quote!(#[serde(rename_all = "kebab-case")]));
    }
    let is_object = matches!(item.data, Data::Struct(DataStruct { fields: Fields::Named(_), .. }))
        && !has_serde_option(&item, "transparent");
    let (generics, arguments, bounds) = item.generics.split_for_impl();
    let whole_input =
        is_object.then(|| quote!(impl #generics ::plane::__private::WholeInput for #name #arguments #bounds {}));
    let derives = fields::derives();
    Ok(quote!(#derives #item #defaults #whole_input))
}

fn has_serde_option(item: &DeriveInput, option: &str) -> bool {
    let lists = item.attrs.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists
        .filter(|list| list.path.is_ident("serde"))
        .flat_map(|list| list.tokens.clone())
        .any(|it| it.to_string() == option)
}

pub fn expand_config(item: ItemStruct) -> Expansion {
    if !matches!(item.fields, Fields::Named(_)) || !item.generics.params.is_empty() {
        return Err(Error::new(item.ident.span(), "settings are a struct with named fields and no generics"));
    }
    let (name, data) = (&item.ident, expand(syn::parse2(item.to_token_stream())?)?);
    Ok(quote! {
        #data
        impl ::plane::Config for #name {}
        ::plane::__private::inventory::submit!(::plane::__private::Defaults(::plane::__private::defaults::<#name>));
    })
}
