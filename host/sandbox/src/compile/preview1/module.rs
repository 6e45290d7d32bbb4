//! Hides the adapter's pages from a module, and keeps its exit status.
//!
//! Invariant: types and functions are only appended, so every index keeps its meaning.

use std::convert::Infallible;

use wasm_encoder::{
    BlockType, CodeSection, ExportKind, ExportSection, Function, FunctionSection, ImportSection, MemorySection,
    MemoryType, Module, SectionId, TypeSection, ValType,
    reencode::{Error, Reencode, utils},
};
use wasmparser::{
    CodeSectionReader, CustomSectionReader, ExportSectionReader, ExternalKind, FunctionBody, FunctionSectionReader,
    ImportSectionReader, MemorySectionReader, Operator, Parser, Payload, TypeSectionReader, Validator,
};

use super::{EXIT_INTERFACE, HIDDEN_PAGES, PAGE, PAGE_BITS, PREVIEW1, memory_end};

/// The export that the adapter asks for the page of its state.
const ALLOCATOR: &str = "cabi_realloc_adapter";
const MEMORY: &str = "memory";
const MOST_PAGES: u64 = 1 << 16;

#[derive(Default)]
pub struct Survey {
    pub is_command: bool,
    pub has_component_type: bool,
    /// The first import from outside preview 1.
    pub foreign_import: Option<String>,
    types: u32,
    functions: u32,
    has_memory: bool,
}

impl Survey {
    pub fn of(wasm: &[u8]) -> wasmparser::Result<Self> {
        let types = Validator::new().validate_all(wasm)?;
        let types = types.as_ref();
        let mut survey = Self {
            types: types.core_type_count_in_module(),
            functions: types.function_count(),
            has_memory: types.memory_count() > 0,
            ..Self::default()
        };
        for payload in Parser::new(0).parse_all(wasm) {
            match payload? {
                Payload::ImportSection(imports) => {
                    let foreign = imports.into_imports().flatten().find(|import| import.module != PREVIEW1);
                    survey.foreign_import = foreign.map(|import| format!("{}.{}", import.module, import.name));
                }
                Payload::ExportSection(exports) => {
                    let mut exports = exports.into_iter().flatten();
                    survey.is_command = exports.any(|each| each.name == "_start" && each.kind == ExternalKind::Func);
                }
                Payload::CustomSection(section) => {
                    survey.has_component_type |= section.name().starts_with("component-type");
                }
                _ => {}
            }
        }
        Ok(survey)
    }

    pub fn rewrite(mut self, wasm: &[u8]) -> Result<Vec<u8>, Error> {
        let mut module = Module::new();
        self.parse_core_module(&mut module, Parser::new(0), wasm)?;
        Ok(module.finish())
    }
}

/// Stands for `memory.grow`.
fn grow() -> Function {
    let (pages, old_size) = (0, 1);
    let mut function = Function::new([(1, ValType::I32)]);
    let mut code = function.instructions();
    code.local_get(pages).memory_grow(0).local_tee(old_size).i32_const(-1).i32_eq();
    code.if_(BlockType::Empty).i32_const(-1).return_().end();
    code.local_get(old_size).i32_const(HIDDEN_PAGES).i32_sub().local_set(old_size);

    code.local_get(pages).if_(BlockType::Empty);
    // Between calls the adapter's stack is empty, so only the last page is copied.
    memory_end(&mut code).i32_const(PAGE).i32_sub();
    code.local_get(old_size).i32_const(PAGE_BITS).i32_shl().i32_const(PAGE).i32_add();
    code.i32_const(PAGE).memory_copy(0, 0);
    // New memory is zero.
    code.local_get(old_size).i32_const(PAGE_BITS).i32_shl().i32_const(0);
    code.i32_const(HIDDEN_PAGES * PAGE).memory_fill(0);
    code.end().local_get(old_size).end();
    function
}

fn allocator() -> Function {
    let mut function = Function::new([]);
    memory_end(&mut function.instructions()).i32_const(PAGE).i32_sub().end();
    function
}

impl Reencode for Survey {
    type Error = Infallible;

    fn parse_type_section(&mut self, types: &mut TypeSection, section: TypeSectionReader<'_>) -> Result<(), Error> {
        utils::parse_type_section(self, types, section)?;
        types.ty().function([ValType::I32], [ValType::I32]);
        types.ty().function([ValType::I32; 4], [ValType::I32]);
        Ok(())
    }

    fn parse_import_section(
        &mut self,
        imports: &mut ImportSection,
        section: ImportSectionReader<'_>,
    ) -> Result<(), Error> {
        for import in section.into_imports() {
            let import = import?;
            let (module, name) = match (import.module, import.name) {
                (PREVIEW1, "proc_exit") => (EXIT_INTERFACE, "exit"),
                other => other,
            };
            imports.import(module, name, self.entity_type(import.ty)?);
        }
        Ok(())
    }

    fn parse_function_section(
        &mut self,
        functions: &mut FunctionSection,
        section: FunctionSectionReader<'_>,
    ) -> Result<(), Error> {
        utils::parse_function_section(self, functions, section)?;
        functions.function(self.types).function(self.types + 1);
        Ok(())
    }

    fn parse_memory_section(
        &mut self,
        memories: &mut MemorySection,
        section: MemorySectionReader<'_>,
    ) -> Result<(), Error> {
        for memory in section {
            let mut memory = self.memory_type(memory?)?;
            if memories.is_empty() {
                memory.minimum += HIDDEN_PAGES as u64;
                memory.maximum = memory.maximum.map(|pages| (pages + HIDDEN_PAGES as u64).min(MOST_PAGES));
            }
            memories.memory(memory);
        }
        Ok(())
    }

    /// Gives a memory to a module that has none.
    fn intersperse_section_hook(
        &mut self,
        module: &mut Module,
        _after: Option<SectionId>,
        before: Option<SectionId>,
    ) -> Result<(), Error> {
        if !self.has_memory && matches!(before, Some(SectionId::Tag | SectionId::Global | SectionId::Export)) {
            let minimum = HIDDEN_PAGES as u64;
            let memory = MemoryType { minimum, maximum: None, memory64: false, shared: false, page_size_log2: None };
            module.section(MemorySection::new().memory(memory));
            self.has_memory = true;
        }
        Ok(())
    }

    fn parse_export_section(
        &mut self,
        exports: &mut ExportSection,
        section: ExportSectionReader<'_>,
    ) -> Result<(), Error> {
        for export in section {
            let export = export?;
            if export.name != ALLOCATOR && export.name != MEMORY && export.kind != ExternalKind::Memory {
                self.parse_export(exports, export)?;
            }
        }
        exports.export(MEMORY, ExportKind::Memory, 0).export(ALLOCATOR, ExportKind::Func, self.functions + 1);
        Ok(())
    }

    fn parse_code_section(&mut self, code: &mut CodeSection, section: CodeSectionReader<'_>) -> Result<(), Error> {
        utils::parse_code_section(self, code, section)?;
        code.function(&grow()).function(&allocator());
        Ok(())
    }

    fn parse_function_body(&mut self, code: &mut CodeSection, body: FunctionBody<'_>) -> Result<(), Error> {
        let mut function = self.new_function_with_parsed_locals(&body)?;
        for operator in body.get_operators_reader()? {
            match operator? {
                Operator::MemorySize { mem: 0 } => {
                    function.instructions().memory_size(0).i32_const(HIDDEN_PAGES).i32_sub();
                }
                Operator::MemoryGrow { mem: 0 } => drop(function.instructions().call(self.functions)),
                other => drop(function.instruction(&self.instruction(other)?)),
            }
        }
        code.function(&function);
        Ok(())
    }

    /// Names stay true as they are. Debug information and hints would point at moved code.
    fn parse_custom_section(&mut self, module: &mut Module, section: CustomSectionReader<'_>) -> Result<(), Error> {
        if section.name() == "name" || section.name().starts_with("component-type") {
            module.section(&self.custom_section(section)?);
        }
        Ok(())
    }
}
