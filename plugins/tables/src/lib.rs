//! Summarises each CSV and JSON file in a directory, a node for each.
//!
//! Invariant: a file that cannot be read as a table is reported with the reason, and the rest are
//! still summarised.

mod column;
mod rows;

use std::path::Path;

use plane::{Context, Result, ensure, step};
use walkdir::WalkDir;

use crate::{column::Column, rows::Format};

const AT_ONCE: usize = 4;

#[plane::data]
#[derive(Default)]
struct Summary {
    /// Of all the files.
    rows: u64,
    files: Vec<Table>,
    unreadable: Vec<Unreadable>,
}

#[plane::data]
struct Table {
    path: String,
    rows: u64,
    columns: Vec<Column>,
}

#[plane::data]
struct Unreadable {
    path: String,
    problem: String,
}

/// Counts the rows of each file, and gives each column's type, gaps and range.
#[plane::node(entry)]
fn summarise(
    /// A directory of .csv, .tsv, .json, .jsonl and .ndjson files, or one such file.
    source: String,
) -> Result<Summary> {
    let (mut paths, mut summary) = (Vec::new(), Summary::default());
    let entries = WalkDir::new(&source).sort_by_file_name().into_iter();
    for entry in entries.filter_entry(|it| it.depth() == 0 || !it.file_name().to_string_lossy().starts_with('.')) {
        match entry {
            Ok(entry) if entry.file_type().is_dir() || Format::of(entry.path()).is_none() => {}
            Ok(entry) => paths.push(entry.path().to_string_lossy().into_owned()),
            Err(error) if error.depth() == 0 => return Err(std::io::Error::from(error).into()),
            Err(error) => {
                let path = error.path().unwrap_or(Path::new(&source)).display().to_string();
                summary.unreadable.push(Unreadable { path, problem: error.to_string() });
            }
        }
    }
    ensure!(!paths.is_empty(), "`{source}` holds no .csv, .tsv, .json, .jsonl or .ndjson file");
    let tables = plane::map(&paths, |path| step(summarise_file, path)).at_most(AT_ONCE).all_settled()?;
    for (path, table) in paths.into_iter().zip(tables) {
        match table {
            Ok(table) => summary.files.push(table),
            Err(failure) => summary.unreadable.push(Unreadable { path, problem: failure.message.clone() }),
        }
    }
    summary.rows = summary.files.iter().map(|table| table.rows).sum();
    Ok(summary)
}

/// Summarises one file.
#[plane::node]
fn summarise_file(path: String) -> Result<Table> {
    let format = Format::of(Path::new(&path)).context("its name does not tell its format")?;
    let (rows, tallies) = format.tally(&std::fs::read(&path)?)?;
    Ok(Table { path, rows, columns: tallies.into_iter().map(|tally| tally.finish(rows)).collect() })
}
