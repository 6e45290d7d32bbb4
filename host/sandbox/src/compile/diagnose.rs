//! Says why a file cannot be run, and what to do about it.

use std::fmt::Display;

use plane_graph::{Failure, FailureKind, text::shorten};
use wasmparser::{Parser, Payload};
use wasmtime::{
    Engine, Error,
    component::{Component, types::ComponentItem},
};

use crate::{
    machine::{MOST_MEMORIES, MOST_MODULES, MOST_TABLES, Machine},
    memory::MOST_TABLE_ELEMENTS,
};

pub const BUILD_FOR_WASI: &str = "build it for WASI: the target `wasm32-wasip2`, or `GOOS=wasip1 GOARCH=wasm` in Go";
pub const EXPORT_AN_ENTRY: &str = "write its nodes with a plane SDK, or build a program with a `main`";
const MAGIC: &[u8] = b"\0asm";

/// Refuses what is not a whole WebAssembly file, or is made for a later WASI.
pub fn check_file(bytes: &[u8]) -> Result<(), Failure> {
    if bytes.is_empty() || !MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())]) {
        let (what, hint) = foreign(bytes);
        return Err(Failure::invalid(format!("not a WebAssembly file: it is {what}")).hint(hint));
    }
    let damaged = |error: wasmparser::Error| {
        Failure::invalid(format!("the WebAssembly file is truncated or damaged: {}", brief(error)))
            .hint("build, copy or download it again")
    };
    for payload in Parser::new(0).parse_all(bytes) {
        let Payload::ComponentImportSection(imports) = payload.map_err(damaged)? else { continue };
        for import in imports {
            let name = import.map_err(damaged)?.name.name;
            if name.starts_with("wasi:") && name.contains("@0.3.") {
                let message = format!("the plugin imports `{}`, but plane does not run WASI 0.3", brief(name));
                return Err(Failure::invalid(message).hint("build it for WASI 0.2, with the target `wasm32-wasip2`"));
            }
        }
    }
    Ok(())
}

fn foreign(bytes: &[u8]) -> (&'static str, &'static str) {
    let text = str::from_utf8(bytes).map(|text| text.trim_start_matches('\u{feff}').trim_start());
    match text {
        _ if bytes.is_empty() => ("empty", "build, copy or download it again"),
        _ if Engine::detect_precompiled(bytes).is_some() => {
            ("precompiled code, which no sandbox can check", "give the `.wasm` file that it was compiled from")
        }
        _ if bytes.starts_with(b"\x7fELF") || bytes.starts_with(b"\xcf\xfa\xed\xfe") => {
            ("a native program", BUILD_FOR_WASI)
        }
        Ok(text) if text.starts_with(['(', ';']) => {
            ("text, perhaps WebAssembly's text format", "convert it with `wasm-tools parse`")
        }
        Ok(text) if text.starts_with("version https://git-lfs") => ("a Git LFS pointer", "run `git lfs pull`"),
        Ok(_) => ("text", "give a compiled `.wasm` file, or a source directory"),
        Err(_) => ("some other kind of data", "give a compiled `.wasm` file, or a source directory"),
    }
}

/// The text may quote the file at any length.
pub fn brief(text: impl Display) -> String {
    shorten(&format!("{text:#}"), 500)
}

pub fn unusable(error: impl Display) -> Failure {
    Failure::invalid(format!("the plugin cannot be compiled: {}", brief(error)))
        .hint("build it again, without threads, exceptions, garbage collection or 64-bit memory")
}

/// Wasmtime tells its pool's limits from other errors only in words.
pub fn uncompilable(error: Error) -> Failure {
    let cause = error.root_cause().to_string();
    if !["exceeds the configured maximum", "exceeds the per-instance limit", "exceeds the limit"]
        .iter()
        .any(|words| cause.contains(words))
    {
        return unusable(error);
    }
    Failure::new(FailureKind::Limit, format!("the plugin does not fit a sandbox: {}", brief(cause))).hint(format!(
        "split it: one has at most {MOST_MEMORIES} memories, {MOST_TABLES} tables of {MOST_TABLE_ELEMENTS} elements \
         and {MOST_MODULES} module instances"
    ))
}

fn unversioned(name: &str) -> &str {
    name.split_once('@').map_or(name, |(name, _)| name)
}

/// The imports that do something, unlike those that only name types.
pub fn imports(machine: &Machine, component: &Component) -> Vec<String> {
    let engine = &machine.engine;
    let acts = |item: &ComponentItem| match item {
        ComponentItem::ComponentInstance(instance) => {
            instance.exports(engine).any(|(_, export)| matches!(export.ty, ComponentItem::ComponentFunc(_)))
        }
        ComponentItem::Type(_) => false,
        _ => true,
    };
    let kind = component.component_type();
    kind.imports(engine).filter(|(_, import)| acts(&import.ty)).map(|(name, _)| name.to_string()).collect()
}

pub fn unlinkable(machine: &Machine, component: &Component, error: &Error) -> Failure {
    let offered =
        |name: &str| machine.links.imports.iter().any(|ours| unversioned(&ours.interface) == unversioned(name));
    match imports(machine, component).into_iter().find(|name| !offered(name)) {
        Some(name) => unknown_import(name)
            .hint("a plugin can import `plane:node`, `wasi:http`, `wasi:config` and what WASI 0.2 gives a command"),
        None => Failure::invalid(format!("the plugin's imports do not fit this plane: {}", brief(error)))
            .hint(format!("build it against WASI 0.2 and `plane:node@{}`", crate::node::VERSION)),
    }
}

pub fn unknown_import(name: String) -> Failure {
    Failure::invalid(format!("the plugin imports `{}`, which plane does not offer", brief(name)))
}

pub fn no_entry(machine: &Machine, component: &Component) -> Failure {
    let kind = component.component_type();
    let exports: Vec<_> = kind.exports(&machine.engine).map(|(name, _)| format!("`{name}`")).collect();
    let exports = if exports.is_empty() { "nothing".into() } else { brief(exports.join(", ")) };
    let wanted = format!("`plane:node/nodes@{}` nor `wasi:cli/run@0.2`", crate::node::VERSION);
    Failure::invalid(format!("the component has nothing to run: it exports {exports}, and neither {wanted}"))
        .hint(EXPORT_AN_ENTRY)
}
