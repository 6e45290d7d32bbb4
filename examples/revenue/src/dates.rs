//! Reads a column of dates. Invariant: one format fits all of them, and no other gives other months.

use chrono::{Datelike, NaiveDate};
use plane::{Failure, Result};

const FORMATS: [&str; 14] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d %B %Y",
    "%B %d, %Y",
    "%d-%B-%Y",
    "%d-%B-%y",
];

/// Takes each cell with its line.
pub fn parse(cells: &[(usize, &str)]) -> Result<Vec<NaiveDate>> {
    let wrong = |index: usize, why: &str| {
        let (line, text) = cells[index];
        Failure::new(format!("line {line}: the date {text:?} {why}")).with_hint("write dates like 2025-01-31")
    };
    let readings = FORMATS.map(|format| Vec::from_iter(cells.iter().map_while(|(_, text)| date(text, format))));
    let furthest = readings.iter().map(Vec::len).max().unwrap_or(0);
    let mut complete = readings.into_iter().filter(|dates| dates.len() == cells.len());
    let dates = complete.next().ok_or_else(|| wrong(furthest, "is not a date, or is not written like those above"))?;
    match complete.find_map(|other| dates.iter().zip(other).position(|(this, that)| *this != that)) {
        Some(index) => Err(wrong(index, "could have its day or its month first")),
        None => Ok(dates),
    }
}

/// A time of day may follow.
fn date(text: &str, format: &str) -> Option<NaiveDate> {
    let (date, rest) = NaiveDate::parse_and_remainder(text, format).ok()?;
    (date.year() >= 1900 && (rest.is_empty() || rest.starts_with([' ', 'T']) && rest.contains(':'))).then_some(date)
}
