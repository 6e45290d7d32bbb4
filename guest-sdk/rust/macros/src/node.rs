//! `#[plane::node]`.
//!
//! The function's name goes to one that gives its `plane::Node`, and its body to a hidden one that
//! only the plugin's export calls. So a node can run only in its own sandbox, and the compiler
//! checks every call against its parameters.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{
    Error, Field, FieldMutability, FnArg, ItemFn, LitStr, Pat, ReturnType, Signature, Type, Visibility, ext::IdentExt,
    parse::Parser, spanned::Spanned,
};

use crate::{Expansion, fields};

#[derive(Default)]
struct Options {
    entry: bool,
    name: Option<LitStr>,
    commands: Option<Type>,
}

impl Options {
    fn parse(tokens: TokenStream) -> syn::Result<Self> {
        let mut options = Self::default();
        let parser = syn::meta::parser(|option| {
            match option.path.to_token_stream().to_string().as_str() {
                "entry" => options.entry = true,
                "name" => options.name = Some(option.value()?.parse()?),
                "commands" => options.commands = Some(option.value()?.parse()?),
                _ => return Err(option.error("expected `entry`, `name = \"…\"` or `commands = Type`")),
            }
            Ok(())
        });
        parser.parse2(tokens)?;
        match &options.name {
            Some(name) if !is_name(&name.value()) => {
                Err(Error::new(name.span(), "a node's name is made of letters, digits, `_` and `-`"))
            }
            _ => Ok(options),
        }
    }
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'))
}

pub fn expand(options: TokenStream, mut function: ItemFn) -> Expansion {
    let options = Options::parse(options)?;
    let mut params = take_params(&mut function.sig)?;
    let annotated = params.iter().flat_map(|param| &param.attrs).any(|attribute| attribute.path().is_ident("plane"));
    let defaults = fields::translate("param", &mut params)?;

    let ident = function.sig.ident.clone();
    let name = options.name.map_or_else(|| ident.unraw().to_string(), |name| name.value());
    let description = fields::description(&function.attrs);
    let docs: Vec<_> = function.attrs.extract_if(.., |attribute| attribute.path().is_ident("doc")).collect();
    let visibility = std::mem::replace(&mut function.vis, Visibility::Inherited);
    let body = format_ident!("__plane_node_{}", ident, span = ident.span());
    function.sig.ident = body.clone();

    let (returned, at) = match &function.sig.output {
        ReturnType::Default => (quote!(()), ident.span()),
        ReturnType::Type(_, ty) => (ty.to_token_stream(), ty.span()),
    };
    let fallible = ask_about(&returned, quote!(FALLIBLE));
    let returns = quote_spanned!(at=> <#returned as ::plane::__private::Returns<#fallible>>);
    let output = quote_spanned!(at=> <#returns::Success as ::plane::__private::Ending>::Value);

    let types = Vec::from_iter(params.iter().map(|param| &param.ty));
    let names = Vec::from_iter(params.iter().filter_map(|param| param.ident.as_ref()));
    let keys = names.iter().map(|name| name.unraw().to_string());
    let checks = types.iter().map(|ty| quote_spanned!(ty.span()=> let _ = is_data::<#ty>;));
    let mut parse = quote!(::plane::__private::parse_input(input)?);
    let mut schema = quote!(::plane::__private::input_schema::<__Input>());
    let mut whole = quote!(false);
    if let ([ty], [name], false) = (&types[..], &names[..], annotated) {
        whole = ask_about(ty, quote!(WHOLE_INPUT));
        parse = quote!(if #whole { __Input { #name: #parse } } else { #parse });
        schema = quote!(if #whole { ::plane::__private::input_schema::<#ty>() } else { #schema });
    }
    let commands = options.commands.map_or(quote!(Vec::new()), |ty| quote!(<#ty as ::plane::Commands>::describe()));
    let call = quote_spanned!(at=> ::plane::__private::finish(#returns::into_result(#body(#(#names),*))));

    // Exported macros share one namespace, so a clash across modules is a compile error.
    let mut claims =
        vec![format_ident!("__only_one_node_may_be_named_{}", name.replace('-', "_"), span = ident.span())];
    claims.extend(options.entry.then(|| format_ident!("__only_one_node_may_be_the_entry", span = ident.span())));
    let (entry, derives) = (options.entry, fields::derives());
    Ok(quote! {
        #function

        #(#docs)*
        #[allow(dead_code, clippy::type_complexity, private_interfaces, private_bounds)]
        #visibility fn #ident() -> ::plane::Node<(#(#types,)*), #output> {
            ::plane::__private::declared(#name, if #whole { None } else { Some(&[#(#keys),*]) })
        }

        #(#[doc(hidden)] #[macro_export] macro_rules! #claims { () => {} })*

        const _: () = {
            #derives
            #[serde(deny_unknown_fields)]
            struct __Input { #(#params),* }
            #defaults

            fn __run(input: &str) -> ::plane::Result<::plane::__private::Returned> {
                let __Input { #(#names),* } = #parse;
                #call
            }

            fn __schemas() -> ::plane::__private::Schemas {
                fn is_data<T: ::plane::Data>() {}
                #(#checks)*
                ::plane::__private::Schemas {
                    input: #schema,
                    output: ::plane::__private::output_schema::<#output>(),
                    commands: #commands,
                }
            }

            ::plane::__private::inventory::submit!(::plane::__private::Registration {
                name: #name,
                description: #description,
                entry: #entry,
                package: ::plane::__private::Package {
                    name: env!("CARGO_PKG_NAME"),
                    version: env!("CARGO_PKG_VERSION"),
                    description: env!("CARGO_PKG_DESCRIPTION"),
                },
                place: (module_path!(), line!()),
                run: __run,
                schemas: __schemas,
            });
        };
    })
}

/// A constant expression that answers one of `Is`'s questions about a type.
fn ask_about(ty: &impl ToTokens, question: TokenStream) -> TokenStream {
    quote!({
        #[allow(unused_imports)]
        use ::plane::__private::Otherwise as _;
        ::plane::__private::Is::<#ty>::#question
    })
}

/// The parameters as the fields of a struct. Their attributes move there.
fn take_params(signature: &mut Signature) -> syn::Result<Vec<Field>> {
    if let Some(keyword) = signature.asyncness {
        return Err(Error::new(keyword.span, "a node is not `async`; `plane::spawn` runs children in parallel"));
    }
    if !signature.generics.params.is_empty() {
        return Err(Error::new_spanned(&signature.generics, "a node cannot be generic, since it has one schema"));
    }
    let params = signature.inputs.iter_mut().map(|param| {
        let FnArg::Typed(param) = param else {
            return Err(Error::new_spanned(param, "a node is a free function, not a method"));
        };
        let Pat::Ident(name) = &*param.pat else {
            return Err(Error::new_spanned(&param.pat, "give this parameter a plain name, which becomes its flag"));
        };
        if matches!(*param.ty, Type::Reference(_) | Type::ImplTrait(_)) {
            let advice =
                "a node's parameter has an owned, named type, such as `String`; callers may still pass a reference";
            return Err(Error::new_spanned(&param.ty, advice));
        }
        Ok(Field {
            attrs: std::mem::take(&mut param.attrs),
            vis: Visibility::Inherited,
            mutability: FieldMutability::None,
            ident: Some(name.ident.clone()),
            colon_token: Some(param.colon_token),
            ty: (*param.ty).clone(),
        })
    });
    params.collect()
}
