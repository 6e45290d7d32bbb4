//! Makes a component of a WASI preview 1 module, so that it makes the same calls as any other.
//!
//! The stock adapter does the translating, but needs two pages of the module's memory. Go, TinyGo
//! and older C libraries take all of that memory for their heap, and would overwrite them.
//!
//! Invariant: the adapter's stack and state are the last two pages, which the module does not know
//! of. `memory.size` leaves them out, and `memory.grow` moves them to the new end.

mod adapter;
mod module;

use plane_graph::Failure;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as PREVIEW1, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER as COMMAND_ADAPTER,
    WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as REACTOR_ADAPTER,
};
use wasm_encoder::InstructionSink;
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

use super::diagnose::{BUILD_FOR_WASI, EXPORT_AN_ENTRY, unknown_import, unusable};

/// Takes the place of `proc_exit`, as the adapter turns every status but 0 into 1.
pub const EXIT_INTERFACE: &str = "plane:preview1/process";
const EXIT_WIT: &str =
    "package plane:preview1; interface process { exit: func(status: u32); } world module { import process; }";

const PAGE_BITS: i32 = 16;
const PAGE: i32 = 1 << PAGE_BITS;
const HIDDEN_PAGES: i32 = 2;

/// Pushes the address at which memory really ends.
fn memory_end<'a, 'b>(code: &'a mut InstructionSink<'b>) -> &'a mut InstructionSink<'b> {
    code.memory_size(0).i32_const(PAGE_BITS).i32_shl()
}

pub fn wrap(wasm: &[u8]) -> Result<Vec<u8>, Failure> {
    let survey = module::Survey::of(wasm).map_err(unusable)?;
    if !survey.has_component_type {
        if let Some(name) = survey.foreign_import.clone() {
            return Err(unknown_import(name).hint(BUILD_FOR_WASI));
        }
        if !survey.is_command {
            let message = "the module has nothing to run: it exports no `_start` and embeds no component type";
            return Err(Failure::invalid(message).hint(EXPORT_AN_ENTRY));
        }
    }
    let adapter = adapter::rewrite(if survey.is_command { COMMAND_ADAPTER } else { REACTOR_ADAPTER });
    let (adapter, mut module) = (adapter.map_err(unusable)?, survey.rewrite(wasm).map_err(unusable)?);

    let mut resolve = Resolve::new();
    let encoded = resolve.push_str("preview1.wit", EXIT_WIT).and_then(|package| {
        let world = resolve.select_world(&[package], None)?;
        embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
        ComponentEncoder::default().module(&module)?.adapter(PREVIEW1, &adapter)?.encode()
    });
    encoded.map_err(unusable)
}
