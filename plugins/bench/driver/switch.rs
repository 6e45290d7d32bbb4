//! `plane switch` on generated histories, beside `ccusage` if that is on the path.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::{
    rig::{Outcome, Rig},
    workloads::{Sample, Workload},
};

const CALLS_IN_SESSION: u64 = 100;

/// Makes text like source code, with now and then something to redact.
struct Writer(StdRng);

impl Writer {
    fn text(&mut self, words: usize) -> String {
        const WORDS: &str = "let order = the customer if (total > 10) { return \"paid\"; }\n fn parse(input: &str) \
            token key self.items.len() // checks that each line is valid\n for index in 0..42 error with value";
        let vocabulary = Vec::from_iter(WORDS.split(' '));
        let mut text =
            Vec::from_iter((0..words).map(|_| vocabulary[self.0.random_range(..vocabulary.len())])).join(" ");
        if self.0.random_ratio(1, 20) {
            text += &format!(" user{}@example.com sk-{:032x}", self.0.random::<u16>(), self.0.random::<u128>());
        }
        text
    }

    fn logged(&mut self, call: u64) -> Vec<Value> {
        let topic = ["billing", "travel", "legal", "medical", "sports"][call as usize % 5];
        let system = format!("Answer {topic} questions of customer {call}.");
        let tool = json!({ "id": "c", "function": { "name": format!("tool{}", call % 7), "arguments": "{\"id\":1}" } });
        vec![json!({
            "id": format!("chatcmpl-{call:024}"),
            "timestamp": 1_770_000_000 + call,
            "model": "gpt-4o",
            "request": { "messages": [{ "role": "system", "content": system }, { "role": "user", "content": self.text(500) }] },
            "response": { "choices": [{ "message": { "role": "assistant", "content": self.text(100), "tool_calls": [tool] } }] },
            "usage": { "prompt_tokens": 100, "completion_tokens": 10 },
        })]
    }

    fn claude_code(&mut self, call: u64) -> Vec<Value> {
        let (tool, output) = (format!("toolu_{call:024}"), self.text(600));
        let line = |number: u64, kind: &str, message: Value| {
            let [parent, own] = [0, 1].map(|next| format!("{:036}", 3 * call + number + next));
            json!({
                "parentUuid": parent, "isSidechain": false, "type": kind, "message": message, "uuid": own,
                "requestId": format!("req_{call}"), "timestamp": "2026-05-17T22:29:21.102Z", "cwd": "/src/shop",
                "sessionId": format!("session-{}", call / CALLS_IN_SESSION), "version": "2.1.0", "gitBranch": "main",
            })
        };
        let reply = |block| {
            let usage = json!({ "input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 10 });
            json!({ "model": "claude-sonnet-4-5", "id": format!("msg_{call:024}"), "role": "assistant", "content": [block], "usage": usage })
        };
        let block = json!({ "type": "tool_result", "tool_use_id": tool, "content": output });
        let mut result = line(2, "user", json!({ "role": "user", "content": [block] }));
        result["toolUseResult"] = json!({ "stdout": output });
        let command = json!({ "type": "tool_use", "id": tool, "name": "Bash", "input": { "command": self.text(10) } });
        vec![
            line(0, "assistant", reply(json!({ "type": "text", "text": self.text(60) }))),
            line(1, "assistant", reply(command)),
            result,
        ]
    }

    fn codex(&mut self, call: u64) -> Vec<Value> {
        // Codex writes milliseconds, and ccusage reads nothing else.
        let time = plane_graph::Time((1_770_000_000 + call) * 1_000_000).to_string().replace("000Z", "Z");
        let line = |kind, payload| json!({ "timestamp": time, "type": kind, "payload": payload });
        let usage =
            |calls| json!({ "input_tokens": 100 * calls, "output_tokens": 10 * calls, "total_tokens": 110 * calls });
        let info = json!({ "total_token_usage": usage(call % CALLS_IN_SESSION + 1), "last_token_usage": usage(1) });
        let arguments = json!({ "cmd": self.text(10) }).to_string();
        let lines = [
            line("session_meta", json!({ "id": format!("session-{call}"), "cwd": "/src/shop" })),
            line("turn_context", json!({ "turn_id": format!("{call:036}"), "model": "gpt-5" })),
            line(
                "response_item",
                json!({ "type": "function_call", "name": "shell", "call_id": call, "arguments": arguments }),
            ),
            line("event_msg", json!({ "type": "token_count", "info": info })),
            line("response_item", json!({ "type": "function_call_output", "call_id": call, "output": self.text(600) })),
        ];
        lines[if call.is_multiple_of(CALLS_IN_SESSION) { 0 } else { 2 }..].to_vec()
    }
}

/// Gives the megabytes written.
fn generate(directory: &Path, calls: u64, in_file: u64, lines: fn(&mut Writer, u64) -> Vec<Value>) -> Outcome<f64> {
    fs::create_dir_all(directory)?;
    let (mut writer, mut bytes) = (Writer(StdRng::seed_from_u64(1)), 0);
    for first in (0..calls).step_by(in_file as usize) {
        let mut file = BufWriter::new(File::create(directory.join(format!("rollout-{first}.jsonl")))?);
        for line in (first..calls.min(first + in_file)).flat_map(|call| lines(&mut writer, call)) {
            writeln!(file, "{line}")?;
        }
        let file = file.into_inner()?;
        file.sync_all()?;
        bytes += file.metadata()?.len();
    }
    Ok(bytes as f64 / 1e6)
}

/// Gives its seconds, its peak of memory in megabytes, and the JSON that it printed.
fn watch(command: &mut Command) -> Outcome<(f64, u64, Value)> {
    let (printed, began, mut peak) = (tempfile::NamedTempFile::new()?, Instant::now(), 0);
    let mut child = command.stdin(Stdio::null()).stdout(printed.reopen()?).spawn()?;
    while child.try_wait()?.is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        peak = line.and_then(|line| line.split_whitespace().next()?.parse().ok()).unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok((began.elapsed().as_secs_f64(), peak / 1024, serde_json::from_slice(&fs::read(printed)?)?))
}

fn expect(found: &Value, wanted: u64) -> Outcome {
    if *found == wanted { Ok(()) } else { Err(format!("a total is {found}, not {wanted}").into()) }
}

pub fn measure(rig: &Rig, workload: Workload, n: u64) -> Outcome<Sample> {
    let work = tempfile::TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?;
    let plane = |args: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_plane"));
        command.env("PLANE_HOME", rig.client.home().path()).env("PLANE_STORE", &rig.store).current_dir(&work);
        watch(command.args(["switch", "--json"]).args(args).stderr(Stdio::null()))
    };
    let (flag, place, in_file, lines): (_, _, _, fn(&mut Writer, u64) -> _) = match workload {
        Workload::SwitchDemo => {
            rig.plane(&["runtime", "stop"])?;
            let (seconds, _, ran) = plane(&["run", "--demo"])?;
            return expect(&ran["report"]["outcomes"]["errors"], 0).map(|()| Sample { seconds, notes: "cold".into() });
        }
        Workload::SwitchClaudeCode => ("--claude-code", "projects/shop", CALLS_IN_SESSION, Writer::claude_code),
        Workload::SwitchCodex => ("--codex", "sessions", CALLS_IN_SESSION, Writer::codex),
        _ => ("--jsonl", "logs", n, Writer::logged),
    };
    let megabytes = generate(&work.path().join(place), n, in_file, lines)?;
    let (seconds, peak, imported) = plane(&["import", flag, place])?;
    expect(&imported["input_tokens"], 100 * n)?;
    let mut notes = format!("{megabytes:.0} MB at {:.0} MB/s, in {peak} MB", megabytes / seconds);
    if workload == Workload::SwitchJsonl {
        for stage in ["map", "cases"] {
            let (seconds, _, printed) = plane(&[stage])?;
            printed["workflows"].get(0).ok_or("there are no workflows")?;
            notes += &format!("; `{stage}` {seconds:.2} s");
        }
    } else if Command::new("ccusage").arg("--version").output().is_ok() {
        let mut command = Command::new("ccusage");
        command.envs(["HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME"].map(|name| (name, work.path())));
        let agent = if workload == Workload::SwitchCodex { "codex" } else { "claude" };
        let (theirs, _, printed) = watch(command.args([agent, "daily", "--json", "--offline"]))?;
        expect(&printed["totals"]["outputTokens"], 10 * n)?;
        notes += &format!("; ccusage {theirs:.2} s, so {:.2} times its speed", theirs / seconds);
    }
    Ok(Sample { seconds, notes })
}
