//! Writes the merged module: the functions that can be reached, with unchanging globals as constants.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
};

use wasm_encoder::{
    CodeSection, ConstExpr, DataSection, ElementSection, Elements, EntityType, ExportKind, ExportSection,
    FunctionSection, GlobalSection, ImportSection, Instruction, MemorySection, Module, RefType, TableSection,
    TableType, TypeSection,
    reencode::{self, Reencode, RoundtripReencoder},
};
use wasmparser::{ExternalKind, Operator};

use super::{
    Result,
    linker::{Function, Linker, Spaces},
};

pub const MEMORY: &str = "memory";
pub const HOST_TABLE: &str = "host";

pub struct Merged {
    /// It imports nothing, and exports each root under its place in the [`Linker`].
    pub module: Module,
    /// Imports [`HOST_TABLE`] and `host_functions`, and puts those into that.
    pub filler: Module,
    /// The component's core functions that `module` calls.
    pub host_functions: Vec<u32>,
}

/// New indices, by places in the [`Linker`].
struct Kept {
    functions: BTreeMap<u32, u32>,
    /// Only those that some function sets.
    globals: BTreeMap<u32, u32>,
}

impl Kept {
    fn find(linker: &Linker, roots: &[u32]) -> Result<Self> {
        let in_tables = linker.tables.iter().flat_map(|(_, functions)| functions.values());
        let mut pending = Vec::from_iter(roots.iter().chain(in_tables).copied());
        let (mut functions, mut globals) = (BTreeSet::new(), BTreeSet::new());
        while let Some(place) = pending.pop() {
            let is_new = functions.insert(place);
            let (true, Function::Defined { scope, body, .. }) = (is_new, &linker.functions[place as usize]) else {
                continue;
            };
            let scope = &linker.scopes[*scope];
            for operator in body.get_operators_reader()? {
                match operator? {
                    Operator::Call { function_index } | Operator::ReturnCall { function_index } => {
                        pending.push(scope.get(ExternalKind::Func, function_index));
                    }
                    Operator::GlobalSet { global_index } => {
                        globals.insert(scope.get(ExternalKind::Global, global_index));
                    }
                    Operator::RefFunc { .. } => return Err("it refers to a function as a value".into()),
                    _ => {}
                }
            }
        }
        let numbered = |places: BTreeSet<u32>| places.into_iter().zip(0..).collect();
        Ok(Self { functions: numbered(functions), globals: numbered(globals) })
    }
}

/// Renumbers the code of one module.
struct Mover<'a> {
    linker: &'a Linker<'a>,
    scope: &'a Spaces,
    kept: &'a Kept,
}

type Moved<T> = std::result::Result<T, reencode::Error>;

impl Reencode for Mover<'_> {
    type Error = Infallible;

    fn type_index(&mut self, index: u32) -> Moved<u32> {
        Ok(self.scope.first_type + index)
    }

    fn function_index(&mut self, index: u32) -> Moved<u32> {
        Ok(self.kept.functions[&self.scope.get(ExternalKind::Func, index)])
    }

    fn global_index(&mut self, index: u32) -> Moved<u32> {
        Ok(self.kept.globals[&self.scope.get(ExternalKind::Global, index)])
    }

    fn table_index(&mut self, index: u32) -> Moved<u32> {
        Ok(self.scope.get(ExternalKind::Table, index))
    }

    fn instruction<'a>(&mut self, operator: Operator<'a>) -> Moved<Instruction<'a>> {
        if let Operator::GlobalGet { global_index } = operator {
            let place = self.scope.get(ExternalKind::Global, global_index);
            match self.linker.globals[place as usize].1 {
                _ if self.kept.globals.contains_key(&place) => {}
                Operator::I32Const { value } => return Ok(Instruction::I32Const(value)),
                Operator::I64Const { value } => return Ok(Instruction::I64Const(value)),
                _ => {}
            }
        }
        reencode::utils::instruction(self, operator)
    }
}

pub fn write(linker: &Linker, roots: &[u32]) -> Result<Merged> {
    let kept = Kept::find(linker, roots)?;
    let mut types = TypeSection::new();
    for kind in &linker.types {
        types.ty().func_type(&RoundtripReencoder.func_type(kind.clone())?);
    }

    let host_table = linker.tables.len() as u32;
    let (mut functions, mut code) = (FunctionSection::new(), CodeSection::new());
    let (mut host_functions, mut host_imports) = (Vec::new(), ImportSection::new());
    for &place in kept.functions.keys() {
        match &linker.functions[place as usize] {
            Function::Defined { kind, scope, body } => {
                functions.function(*kind);
                Mover { linker, scope: &linker.scopes[*scope], kept: &kept }
                    .parse_function_body(&mut code, body.clone())?;
            }
            Function::Host { kind, core_index } => {
                let kind = kind.ok_or("it exports a function of the host")?;
                let mut stub = wasm_encoder::Function::new([]);
                for parameter in 0..linker.types[kind as usize].params().len() {
                    stub.instructions().local_get(parameter as u32);
                }
                stub.instructions().i32_const(host_functions.len() as i32).call_indirect(host_table, kind).end();
                functions.function(kind);
                code.function(&stub);
                host_functions.push(*core_index);
                host_imports.import("", &core_index.to_string(), EntityType::Function(kind));
            }
        }
    }

    let (mut tables, elements) = tables(linker, &kept)?;
    let size = host_functions.len() as u64;
    let host =
        TableType { element_type: RefType::FUNCREF, table64: false, minimum: size, maximum: Some(size), shared: false };
    tables.table(host);
    host_imports.import("", HOST_TABLE, host);
    let (mut filler, mut filling) = (Module::new(), ElementSection::new());
    filling.active(None, &ConstExpr::i32_const(0), Elements::Functions((0..size as u32).collect()));
    filler.section(&types).section(&host_imports).section(&filling);

    let mut exports = ExportSection::new();
    exports.export(MEMORY, ExportKind::Memory, 0).export(HOST_TABLE, ExportKind::Table, host_table);
    for root in BTreeSet::from_iter(roots) {
        exports.export(&root.to_string(), ExportKind::Func, kept.functions[root]);
    }

    let (memory, data) = memory(linker)?;
    let mut module = Module::new();
    module.section(&types).section(&functions).section(&tables).section(&memory).section(&globals(linker, &kept)?);
    module.section(&exports).section(&elements).section(&code).section(&data);
    Ok(Merged { module, filler, host_functions })
}

fn tables(linker: &Linker, kept: &Kept) -> Result<(TableSection, ElementSection)> {
    let (mut tables, mut elements) = (TableSection::new(), ElementSection::new());
    for (table, (kind, functions)) in (0..).zip(&linker.tables) {
        tables.table(RoundtripReencoder.table_type(*kind)?);
        for run in Vec::from_iter(functions).chunk_by(|a, b| a.0 + 1 == *b.0) {
            let moved = run.iter().map(|(_, function)| kept.functions[function]).collect();
            elements.active(Some(table), &ConstExpr::i32_const(run[0].0.cast_signed()), Elements::Functions(moved));
        }
    }
    Ok((tables, elements))
}

fn globals(linker: &Linker, kept: &Kept) -> Result<GlobalSection> {
    let mut globals = GlobalSection::new();
    for &place in kept.globals.keys() {
        let (kind, value) = linker.globals[place as usize].clone();
        let value = ConstExpr::extended([RoundtripReencoder.instruction(value)?]);
        globals.global(RoundtripReencoder.global_type(kind)?, &value);
    }
    Ok(globals)
}

fn memory(linker: &Linker) -> Result<(MemorySection, DataSection)> {
    let [kind] = linker.memories[..] else { return Err("it does not have exactly one memory".into()) };
    let (mut memory, mut data) = (MemorySection::new(), DataSection::new());
    memory.memory(RoundtripReencoder.memory_type(kind)?);
    for (offset, bytes) in &linker.data {
        data.active(0, &ConstExpr::i32_const(offset.cast_signed()), bytes.iter().copied());
    }
    Ok((memory, data))
}
