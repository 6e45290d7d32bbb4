//! Several machines around one PostgreSQL. Each is a home of its own.

mod chaos;
mod commands;
mod moving;
mod routing;
mod serverless;
mod services;

use std::{
    collections::BTreeSet,
    sync::{Arc, Condvar, Mutex},
};

use serde_json::Value;

use crate::support::{Request, Response, Running, TestHome, TestServer, guest, postgres::Database};

fn machine(store: &str) -> TestHome {
    let mut home = TestHome::new();
    home.store = store.into();
    home
}

/// The first machine of a new store.
fn laptop() -> TestHome {
    machine(&Database::shared().create())
}

fn wasm() -> &'static str {
    guest("guests")
}

struct Worker {
    process: Running,
    _home: TestHome,
}

/// `options` are those of `plane worker`, with spaces between them.
fn worker(store: &str, name: &str, options: &str) -> Worker {
    worker_on(machine(store), name, options)
}

/// Its variable `TOKEN` tells the server which worker a request comes from.
fn worker_on(home: TestHome, name: &str, options: &str) -> Worker {
    let args = Vec::from_iter(["worker", "--name", name].into_iter().chain(options.split_whitespace()));
    let process = Running::start(home.command(&args).env("TOKEN", format!("token-of-{name}")));
    process.wait_for("serves");
    Worker { process, _home: home }
}

fn senders(requests: &[Request]) -> BTreeSet<String> {
    requests.iter().filter_map(|it| Some(it.header("authorization")?.strip_prefix("token-of-")?.into())).collect()
}

/// A server that holds each request until it is let through.
struct Turnstile {
    server: TestServer,
    /// How many more may pass.
    quota: Arc<(Mutex<usize>, Condvar)>,
}

impl Turnstile {
    fn new() -> Self {
        let quota = Arc::<(Mutex<usize>, Condvar)>::default();
        let shared = quota.clone();
        let server = TestServer::start(move |_| {
            *shared.1.wait_while(shared.0.lock().unwrap(), |left| *left == 0).unwrap() -= 1;
            Response::ok("paid")
        });
        Self { server, quota }
    }

    fn admit(&self, count: usize) {
        *self.quota.0.lock().unwrap() += count;
        self.quota.1.notify_all();
    }

    /// Starts `node`, with `more` arguments, and with the server and its token granted.
    fn detach(&self, home: &TestHome, node: &str, more: &str) -> String {
        let (url, host) = (self.server.url(""), self.server.host());
        let secret = format!("TOKEN@{host}");
        let input = format!(r#"{{"server": "{url}"}}"#);
        let args = [wasm(), node, "--input", &input, "--allow-net", &host, "--secret", &secret];
        home.detach(&Vec::from_iter(args.into_iter().chain(more.split_whitespace())))
    }
}

fn id(item: &Value) -> &str {
    item["id"].as_str().unwrap()
}
