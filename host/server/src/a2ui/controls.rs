//! Chooses a control for each part of a schema.
//!
//! Invariant: a form has a bounded number of parts, however the schema refers to itself.

use serde_json::{Value, json};

use crate::schema::{Schema, Shape};

/// An object beyond either of these is entered as JSON.
const DEEPEST: usize = 3;
const MOST_FIELDS: usize = 200;
/// A text that may be longer, or is, gets a box of several lines.
const LONGEST_LINE: u64 = 200;

pub(super) enum Control<'a> {
    Text,
    Number,
    Switch,
    One(Vec<&'a Value>),
    Several(Vec<&'a Value>),
    /// A list, with an item on each line.
    Lines {
        of_numbers: bool,
    },
    Fields(Vec<Part<'a>>),
    Json,
    /// Only null fits.
    Nothing,
}

pub(super) struct Part<'a> {
    /// None for the whole value.
    pub name: Option<&'a str>,
    /// The names that lead to it, with dots between.
    pub key: String,
    pub label: String,
    pub schema: Schema<'a>,
    pub control: Control<'a>,
    pub is_required: bool,
    /// Whether it and all that holds it are required.
    is_always_required: bool,
    /// Its share of the value that the form was filled in with.
    pub initial: Option<&'a Value>,
}

impl<'a> Part<'a> {
    pub fn of(schema: Schema<'a>, initial: Option<&'a Value>) -> Self {
        let (key, label, control) = ("value".into(), title(schema, "Value"), Control::Json);
        let root =
            Self { name: None, key, label, schema, control, is_required: true, is_always_required: true, initial };
        root.with_control(0, &mut { MOST_FIELDS })
    }

    pub fn is_root(&self) -> bool {
        self.name.is_none()
    }

    /// What the control holds at first.
    pub fn first_value(&self) -> Option<&'a Value> {
        self.initial.or_else(|| self.schema.keyword("default")).filter(|value| !value.is_null())
    }

    pub fn must_be_filled(&self) -> bool {
        matches!(self.control, Control::Text | Control::Number | Control::One(_))
            && self.is_always_required
            && !self.schema.is_nullable()
            && self.first_value().is_none_or(|first| first != "")
    }

    fn with_control(mut self, depth: usize, fields_left: &mut usize) -> Self {
        static YES_AND_NO: [Value; 2] = [Value::Bool(true), Value::Bool(false)];
        let fields = self.schema.fields();
        let is_record = self.schema.keyword("properties").is_some() && self.schema.other_fields().is_none();
        self.control = match self.schema.shape() {
            Shape::Text => Control::Text,
            Shape::Integer | Shape::Number => Control::Number,
            // A box that is not ticked cannot tell false from null.
            Shape::Switch if self.schema.is_nullable() => Control::One(YES_AND_NO.iter().collect()),
            Shape::Switch => Control::Switch,
            Shape::Choice(choices) => Control::One(choices),
            Shape::List(item) => match item.shape() {
                _ if self.schema.keyword("prefixItems").is_some() => Control::Json,
                Shape::Choice(choices) => Control::Several(choices),
                Shape::Text => Control::Lines { of_numbers: false },
                Shape::Integer | Shape::Number => Control::Lines { of_numbers: true },
                _ => Control::Json,
            },
            Shape::Json if self.schema.type_name() == Some("null") => Control::Nothing,
            Shape::Json if is_record && depth < DEEPEST && fields.len() <= *fields_left => {
                *fields_left -= fields.len();
                let parts = fields.into_iter().map(|field| {
                    let own = field.name.replace('\\', r"\\").replace('.', r"\.");
                    let part = Self {
                        name: Some(field.name),
                        key: if self.is_root() { own } else { format!("{}.{own}", self.key) },
                        label: title(field.schema, field.name),
                        schema: field.schema,
                        control: Control::Json,
                        is_required: field.required,
                        is_always_required: field.required && self.is_always_required && !self.schema.is_nullable(),
                        initial: self.first_value().and_then(|object| object.get(field.name)),
                    };
                    part.with_control(depth + 1, fields_left)
                });
                Control::Fields(parts.collect())
            }
            Shape::Json => Control::Json,
        };
        self
    }

    /// The basic catalog's component, and its properties but for the label and the value.
    pub fn component(&self) -> Option<(&'static str, Value)> {
        let text_field = |variant: &str| ("TextField", json!({ "variant": variant }));
        let long_text = |hint: &str| ("TextField", json!({ "variant": "longText", "placeholder": hint }));
        let picker = |variant: &str, choices: &[&Value]| {
            let named = choice_names(choices).zip(choices);
            let options = Vec::from_iter(named.map(|(name, choice)| json!({ "label": plain(choice), "value": name })));
            ("ChoicePicker", json!({ "variant": variant, "options": options, "displayStyle": "chips" }))
        };
        let is_long = |text: &str| text.contains('\n') || text.len() as u64 > LONGEST_LINE;
        Some(match &self.control {
            Control::Text => match self.schema.keyword("format").and_then(Value::as_str) {
                Some("date") => ("DateTimeInput", json!({ "enableDate": true })),
                Some("password") => text_field("obscured"),
                _ if self.first_value().and_then(Value::as_str).is_some_and(is_long)
                    || self.schema.keyword("maxLength").and_then(Value::as_u64) > Some(LONGEST_LINE) =>
                {
                    text_field("longText")
                }
                _ => text_field("shortText"),
            },
            Control::Number => text_field("number"),
            Control::Switch => ("CheckBox", json!({})),
            Control::One(choices) => picker("mutuallyExclusive", choices),
            Control::Several(choices) => picker("multipleSelection", choices),
            Control::Lines { .. } => long_text("One on each line"),
            Control::Json => long_text("JSON"),
            Control::Fields(_) | Control::Nothing => return None,
        })
    }
}

/// The title beside a field. One that is reached through a reference names the field's type.
fn title(schema: Schema, name: &str) -> String {
    let is_own = schema.keyword("$ref").is_none();
    let title = schema.keyword("title").and_then(Value::as_str).filter(|_| is_own);
    title.map_or_else(|| name.replace('_', " "), String::from)
}

/// A string as it is, and anything else as JSON.
pub(super) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// The options' values. They must be strings, and `"1"` must not pass for `1`.
pub(super) fn choice_names(choices: &[&Value]) -> impl Iterator<Item = String> {
    let are_strings = choices.iter().all(|choice| choice.is_string());
    choices.iter().map(move |choice| if are_strings { plain(choice) } else { choice.to_string() })
}
