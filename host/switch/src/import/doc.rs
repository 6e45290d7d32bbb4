//! JSON that borrows from its text, and that gives null for whatever it lacks.
//!
//! Sources change their formats often, so readers pick what they know from this and not from types.

use std::{borrow::Cow, fmt, ops::Index};

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use serde::{
    Deserializer, Serialize,
    de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Number, Value};

pub type Fields<'a> = Vec<(Cow<'a, str>, Doc<'a>)>;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Doc<'a> {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    Text(Cow<'a, str>),
    List(Vec<Doc<'a>>),
    Map(Fields<'a>),
}

static NULL: Doc = Doc::Null;

impl<'a> Index<&str> for Doc<'a> {
    type Output = Self;

    fn index(&self, name: &str) -> &Self {
        self.fields().iter().find(|(key, _)| key == name).map_or(&NULL, |(_, value)| value)
    }
}

impl<'a> Doc<'a> {
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        Self::parse_without(text, &[])
    }

    /// Passes quickly over the outermost object's fields that are `unwanted`.
    pub fn parse_without(text: &'a str, unwanted: &[&str]) -> serde_json::Result<Self> {
        let mut json = serde_json::Deserializer::from_str(text);
        let doc = Without(unwanted).deserialize(&mut json)?;
        json.end().map(|()| doc)
    }

    /// The first of these fields that is not null.
    pub fn any(&self, names: &[&str]) -> &Self {
        names.iter().map(|name| &self[name]).find(|value| value.exists()).unwrap_or(&NULL)
    }

    pub fn or<'b>(&'b self, other: &'b Self) -> &'b Self {
        if self.exists() { self } else { other }
    }

    pub fn exists(&self) -> bool {
        !matches!(self, Self::Null)
    }

    pub fn is_true(&self) -> bool {
        *self == Self::Bool(true)
    }

    pub fn fields(&self) -> &[(Cow<'a, str>, Self)] {
        if let Self::Map(fields) = self { fields } else { &[] }
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub fn first(&self) -> &Self {
        self.items().first().unwrap_or(&NULL)
    }

    /// Empty for all but a string.
    pub fn str(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    /// A string as it is, nothing for null, and anything else as JSON.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(_) | Self::Null => self.str().into(),
            other => serde_json::to_string(other).unwrap_or_default().into(),
        }
    }

    /// A number, or a string that is not blank.
    pub fn name(&self) -> Option<String> {
        let text = matches!(self, Self::Text(_) | Self::Number(_)).then(|| self.text())?;
        Some(text.trim()).filter(|text| !text.is_empty()).map(String::from)
    }

    pub fn float(&self) -> Option<f64> {
        let number = if let Self::Number(number) = self { number.as_f64() } else { self.str().trim().parse().ok() };
        number.filter(|number| number.is_finite())
    }

    pub fn count(&self) -> Option<u64> {
        self.float().filter(|number| *number >= 0.0).map(|number| number.round() as u64)
    }

    /// A date and time, taken as UTC if it has no zone, or a count since 1970 in any usual unit.
    pub fn time(&self) -> Option<Timestamp> {
        let Some(mut number) = self.float() else {
            let text = self.str().trim();
            return text.parse().ok().or_else(|| {
                let text = text.replace(" +", "+");
                text.parse().ok().or_else(|| TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok())
            });
        };
        while number > 1e11 {
            number /= 1000.0;
        }
        Timestamp::from_millisecond((number * 1000.0).round() as i64).ok()
    }

    /// What a string holds, if that is a JSON object or list, and otherwise itself.
    pub fn opened(&self) -> Cow<'_, Doc<'_>> {
        let inner = self.str().trim_start().starts_with(['{', '[']).then(|| Doc::parse(self.str()).ok());
        inner.flatten().map_or(Cow::Borrowed(self), Cow::Owned)
    }

    pub fn value(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }
}

impl Serialize for Doc<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => value.serialize(serializer),
            Self::Number(value) => value.serialize(serializer),
            Self::Text(value) => value.serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Map(fields) => serializer.collect_map(fields.iter().map(|(key, value)| (key, value))),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Without<'a>(pub &'a [&'a str]);

impl<'de> DeserializeSeed<'de> for Without<'_> {
    type Value = Doc<'de>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Doc<'de>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Without<'_> {
    type Value = Doc<'de>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Doc<'de>, E> {
        Ok(Doc::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Doc<'de>, E> {
        Ok(Doc::Bool(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Doc<'de>, E> {
        Ok(Doc::Number(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Doc<'de>, E> {
        Ok(Doc::Number(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Doc<'de>, E> {
        Ok(Number::from_f64(value).map_or(Doc::Null, Doc::Number))
    }

    fn visit_borrowed_str<E>(self, value: &'de str) -> Result<Doc<'de>, E> {
        Ok(Doc::Text(value.into()))
    }

    fn visit_str<E>(self, value: &str) -> Result<Doc<'de>, E> {
        Ok(Doc::Text(value.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Doc<'de>, A::Error> {
        std::iter::from_fn(|| list.next_element_seed(Without(&[])).transpose()).collect::<Result<_, _>>().map(Doc::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Doc<'de>, A::Error> {
        let mut fields = Vec::with_capacity(8);
        while let Some(Doc::Text(key)) = map.next_key_seed(Without(&[]))? {
            if self.0.contains(&&*key) {
                map.next_value::<IgnoredAny>()?;
            } else {
                fields.push((key, map.next_value_seed(Without(&[]))?));
            }
        }
        Ok(Doc::Map(fields))
    }
}
