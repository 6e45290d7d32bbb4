//! What one column holds.
//!
//! Invariant: figures are given only for a column whose every value is a number.

use std::{borrow::Cow, collections::HashSet};

use plane::Value;

const MOST_DISTINCT: usize = 10_000;

#[plane::data]
#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Empty,
    Boolean,
    Integer,
    Number,
    Text,
    /// An array or an object.
    Nested,
    Mixed,
}

#[plane::data]
pub struct Column {
    name: String,
    #[serde(rename = "type")]
    kind: Type,
    /// How many rows have no value.
    missing: u64,
    /// Null if there are more than 10,000.
    distinct: Option<usize>,
    numbers: Option<Numbers>,
}

#[plane::data]
struct Numbers {
    min: f64,
    max: f64,
    mean: f64,
    sum: f64,
}

pub struct Cell<'a> {
    kind: Type,
    text: Cow<'a, str>,
}

impl<'a> Cell<'a> {
    pub fn from_text(text: &'a str) -> Self {
        let text = text.trim();
        let digits = text.trim_start_matches(['-', '+']).as_bytes();
        // A postcode or an account such as 007 is no quantity.
        let is_code = matches!(digits, [b'0', b'0'..=b'9', ..]);
        let kind = match text.parse::<f64>() {
            _ if text.is_empty() => Type::Empty,
            Ok(number) if number.is_finite() && !is_code && digits.iter().all(u8::is_ascii_digit) => Type::Integer,
            Ok(number) if number.is_finite() && !is_code => Type::Number,
            _ if ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(text)) => Type::Boolean,
            _ => Type::Text,
        };
        Self { kind, text: text.into() }
    }

    pub fn from_json(value: &'a Value) -> Self {
        let kind = match value {
            Value::Null => Type::Empty,
            Value::Bool(_) => Type::Boolean,
            Value::Number(number) if number.is_f64() => Type::Number,
            Value::Number(_) => Type::Integer,
            Value::String(_) => Type::Text,
            Value::Array(_) | Value::Object(_) => Type::Nested,
        };
        Self { kind, text: value.as_str().map_or_else(|| value.to_string().into(), Cow::from) }
    }
}

pub struct Tally {
    name: String,
    kind: Type,
    filled: u64,
    seen: HashSet<String>,
    min: f64,
    max: f64,
    sum: f64,
    /// What rounding has taken from the sum.
    lost: f64,
}

impl Tally {
    pub fn new(name: &str) -> Self {
        let (min, max) = (f64::INFINITY, f64::NEG_INFINITY);
        Self { name: name.into(), kind: Type::Empty, filled: 0, seen: HashSet::new(), min, max, sum: 0.0, lost: 0.0 }
    }

    pub fn add(&mut self, Cell { kind, text }: Cell) {
        self.kind = match (self.kind, kind) {
            (_, Type::Empty) => return,
            (Type::Empty, new) => new,
            (known, new) if known == new => new,
            (Type::Integer | Type::Number, Type::Integer | Type::Number) => Type::Number,
            _ => Type::Mixed,
        };
        self.filled += 1;
        if let (Type::Integer | Type::Number, Ok(number)) = (self.kind, text.parse::<f64>()) {
            let sum = self.sum + number;
            self.lost += if self.sum.abs() >= number.abs() { self.sum - sum + number } else { number - sum + self.sum };
            (self.min, self.max, self.sum) = (self.min.min(number), self.max.max(number), sum);
        }
        if self.seen.len() <= MOST_DISTINCT && !self.seen.contains(&*text) {
            self.seen.insert(text.into_owned());
        }
    }

    pub fn finish(self, rows: u64) -> Column {
        let Self { name, kind, filled, seen, min, max, sum, lost } = self;
        let sum = sum + lost;
        let is_numeric = matches!(kind, Type::Integer | Type::Number) && sum.is_finite();
        Column {
            name,
            kind,
            missing: rows - filled,
            distinct: Some(seen.len()).filter(|count| *count <= MOST_DISTINCT),
            numbers: is_numeric.then(|| Numbers { min, max, mean: sum / filled as f64, sum }),
        }
    }
}
