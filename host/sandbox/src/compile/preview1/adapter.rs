//! Lets the adapter's pages move: its two pointers into them count from the end of memory.
//! Also makes it check the descriptor of a read or write of nothing, as preview 1 requires.

use std::convert::Infallible;

use wasm_encoder::{
    BlockType, CodeSection, ConstExpr, GlobalSection, ImportSection, Module, NameSection, ValType,
    reencode::{Error, Reencode, utils},
};
use wasmparser::{FunctionBody, Global, ImportSectionReader, KnownCustom, Name, Operator, Parser, Payload, TypeRef};

use super::{PAGE, memory_end};

/// The value of the adapter's `allocation_state` that says that it has a stack.
const STACK_ALLOCATED: i32 = 2;

const BAD_DESCRIPTOR: i32 = 8;

/// Indexes in the adapter.
struct Relative {
    stack: u32,
    state: u32,
    allocation: u32,
    /// The function whose body comes next.
    function: u32,
    transfers: [u32; 2],
    /// It does nothing but check a descriptor.
    set_rights: u32,
}

pub fn rewrite(adapter: &[u8]) -> wasmtime::Result<Vec<u8>> {
    let mut relative = Relative {
        stack: global(adapter, "__stack_pointer")?,
        state: global(adapter, "internal_state_ptr")?,
        allocation: global(adapter, "allocation_state")?,
        function: 0,
        transfers: [export(adapter, "fd_read")?, export(adapter, "fd_write")?],
        set_rights: export(adapter, "fd_fdstat_set_rights")?,
    };
    let mut module = Module::new();
    relative.parse_core_module(&mut module, Parser::new(0), adapter)?;
    Ok(module.finish())
}

fn global(adapter: &[u8], name: &str) -> wasmtime::Result<u32> {
    for payload in Parser::new(0).parse_all(adapter) {
        let Payload::CustomSection(section) = payload? else { continue };
        let KnownCustom::Name(subsections) = section.as_known() else { continue };
        for subsection in subsections {
            if let Name::Global(globals) = subsection?
                && let Some(global) = globals.into_iter().flatten().find(|global| global.name == name)
            {
                return Ok(global.index);
            }
        }
    }
    wasmtime::bail!("the preview 1 adapter has no global `{name}`")
}

fn export(adapter: &[u8], name: &str) -> wasmtime::Result<u32> {
    for payload in Parser::new(0).parse_all(adapter) {
        if let Payload::ExportSection(exports) = payload?
            && let Some(export) = exports.into_iter().flatten().find(|export| export.name == name)
        {
            return Ok(export.index);
        }
    }
    wasmtime::bail!("the preview 1 adapter does not export `{name}`")
}

impl Reencode for Relative {
    type Error = Infallible;

    fn parse_import_section(
        &mut self,
        imports: &mut ImportSection,
        section: ImportSectionReader<'_>,
    ) -> Result<(), Error> {
        let types = section.clone().into_imports().flatten().map(|import| import.ty);
        self.function = types.filter(|kind| matches!(kind, TypeRef::Func(_))).count() as u32;
        utils::parse_import_section(self, imports, section)
    }

    fn parse_global(&mut self, globals: &mut GlobalSection, global: Global<'_>) -> Result<(), Error> {
        let start = match globals.len() {
            index if index == self.stack => -PAGE,
            index if index == self.allocation => STACK_ALLOCATED,
            _ => return utils::parse_global(self, globals, global),
        };
        globals.global(self.global_type(global.ty)?, &ConstExpr::i32_const(start));
        Ok(())
    }

    fn parse_function_body(&mut self, code: &mut CodeSection, body: FunctionBody<'_>) -> Result<(), Error> {
        let pointers = [self.stack, self.state];
        let mut function = self.new_function_with_parsed_locals(&body)?;
        if self.transfers.contains(&self.function) {
            let (descriptor, buffers, mut code) = (0, 2, function.instructions());
            code.local_get(buffers).i32_eqz().if_(BlockType::Empty);
            code.local_get(descriptor).i64_const(0).i64_const(0).call(self.set_rights);
            code.i32_const(BAD_DESCRIPTOR).i32_eq().if_(BlockType::Empty).i32_const(BAD_DESCRIPTOR).return_();
            code.end().end();
        }
        self.function += 1;
        for operator in body.get_operators_reader()? {
            match operator? {
                // A null pointer stays null.
                Operator::GlobalGet { global_index } if pointers.contains(&global_index) => {
                    let mut code = function.instructions();
                    code.global_get(global_index).if_(BlockType::Result(ValType::I32));
                    memory_end(&mut code).global_get(global_index).i32_add().else_().i32_const(0).end();
                }
                Operator::GlobalSet { global_index } if pointers.contains(&global_index) => {
                    memory_end(&mut function.instructions()).i32_sub().global_set(global_index);
                }
                other => drop(function.instruction(&self.instruction(other)?)),
            }
        }
        code.function(&function);
        Ok(())
    }

    /// Without the globals' names, the component encoder does not allocate a stack of its own.
    fn parse_custom_name_subsection(&mut self, names: &mut NameSection, section: Name<'_>) -> Result<(), Error> {
        match section {
            Name::Global(_) => Ok(()),
            other => utils::parse_custom_name_subsection(self, names, other),
        }
    }
}
