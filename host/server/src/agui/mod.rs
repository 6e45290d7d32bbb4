//! The AG-UI endpoint, which streams a run to a front end. `docs/a2a.md` is its manual.
//!
//! Invariant: a request that comes twice starts one run, and answers each question once.

mod events;

use std::{fmt, str::FromStr};

use axum::{extract::Path, response::Response, routing::post};
use futures::{StreamExt, stream};
use plane_engine::PendingId;
use plane_graph::Failure;
use serde::Deserialize;
use serde_json::{Value, json};

use self::events::Translator;
use crate::{
    access::Access,
    api::Halt,
    callers::{Bookmark, Desk, Entry, Heard, Trail, http::event_stream, label, words},
    http::{ApiError, Body, Routes},
};

/// The label of a run that holds its `threadId`.
const THREAD: &str = "thread";
/// A parameter of this name, if it is a list, gets the whole conversation.
const MESSAGES: &str = "messages";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Input {
    thread_id: String,
    run_id: String,
    messages: Vec<Message>,
    #[serde(default)]
    state: Value,
    #[serde(default)]
    forwarded_props: Value,
    resume: Option<Vec<Resume>>,
}

#[derive(Deserialize)]
struct Message {
    role: String,
    /// Text, or a list of parts.
    #[serde(default)]
    content: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resume {
    interrupt_id: String,
    status: Resumed,
    #[serde(default)]
    payload: Value,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Resumed {
    Resolved,
    Cancelled,
}

/// A question, and where the stream that ended with it left off.
struct Interrupt {
    at: Bookmark,
    question: PendingId,
}

impl fmt::Display for Interrupt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.at, self.question)
    }
}

impl FromStr for Interrupt {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let (at, question) = text.split_once('/').unwrap_or_default();
        Ok(Self { at: at.parse()?, question: question.parse()? })
    }
}

#[derive(Deserialize)]
struct Address {
    name: String,
    node: Option<String>,
}

pub(crate) fn routes() -> Routes {
    Routes::new().route("/agui/{name}", post(serve)).route("/agui/{name}/{node}", post(serve))
}

async fn serve(access: Access, Path(address): Path<Address>, Body(input): Body<Input>) -> Result<Response, ApiError> {
    let (desk, _) = Desk::for_one(access, address.name).await?;
    let mut trail = take(&desk, address.node.as_deref(), &input).await?;
    trail.open().await?;
    let translator = Translator::new(input.thread_id, input.run_id, trail.at.run, input.state);
    let batches = stream::unfold(Some((translator, trail)), async |going| {
        let (mut translator, mut trail) = going?;
        let heard = trail.next().await;
        let goes_on = matches!(heard, Ok(Heard::News(_)));
        match heard {
            Ok(Heard::News(happening)) => translator.hear(happening),
            Ok(Heard::Halted(standing)) => translator.halt(standing),
            Err(failure) => translator.fail(&failure),
        }
        Some((stream::iter(std::mem::take(&mut translator.events)), goes_on.then_some((translator, trail))))
    });
    Ok(event_stream(batches.flatten()))
}

/// Answers a run's questions, finds a run, or prepares a new one.
async fn take(desk: &Desk, node: Option<&str>, input: &Input) -> Result<Trail, Failure> {
    let mut resumed = None;
    for Resume { interrupt_id, status, payload } in input.resume.iter().flatten() {
        let Interrupt { at, question } =
            interrupt_id.parse().map_err(|why: Failure| why.context("`resume.interruptId`"))?;
        desk.find_own(&at.run.to_string()).await?;
        desk.answer(at.run, question, (*status == Resumed::Resolved).then(|| payload.clone()), None).await?;
        resumed = Some(at);
    }
    if let Some(at) = resumed {
        return Ok(desk.follow(at, Halt::AtQuestion, None));
    }
    if let Some(run) = input.forwarded_props["run"].as_str() {
        let run = desk.find(run).await?;
        // Someone who cannot answer the run's questions watches past them.
        let halt = if desk.check_own(&run).is_ok() { Halt::AtQuestion } else { Halt::Never };
        return Ok(desk.follow(Bookmark::start(run.id), halt, None));
    }
    let entry = desk.entry(node)?;
    let mut start = desk.prepare(entry, input.for_node(entry)?, Some(&input.run_id))?;
    label(&mut start, THREAD, &input.thread_id)?;
    Ok(desk.begin(start, Halt::AtQuestion, None))
}

impl Input {
    fn for_node(&self, entry: &Entry) -> Result<Value, Failure> {
        let (schema, mut data) = (entry.input_schema(), self.forwarded_props.get("input").cloned());
        if words::is_of_type(&schema["properties"][MESSAGES], "array")
            && let Value::Object(data) = data.get_or_insert_with(|| json!({}))
        {
            let said = self.messages.iter().filter(|message| ["user", "assistant"].contains(&&*message.role));
            let turns = said.map(|message| Ok(json!({ "role": message.role, "text": message.text()? })));
            data.entry(MESSAGES).or_insert(turns.collect::<Result<_, Failure>>()?);
            return Ok(data.clone().into());
        }
        let last = self.messages.iter().rfind(|message| message.role == "user");
        words::fit(&schema, &last.map(Message::text).transpose()?.unwrap_or_default(), data)
    }
}

impl Message {
    fn text(&self) -> Result<String, Failure> {
        let Value::Array(parts) = &self.content else { return Ok(self.content.as_str().unwrap_or_default().into()) };
        let texts: Option<Vec<_>> = parts.iter().map(|part| part["text"].as_str()).collect();
        texts.map(|texts| texts.join("\n")).ok_or_else(|| Failure::invalid("`messages`: plane takes only text"))
    }
}
