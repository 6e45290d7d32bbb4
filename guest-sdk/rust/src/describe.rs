//! Writes the JSON of `describe` from what the macros registered. No node ever runs this.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{config::Defaults, plugin::Registration};

/// The Cargo package that a node is written in.
pub struct Package {
    pub name: &'static str,
    pub version: &'static str,
    pub description: &'static str,
}

/// What [`plugin!`](crate::plugin) says.
pub struct Settings {
    pub name: Option<&'static str>,
    pub grants: Option<&'static [&'static str]>,
}

inventory::collect!(Settings);

/// Gives the plugin another name than its package's, or lists the only grants that it may get:
/// `plane::plugin!(name = "billing", grants = ["net=api.example.com"]);`
#[macro_export]
macro_rules! plugin {
    ($(name = $name:literal $(,)?)? $(grants = [$($grant:literal),* $(,)?] $(,)?)?) => {
        $crate::__private::inventory::submit!($crate::__private::Settings {
            name: $crate::plugin!(@option $($name)?),
            grants: $crate::plugin!(@option $(&[$($grant),*])?),
        });
    };
    (@option) => { ::core::option::Option::None };
    (@option $value:expr) => { ::core::option::Option::Some($value) };
}

#[derive(Serialize)]
pub struct Schemas {
    pub input: Value,
    pub output: Value,
    pub commands: Vec<CommandType>,
}

#[derive(Serialize)]
pub struct CommandType {
    pub name: &'static str,
    pub description: Option<&'static str>,
    pub input: Value,
}

#[derive(Serialize)]
struct NodeType {
    name: &'static str,
    description: Option<&'static str>,
    #[serde(flatten)]
    schemas: Schemas,
}

pub fn describe() -> String {
    let mut nodes: Vec<&Registration> = inventory::iter::<Registration>().collect();
    nodes.sort_by_key(|node| node.place);
    let settings = inventory::iter::<Settings>().next();
    let marked = nodes.iter().find(|node| node.entry);
    let package = marked.or(nodes.first()).map(|node| &node.package);
    let name = settings.and_then(|settings| settings.name).or(package.map(|package| package.name)).unwrap_or_default();
    let entry = marked.or_else(|| nodes.iter().find(|node| nodes.len() == 1 || node.name == name.replace('-', "_")));
    let config: Map<String, Value> =
        inventory::iter::<Defaults>().filter_map(|defaults| defaults.0().as_object().cloned()).flatten().collect();
    let node_types =
        nodes.iter().map(|node| NodeType { name: node.name, description: node.description, schemas: (node.schemas)() });
    json!({
        "name": name,
        "version": package.map(|package| package.version),
        "description": package.map(|package| package.description).filter(|text| !text.is_empty()),
        "nodes": Vec::from_iter(node_types),
        "entry": entry.map(|node| node.name),
        "grants": settings.and_then(|settings| settings.grants),
        "config": (!config.is_empty()).then_some(config),
    })
    .to_string()
}

/// Refuses unknown fields, so that a mistyped one is not passed over for its default.
pub fn input_schema<T: JsonSchema>() -> Value {
    let mut schema = schema::<T>(SchemaSettings::draft2020_12().for_deserialize());
    let composed = ["allOf", "anyOf", "oneOf", "$ref"].iter().any(|keyword| schema.get(keyword).is_some());
    if schema["type"] == "object" && !composed && schema.get("additionalProperties").is_none() {
        schema["additionalProperties"] = false.into();
    }
    schema
}

pub fn output_schema<T: JsonSchema>() -> Value {
    schema::<T>(SchemaSettings::draft2020_12().for_serialize())
}

/// Only a recursive type leaves a `$ref`, so flags and forms can be read off the schema.
fn schema<T: JsonSchema>(mut settings: SchemaSettings) -> Value {
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.into()
}
