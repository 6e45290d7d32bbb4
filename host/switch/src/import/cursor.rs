//! Cursor's stores and transcripts. Neither has calls or usage, so each assistant message counts as one.

use std::path::Path;

use data_encoding::{HEXLOWER, HEXLOWER_PERMISSIVE};
use plane_graph::model::Role;
use prost::Message as _;
use rusqlite::{Connection, OptionalExtension, Result};

use super::{
    chat,
    doc::Doc,
    input::{Input, Layout},
    shard::Shard,
    sqlite,
};
use crate::record::{Fidelity, Key, Record};

/// The blob that lists a conversation.
#[derive(prost::Message)]
struct Root {
    #[prost(bytes = "vec", repeated, tag = "1")]
    messages: Vec<Vec<u8>>,
}

/// `next` is the record for the conversation's next call.
fn take(doc: &Doc, next: &mut Record, shard: &mut Shard) {
    let mut messages = Vec::new();
    match doc["role"].str() {
        "system" => return next.content.prompt = shard.prompt(&chat::text_of(&doc["content"])),
        "assistant" => chat::messages(doc["message"].or(doc), Role::Assistant, &mut messages),
        "user" | "tool" => chat::messages(doc["message"].or(doc), Role::User, &mut messages),
        _ => return shard.skip_unknown(doc.any(&["role", "type"])),
    }
    let tip = next.content.request;
    if doc["role"].str() == "assistant" {
        // A store and a transcript of one session spell its messages differently, but agree on their order.
        let id = Key::of(&["cursor", &next.session]).and(shard.records.len() as u64);
        let index = shard.push(Record { id, ..next.clone() });
        next.content.request = shard.reply(index, tip, &messages);
        return;
    }
    for message in &mut messages {
        match message.text.split_once("<user_query>") {
            Some((_, query)) => message.text = query.split("</user_query>").next().unwrap_or(query).trim().into(),
            None => message.injected |= message.text.starts_with("<user_info>"),
        }
    }
    next.content.request = shard.messages(tip, &messages);
}

/// A transcript has no results of tools, so it cannot be replayed.
pub fn read_transcript(input: Input, path: &Path, shard: &mut Shard) {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    // Cursor names it after the session's id. Another name may be any session's.
    let session = if chat::response_key(&name).is_some() { name } else { path.to_string_lossy() }.into();
    let mut next =
        Record { fidelity: Fidelity::DiscoveryOnly, session, workflow: Some("cursor".into()), ..Record::default() };
    input.records(Layout::default(), shard, &mut |line, shard| take(line, &mut next, shard));
}

pub fn read_store(store: &Connection, shard: &mut Shard) -> Result<()> {
    if !sqlite::has_table(store, "meta")? || !sqlite::has_table(store, "blobs")? {
        shard.skip("a store that is still empty");
        return Ok(());
    }
    let bytes = |query: &str, key: &str| {
        let read = |row: &rusqlite::Row| Ok(row.get_ref(0)?.as_bytes().unwrap_or_default().to_vec());
        store.prepare_cached(query)?.query_row([key], read).optional()
    };
    let blob = |id: &str| bytes("SELECT data FROM blobs WHERE id = ?", id);
    let meta = bytes("SELECT value FROM meta WHERE key = ?", "0")?.unwrap_or_default();
    let meta = HEXLOWER_PERMISSIVE.decode(&meta).unwrap_or(meta);
    let meta = str::from_utf8(&meta).ok().and_then(|text| Doc::parse(text).ok()).unwrap_or_default();
    let Some(Ok(root)) = blob(meta["latestRootBlobId"].str())?.map(|root| Root::decode(&*root)) else {
        shard.skip("a store whose list of messages is missing");
        return Ok(());
    };
    let mut next = Record {
        fidelity: Fidelity::Reconstructed,
        session: meta["agentId"].str().into(),
        time: meta["createdAt"].time(),
        model: meta["lastUsedModel"].name(),
        workflow: Some("cursor".into()),
        ..Record::default()
    };
    for (id, number) in root.messages.iter().zip(1..) {
        shard.position = ("message", number);
        let data = blob(&HEXLOWER.encode(id))?.unwrap_or_default();
        match Doc::parse(&String::from_utf8_lossy(&data)) {
            Ok(message) => take(&message, &mut next, shard),
            Err(_) => shard.skip("a message that is missing or is not JSON"),
        }
    }
    Ok(())
}
