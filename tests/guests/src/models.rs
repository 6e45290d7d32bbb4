//! Nodes that call models.

use plane::{
    Result, Value, json,
    model::{self, Completion, Embeddings, Message, Tool},
    step,
};

#[plane::node]
fn model_say(text: String, #[plane(default = "default")] model: String) -> Result<String> {
    model::chat([Message::user(text)]).model(model).text()
}

/// Each of `tools` is a name, and takes a city.
#[plane::node]
fn model_chat(
    messages: Vec<Message>,
    #[plane(default = "default")] model: String,
    #[plane(default)] tools: Vec<String>,
    schema: Option<Value>,
    most: Option<u32>,
) -> Result<Completion> {
    let parameters = json!({ "type": "object", "properties": { "city": { "type": "string" } } });
    let tool = |name| Tool { name, description: "Looks it up.".into(), parameters: parameters.clone() };
    let mut chat = model::chat(messages).model(model).tools(tools.into_iter().map(tool));
    if let Some(schema) = schema {
        chat = chat.schema(schema);
    }
    if let Some(most) = most {
        chat = chat.max_tokens(most);
    }
    chat.send()
}

#[plane::node]
fn model_embed(texts: Vec<String>, #[plane(default = "default")] model: String) -> Result<Embeddings> {
    model::embed(&model, texts)
}

/// Gives the answer or the failure's message, backwards, which no scrubbing of results could undo.
#[plane::node]
fn model_backwards(text: String) -> Result<String> {
    Ok(model::prompt(text).unwrap_or_else(|failure| format!("{failure:?}")).chars().rev().collect())
}

/// Asks in `n` children at once, and gives how many got an answer.
#[plane::node]
fn model_fan_out(n: usize) -> Result<usize> {
    let ask = |index| step(model_say, (format!("item {index}"), "default")).spawn();
    let children = (0..n).map(ask).collect::<Result<Vec<_>>>()?;
    Ok(children.into_iter().filter_map(|child| child.wait().ok()).count())
}

/// Runs a fan-out under a limit of its own, and then asks once more itself.
#[plane::node]
fn model_limited(n: usize, tokens: u64) -> Result<(usize, String)> {
    Ok((step(model_fan_out, n).limit("tokens", tokens).call()?, model::prompt("and one more")?))
}

/// Asks in `n` child runs at once, and gives how many got an answer.
#[plane::node]
fn model_child_runs(n: usize) -> Result<usize> {
    let ask = |_| step(model_say, ("hello", "default")).own_run().spawn();
    Ok((0..n).map(ask).collect::<Result<Vec<_>>>()?.into_iter().filter_map(|child| child.wait().ok()).count())
}

/// Asks, starts a child, and asks again, so that a retry inherits the first answer.
#[plane::node]
fn model_twice() -> Result<(String, String)> {
    let first = model::prompt("first")?;
    Ok((first, plane::call(model_say, ("second", "default"))?))
}

/// Sends its whole history at each turn, and gives the history's length in bytes.
#[plane::node]
fn model_converse(turns: usize) -> Result<usize> {
    let mut history = Vec::new();
    for turn in 0..turns {
        history.push(Message::user(format!("question {turn}")));
        history.push(model::chat(history.clone()).send()?.message);
    }
    Ok(history.iter().map(|message| message.text.len()).sum())
}

/// For `plane switch`. It passes the answer that `criteria` names, after reading the file that they name.
#[plane::node]
fn judge(request: Value, baseline: Value, target: Value, criteria: Value) -> Result<Value> {
    criteria["read"].as_str().map(std::fs::read).transpose()?;
    let reason = format!("{} was once answered with {}", request["messages"][0]["text"], baseline["answer"]);
    Ok(json!({ "pass": target["answer"] == criteria["answer"], "reason": reason }))
}
