//! Pieces of text that several views print.

use std::time::Duration;

use console::{Alignment, measure_text_width, pad_str};
use jiff::{Timestamp, tz::TimeZone};
pub use plane_graph::text::{count, span};
use plane_graph::{event::Origin, text::shorten};
use plane_server::views::{Brief, Glimpse, Stamp};

use super::text::safe;

/// The date and time here, to the second.
pub fn moment(stamp: Stamp) -> String {
    local(stamp, "%Y-%m-%d %H:%M:%S")
}

/// The time of day here, to the millisecond.
pub fn clock(stamp: Stamp) -> String {
    local(stamp, "%H:%M:%S%.3f")
}

fn local(Stamp(time): Stamp, format: &str) -> String {
    let instant = Timestamp::from_microsecond(time.0.cast_signed()).unwrap_or(Timestamp::MAX);
    instant.to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}

pub fn glimpse(glimpse: &Glimpse, most: usize) -> String {
    glimpse.text.as_ref().map_or_else(|| format!("({})", count(glimpse.bytes, "byte")), |text| shorten(text, most))
}

pub fn title(id: impl std::fmt::Display, name: &str, label: Option<&str>) -> String {
    let label = label.map(|label| format!(" [{}]", shorten(label, 40))).unwrap_or_default();
    format!("#{id} {}{label}", shorten(name, 60))
}

/// Its number, type, label and status, and where it comes from if that is not its parent.
pub fn headline(node: &Brief) -> String {
    let mut line = format!("{}: {}", title(node.id, &node.name, node.label.as_deref()), node.status.name());
    line.extend(node.took_micros.map(|micros| format!(" in {}", span(Duration::from_micros(micros)))));
    line.extend(node.usage.filter(|_| node.status.has_ended()).map(|usage| format!(" ({usage})")));
    line.extend(node.waits_for.as_ref().map(|what| format!(" for {what}")));
    line.extend(node.run.map(|run| format!(", as run {run}")));
    line.extend(match node.origin {
        Origin::Retry { of, .. } => Some(format!(", a retry of #{of}")),
        Origin::Next(before) => Some(format!(", in place of #{before}")),
        Origin::Upgrade(before) => Some(format!(", an upgrade of #{before}")),
        Origin::Root | Origin::Child(_) => None,
    });
    line
}

/// Lines up columns.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let rows: Vec<[String; N]> = rows.into_iter().map(|row| row.map(|cell| safe(&cell).into_owned())).collect();
    let width = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
