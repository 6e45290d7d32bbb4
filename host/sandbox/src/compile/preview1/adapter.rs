//! Lets the adapter's pages move: its two pointers into them count from the end of memory.

use std::convert::Infallible;

use wasm_encoder::{
    BlockType, CodeSection, ConstExpr, GlobalSection, Module, NameSection, ValType,
    reencode::{Error, Reencode, utils},
};
use wasmparser::{FunctionBody, Global, KnownCustom, Name, Operator, Parser, Payload};

use super::{PAGE, memory_end};

/// The value of the adapter's `allocation_state` that says that it has a stack.
const STACK_ALLOCATED: i32 = 2;

/// The indexes of the adapter's globals.
struct Relative {
    stack: u32,
    state: u32,
    allocation: u32,
}

pub fn rewrite(adapter: &[u8]) -> wasmtime::Result<Vec<u8>> {
    let mut relative = Relative {
        stack: global(adapter, "__stack_pointer")?,
        state: global(adapter, "internal_state_ptr")?,
        allocation: global(adapter, "allocation_state")?,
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

impl Reencode for Relative {
    type Error = Infallible;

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
