//! Models, tools, agents, programs and mail.

use plane::{
    Result, Value, agents, exec, json, mail,
    model::{self, Message, Tool},
    tools,
};

#[plane::node]
fn prompt(text: String) -> Result<String> {
    model::prompt(text)
}

#[plane::node]
fn brief(text: String) -> Result<String> {
    model::chat([Message::user(text)]).max_tokens(2).text()
}

#[plane::node]
fn has_model() -> Result<bool> {
    model::is_granted("default")
}

#[plane::data]
enum Mood {
    Glad,
    Sad,
}

#[plane::data]
struct Verdict {
    mood: Mood,
    #[plane(min = 1, max = 5)]
    stars: u8,
}

#[plane::node]
fn classify(text: String) -> Result<Verdict> {
    model::extract(text)
}

/// Adds two numbers.
#[plane::data]
struct Add {
    a: i64,
    b: i64,
}

/// Shows the model `other` an image, and answers its calls of `add` until it makes none.
#[plane::node]
fn converse(text: String) -> Result<Value> {
    let mut history = vec![Message::user(text).with_image("image/png", [0x89, b'P', b'N', b'G'])];
    loop {
        let chat = model::chat(&history).model("other").system("Be brief.").tools([Tool::of::<Add>("add")]);
        let reply = chat.max_tokens(50).temperature(0.5).send()?;
        if reply.message.tool_calls.is_empty() {
            let tokens = reply.usage.map(|usage| usage.output_tokens);
            return Ok(json!({ "text": reply.message.text, "stop": reply.stop, "tokens": tokens }));
        }
        history.push(reply.message.clone());
        history.extend(reply.message.tool_calls.iter().map(|call| match call.parse() {
            Ok(Add { a, b }) => call.result((a + b).to_string()),
            Err(_) => call.error("not numbers"),
        }));
    }
}

#[plane::node]
fn embed(texts: Vec<String>) -> Result<Vec<Vec<f32>>> {
    Ok(model::embed("other", texts)?.vectors)
}

#[plane::node]
fn list_tools() -> Result<Vec<String>> {
    Ok(tools::list()?.into_iter().map(|tool| tool.name).collect())
}

#[plane::node]
fn use_tool(tool: String, arguments: Value) -> Result<Value> {
    let output = tools::call(&tool, arguments)?;
    Ok(json!({ "text": output.text, "structured": output.structured }))
}

/// Gives the agent's name and all that it says. Each of its questions is answered with `reply`.
#[plane::node]
fn consult(url: String, text: String, reply: String) -> Result<Vec<Value>> {
    let (mut said, mut answer) = (vec![agents::card(&url)?["name"].take()], agents::send(&url, text)?);
    while answer.asks {
        said.push(answer.text.clone().into());
        answer = agents::message(&url, &reply).after(&answer).send()?;
    }
    said.push(answer.text.into());
    Ok(said)
}

/// Runs `cat FILE -` on bytes that are not UTF-8.
#[plane::node]
fn concatenate(path: String) -> Result<Vec<u8>> {
    Ok(exec::program("cat").reads(path).arg("-").stdin([0xff, 0]).run()?.stdout)
}

#[plane::node]
fn send_mail(to: String) -> Result<String> {
    mail::send([to], "Hello", "Grüße")
}
