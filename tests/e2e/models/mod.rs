//! Model calls: providers, failures, keys, streams, budgets, and what the record makes of them.

mod budgets;
mod configuration;
mod embeddings;
mod failures;
mod grants;
mod keys;
mod providers;
pub mod real;
mod record;
mod streams;

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::Value;

use crate::support::{
    Output, Running, TestHome, TestServer,
    chat::{ending, event, last_message, says, section, stream, used, words},
    guest, wait_for,
};

/// A home whose `default` model is `server`.
fn home_with(server: &TestServer, more: &str) -> TestHome {
    let home = TestHome::new();
    home.configure(&section("default", &server.url("/v1"), more));
    home
}

/// A provider whose replies a test writes piece by piece.
struct HeldProvider(TcpListener);

impl HeldProvider {
    fn start() -> Self {
        // A fan-out needs more descriptors and a longer backlog than are usual.
        let most = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: most.current.map(|it| it.max(4096)), ..most }).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        rustix::net::listen(&listener, 1024).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    fn section(&self) -> String {
        section("default", &format!("http://{}", self.0.local_addr().unwrap()), "")
    }

    /// Takes the next request, and answers as far as `Once upon`.
    fn begin_reply(&self) -> TcpStream {
        let (mut socket, _) = wait_for("a request", || self.0.accept().ok());
        socket.set_nonblocking(false).unwrap();
        let (mut reader, mut request) = (BufReader::new(&socket), Vec::new());
        while !request.ends_with(b"}}") {
            assert_ne!(reader.read_until(b'}', &mut request).unwrap(), 0);
        }
        let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n";
        write!(socket, "{head}{}{}", words("Once "), words("upon")).unwrap();
        socket
    }
}

/// The arguments that run a node which may use the model `default`.
fn granted<'a>(node: &'a str, args: &[&'a str]) -> Vec<&'a str> {
    [&[guest("guests"), node, "--allow-model", "default"], args].concat()
}

fn run(home: &TestHome, node: &str, args: &[&str]) -> Output {
    run_with(home, node, args, &[])
}

fn run_with(home: &TestHome, node: &str, args: &[&str], variables: &[(&str, &str)]) -> Output {
    let mut command = home.command(&[&["run"], &granted(node, args)[..]].concat());
    Running::start(command.envs(variables.iter().copied())).finish()
}

fn say(home: &TestHome, text: &str) -> Output {
    run(home, "model_say", &["--text", text])
}

fn total(home: &TestHome, run: &str) -> Value {
    home.json(&["usage", run])["total"].clone()
}

/// The run's events of one kind.
fn events(home: &TestHome, run: &str, kind: &str) -> Vec<Value> {
    let all = home.plane(&["events", run, "--json"]).ok().json_lines();
    all.into_iter().filter(|event| event["kind"] == kind).collect()
}
