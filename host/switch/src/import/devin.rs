//! Devin's sessions, each with its `messages` added. A session is a task: it has no calls, and its
//! ACUs are not tokens.

use plane_graph::model::Role;

use super::{
    input::{Input, Layout},
    shard::Shard,
};
use crate::record::{Content, Fidelity, Key, Kind, Message, Record};

pub fn read(input: Input, shard: &mut Shard) {
    input.records(Layout::default(), shard, &mut |session, shard| {
        let Some(id) = session["session_id"].name() else { return shard.skip("a session without an id") };
        let said = session["messages"].items().iter().map(|message| {
            let role = if message["source"].str() == "user" { Role::User } else { Role::Assistant };
            Message::new(role, message["message"].text())
        });
        let title = session["title"].name().map(|title| Message::new(Role::User, title));
        let request = shard.messages(None, &Vec::from_iter(title.into_iter().chain(said)));
        shard.push(Record {
            id: Key::of(&["devin", &id]),
            kind: Kind::Task,
            fidelity: Fidelity::DiscoveryOnly,
            session: id,
            time: session["created_at"].time(),
            workflow: Some(format!("devin {}", session["tags"].first().str()).trim_end().into()),
            acus: session["acus_consumed"].float(),
            error: (session["status"].str() == "error")
                .then(|| session["status_detail"].or(&session["status"]).text().into()),
            content: Content { request, ..Content::default() },
            ..Record::default()
        });
    });
}
