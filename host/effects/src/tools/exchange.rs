//! Takes one call to a tool as far as its result or its next question.
//!
//! Invariant: a call that has been interrupted by a question starts again only if its class, or a
//! person, allows it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use plane_graph::tool::{Inquiry, Question, Thread, ToolAnswers, ToolReply, ToolResult};
use rmcp::model::CallToolRequestParams;
use serde_json::{Map, Value};

use super::{
    connection::{Call, Connection, Heard},
    desk::Elicitation,
    fault::{Fault, Kind},
    questions,
};

/// For a server that wants to be called again and asks nothing.
const PAUSE_BETWEEN_ROUNDS: Duration = Duration::from_millis(250);
const MOST_QUESTIONS_AT_ONCE: usize = 64;

/// A run's calls that their servers hold open while a person has their question.
#[derive(Default)]
pub(crate) struct Interrupted(Mutex<HashMap<u64, (Call, Elicitation)>>);

impl Interrupted {
    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub(super) fn withdraw(&self, id: u64) {
        self.0.lock().remove(&id);
    }
}

pub(super) struct Exchange {
    pub connection: Arc<Connection>,
    pub interrupted: Arc<Interrupted>,
    /// The server's own name for the tool.
    pub tool: String,
    pub arguments: Map<String, Value>,
}

impl Exchange {
    pub async fn start(&self) -> Result<ToolReply, Fault> {
        self.follow(self.connection.call(self.params()).await?).await
    }

    pub async fn resume(&self, answers: &ToolAnswers, may_start_again: bool) -> Result<ToolReply, Fault> {
        let ToolAnswers { inquiry: Inquiry { questions, thread }, answers, .. } = answers;
        if let Some(reply) = self.answer(questions, thread, answers).await? {
            return Ok(reply);
        }
        let forgotten = || Fault::new(Kind::Lost, "it no longer knows the call in which it asked");
        if !may_start_again {
            return Err(forgotten());
        }
        let is_same = |(this, that): (&Question, &Question)| (&this.prompt, &this.form) == (&that.prompt, &that.form);
        match self.start().await? {
            ToolReply::Asks(again)
                if again.questions.len() == questions.len() && again.questions.iter().zip(questions).all(is_same) =>
            {
                self.answer(&again.questions, &again.thread, answers).await?.ok_or_else(forgotten)
            }
            reply => Ok(reply),
        }
    }

    /// None if the server has forgotten the call.
    async fn answer(
        &self,
        questions: &[Question],
        thread: &Thread,
        answers: &[Option<Value>],
    ) -> Result<Option<ToolReply>, Fault> {
        let responses = questions.iter().zip(answers);
        let mut responses = responses.map(|(it, answer)| (it.key.clone(), questions::respond(it, answer.as_ref())));
        match thread {
            Thread::Open(id) => {
                let held = self.interrupted.0.lock().remove(id).filter(|(call, _)| call.connection.is_usable());
                let Some(((mut call, question), (_, response))) = held.zip(responses.next()) else { return Ok(None) };
                call.answer(question, response);
                self.follow(call).await.map(Some)
            }
            Thread::State(state) => {
                let mut params = self.params();
                (params.input_responses, params.request_state) = (Some(responses.collect()), state.clone());
                match self.follow(self.connection.call(params).await?).await {
                    // This is how a server says that its state has expired, or is another process's.
                    Err(Fault { kind: Kind::Invalid, .. }) if state.is_some() => Ok(None),
                    reply => reply.map(Some),
                }
            }
        }
    }

    fn params(&self) -> CallToolRequestParams {
        let mut params = CallToolRequestParams::new(self.tool.clone());
        params.arguments = Some(self.arguments.clone());
        params
    }

    async fn follow(&self, mut call: Call) -> Result<ToolReply, Fault> {
        let name = || format!("{}/{}", self.connection.name, self.tool);
        loop {
            let result = match call.hear().await? {
                Heard::Result(result) if result["resultType"] == "input_required" => result,
                Heard::Result(result) => return read_result(result).map(ToolReply::Used),
                Heard::Question(asked) => {
                    let questions = vec![questions::read(&name(), "", &asked.params)];
                    // A counter would start again with the next runtime. This many bits survive JSON.
                    let id = rand::random::<u64>() >> 11;
                    self.interrupted.0.lock().insert(id, (call, asked));
                    return Ok(ToolReply::Asks(Inquiry { questions, thread: Thread::Open(id) }));
                }
            };
            let state = result["requestState"].as_str().map(String::from);
            let question = |(key, request): (&String, &Value)| match request["method"] == "elicitation/create" {
                true => Ok(questions::read(&name(), key, &request["params"])),
                false => Err(Fault::new(Kind::Unclear, "it asks for a model or for roots, which plane does not offer")),
            };
            let requests = result["inputRequests"].as_object().into_iter().flatten();
            let questions: Vec<_> = requests.map(question).collect::<Result<_, _>>()?;
            match questions.len() {
                0 => tokio::time::sleep(PAUSE_BETWEEN_ROUNDS).await,
                1..=MOST_QUESTIONS_AT_ONCE => {
                    return Ok(ToolReply::Asks(Inquiry { questions, thread: Thread::State(state) }));
                }
                count => {
                    let problem = format!("it asks {count} questions at once, and may ask {MOST_QUESTIONS_AT_ONCE}");
                    return Err(Fault::new(Kind::Unclear, problem));
                }
            }
            let mut params = self.params();
            params.request_state = state;
            // The first round has been sent, whatever becomes of this one.
            call = self.connection.call(params).await.map_err(|fault| Fault { kind: Kind::Lost, ..fault })?;
        }
    }
}

fn read_result(result: Value) -> Result<ToolResult, Fault> {
    let malformed = || Fault::new(Kind::Unclear, "its reply is not the result of a tool");
    let Value::Object(mut result) = result else { return Err(malformed()) };
    let content = match result.remove("content") {
        Some(Value::Array(content)) => content,
        None if result.get("resultType").is_none_or(|kind| kind == "complete") => Vec::new(),
        _ => return Err(malformed()),
    };
    let texts = content.iter().filter(|part| part["type"] == "text").filter_map(|part| part["text"].as_str());
    Ok(ToolResult {
        text: Vec::from_iter(texts).join("\n"),
        structured: result.remove("structuredContent").filter(|structured| !structured.is_null()),
        is_error: result.get("isError").is_some_and(|is_error| is_error == true),
        content,
    })
}
