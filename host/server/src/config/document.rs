//! Walks a TOML document.
//!
//! Invariant: every error names the file, the line and the whole key.

use std::path::Path;

use plane_graph::{Failure, text::suggest};
use serde_json::{Number, Value};
use toml::de::{DeTable, DeValue};

use super::Row;

pub struct Document<'a> {
    file: &'a Path,
    line_ends: Vec<usize>,
    root: DeValue<'a>,
}

impl<'a> Document<'a> {
    pub fn parse(file: &'a Path, text: &'a str) -> Result<Self, Failure> {
        let line_ends = text.match_indices('\n').map(|(offset, _)| offset).collect();
        let mut document = Self { file, line_ends, root: DeValue::Table(DeTable::default()) };
        let root = DeTable::parse(text).map_err(|error| {
            Failure::invalid(error.message())
                .context(document.place(error.span().map_or(0, |span| span.start)))
                .hint("the file is TOML: write `key = \"text\"`, in straight quotes, under headings such as `[limits]`")
        })?;
        document.root = DeValue::Table(root.into_inner());
        Ok(document)
    }

    pub fn root(&self) -> Entry<'_> {
        Entry { document: self, name: "", key: String::new(), offset: 0, value: &self.root }
    }

    fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.file.display(), self.line_ends.partition_point(|&end| end < offset) + 1)
    }
}

#[derive(Clone)]
pub struct Entry<'a> {
    document: &'a Document<'a>,
    pub name: &'a str,
    /// The names from the root to here, with dots between.
    pub key: String,
    offset: usize,
    value: &'a DeValue<'a>,
}

impl<'a> Entry<'a> {
    /// `FILE:LINE`.
    pub fn place(&self) -> String {
        self.document.place(self.offset)
    }

    pub fn blame(&self, failure: Failure) -> Failure {
        failure.context(format_args!("{}: `{}`", self.place(), self.key))
    }

    pub fn unknown<'k>(&self, known: impl IntoIterator<Item = &'k str>) -> Failure {
        self.blame(Failure::invalid("there is no such key").hint(suggest(self.name, known)))
    }

    pub fn is_table(&self) -> bool {
        self.value.is_table()
    }

    pub fn table(&self) -> Result<Vec<Self>, Failure> {
        let table = self.value.as_table().ok_or_else(|| self.mistyped("a table"))?;
        let entries = table.iter().map(|(name, value)| {
            let (offset, name) = (name.span().start, &**name.get_ref());
            let key = if self.key.is_empty() { name.into() } else { format!("{}.{name}", self.key) };
            Self { document: self.document, name, key, offset, value: value.get_ref() }
        });
        Ok(entries.collect())
    }

    /// The items of an array, or else the one value.
    pub fn items(&self) -> Vec<Self> {
        let Some(array) = self.value.as_array() else { return vec![self.clone()] };
        array.iter().map(|item| Self { offset: item.span().start, value: item.get_ref(), ..self.clone() }).collect()
    }

    /// Every value under this table, with its whole key, in the order of the file.
    pub fn leaves(&self) -> Result<Vec<Row>, Failure> {
        let (mut leaves, mut unvisited) = (Vec::new(), self.table()?);
        while let Some(entry) = unvisited.pop() {
            if entry.is_table() {
                unvisited.extend(entry.table()?);
            } else {
                leaves.push(entry);
            }
        }
        leaves.sort_by_key(|leaf| leaf.offset);
        leaves.into_iter().map(|leaf| Ok(Row { value: leaf.json()?, source: leaf.place(), key: leaf.key })).collect()
    }

    /// Gives a string, or a number as it was written, to `parse`.
    pub fn read<T>(&self, parse: impl FnOnce(&str) -> Result<T, Failure>) -> Result<T, Failure> {
        let text = match self.json()? {
            Value::String(text) => text,
            Value::Number(number) => number.to_string(),
            _ => return Err(self.mistyped("text or a number")),
        };
        parse(&text).map_err(|failure| self.blame(failure))
    }

    pub fn json(&self) -> Result<Value, Failure> {
        let number = |number: Option<Number>| {
            number.map(Value::from).ok_or_else(|| self.blame(Failure::invalid("the number is out of range")))
        };
        match self.value {
            DeValue::String(text) => Ok(text.as_ref().into()),
            DeValue::Integer(it) => number(i64::from_str_radix(it.as_str(), it.radix()).ok().map(Number::from)),
            DeValue::Float(it) => number(it.as_str().parse().ok().and_then(Number::from_f64)),
            DeValue::Boolean(it) => Ok((*it).into()),
            DeValue::Datetime(it) => Ok(it.to_string().into()),
            DeValue::Array(_) => self.items().iter().map(Self::json).collect(),
            DeValue::Table(_) => self.table()?.iter().map(|entry| Ok((entry.name, entry.json()?))).collect(),
        }
    }

    fn mistyped(&self, expected: &str) -> Failure {
        self.blame(Failure::invalid(format!("it must be {expected}, not of the type {}", self.value.type_str())))
    }
}
