//! Turns the store's types into columns, and back.

use std::{str::FromStr, time::Duration};

use bytes::Bytes;
use plane_graph::{
    Digest,
    chain::{Batch, Head},
    fold::Summary,
    value::{decode, encode},
};
use tokio_postgres::Row;

use crate::{Letter, StoreError};

fn unreadable(what: &str) -> StoreError {
    StoreError::Damaged(format!("{what} is unreadable"))
}

/// Anything larger stands for "no end".
pub fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub fn micros(span: Duration) -> i64 {
    signed(span.as_micros())
}

pub fn texts(names: &[impl ToString]) -> Vec<String> {
    names.iter().map(ToString::to_string).collect()
}

pub fn number(row: &Row, column: &str) -> Result<u64, StoreError> {
    Ok(row.try_get::<_, i64>(column)?.cast_unsigned())
}

pub fn bytes(row: &Row, column: &str) -> Result<Bytes, StoreError> {
    Ok(row.try_get::<_, Vec<u8>>(column)?.into())
}

pub fn parse<T: FromStr>(text: &str) -> Result<T, StoreError> {
    text.parse().map_err(|_| unreadable("an id"))
}

pub fn id(row: &Row) -> Result<plane_graph::RunId, StoreError> {
    parse(row.try_get("id")?)
}

pub fn head(row: &Row) -> Result<Head, StoreError> {
    let hash = row.try_get::<_, Option<&[u8]>>("hash")?.map_or(Ok([0; 32]), TryInto::try_into);
    Ok(Head { len: number(row, "len")?, hash: Digest(hash.map_err(|_| unreadable("a hash"))?) })
}

pub fn summary(row: &Row) -> Result<Summary, StoreError> {
    decode(row.try_get("summary")?).map_err(|_| unreadable("the summary of a run"))
}

pub fn letter(row: &Row) -> Result<Letter, StoreError> {
    Ok(Letter { id: number(row, "id")?, body: bytes(row, "body")? })
}

/// What the SQL function `page` gave.
pub fn batches(row: &Row) -> Result<Vec<Batch>, StoreError> {
    let unpack = |packed: &[u8]| {
        let (first, rest) = packed.split_first_chunk()?;
        let (len, rest) = rest.split_first_chunk()?;
        let (hash, bytes) = rest.split_first_chunk()?;
        let head = Head { len: u64::from_be_bytes(*len), hash: Digest(*hash) };
        Some(Batch { first: u64::from_be_bytes(*first), head, bytes: Bytes::copy_from_slice(bytes) })
    };
    let packed: Vec<&[u8]> = row.try_get("batches")?;
    packed.into_iter().map(|packed| unpack(packed).ok_or_else(|| unreadable("a batch"))).collect()
}

/// Labels as words of one size, which an index can hold whatever their text. None if there are none.
pub fn labels<'a>(labels: impl IntoIterator<Item = (&'a String, &'a String)>) -> Option<String> {
    let words = Vec::from_iter(labels.into_iter().map(|label| format!("{:.32}", Digest::of(&encode(&label)))));
    (!words.is_empty()).then(|| words.join(" "))
}
