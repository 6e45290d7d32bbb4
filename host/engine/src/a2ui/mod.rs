//! Checks that a node's UI message is A2UI 1.0, with the components of its basic catalog.
//!
//! Invariant: a message that passes fits A2UI's own schemas, and an error names the one place that
//! is wrong, which those schemas' alternatives cannot. Checked by `plane_and_a2ui_agree_on_messages`.

mod vocabulary;

use plane_graph::{
    Failure,
    text::{shorten, suggest},
};
use serde_json::{Map, Value};

use self::vocabulary::{COMMON, COMPONENTS, FUNCTIONS, MESSAGES, Properties, Type};

pub(crate) fn check(message: &Value) -> Result<(), Failure> {
    const EXAMPLE: &str = r#"write it like {"version": "1.0", "createSurface": {"surfaceId": "main", "components": [{"id": "root", "component": "Text", "text": "Hello"}]}}"#;
    let kind = message.as_object().and_then(|fields| MESSAGES.iter().find(|(name, _)| fields.contains_key(*name)));
    let Some(&(name, properties)) = kind else {
        let names = Vec::from_iter(MESSAGES.iter().map(|(name, _)| format!("`{name}`"))).join(", ");
        return Err(Failure::invalid(format!("it is not A2UI, since it has none of {names}")).hint(EXAMPLE));
    };
    let envelope = [("version", Type::Word(&["1.0"])), (name, Type::Record(properties))];
    Place::Top.record(message, &[&envelope])?;
    if name == "agentFunctionResponse" && message[name].get("value").is_some() == message[name].get("error").is_some() {
        return Err(Place::Key(&Place::Top, name).wrong("needs either `value` or `error`"));
    }
    if name == "callRendererFunction" && message[name]["callFunction"].get("catalogId").is_none() {
        return Err(Place::Key(&Place::Key(&Place::Top, name), "callFunction").wrong("lacks `catalogId`"));
    }
    Ok(())
}

/// The way from the message to one of its values.
enum Place<'a> {
    Top,
    Key(&'a Self, &'a str),
    Index(&'a Self, usize),
}

impl Place<'_> {
    fn path(&self) -> String {
        match self {
            Self::Top => String::new(),
            Self::Key(Self::Top, key) => shorten(key, 40),
            Self::Key(outer, key) => format!("{}.{}", outer.path(), shorten(key, 40)),
            Self::Index(outer, index) => format!("{}[{index}]", outer.path()),
        }
    }

    fn wrong(&self, how: impl std::fmt::Display) -> Failure {
        let subject = if matches!(self, Self::Top) { "it".into() } else { format!("`{}`", self.path()) };
        Failure::invalid(format!("{subject} {how}"))
    }

    fn expect(&self, holds: bool, what: &str) -> Result<(), Failure> {
        if holds { Ok(()) } else { Err(self.wrong(format_args!("must be {what}"))) }
    }

    fn object<'v>(&self, value: &'v Value) -> Result<&'v Map<String, Value>, Failure> {
        value.as_object().ok_or_else(|| self.wrong("must be an object"))
    }

    fn record(&self, value: &Value, lists: &[&[(&str, Type)]]) -> Result<(), Failure> {
        let (fields, known) = (self.object(value)?, || lists.iter().copied().flatten());
        for (key, value) in fields {
            let Some((_, kind)) = known().find(|(name, _)| name.trim_end_matches('?') == key) else {
                let hint = suggest(key, known().map(|(name, _)| name.trim_end_matches('?')));
                return Err(self.wrong(format_args!("has no property `{}`", shorten(key, 40))).hint(hint));
            };
            Place::Key(self, key).value(value, kind)?;
        }
        match known().find(|(name, _)| !name.ends_with('?') && !fields.contains_key(*name)) {
            Some((name, _)) => Err(self.wrong(format_args!("lacks `{name}`"))),
            None => Ok(()),
        }
    }

    fn word(&self, value: &Value, words: impl Iterator<Item = &'static str> + Clone) -> Result<usize, Failure> {
        words.clone().position(|word| value == word).ok_or_else(|| {
            let hint = suggest(value.as_str().unwrap_or_default(), words);
            self.wrong(format_args!("cannot be {}", shorten(&value.to_string(), 40))).hint(hint)
        })
    }

    /// The properties of whichever of `kinds` the object names under `key`.
    fn variant(&self, value: &Value, key: &str, kinds: &'static [(&str, Properties)]) -> Result<Properties, Failure> {
        let name = self.object(value)?.get(key).ok_or_else(|| self.wrong(format_args!("lacks `{key}`")))?;
        Ok(kinds[Place::Key(self, key).word(name, kinds.iter().map(|(name, _)| *name))?].1)
    }

    fn value(&self, value: &Value, kind: &Type) -> Result<(), Failure> {
        let has = |key: &str| value.get(key).is_some();
        match kind {
            Type::Any => Ok(()),
            Type::Text => self.expect(value.is_string(), "a string"),
            Type::Switch => self.expect(value.is_boolean(), "true or false"),
            Type::Number => self.expect(value.is_number(), "a number"),
            Type::Whole(least) => {
                let fits = value.as_f64().is_some_and(|number| number.fract() == 0.0 && number >= f64::from(*least));
                self.expect(fits, &format!("a whole number from {least} up"))
            }
            Type::Word(words) => self.word(value, words.iter().copied()).map(drop),
            Type::Record(properties) => self.record(value, &[properties]),
            Type::Map(item) => {
                self.object(value)?.iter().try_for_each(|(key, value)| Place::Key(self, key).value(value, item))
            }
            Type::List(item, least) => {
                let items = value.as_array().ok_or_else(|| self.wrong("must be an array"))?;
                self.expect(items.len() >= *least, &format!("an array of at least {least}"))?;
                items.iter().enumerate().try_for_each(|(index, value)| Place::Index(self, index).value(value, item))
            }
            Type::Dynamic(_) | Type::Computed if has("@path") => self.record(value, &[&[("@path", Type::Text)]]),
            Type::Dynamic(_) | Type::Computed if has("@call") => self.value(value, &Type::Call),
            Type::Dynamic(literal) => self.value(value, literal).map_err(|failure| match value.is_object() {
                true => failure.hint(r#"bind it to the data model with {"@path": "/name"}"#),
                false => failure,
            }),
            Type::Computed => Err(self.wrong("must have `@path` or `@call`")),
            Type::Literal => {
                let is_reserved = |key: &String| key.starts_with('@') && !key.starts_with("@@");
                let has_reserved = value.as_object().is_some_and(|fields| fields.keys().any(is_reserved));
                self.expect(!value.is_null() && !has_reserved, "other than null, and have no key that starts with `@`")
            }
            Type::Either(key, with, without) => self.value(value, if has(key) { with } else { without }),
            Type::Component => self.record(value, &[COMMON, self.variant(value, "component", COMPONENTS)?]),
            Type::Call => self.call(value),
            Type::Extensions => {
                let is_name = |key: &String| {
                    key.starts_with(|first: char| first.is_alphabetic() || first == '_')
                        && key.chars().all(|it| it.is_alphanumeric() || it == '_')
                };
                self.expect(self.object(value)?.keys().all(is_name), "an object whose keys are identifiers")
            }
        }
    }

    fn call(&self, value: &Value) -> Result<(), Failure> {
        let (arguments, name) = (Type::Record(self.variant(value, "@call", FUNCTIONS)?), &value["@call"]);
        if name == "@index" {
            return self.record(value, &[&[("@call", Type::Text), ("args?", arguments)]]);
        }
        self.record(value, &[&[("@call", Type::Text), ("catalogId?", Type::Text), ("args", arguments)]])?;
        let is_unbounded = ["min", "max"].iter().all(|bound| value["args"].get(bound).is_none());
        if (name == "length" || name == "numeric") && is_unbounded {
            return Err(Place::Key(self, "args").wrong("needs `min` or `max`"));
        }
        Ok(())
    }
}
