//! Turns a JSON Schema into an A2UI 1.0 form, and what a person enters there into JSON.
//!
//! Invariant: any schema has a form, since what no control fits is entered as JSON. A field that
//! nobody touched keeps its first value exactly.

mod controls;
mod entries;

use plane_graph::{Failure, Json, call::Request};
use serde_json::{Map, Value, json};

use self::controls::{Control, Part};
use crate::schema::Schema;

pub const VERSION: &str = "1.0";
pub const BASIC_CATALOG: &str = "https://a2ui.org/specification/v1_0/catalogs/basic/catalog.json";
/// The name of the action that submits a form. [`Form::read`] takes its `context`.
pub const SUBMIT: &str = "submit";

pub struct Form {
    /// Null accepts any JSON.
    schema: Value,
    initial: Option<Value>,
    prompt: Option<String>,
}

impl Form {
    /// `initial` fills it in, in place of the schema's defaults.
    pub fn new(schema: Option<Value>, initial: Option<Value>) -> Self {
        Self { schema: schema.unwrap_or_default(), initial, prompt: None }
    }

    /// The form of a question, headed by its prompt. None for any other request.
    pub fn of_question(request: &Request) -> Option<Self> {
        let Request::Ask { prompt, form, .. } = request else { return None };
        let schema = match form {
            Some(form) => form.parse().ok()?,
            None => json!({ "type": "string", "title": "Answer" }),
        };
        Some(Self { schema, initial: None, prompt: Some(prompt.clone()) })
    }

    /// For a front end that shows the prompt by itself.
    #[must_use]
    pub fn without_prompt(self) -> Self {
        Self { prompt: None, ..self }
    }

    fn root(&self) -> Part<'_> {
        Part::of(Schema::new(Some(&self.schema)), self.initial.as_ref())
    }

    /// One `createSurface` message that holds the whole form. `button` is the label of its button.
    pub fn message(&self, surface: &str, button: &str) -> Value {
        let mut drawn = Drawn::default();
        let mut children = Vec::from_iter(self.prompt.as_ref().map(|prompt| drawn.text(prompt, "body")));
        children.extend(drawn.part(&self.root()));
        let context: Map<_, _> = drawn.model.keys().map(|key| (key.clone(), binding(key))).collect();
        let label = drawn.text(button, "body");
        let action = json!({ "event": { "name": SUBMIT, "context": context } });
        children.push(drawn.add("Button", json!({ "child": label, "variant": "primary", "action": action })));
        let mut components = vec![json!({ "id": "root", "component": "Column", "children": children })];
        components.append(&mut drawn.components);
        json!({
            "version": VERSION,
            "createSurface": {
                "surfaceId": surface,
                "catalogId": BASIC_CATALOG,
                "components": components,
                "dataModel": drawn.model,
            },
        })
    }

    /// The value that the `context` of a [`SUBMIT`] action stands for. The engine checks it against the schema.
    pub fn read(&self, context: &Map<String, Value>) -> Result<Json, Failure> {
        Ok(entries::read(&self.root(), context)?.unwrap_or_else(|| json!({})).into())
    }
}

#[derive(Default)]
struct Drawn {
    components: Vec<Value>,
    model: Map<String, Value>,
}

impl Drawn {
    /// Gives the component's id.
    fn add(&mut self, component: &str, mut properties: Value) -> String {
        let id = format!("c{}", self.components.len());
        (properties["id"], properties["component"]) = (id.as_str().into(), component.into());
        self.components.push(properties);
        id
    }

    fn text(&mut self, text: &str, variant: &str) -> String {
        self.add("Text", json!({ "text": without_markdown(text), "variant": variant }))
    }

    /// Gives the ids of the components that stand side by side for it.
    fn part(&mut self, part: &Part) -> Vec<String> {
        let help = part.schema.keyword("description").and_then(Value::as_str);
        let mut children = Vec::new();
        if let Control::Fields(fields) = &part.control {
            if !part.is_root() {
                let heading = format!("**{}**", without_markdown(&part.label));
                children.push(self.add("Text", json!({ "text": heading })));
                children.extend(help.map(|help| self.text(help, "caption")));
            }
            children.extend(fields.iter().flat_map(|field| self.part(field)));
            if part.is_root() {
                return children;
            }
            let column = self.add("Column", json!({ "children": children }));
            return vec![self.add("Card", json!({ "child": column }))];
        }
        let Some((component, mut properties)) = part.component() else { return children };
        (properties["label"], properties["value"]) = (part.label.as_str().into(), binding(&part.key));
        if part.must_be_filled() {
            let condition = json!({ "@call": "required", "args": { "value": binding(&part.key) } });
            properties["@checks"] = json!([{ "condition": condition, "message": "This is required." }]);
        }
        self.model.insert(part.key.clone(), entries::shown(part));
        children.push(self.add(component, properties));
        children.extend(help.map(|help| self.text(help, "caption")));
        vec![self.add("Column", json!({ "children": children }))]
    }
}

fn binding(key: &str) -> Value {
    json!({ "@path": format!("/{}", key.replace('~', "~0").replace('/', "~1")) })
}

/// A `Text` is Markdown, and what a plugin wrote is not.
fn without_markdown(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    let mut starts_line = true;
    for character in text.chars() {
        if "\\`*_[]<>&~|".contains(character) || (starts_line && "#-+=".contains(character)) {
            escaped.push('\\');
        }
        escaped.push(character);
        starts_line = character == '\n' || (starts_line && character == ' ');
    }
    escaped
}
