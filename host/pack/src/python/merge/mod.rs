//! Links the core modules of a snapshot into one.
//!
//! componentize-py leaves a dozen dynamically linked modules, which fill a shared table with
//! thousands of functions in every instance. A module's own table is filled lazily, and its calls
//! and globals are direct.
//!
//! Invariant: the component keeps its imports, its exports and the indices of its core functions.

mod linker;
mod writer;

use std::{collections::HashMap, error::Error, mem};

use linker::{Function, Linker};
use wasm_encoder::{
    Alias, Component, ComponentAliasSection, ExportKind, InstanceSection, Module, ModuleArg, ModuleSection, RawSection,
    reencode::{ReencodeComponent, RoundtripReencoder},
};
use wasmparser::{CanonicalFunction, CanonicalOption, ComponentAlias, ExternalKind, Instance, Parser, Payload};
use writer::Merged;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// What an instance exports, as places in the [`Linker`].
type Exports<'a> = HashMap<&'a str, u32>;

pub fn merge(wasm: &[u8]) -> Result<Vec<u8>> {
    let sections = outermost_sections(wasm)?;
    let mut graph = Graph::default();
    sections.iter().try_for_each(|section| graph.follow(section, wasm))?;
    let merged = writer::write(&graph.linker, &graph.roots)?;
    graph.rewrite(&sections, wasm, &merged)
}

fn outermost_sections(wasm: &[u8]) -> Result<Vec<Payload<'_>>> {
    let (mut sections, mut depth) = (Vec::new(), 0);
    for payload in Parser::new(0).parse_all(wasm) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            section if depth == 1 => sections.push(section),
            _ => {}
        }
    }
    Ok(sections)
}

/// The component's core index spaces.
#[derive(Default)]
struct Graph<'a> {
    linker: Linker<'a>,
    modules: Vec<&'a [u8]>,
    instances: Vec<Exports<'a>>,
    items: linker::Spaces,
    /// The functions that the component itself calls.
    roots: Vec<u32>,
}

impl<'a> Graph<'a> {
    fn follow(&mut self, section: &Payload<'a>, wasm: &'a [u8]) -> Result<()> {
        match section {
            Payload::ModuleSection { unchecked_range, .. } => self.modules.push(&wasm[unchecked_range.clone()]),
            Payload::InstanceSection(instances) => {
                for instance in instances.clone() {
                    let exports = self.instantiate(instance?)?;
                    self.instances.push(exports);
                }
            }
            Payload::ComponentAliasSection(aliases) => {
                for alias in aliases.clone() {
                    if let ComponentAlias::CoreInstanceExport { kind, instance_index, name } = alias? {
                        self.items.push(kind, self.instances[instance_index as usize][name]);
                    }
                }
            }
            Payload::ComponentCanonicalSection(functions) => {
                functions.clone().into_iter().try_for_each(|function| self.canonical(function?))?;
            }
            _ => {}
        }
        Ok(())
    }

    fn instantiate(&mut self, instance: Instance<'a>) -> Result<Exports<'a>> {
        match instance {
            Instance::FromExports(exports) => {
                Ok(exports.iter().map(|export| (export.name, self.items.get(export.kind, export.index))).collect())
            }
            Instance::Instantiate { module_index, args } => {
                let imports = args.iter().map(|arg| (arg.name, &self.instances[arg.index as usize])).collect();
                self.linker.add(self.modules[module_index as usize], &imports)
            }
        }
    }

    fn canonical(&mut self, function: CanonicalFunction) -> Result<()> {
        let (lifted, options) = match function {
            CanonicalFunction::Lift { core_func_index, options, .. } => (Some(core_func_index), options),
            CanonicalFunction::Lower { options, .. } => (None, options),
            CanonicalFunction::ResourceDrop { .. } => (None, Box::default()),
            other => return Err(format!("it uses {other:?}").into()),
        };
        let helpers = options.iter().filter_map(|option| match option {
            CanonicalOption::Realloc(index) | CanonicalOption::PostReturn(index) => Some(*index),
            _ => None,
        });
        self.roots.extend(helpers.chain(lifted).map(|index| self.items.get(ExternalKind::Func, index)));
        if lifted.is_none() {
            let core_index = self.items.functions.len() as u32;
            self.items.functions.push(self.linker.functions.len() as u32);
            self.linker.functions.push(Function::Host { core_index, kind: None });
        }
        Ok(())
    }

    /// The first module and instance are the merged one, and the others are left empty.
    fn rewrite(&self, sections: &[Payload], wasm: &[u8], merged: &Merged) -> Result<Vec<u8>> {
        let (mut component, empty) = (Component::new(), Module::new());
        let (mut module, mut is_first_instance) = (&merged.module, true);
        let mut functions = self.items.functions.iter().filter(|&&function| !self.linker.is_host(function));
        let of_merged = |kind, name| Alias::CoreInstanceExport { instance: 0, kind, name };
        let names: HashMap<u32, String> = self.roots.iter().map(|&root| (root, root.to_string())).collect();
        for section in sections {
            match section {
                Payload::ModuleSection { .. } => component.section(&ModuleSection(mem::replace(&mut module, &empty))),
                Payload::InstanceSection(instances) => {
                    let mut replaced = InstanceSection::new();
                    for _ in 0..instances.count() {
                        match mem::take(&mut is_first_instance) {
                            true => replaced.instantiate::<_, &str>(0, []),
                            false => replaced.export_items::<_, &str>([]),
                        };
                    }
                    component.section(&replaced)
                }
                Payload::ComponentAliasSection(aliases) => {
                    let mut replaced = ComponentAliasSection::new();
                    for alias in aliases.clone() {
                        replaced.alias(match alias? {
                            ComponentAlias::CoreInstanceExport { kind: ExternalKind::Func, .. } => {
                                let function = functions.next().ok_or("it aliases a function of the host")?;
                                // One that only other modules used just holds its index.
                                of_merged(ExportKind::Func, names.get(function).unwrap_or(&names[&self.roots[0]]))
                            }
                            ComponentAlias::CoreInstanceExport { kind: ExternalKind::Memory, .. } => {
                                of_merged(ExportKind::Memory, writer::MEMORY)
                            }
                            ComponentAlias::CoreInstanceExport { .. } => continue,
                            other => RoundtripReencoder.component_alias(other)?,
                        });
                    }
                    component.section(&replaced)
                }
                Payload::CustomSection(_) => continue,
                other => {
                    let (id, range) = other.as_section().ok_or("it has a part that is no section")?;
                    component.section(&RawSection { id, data: &wasm[range] })
                }
            };
        }

        // Last, when they all exist, the host's functions go into the table through which they are called.
        let host = merged.host_functions.iter().map(|&index| (index.to_string(), ExportKind::Func, index));
        let mut instances = InstanceSection::new();
        instances.export_items(Vec::from_iter(host.chain([(writer::HOST_TABLE.into(), ExportKind::Table, 0)])));
        instances.instantiate(self.modules.len() as u32, [("", ModuleArg::Instance(self.instances.len() as u32))]);
        component.section(ComponentAliasSection::new().alias(of_merged(ExportKind::Table, writer::HOST_TABLE)));
        component.section(&ModuleSection(&merged.filler)).section(&instances);
        Ok(component.finish())
    }
}
