//! Gathers what modules define, with their imports resolved, as instantiating them would.

use std::collections::{BTreeMap, HashMap};

use wasmparser::{
    ConstExpr, DataKind, ElementItems, ElementKind, ExternalKind, FuncType, FunctionBody, GlobalType, MemoryType,
    Operator, Parser, Payload, TableType, TypeRef,
};

use super::{Exports, Result};

#[derive(Default)]
pub struct Linker<'a> {
    pub types: Vec<FuncType>,
    pub functions: Vec<Function<'a>>,
    /// Each with the instruction that gives its first value.
    pub globals: Vec<(GlobalType, Operator<'a>)>,
    /// Each with its functions, by position.
    pub tables: Vec<(TableType, BTreeMap<u32, u32>)>,
    pub memories: Vec<MemoryType>,
    pub data: Vec<(u32, &'a [u8])>,
    /// One for each module.
    pub scopes: Vec<Spaces>,
}

pub enum Function<'a> {
    Defined {
        kind: u32,
        scope: usize,
        body: FunctionBody<'a>,
    },
    /// Its type is known once a module imports it.
    Host {
        kind: Option<u32>,
        core_index: u32,
    },
}

/// Where the indices of one module, or of the component, lead in the [`Linker`].
#[derive(Default)]
pub struct Spaces {
    pub first_type: u32,
    pub functions: Vec<u32>,
    pub globals: Vec<u32>,
    pub tables: Vec<u32>,
}

impl Spaces {
    pub fn push(&mut self, kind: ExternalKind, place: u32) {
        match kind {
            ExternalKind::Func => self.functions.push(place),
            ExternalKind::Global => self.globals.push(place),
            ExternalKind::Table => self.tables.push(place),
            _ => {}
        }
    }

    /// There is only one memory.
    pub fn get(&self, kind: ExternalKind, index: u32) -> u32 {
        match kind {
            ExternalKind::Func => self.functions[index as usize],
            ExternalKind::Global => self.globals[index as usize],
            ExternalKind::Table => self.tables[index as usize],
            _ => 0,
        }
    }
}

impl<'a> Linker<'a> {
    pub fn is_host(&self, function: u32) -> bool {
        matches!(self.functions[function as usize], Function::Host { .. })
    }

    pub fn add(&mut self, module: &'a [u8], imports: &HashMap<&str, &Exports>) -> Result<Exports<'a>> {
        let mut scope = Spaces { first_type: self.types.len() as u32, ..Spaces::default() };
        let (mut exports, mut kinds) = (Exports::new(), Vec::new().into_iter());
        for payload in Parser::new(0).parse_all(module) {
            match payload? {
                Payload::TypeSection(types) => {
                    types.into_iter_err_on_gc_types().try_for_each(|kind| kind.map(|kind| self.types.push(kind)))?;
                }
                Payload::ImportSection(section) => {
                    for import in section.into_imports() {
                        let import = import?;
                        self.import(&mut scope, import.ty, imports[import.module][import.name]);
                    }
                }
                Payload::FunctionSection(section) => {
                    scope.functions.extend((0..section.count()).map(|each| self.functions.len() as u32 + each));
                    kinds = section.into_iter().collect::<wasmparser::Result<Vec<_>>>()?.into_iter();
                }
                Payload::CodeSectionEntry(body) => {
                    let kind = scope.first_type + kinds.next().ok_or("a function has no type")?;
                    self.functions.push(Function::Defined { kind, scope: self.scopes.len(), body });
                }
                Payload::TableSection(tables) => {
                    for table in tables {
                        scope.tables.push(self.tables.len() as u32);
                        self.tables.push((table?.ty, BTreeMap::new()));
                    }
                }
                Payload::MemorySection(memories) => {
                    memories.into_iter().try_for_each(|memory| memory.map(|memory| self.memories.push(memory)))?;
                }
                Payload::GlobalSection(globals) => {
                    for global in globals {
                        let global = global?;
                        let value = self.evaluate(&scope, &global.init_expr)?;
                        scope.globals.push(self.globals.len() as u32);
                        self.globals.push((global.ty, value));
                    }
                }
                Payload::ExportSection(section) => {
                    for export in section {
                        let export = export?;
                        exports.insert(export.name, scope.get(export.kind, export.index));
                    }
                }
                Payload::ElementSection(elements) => {
                    for element in elements {
                        let element = element?;
                        self.fill_table(&scope, element.kind, element.items)?;
                    }
                }
                Payload::DataSection(segments) => {
                    for segment in segments {
                        let segment = segment?;
                        let DataKind::Active { offset_expr, .. } = segment.kind else { Err("it has passive data")? };
                        self.data.push((self.offset(&scope, &offset_expr)?, segment.data));
                    }
                }
                Payload::StartSection { .. } | Payload::TagSection(_) => Err("it has a start function or tags")?,
                _ => {}
            }
        }
        self.scopes.push(scope);
        Ok(exports)
    }

    fn import(&mut self, scope: &mut Spaces, wanted: TypeRef, place: u32) {
        match wanted {
            TypeRef::Func(own_kind) => {
                if let Function::Host { kind, .. } = &mut self.functions[place as usize] {
                    *kind = Some(scope.first_type + own_kind);
                }
                scope.functions.push(place);
            }
            TypeRef::Global(_) => scope.globals.push(place),
            TypeRef::Table(_) => scope.tables.push(place),
            _ => {}
        }
    }

    fn fill_table(&mut self, scope: &Spaces, kind: ElementKind, items: ElementItems) -> Result<()> {
        let (ElementKind::Active { table_index, offset_expr }, ElementItems::Functions(functions)) = (kind, items)
        else {
            return Err("it has elements other than an active list of functions".into());
        };
        let (table, first) =
            (scope.get(ExternalKind::Table, table_index.unwrap_or(0)), self.offset(scope, &offset_expr)?);
        for (position, function) in (first..).zip(functions) {
            self.tables[table as usize].1.insert(position, scope.get(ExternalKind::Func, function?));
        }
        Ok(())
    }

    fn evaluate(&self, scope: &Spaces, expression: &ConstExpr) -> Result<Operator<'a>> {
        let mut stack = Vec::new();
        for operator in expression.get_operators_reader() {
            let value = match operator? {
                Operator::I32Const { value } => Operator::I32Const { value },
                Operator::I64Const { value } => Operator::I64Const { value },
                Operator::GlobalGet { global_index } => {
                    self.globals[scope.get(ExternalKind::Global, global_index) as usize].1.clone()
                }
                Operator::End => break,
                other => match (other, stack.pop(), stack.pop()) {
                    (
                        Operator::I32Add,
                        Some(Operator::I32Const { value: a }),
                        Some(Operator::I32Const { value: b }),
                    ) => Operator::I32Const { value: a.wrapping_add(b) },
                    (other, ..) => return Err(format!("it has a constant with {other:?}").into()),
                },
            };
            stack.push(value);
        }
        Ok(stack.pop().ok_or("it has an empty constant")?)
    }

    fn offset(&self, scope: &Spaces, expression: &ConstExpr) -> Result<u32> {
        match self.evaluate(scope, expression)? {
            Operator::I32Const { value } => Ok(value.cast_unsigned()),
            _ => Err("it has a 64-bit offset".into()),
        }
    }
}
