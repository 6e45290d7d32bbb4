//! Reads files as people and programs save them.

use std::{collections::HashMap, path::Path};

use encoding_rs::{UTF_8, WINDOWS_1252};
use plane::{Context, Result, Value, ensure};

use crate::column::{Cell, Tally};

#[derive(Clone, Copy)]
pub enum Format {
    Delimited,
    Json,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        match &*path.extension()?.to_str()?.to_ascii_lowercase() {
            "csv" | "tsv" => Some(Self::Delimited),
            "json" | "jsonl" | "ndjson" => Some(Self::Json),
            _ => None,
        }
    }

    /// How many rows there are, and what each column holds.
    pub fn tally(self, bytes: &[u8]) -> Result<(u64, Vec<Tally>)> {
        // A byte-order mark decides. Without one, what is not UTF-8 came from a spreadsheet.
        let (text, ..) = if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 }.decode(bytes);
        match self {
            Self::Delimited => delimited(&text),
            Self::Json => json(&text),
        }
    }
}

fn delimited(text: &str) -> Result<(u64, Vec<Tally>)> {
    let reader = |delimiter| {
        csv::ReaderBuilder::new().delimiter(delimiter).flexible(true).has_headers(false).from_reader(text.as_bytes())
    };
    let records = |delimiter| {
        let is_blank = |record: &csv::StringRecord| record.iter().all(|cell| cell.trim().is_empty());
        reader(delimiter).into_records().filter(move |record| !record.as_ref().is_ok_and(is_blank))
    };
    let width = |delimiter: &u8| records(*delimiter).flatten().next().map_or(0, |header| header.len());
    let mut records = records(b"|\t;,".iter().copied().max_by_key(width).unwrap_or(b','));
    let header = records.next().transpose()?.unwrap_or_default();
    let (mut rows, mut tallies) = (0, Vec::from_iter(header.iter().map(|name| Tally::new(name.trim()))));
    for record in records {
        let record = record?;
        ensure!(
            record.iter().skip(header.len()).all(|cell| cell.trim().is_empty()),
            "row {} has {} cells, and the header {}; a cell that holds the separator needs quotes",
            rows + 1,
            record.len(),
            header.len(),
        );
        tallies.iter_mut().zip(&record).for_each(|(tally, cell)| tally.add(Cell::from_text(cell)));
        rows += 1;
    }
    Ok((rows, tallies))
}

/// An array of objects, or objects one after another.
fn json(text: &str) -> Result<(u64, Vec<Tally>)> {
    let (mut rows, mut tallies, mut positions) = (0, Vec::new(), HashMap::new());
    for document in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
        let items = match document? {
            Value::Array(items) => items,
            single => vec![single],
        };
        for item in items {
            rows += 1;
            for (name, value) in item.as_object().context(format_args!("row {rows} is not an object"))? {
                let position = *positions.entry(name.clone()).or_insert_with(|| {
                    tallies.push(Tally::new(name));
                    tallies.len() - 1
                });
                tallies[position].add(Cell::from_json(value));
            }
        }
    }
    Ok((rows, tallies))
}
