//! Makes a recorded conversation fit to send to any provider.
//!
//! Invariant: each tool call has an id of its own, and each result follows its call.

use plane_graph::model::Role;

use crate::record::Message;

fn append(text: &mut String, more: &str) {
    text.extend([if text.is_empty() || more.is_empty() { "" } else { "\n\n" }, more]);
}

/// Joins the pieces of each message, moves system messages to `system`, and drops results that
/// answer no call. Some providers take only nine letters and digits for an id.
pub fn tidy(recorded: Vec<Message>, system: &mut String) -> Vec<Message> {
    let (mut tidy, mut calls) = (Vec::<Message>::new(), 0);
    // The recorded and the new id of each call without a result, and where its message is.
    let mut waiting = Vec::<(String, String, usize)>::new();
    for mut message in recorded {
        message.omitted.clear();
        match message.role {
            Role::System => append(system, &message.text),
            Role::Tool => {
                let id = message.tool_call_id.take().unwrap_or_default();
                let unnamed = || waiting.iter().position(|(recorded, ..)| recorded.is_empty() || id.is_empty());
                let Some(found) = waiting.iter().position(|(recorded, ..)| *recorded == id).or_else(unnamed) else {
                    continue;
                };
                let (_, id, caller) = waiting.remove(found);
                let at = caller + 1 + tidy[caller + 1..].iter().take_while(|it| it.role == Role::Tool).count();
                tidy.insert(at, Message { tool_call_id: Some(id), ..message });
            }
            _ if message.text.is_empty() && message.tool_calls.is_empty() => {}
            role => {
                let joins = tidy.last().is_some_and(|last| last.role == role);
                if role == Role::Assistant && !joins {
                    waiting.clear();
                }
                for call in &mut message.tool_calls {
                    calls += 1;
                    let id = format!("call{calls:05}");
                    waiting.push((std::mem::replace(&mut call.id, id.clone()), id, tidy.len() - usize::from(joins)));
                }
                match tidy.last_mut().filter(|_| joins) {
                    Some(last) => {
                        append(&mut last.text, &message.text);
                        last.tool_calls.append(&mut message.tool_calls);
                        last.injected &= message.injected;
                    }
                    None => tidy.push(message),
                }
            }
        }
    }
    tidy
}

/// Providers refuse a call that has no result, as an interruption leaves it.
pub fn answer_all(messages: Vec<Message>) -> Vec<Message> {
    let mut whole = Vec::new();
    for group in messages.chunk_by(|_, next| next.role == Role::Tool) {
        let is_answered = |id: &String| group.iter().any(|message| message.tool_call_id.as_ref() == Some(id));
        let unanswered = group[0].tool_calls.iter().filter(|call| !is_answered(&call.id));
        whole.extend(group.iter().map(|message| Message { injected: false, ..message.clone() }));
        whole.extend(unanswered.map(|call| Message::result(&call.id, "No result was recorded.", true)));
    }
    whole
}
