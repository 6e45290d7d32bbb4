//! Parquet files, alone or as `traces.parquet` in a ZIP. A row is read as the JSON that it stands for.

use std::{
    error::Error,
    fs::File,
    io::{self, Read},
    os::unix::fs::FileExt,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
};

use parquet::{file::reader::SerializedFileReader, record::reader::RowIter};
use serde::de::DeserializeSeed;

use super::{Format, Standalone, doc::Without, input::unreadable, jsonl, langfuse, otlp, shard::Shard};

const MEMBER: &str = "traces.parquet";
const LARGEST_MEMBER: u64 = 16 << 30;

pub fn read(path: &Path, shard: &mut Shard) {
    // The library panics on some damaged files.
    match catch_unwind(AssertUnwindSafe(|| read_rows(path, shard))) {
        Ok(Ok(())) => {}
        Ok(Err(error)) => shard.skip(unreadable(error)),
        Err(_) => shard.skip("the rest of a damaged Parquet file"),
    }
}

fn read_rows(path: &Path, shard: &mut Shard) -> Result<(), Box<dyn Error>> {
    let (mut file, mut magic) = (File::open(path)?, [0; 2]);
    file.read_exact_at(&mut magic, 0)?;
    if magic == *b"PK" {
        file = unzip(file)?;
    }
    let (mut calls, mut spans, mut observations) = <(jsonl::Reader, otlp::Reader, langfuse::Reader)>::default();
    let rows = RowIter::from_file_into(Box::new(SerializedFileReader::new(file)?)).with_batch_size(64);
    for (row, number) in rows.zip(1..) {
        shard.position = ("row", number);
        let row = row?.to_json_value();
        let row = Without(&[]).deserialize(&row)?;
        match Format::of_keys(&Vec::from_iter(row.fields().iter().map(|(key, _)| key))) {
            Some(Format::Langfuse) => observations.feed(&row, shard),
            Some(Format::Otlp) => spans.feed(&row, shard),
            _ => calls.feed(&row, shard),
        }
    }
    Ok(())
}

/// Parquet is read from its end, so the member goes to a file that has no name.
fn unzip(file: File) -> Result<File, Box<dyn Error>> {
    let mut archive = zip::ZipArchive::new(file)?;
    let is_wanted = |name: &str| name.rsplit('/').next().is_some_and(|name| name.eq_ignore_ascii_case(MEMBER));
    let name = archive.file_names().flatten().find(|name| is_wanted(name)).map(String::from);
    let member = archive.by_name(&name.ok_or(format!("the ZIP holds no `{MEMBER}`"))?)?;
    if member.size() > LARGEST_MEMBER {
        return Err(format!("`{MEMBER}` is over 16 GiB; unpack it first").into());
    }
    let (size, mut copy) = (member.size(), tempfile::tempfile()?);
    io::copy(&mut member.take(size), &mut copy)?;
    Ok(copy)
}
