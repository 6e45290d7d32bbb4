//! Uses of tools and messages to agents that take more than one effect.
//!
//! Invariant: each step is an ordinary recorded call, and the guest sees only the last reply. So a
//! server's question is answered, replayed and forked like one that the node had asked itself.

use plane_graph::{
    FailureKind,
    agent::{AgentCall, AgentMessage, AgentReply, AgentTask},
    call::{Call, Reply, Request},
    effect::{Effect, EffectReply},
    tool::{Thread, ToolAnswers, ToolCall, ToolReply},
};
use serde_json::Value;
use wasmtime::Result;

use crate::state::State;

/// A node that leaves more than these waiting for its answers can no longer cancel the oldest.
const MOST_OPEN_TASKS: usize = 1000;

pub async fn perform(state: &mut State, effect: Effect) -> Result<Reply> {
    match effect {
        Effect::Tool(ToolCall::Use { tool, arguments }) => use_tool(state, tool, arguments).await,
        Effect::Agent(AgentCall::Send(message)) => send(state, message).await,
        single => state.call(single).await,
    }
}

async fn use_tool(state: &mut State, tool: String, arguments: Value) -> Result<Reply> {
    let mut call = ToolCall::Use { tool: tool.clone(), arguments: arguments.clone() };
    loop {
        let inquiry = match state.call(Effect::Tool(call)).await? {
            Reply::Effect(EffectReply::Tool(ToolReply::Asks(inquiry))) => inquiry,
            last => return Ok(last),
        };
        let mut answers = Vec::new();
        for question in &inquiry.questions {
            let (prompt, form) = (question.prompt.clone(), Some(question.form.clone().into()));
            match state.call(Call::Request(Request::Ask { prompt, form, timeout_ms: None })).await? {
                Reply::Json(answer) => answers.push(Some(answer.parse()?)),
                Reply::Failed(failure) if failure.kind == FailureKind::Rejected => answers.push(None),
                failed => {
                    if let Thread::Open(id) = inquiry.thread {
                        state.call(Effect::Tool(ToolCall::Withdraw(id))).await?;
                    }
                    return Ok(failed);
                }
            }
        }
        call = ToolCall::Answer(Box::new(ToolAnswers {
            tool: tool.clone(),
            arguments: arguments.clone(),
            inquiry,
            answers,
        }));
    }
}

async fn send(state: &mut State, message: Box<AgentMessage>) -> Result<Reply> {
    let (url, answered) = (message.url.clone(), message.task.clone());
    let mut reply = state.call(Effect::Agent(AgentCall::Send(message))).await?;
    if let Reply::Effect(EffectReply::Agent(_)) = reply {
        state.agent_tasks.retain(|task| (&task.url, Some(&task.id)) != (&url, answered.as_ref()));
    }
    if let Reply::Effect(EffectReply::Agent(AgentReply::Working(task))) = reply {
        state.agent_tasks.push_back((*task).clone());
        reply = state.call(Effect::Agent(AgentCall::Await(task))).await?;
        state.agent_tasks.pop_back();
    }
    if let Reply::Effect(EffectReply::Agent(AgentReply::Answer(answer))) = &reply
        && let Some(id) = answer.task.clone().filter(|_| answer.asks)
    {
        state.agent_tasks.push_back(AgentTask { url, id, outdated: None });
        state.agent_tasks.drain(..state.agent_tasks.len().saturating_sub(MOST_OPEN_TASKS));
    }
    Ok(reply)
}

/// Passes on a node's cancellation, which `reply` may be, to the agents that work for it or wait for it.
pub async fn pass_on_cancellation(state: &mut State, reply: &Reply) -> Result<()> {
    if matches!(reply, Reply::Failed(failure) if failure.kind == FailureKind::Cancelled) {
        while let Some(task) = state.agent_tasks.pop_back() {
            state.call_unflushed(Effect::Agent(AgentCall::Cancel(Box::new(task))).into()).await?;
        }
    }
    Ok(())
}
