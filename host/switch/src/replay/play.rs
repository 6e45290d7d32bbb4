//! Plays one case: asks the target, and answers its tool calls from the fixtures.
//!
//! Invariant: no tool is run. The only effect here is the model's call.

use plane_graph::{
    Failure, Json, Time,
    call::{Call, Reply},
    effect::{Effect, EffectReply},
    model::{Chat, Message, ModelCall, ModelReply, Role, ToolChoice, ToolProposal},
    seam::Exit,
    step,
};
use serde_json::{Value, json};

use super::{
    Attempt, Cause, Plan, Trouble, mock,
    plugin::{Node, Playing, failure_of},
};
use crate::cases::{
    Case, Step, answer,
    checks::{Check, Judge, Verdict},
};

pub async fn play(node: &Node, playing: &Playing) -> Result<Attempt, Exit> {
    let Playing { setup, case, round, .. } = playing;
    let mut attempt = Attempt { case: case.id.clone(), round: *round, digest: case.digest(), ..Attempt::default() };
    let (mut chat, mut used) = (first_request(case, setup.target.title()), vec![false; case.fixtures.len()]);
    loop {
        let asked = match setup.target.is_mock() {
            true => {
                let step = mock::step(&setup.target.model, case, &chat, attempt.steps.len());
                Ok((Message { role: Role::Assistant, text: step.text.clone(), ..Message::default() }, step))
            }
            false => ask(node, &chat).await?,
        };
        let (reply, step) = match asked {
            Ok(asked) => asked,
            Err(failure) => {
                let written =
                    failure.data.as_ref().and_then(|data| Some(data.parse().ok()?["text"].as_str()?.to_owned()));
                attempt.steps.extend(written.map(|text| Step { text, ..Step::default() }));
                return Ok(Attempt { trouble: Some(trouble(failure)), ..attempt });
            }
        };
        chat.messages.push(reply);
        chat.messages.extend(step.tool_calls.iter().map(|call| fixture_for(call, case, &mut used, &mut attempt)));
        // A tool that is forced at every step would leave no way to answer.
        chat.tool_choice = ToolChoice::Auto;
        attempt.steps.push(step);
        if !setup.chain || answer(&attempt.steps).is_some() {
            break;
        }
        if attempt.steps.len() >= setup.max_steps as usize {
            let message = format!("it was still calling tools after {} steps", setup.max_steps);
            return Ok(Attempt { trouble: Some(Trouble { cause: Cause::Steps, message }), ..attempt });
        }
    }
    for judge in case.checks.iter().filter_map(Check::judge) {
        let verdict = consult(node, playing, judge, &attempt.steps).await?;
        attempt
            .verdicts
            .push(verdict.unwrap_or_else(|failure| Verdict::Undecided(format!("the judge failed: {failure}"))));
    }
    Ok(attempt)
}

fn first_request(case: &Case, model: String) -> Chat {
    let request = case.request.clone();
    let system = Some(Message { role: Role::System, text: request.system, ..Message::default() });
    let messages = request.messages.into_iter().map(|message| {
        let crate::record::Message { role, text, tool_calls, tool_call_id, is_error, .. } = message;
        Message { role, text, tool_calls, tool_call_id, is_error, ..Message::default() }
    });
    Chat {
        model,
        messages: system.filter(|system| !system.text.is_empty()).into_iter().chain(messages).collect(),
        tools: request.tools,
        tool_choice: request.tool_choice,
        schema: request.schema,
        max_tokens: request.max_tokens,
        temperature: request.temperature,
        stop: request.stop,
    }
}

async fn clock(node: &Node) -> Result<Time, Exit> {
    match node.call(Call::Clock).await? {
        Reply::Time(time) => Ok(time),
        other => Err(Exit::Failed(failure_of(other))),
    }
}

async fn ask(node: &Node, chat: &Chat) -> Result<Result<(Message, Step), Failure>, Exit> {
    let began = clock(node).await?;
    let completion = match node.call(Effect::Model(ModelCall::Chat(chat.clone().into()))).await? {
        Reply::Effect(EffectReply::Model(ModelReply::Chat(completion))) => completion,
        other => return Ok(Err(failure_of(other))),
    };
    let step = Step {
        text: completion.message.text.clone(),
        tool_calls: completion.message.tool_calls.clone(),
        usage: completion.usage.map(Into::into).unwrap_or_default(),
        latency_ms: Some(clock(node).await?.since(began).as_millis() as u64),
        cost: None,
    };
    Ok(Ok((completion.message, step)))
}

/// Providers share no codes for these, so their words must tell.
fn trouble(Failure { message, .. }: Failure) -> Trouble {
    const SIGNS: [(Cause, &[&str]); 4] = [
        (
            Cause::Context,
            &[
                "context length",
                "context size",
                "context window",
                "context_length",
                "prompt is too long",
                "input is too long",
            ],
        ),
        (Cause::Length, &["its reply was cut off at"]),
        (Cause::Schema, &["does not fit", "answer is not json"]),
        (Cause::Declined, &["refused to answer"]),
    ];
    let words = message.to_lowercase();
    let found = SIGNS.iter().find(|(_, signs)| signs.iter().any(|sign| words.contains(sign)));
    // A budget of the run's own also cuts a reply off.
    let found = found.filter(|_| !words.contains("limits left"));
    Trouble { cause: found.map_or(Cause::Request, |(cause, _)| *cause), message }
}

/// The fixture with the same arguments, or else another of the same tool, or else a placeholder.
fn fixture_for(call: &ToolProposal, case: &Case, used: &mut [bool], attempt: &mut Attempt) -> Message {
    let fixtures = case.fixtures.iter().enumerate().filter(|(_, fixture)| fixture.tool == call.name);
    let found = fixtures.min_by_key(|(index, fixture)| (fixture.arguments != call.arguments, used[*index]));
    let (text, is_error) = match found {
        Some((index, fixture)) => {
            used[index] = true;
            if !fixture.arguments.is_null() && fixture.arguments != call.arguments {
                attempt.loose_fixtures.insert(call.name.clone());
            }
            (fixture.result.as_str().map_or_else(|| fixture.result.to_string(), String::from), fixture.is_error)
        }
        None => {
            attempt.without_fixture.insert(call.name.clone());
            (format!("[placeholder] No result of `{}` was recorded, and the tool was not run.", call.name), true)
        }
    };
    Message { role: Role::Tool, text, is_error, tool_call_id: Some(call.id.clone()), ..Message::default() }
}

async fn consult(
    node: &Node,
    playing: &Playing,
    judge: &Judge,
    steps: &[Step],
) -> Result<Result<Verdict, Failure>, Exit> {
    let case = &playing.case;
    let side = |steps: &[Step]| json!({ "answer": answer(steps), "tool_calls": Vec::from_iter(crate::cases::tool_calls(steps)) });
    let input = json!({ "request": case.request, "baseline": side(&case.baseline.steps), "target": side(steps), "criteria": judge.criteria });
    let node_type = playing.judges.get(&Plan::judge_name(judge)).cloned().unwrap_or_default();
    let mut step = step::Step::new(node_type, input.into());
    step.body.grants = Some(Vec::new());
    let said = match node.spawn(step).await? {
        Ok(child) => node.join(child).await?,
        Err(failure) => Err(failure),
    };
    Ok(said.and_then(|said| verdict(&said)))
}

fn verdict(said: &Json) -> Result<Verdict, Failure> {
    let said: Value = said.parse()?;
    match said.as_bool().or(said["pass"].as_bool()) {
        Some(true) => Ok(Verdict::Passed),
        Some(false) => Ok(Verdict::Failed(said["reason"].as_str().unwrap_or("the judge said no").into())),
        None => Err(Failure::error("its result is neither `true`, `false` nor an object with `pass`")),
    }
}
