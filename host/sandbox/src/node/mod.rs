//! The imports of `plane:node`.
//!
//! Invariant: each is one call at most, and the host checks its arguments.

pub mod dialogue;
mod services;
mod values;

use std::time::Duration;

use plane_graph::{
    Failure, Json, NodeId,
    call::{Call, Deadline, Load, Message, Note, Progress, Reply, Request, Wait, WhichRun},
};
pub use values::Outcome;
pub use values::wit;
use wasmtime::Result;

use crate::{
    io::Pollable,
    link::{Interface, Links},
    state::{State, unexpected},
};

pub const VERSION: &str = "0.1.0";

pub type Answer<T> = Result<(Result<T, wit::Failure>,)>;

/// Makes a call that can fail. `take` gives back a reply that it did not expect.
async fn answer<T>(state: &mut State, call: Call, take: fn(Reply) -> Result<T, Box<Reply>>) -> Answer<T> {
    match state.call(call).await? {
        Reply::Failed(failure) => Ok((Err(failure.into()),)),
        reply => Ok((Ok(take(reply).map_err(|other| unexpected(*other))?),)),
    }
}

/// The `take` for [`answer`] that expects one pattern.
macro_rules! take {
    ($pattern:pat => $value:expr) => {
        |reply| match reply {
            $pattern => Ok($value),
            other => Err(Box::new(other)),
        }
    };
}

fn after(millis: u64) -> Deadline {
    Deadline::After(Duration::from_millis(millis))
}

fn graph(mut api: Interface) -> Result<()> {
    api.recorded("spawn", async |state: &mut State, (step,): (wit::Step,)| {
        answer(state, Call::Spawn(step.into()), take!(Reply::Node(node) => node.0)).await
    })?;
    api.recorded("join", async |state: &mut State, (nodes, need): (Vec<u32>, u32)| {
        let call = Call::Wait(Wait::Join { nodes: nodes.into_iter().map(NodeId).collect(), need }, None);
        let take = take!(Reply::Joined(all) => all.into_iter().map(wit::Ended::from).collect::<Vec<_>>());
        answer(state, call, take).await
    })?;
    api.recorded("next-ended", async |state: &mut State, (): ()| {
        answer(state, Call::Wait(Wait::NextEnded, None), take!(Reply::Ended(node) => node.map(|node| node.0))).await
    })?;
    api.recorded("load", async |state: &mut State, (plugin,): (wit::Loadable,)| {
        let load = match plugin {
            wit::Loadable::Installed(name) => Load::Installed(name),
            wit::Loadable::Bytes(wasm) => Load::Bytes(wasm.into()),
        };
        answer(state, Call::Load(load), take!(Reply::Loaded(name) => name)).await
    })?;
    api.recorded("cancel", async |state: &mut State, (node,): (u32,)| {
        answer(state, Call::Request(Request::Cancel(NodeId(node))), take!(Reply::Done => ())).await
    })
}

fn schemas(mut api: Interface) -> Result<()> {
    api.recorded("of-node", async |state: &mut State, (node_type,): (String,)| {
        answer(state, Call::Request(Request::Describe(node_type)), take!(Reply::Json(node) => node.0)).await
    })?;
    api.recorded("check", async |state: &mut State, (schema, value): (String, String)| {
        let request = Request::Check { schema: Json(schema), value: Json(value) };
        answer(state, Call::Request(request), take!(Reply::Done => ())).await
    })
}

fn wait(mut api: Interface) -> Result<()> {
    api.recorded("sleep", async |state: &mut State, (millis,): (u64,)| {
        answer(state, Call::Wait(Wait::Sleep, Some(after(millis))), take!(Reply::Done => ())).await
    })?;
    api.recorded("receive", async |state: &mut State, (timeout,): (Option<u64>,)| {
        let call = Call::Wait(Wait::Receive, timeout.map(after));
        answer(state, call, take!(Reply::Message(message) => message.map(wit::Message::from))).await
    })?;
    api.recorded("reply", async |state: &mut State, (message, body): (u64, String)| {
        let request = Request::Respond { message, body: Json(body) };
        answer(state, Call::Request(request), take!(Reply::Done => ())).await
    })?;
    api.recorded(
        "ask",
        async |state: &mut State, (prompt, form, timeout_ms): (String, Option<String>, Option<u64>)| {
            let request = Request::Ask { prompt, form: form.map(Json), timeout_ms };
            answer(state, Call::Request(request), take!(Reply::Json(answer) => answer.0)).await
        },
    )?;
    api.recorded("approve", async |state: &mut State, (action, params, timeout_ms): (String, String, Option<u64>)| {
        let request = Request::Approve { action, params: Json(params), timeout_ms };
        answer(state, Call::Request(request), take!(Reply::Approved(person) => person)).await
    })
}

fn runs(mut api: Interface) -> Result<()> {
    api.recorded("current", async |state: &mut State, (): ()| {
        match state.call(Call::RunId(WhichRun::Current)).await? {
            Reply::Run(Some(run)) => Ok((run.to_string(),)),
            other => Err(unexpected(other)),
        }
    })?;
    api.recorded("parent", async |state: &mut State, (): ()| {
        match state.call(Call::RunId(WhichRun::Parent)).await? {
            Reply::Run(run) => Ok((run.map(|run| run.to_string()),)),
            other => Err(unexpected(other)),
        }
    })?;
    api.recorded("of-child", async |state: &mut State, (node,): (u32,)| {
        let call = Call::RunId(WhichRun::OfChild(NodeId(node)));
        answer(state, call, take!(Reply::Run(Some(run)) => run.to_string())).await
    })?;
    api.recorded("notify", async |state: &mut State, (run, name, body): (String, String, String)| {
        let request = Request::Notify { run, message: Message { name, body: Json(body) } };
        answer(state, Call::Request(request), take!(Reply::Done => ())).await
    })
}

fn report(mut api: Interface) -> Result<()> {
    api.recorded("log", async |state: &mut State, (level, text): (wit::Level, String)| {
        state.call(Note::Log(level.into(), text)).await.map(drop)
    })?;
    api.recorded("progress", async |state: &mut State, (done, total, text): (u64, Option<u64>, String)| {
        state.call(Call::Progress(Progress { done, total, text })).await.map(drop)
    })?;
    api.recorded("ui", async |state: &mut State, (message,): (String,)| {
        state.call(Note::Ui(Json(message))).await.map(drop)
    })?;
    api.derived("abort", |_, (failure,): (wit::Failure,)| -> Result<()> { Err(Failure::from(failure).into()) })
}

fn pollables(mut api: Interface) -> Result<()> {
    api.derived("child-ended", |state, ()| Ok((state.table.push(Pollable::ChildEnded)?,)))?;
    api.derived("message-arrived", |state, ()| Ok((state.table.push(Pollable::MessageArrived)?,)))
}

fn source(mut api: Interface) -> Result<()> {
    api.derived("paths", |state, ()| Ok((Vec::from_iter(state.source.0.keys().cloned()),)))?;
    api.derived("read", |state, (path,): (String,)| Ok((state.source.0.get(&path).map(|content| content.to_vec()),)))
}

pub fn link(links: &mut Links) -> Result<()> {
    graph(interface(links, "graph")?)?;
    schemas(interface(links, "schemas")?)?;
    wait(interface(links, "wait")?)?;
    runs(interface(links, "runs")?)?;
    report(interface(links, "report")?)?;
    source(interface(links, "source")?)?;
    pollables(interface(links, "pollables")?)?;
    services::link(links)
}

fn interface<'a>(links: &'a mut Links, name: &str) -> Result<Interface<'a>> {
    links.interface(format!("plane:node/{name}@{VERSION}"))
}
