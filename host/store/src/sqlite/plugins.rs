//! Plugins, and the documents that keep them.

use std::collections::HashSet;

use bytes::Bytes;
use plane_graph::Digest;
use rusqlite::{Connection, OptionalExtension, Row, params};

use crate::{
    Document, StoreError,
    plugins::{Holds, split},
};

pub fn has(db: &Connection, digest: Digest) -> rusqlite::Result<bool> {
    db.prepare_cached("SELECT 1 FROM plugins WHERE digest = ?")?.exists([digest.0])
}

pub fn put(db: &Connection, digest: Digest, wasm: &[u8]) -> Result<(), StoreError> {
    if has(db, digest)? {
        return Ok(());
    }
    let insert = |digest: Digest, interpreter: Option<Digest>, wasm: &[u8]| {
        db.execute("INSERT INTO plugins VALUES (?, ?, ?)", params![digest.0, interpreter.map(|it| it.0), wasm])
    };
    let (interpreter, own) = split(wasm);
    if let Some((key, start)) = interpreter
        && !has(db, key)?
    {
        insert(key, None, start)?;
    }
    Ok(insert(digest, interpreter.map(|(key, _)| key), own).map(drop)?)
}

pub fn get(db: &Connection, digest: Digest) -> Result<Option<Bytes>, StoreError> {
    let select = "SELECT start.wasm, own.wasm FROM plugins own
        LEFT JOIN plugins start ON start.digest = own.interpreter WHERE own.digest = ?";
    let wasm = db.query_row(select, [digest.0], |row| {
        Ok([row.get_ref(0)?.as_blob_or_null()?.unwrap_or_default(), row.get_ref(1)?.as_blob()?].concat())
    });
    Ok(wasm.optional()?.map(Bytes::from))
}

pub fn delete_unused(db: &Connection, holds: &Holds) -> Result<(), StoreError> {
    let mut listed = HashSet::new();
    for plugins in db.prepare("SELECT plugins FROM documents")?.query_map([], |row| digests(row, 0))? {
        listed.extend(plugins?);
    }
    let unused = "SELECT digest FROM plugins EXCEPT SELECT plugin FROM pins EXCEPT SELECT interpreter FROM plugins";
    // The second pass takes the interpreters that the first left unused.
    for _ in 0..2 {
        let unpinned: Vec<Digest> =
            db.prepare(unused)?.query_map([], |row| row.get(0).map(Digest))?.collect::<Result<_, _>>()?;
        for digest in unpinned.into_iter().filter(|digest| !listed.contains(digest) && holds.give_up(*digest)) {
            db.execute("DELETE FROM plugins WHERE digest = ?", [digest.0])?;
        }
    }
    Ok(())
}

pub fn put_document(db: &Connection, document: &Document) -> Result<(), StoreError> {
    let plugins: Vec<u8> = document.plugins.iter().flat_map(|digest| digest.0).collect();
    let row = params![document.kind, document.name, &document.body[..], plugins];
    db.prepare_cached("INSERT OR REPLACE INTO documents VALUES (?, ?, ?, ?)")?.execute(row)?;
    Ok(())
}

pub fn delete_document(db: &Connection, kind: &str, name: &str) -> Result<bool, StoreError> {
    Ok(db.execute("DELETE FROM documents WHERE kind = ? AND name = ?", [kind, name])? > 0)
}

pub fn documents(db: &Connection, kind: &str) -> Result<Vec<Document>, StoreError> {
    let mut select = db.prepare_cached("SELECT name, body, plugins FROM documents WHERE kind = ? ORDER BY name")?;
    let documents = select.query_map([kind], |row| {
        let body = row.get::<_, Vec<u8>>(1)?.into();
        Ok(Document { kind: kind.into(), name: row.get(0)?, body, plugins: digests(row, 2)? })
    });
    Ok(documents?.collect::<Result<_, _>>()?)
}

fn digests(row: &Row, column: usize) -> rusqlite::Result<Vec<Digest>> {
    Ok(row.get_ref(column)?.as_blob()?.as_chunks().0.iter().copied().map(Digest).collect())
}
