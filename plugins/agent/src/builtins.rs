//! The tools that come with the agent, and the nodes that stand for MCP tools and remote agents.
//!
//! Invariant: none of them checks a path, a host or a program. The host does, against the run's grants.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
};

use plane::{Context, Result, Value, agents, exec, http, json, tools};

use crate::history::LONGEST_RESULT;

pub const NAMES: [&str; 6] = ["read_file", "list_files", "write_file", "fetch", "post", "run_program"];

/// It leaves room for the line that tells of the next.
const PAGE: u64 = LONGEST_RESULT as u64 - 100;

/// As much of a text as a model is shown. `source` has been read up to `offset`.
fn page(source: impl Read, offset: u64) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(PAGE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 <= PAGE {
        return Ok(String::from_utf8_lossy(&bytes).into());
    }
    let starts_character = |&at: &usize| bytes[at] & 0xc0 != 0x80;
    let end = (PAGE as usize - 3..=PAGE as usize).rfind(starts_character).unwrap_or(PAGE as usize);
    Ok(format!("{}\n[more follows at offset {}]", String::from_utf8_lossy(&bytes[..end]), offset + end as u64))
}

/// Reads a text file.
#[plane::node]
fn read_file(
    path: String,
    /// The byte to start at.
    #[plane(default)]
    offset: u64,
) -> Result<String> {
    let mut file = File::open(&path).context(&path)?;
    file.seek(SeekFrom::Start(offset))?;
    page(file, offset)
}

/// Lists a directory. The names of directories end in `/`.
#[plane::node]
fn list_files(path: String) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(&path).context(&path)? {
        let entry = entry?;
        names.push(format!("{}{}", entry.file_name().display(), if entry.file_type()?.is_dir() { "/" } else { "" }));
    }
    names.sort();
    Ok(names)
}

/// Writes a text file, in place of any that is there.
#[plane::node]
fn write_file(path: String, text: String) -> Result<String> {
    fs::write(&path, &text).context(&path)?;
    Ok(format!("wrote {} bytes", text.len()))
}

/// Gets the text at a URL.
#[plane::node]
fn fetch(
    url: String,
    /// The byte to start at.
    #[plane(default)]
    offset: u64,
) -> Result<String> {
    let mut response = http::get(url).send()?;
    io::copy(&mut response.by_ref().take(offset), &mut io::sink())?;
    page(response, offset)
}

/// Sends an HTTP POST, and gives the start of the reply.
#[plane::node]
fn post(url: String, body: String, #[plane(default = "application/json")] content_type: String) -> Result<String> {
    let mut reply = Vec::new();
    http::post(url).header("content-type", content_type).body(body).send()?.take(PAGE).read_to_end(&mut reply)?;
    Ok(String::from_utf8_lossy(&reply).into())
}

/// Runs a program. There is no shell, so each argument is given as it is.
#[plane::node]
fn run_program(
    program: String,
    #[plane(default)] args: Vec<String>,
    /// The directory to start in.
    cwd: Option<String>,
    #[plane(default)] stdin: String,
) -> Result<Value> {
    let program = cwd.into_iter().fold(exec::program(program), exec::Program::cwd);
    let exec::Finished { status, stdout, stderr, .. } = program.args(args).stdin(stdin).any_status().run()?;
    Ok(
        json!({ "status": status, "stderr": String::from_utf8_lossy(&stderr), "stdout": String::from_utf8_lossy(&stdout) }),
    )
}

/// Calls a tool of an MCP server.
#[plane::node]
fn use_tool(tool: String, arguments: Value) -> Result<Value> {
    let tools::Output { text, structured, .. } = tools::call(&tool, arguments)?;
    Ok(structured.filter(|_| text.is_empty()).unwrap_or(text.into()))
}

#[plane::data]
pub struct Consultation {
    /// What it is to do, or the answer to its question.
    text: String,
    /// To answer a question: the `task` that came with it.
    task: Option<String>,
    /// To go on with a conversation: the `context` of its last answer.
    context: Option<String>,
}

/// Sends a message to an A2A agent, and waits until it answers or asks.
#[plane::node]
fn consult(url: String, message: Consultation) -> Result<Value> {
    let answer = agents::message(&url, message.text).within(message.task, message.context).send()?;
    let agents::Answer { asks, text, data, task, context, .. } = answer;
    Ok(json!({ "asks": asks, "task": task.filter(|_| asks), "context": context, "text": text, "data": data }))
}
