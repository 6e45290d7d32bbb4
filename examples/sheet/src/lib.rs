//! Reads CSV files as people and spreadsheets save them.
//!
//! Invariant: no row below the header is dropped unless it is blank or repeats the header, and what
//! could be read in two ways is an error that names its line.

mod money;

use std::{collections::BTreeSet, fs, path::Path};

pub use money::{Amount, decimal};
use plane::{Context, Failure, Result, ensure};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How far down a header may stand, below titles and notes.
const HEADER_WITHIN: usize = 50;

pub struct Sheet {
    /// Each as [`identifier`] writes it.
    pub columns: Vec<String>,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub line: usize,
    /// Trimmed, and one for each column.
    pub cells: Vec<String>,
}

impl Sheet {
    /// The header is the first row that has a column which `is_known`. None if there is no such row.
    pub fn read(path: &Path, is_known: impl Fn(&str) -> bool) -> Result<Option<Self>> {
        let bytes = fs::read(path).context(path.display())?;
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            return Err(Failure::new(format!("{} is not UTF-8 text", path.display())).with_hint("save it as CSV UTF-8"));
        }
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let is_header = |row: &Row| row.cells.len() > 1 && row.cells.iter().any(|cell| is_known(&identifier(cell)));
        let header_under = |delimiter| Some((rows(&text, delimiter).take(HEADER_WITHIN).find(is_header)?, delimiter));
        let headers = DELIMITERS.into_iter().filter_map(header_under);
        let Some((header, delimiter)) = headers.max_by_key(|(header, _)| header.cells.len()) else { return Ok(None) };
        let below = rows(&text, delimiter).filter(|row| row.line > header.line && row.cells != header.cells);
        Self::new(&header, below, text.matches('"').count() % 2 == 1).map(Some).context(path.display())
    }

    fn new(header: &Row, below: impl Iterator<Item = Row>, has_odd_quote: bool) -> Result<Self> {
        let width = header.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        let name = |(index, cell): (usize, &String)| match identifier(cell) {
            name if name.is_empty() => format!("column_{}", index + 1),
            name => name,
        };
        let columns = Vec::from_iter(header.cells[..width].iter().enumerate().map(name));
        let mut seen = BTreeSet::new();
        for name in &columns {
            ensure!(seen.insert(name), "line {}: two columns are named `{name}`", header.line);
        }
        let fit = |mut row: Row| {
            if row.cells.iter().skip(width).any(|cell| !cell.is_empty()) {
                let message = format!("line {}: there are more cells than the header's {width}", row.line);
                return Err(Failure::new(message).with_hint("put quotes around a value that holds the delimiter"));
            }
            // An unclosed quote would hide all later rows in one cell.
            let hides_rows =
                row.cells.iter().any(|cell| cell.contains('\n')) && (has_odd_quote || row.cells.len() < width);
            ensure!(!hides_rows, "line {}: a quote is never closed", row.line);
            row.cells.resize(width, String::new());
            Ok(row)
        };
        Ok(Self { rows: below.map(fit).collect::<Result<_>>()?, columns })
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column == name)
    }
}

/// The rows that are not blank.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    // Text in memory has no read errors, and rows may have any length.
    let rows = reader.into_records().flatten().map(move |record| {
        // A record's position is that of the empty lines before it.
        let (offset, line) = record.position().map_or((0, 1), |at| (at.byte() as usize, at.line() as usize));
        let empty_lines = text.as_bytes()[offset..].iter().take_while(|&&byte| byte == b'\n').count();
        Row { line: line + empty_lines, cells: record.iter().map(|cell| unquoted(cell.trim()).into()).collect() }
    });
    rows.filter(|row| row.cells.iter().any(|cell| !cell.is_empty()))
}

/// A space between the delimiter and a quote leaves the quotes in the cell.
fn unquoted(cell: &str) -> &str {
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).filter(|inner| !inner.contains('"')).unwrap_or(cell)
}

/// `Customer ID` and `customerId` both give `customer_id`.
pub fn identifier(text: &str) -> String {
    heck::ToSnakeCase::to_snake_case(text)
}
