//! As much of a JSON Schema as a command line or a form needs. Validation is the engine's.
//!
//! Invariant: any schema has a shape, a cyclic one too; what is not understood is [`Shape::Json`].

use serde_json::Value;

/// How many references and wrappers are followed to reach a schema.
const MOST_HOPS: usize = 16;

/// A schema inside the document that its references point into.
#[derive(Clone, Copy)]
pub struct Schema<'a> {
    root: &'a Value,
    here: &'a Value,
}

pub enum Shape<'a> {
    Text,
    Integer,
    Number,
    Switch,
    Choice(Vec<&'a Value>),
    List(Schema<'a>),
    Json,
}

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub name: &'a str,
    pub required: bool,
    pub schema: Schema<'a>,
}

impl Field<'_> {
    pub fn flag(&self) -> String {
        format!("--{}", self.name.replace('_', "-"))
    }
}

impl<'a> Schema<'a> {
    /// No schema accepts anything.
    pub fn new(root: Option<&'a Value>) -> Self {
        let root = root.unwrap_or(&Value::Null);
        Self { root, here: root }
    }

    fn at(self, here: &'a Value) -> Self {
        Self { here, ..self }
    }

    /// The alternatives other than null.
    fn branches(here: &'a Value) -> Vec<&'a Value> {
        let listed = ["oneOf", "anyOf", "allOf"].iter().find_map(|keyword| here.get(keyword)?.as_array());
        listed.into_iter().flatten().filter(|branch| branch["type"] != "null").collect()
    }

    /// This schema, then each that it only refers to or wraps.
    fn layers(self) -> impl Iterator<Item = &'a Value> {
        let inner = move |here: &&'a Value| match (here["$ref"].as_str(), &Self::branches(here)[..]) {
            (Some(reference), _) => self.root.pointer(reference.strip_prefix('#')?),
            (None, &[only]) => Some(only),
            (None, _) => None,
        };
        std::iter::successors(Some(self.here), inner).take(MOST_HOPS)
    }

    pub fn keyword(self, name: &str) -> Option<&'a Value> {
        self.layers().find_map(|layer| layer.get(name))
    }

    /// The one type that it allows beside null.
    pub fn type_name(self) -> Option<&'a str> {
        match self.keyword("type")? {
            Value::Array(types) => match types.iter().filter(|name| *name != "null").collect::<Vec<_>>()[..] {
                [only] => only.as_str(),
                _ => None,
            },
            name => name.as_str(),
        }
    }

    /// Whether null is among its types or alternatives.
    pub fn is_nullable(self) -> bool {
        let lists = |list: &Value, holds: fn(&Value) -> bool| list.as_array().is_some_and(|it| it.iter().any(holds));
        self.layers().any(|layer| {
            lists(&layer["type"], |name| name == "null")
                || lists(&layer["enum"], Value::is_null)
                || ["oneOf", "anyOf"].iter().any(|keyword| lists(&layer[keyword], |branch| branch["type"] == "null"))
        })
    }

    fn constants(self) -> Option<Vec<&'a Value>> {
        match self.keyword("enum").and_then(Value::as_array) {
            Some(listed) => Some(listed.iter().filter(|value| !value.is_null()).collect()),
            None => self.keyword("const").map(|only| vec![only]),
        }
    }

    pub fn shape(self) -> Shape<'a> {
        let branches = self.layers().last().map(Self::branches).unwrap_or_default();
        let of_branches = || branches.iter().map(|branch| self.at(branch).constants()).collect::<Option<Vec<_>>>();
        match (self.constants().or_else(|| Some(of_branches()?.concat())), self.type_name()) {
            (Some(choices), _) if !choices.is_empty() => Shape::Choice(choices),
            (_, Some("string")) => Shape::Text,
            (_, Some("integer")) => Shape::Integer,
            (_, Some("number")) => Shape::Number,
            (_, Some("boolean")) => Shape::Switch,
            (_, Some("array")) => Shape::List(self.at(self.keyword("items").unwrap_or(&Value::Null))),
            _ => Shape::Json,
        }
    }

    pub fn fields(self) -> Vec<Field<'a>> {
        let required = self.keyword("required").and_then(Value::as_array);
        let properties = self.keyword("properties").and_then(Value::as_object).into_iter().flatten();
        let field = |(name, schema): (&'a String, &'a Value)| Field {
            name,
            required: required.is_some_and(|required| required.iter().any(|listed| listed == name)),
            schema: self.at(schema),
        };
        properties.map(field).collect()
    }

    /// The schema of the fields that it does not name, if it is meant to have such.
    pub fn other_fields(self) -> Option<Self> {
        match self.keyword("additionalProperties") {
            Some(Value::Bool(false)) => None,
            Some(schema) => Some(self.at(schema)),
            None => (self.keyword("properties").is_none() && self.type_name().is_none_or(|name| name == "object"))
                .then(|| self.at(&Value::Null)),
        }
    }
}
