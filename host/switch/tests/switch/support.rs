use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use plane_graph::Failure;
use plane_switch::{
    Edits, State, cases,
    import::{Format, Sources, import},
    map,
};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use tempfile::TempDir;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Config::default() }
}

pub fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

/// A directory for sources, and a state beside it.
pub struct Rig {
    pub root: TempDir,
    pub state: State,
}

impl Rig {
    pub fn new() -> Self {
        let root = TempDir::new().unwrap();
        Self { state: State::create(&root.path().join("state")).unwrap(), root }
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.path().join("in").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn try_import(&self, format: Format, path: &Path) -> Result<Value, Failure> {
        let sources = Sources { paths: vec![(format, path.into())], agents: None };
        import(&self.state, &sources, std::iter::empty()).map(|outcome| json!(outcome))
    }

    #[track_caller]
    pub fn import(&self, format: Format, path: &Path) -> Value {
        self.try_import(format, path).unwrap()
    }

    pub fn import_lines(&self, format: Format, records: &[Value]) -> Value {
        self.import(format, &self.write("records.jsonl", lines(records)))
    }

    /// Goes on to the cases, and gives them.
    pub fn cases(&self) -> Vec<Value> {
        map::map(&self.state, Edits::Keep).unwrap();
        cases::cases(&self.state, 12, Edits::Keep).unwrap();
        self.read("cases.json")["cases"].as_array().unwrap().clone()
    }

    pub fn read(&self, name: &str) -> Value {
        self.state.read(name).unwrap().unwrap()
    }

    pub fn edit(&self, name: &str, change: impl FnOnce(&mut Value)) {
        let mut file = self.read(name);
        change(&mut file);
        fs::write(self.state.path(name), format!("{file:#}")).unwrap();
    }

    pub fn snapshot(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let files = walkdir::WalkDir::new(self.state.directory()).into_iter().flatten();
        files.filter_map(|file| Some((file.path().into(), fs::read(file.path()).ok()?))).collect()
    }
}

/// Model calls, tool calls, input tokens and output tokens.
pub fn totals(outcome: &Value) -> Value {
    json!(["model_calls", "tool_calls", "input_tokens", "output_tokens"].map(|name| &outcome[name]))
}

pub fn skipped(outcome: &Value) -> Vec<String> {
    let each = outcome["skipped"].as_array().unwrap().iter();
    each.map(|skipped| format!("{} × {}", skipped["count"], skipped["what"].as_str().unwrap())).collect()
}

/// One logged call.
pub fn call(number: usize, system: &str, asked: &str, reply: Value) -> Value {
    json!({
        "id": number,
        "timestamp": 1_770_000_000 + number,
        "model": "m",
        "messages": [{ "role": "system", "content": system }, { "role": "user", "content": asked }],
        "response": reply,
        "usage": { "prompt_tokens": 10, "completion_tokens": 2 },
    })
}
