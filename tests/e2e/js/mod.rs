//! What is particular to JavaScript and TypeScript. The nodes are in `tests/js`.
//!
//! All but two plugins run on the one interpreter, since a snapshot takes half a minute to make.

mod examples;
mod library;
mod projects;
mod promises;
mod requests;

use std::sync::{LazyLock, Once};

use serde_json::Value;

use crate::support::{TestHome, finish, repository};

fn in_repository(directory: &str) -> String {
    repository().join(directory).to_str().unwrap().into()
}

/// `plane ARGS`, without the deadline of other commands. Gives its stdout and stderr.
fn patiently(home: &TestHome, args: &[&str]) -> [String; 2] {
    let output = finish(&mut home.command(args)).ok();
    [output.stdout.trim().into(), output.stderr]
}

/// The conformance nodes, as a snapshot that has been compiled.
pub fn conformance() -> &'static str {
    static BUILT: LazyLock<String> = LazyLock::new(|| {
        let home = TestHome::new();
        let [plugin, _] = patiently(&home, &["build", &in_repository("tests/conformance/ts")]);
        patiently(&home, &["inspect", &plugin]);
        plugin
    });
    &BUILT
}

/// A home for which the tools are installed and the interpreter is compiled.
pub fn home() -> TestHome {
    static READY: Once = Once::new();
    let home = TestHome::new();
    READY.call_once(|| drop(patiently(&home, &["run", &in_repository("tests/js"), "timer_order"])));
    home
}

/// The plugin in `tests/js`, in a home of its own.
struct Idioms {
    home: TestHome,
    plugin: String,
}

impl Idioms {
    fn new() -> Self {
        Self { home: home(), plugin: in_repository("tests/js") }
    }

    #[track_caller]
    fn start(&self, node: &str, input: Value, flags: &[&str]) -> String {
        self.home.detach(&[&[&self.plugin, node, "--input", &input.to_string()], flags].concat())
    }

    #[track_caller]
    fn result(&self, run: &str) -> Value {
        let result = self.home.wait_for_status(run, "done")["result"].take();
        self.home.plane(&["replay", run]).ok();
        result
    }

    #[track_caller]
    fn run(&self, node: &str, input: Value, flags: &[&str]) -> Value {
        self.result(&self.start(node, input, flags))
    }

    /// Checks the kind and a part of the message of a run that must fail, and gives the failure.
    #[track_caller]
    fn fails(&self, run: &str, kind: &str, message: &str) -> Value {
        let failure = self.home.wait_for_status(run, "failed")["error"].take();
        assert!(failure["kind"] == kind && failure["message"].as_str().unwrap().contains(message), "{failure}");
        failure
    }

    #[track_caller]
    fn answer(&self, question: &str, answer: &str) {
        let asked = crate::support::wait_for(question, || {
            let items = self.home.json(&["pending"]);
            items.as_array()?.iter().find(|item| item["request"].to_string().contains(question)).cloned()
        });
        self.home.plane(&["answer", asked["id"].as_str().unwrap(), answer]).ok();
    }

    #[track_caller]
    fn node_count(&self, run: &str) -> usize {
        self.home.json(&["show", run])["nodes"].as_array().unwrap().len()
    }
}
