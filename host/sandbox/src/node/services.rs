//! The imports that reach models, tools, agents, programs and mail. They take and give JSON.

use plane_graph::{
    Failure,
    agent::{AgentCall, AgentReply},
    call::{Call, Reply, Request},
    effect::{Effect, EffectReply},
    limits::Limit,
    model::{ModelCall, ModelReply},
    tool::{ToolCall, ToolReply},
};
use serde::de::DeserializeOwned;
use serde_json::to_string;
use wasmtime::Result;

use super::{Answer, interface};
use crate::{
    link::Links,
    state::{State, unexpected},
};

/// Makes the effect that `request` describes, and gives its reply as JSON.
async fn perform<T: DeserializeOwned>(
    state: &mut State,
    request: String,
    effect: impl FnOnce(T) -> Effect,
) -> Answer<String> {
    let read = state.job.limits.check(Limit::Value, request.len() as u64).and_then(|()| {
        serde_json::from_str(&request).map_err(|error| Failure::invalid(format!("the request is malformed: {error}")))
    });
    drop(request);
    match read.map(effect) {
        Ok(effect) => reply_to(state, effect).await,
        Err(failure) => Ok((Err(failure.into()),)),
    }
}

async fn reply_to(state: &mut State, effect: Effect) -> Answer<String> {
    let json = match super::dialogue::perform(state, effect).await? {
        Reply::Failed(failure) | Reply::Effect(EffectReply::Failed(failure)) => return Ok((Err(failure.into()),)),
        Reply::Effect(EffectReply::Model(ModelReply::Chat(completion))) => to_string(&completion),
        Reply::Effect(EffectReply::Model(ModelReply::Embed(embeddings))) => to_string(&embeddings),
        Reply::Effect(EffectReply::Tool(ToolReply::Listed(tools))) => to_string(&tools),
        Reply::Effect(EffectReply::Tool(ToolReply::Used(result))) => to_string(&result),
        Reply::Effect(EffectReply::Agent(AgentReply::Card(card))) => to_string(&card),
        Reply::Effect(EffectReply::Agent(AgentReply::Answer(answer))) => to_string(&answer),
        Reply::Effect(EffectReply::Program(finished)) => to_string(&finished),
        Reply::Effect(EffectReply::Mailed(receipt)) => to_string(&receipt),
        other => return Err(unexpected(other)),
    };
    Ok((Ok(json?),))
}

pub fn link(links: &mut Links) -> Result<()> {
    let mut api = interface(links, "model")?;
    api.recorded("granted", async |state: &mut State, (): ()| {
        match state.call(Call::Request(Request::Models)).await? {
            Reply::Json(names) => Ok((Ok(names.0),)),
            Reply::Failed(failure) => Ok((Err(super::wit::Failure::from(failure)),)),
            other => Err(unexpected(other)),
        }
    })?;
    api.recorded("chat", async |state: &mut State, (request,): (String,)| {
        perform(state, request, |chat| Effect::Model(ModelCall::Chat(chat))).await
    })?;
    api.recorded("embed", async |state: &mut State, (request,): (String,)| {
        perform(state, request, |embed| Effect::Model(ModelCall::Embed(embed))).await
    })?;

    let mut api = interface(links, "tools")?;
    api.recorded("granted", async |state: &mut State, (server,): (Option<String>,)| {
        reply_to(state, Effect::Tool(ToolCall::List { server })).await
    })?;
    api.recorded("call", async |state: &mut State, (tool, arguments): (String, String)| {
        perform(state, arguments, |arguments| Effect::Tool(ToolCall::Use { tool, arguments })).await
    })?;

    let mut api = interface(links, "agents")?;
    api.recorded("card", async |state: &mut State, (url,): (String,)| {
        reply_to(state, Effect::Agent(AgentCall::Card { url })).await
    })?;
    api.recorded("send", async |state: &mut State, (message,): (String,)| {
        perform(state, message, |message| Effect::Agent(AgentCall::Send(message))).await
    })?;

    interface(links, "exec")?.recorded("run", async |state: &mut State, (request,): (String,)| {
        perform(state, request, Effect::Program).await
    })?;
    interface(links, "mail")?
        .recorded("send", async |state: &mut State, (mail,): (String,)| perform(state, mail, Effect::Mail).await)
}
