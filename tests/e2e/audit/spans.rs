use std::{
    collections::BTreeMap,
    process::Command,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use serde_json::{Value, json};

use super::{CUSTOMER, child_of, holds, list, order, order_args, text, with_variables, words};
use crate::support::{Response, TestHome, TestServer, chat, guest, repository, wait_until};

/// The spans by their ids, as OpenTelemetry's own decoder reads them.
fn decode(encoding: &str, file: &str) -> BTreeMap<String, Value> {
    let (python, script) = (
        repository().join("target/tools/counterparts/bin/python"),
        repository().join("tests/e2e/audit/decode_otlp.py"),
    );
    let output =
        Command::new(python).arg(script).args([encoding, file]).output().expect("`tests/run` installs the decoder");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let spans: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    spans.into_iter().map(|span| (text(&span["id"]), span)).collect()
}

fn exported(home: &TestHome, run: &str, format: &str) -> BTreeMap<String, Value> {
    let file = home.write("spans", "");
    home.plane(&["export", run, "--format", format, "-o", &file]).ok();
    decode(if format == "otlp" { "json" } else { "protobuf" }, &file)
}

#[test]
fn spans_match_the_graph_one_to_one() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("paid")));
    let run = order(&home, CUSTOMER, Some(&server));
    let spans = exported(&home, &run, "otlp");
    assert_eq!(exported(&home, &run, "otlp-proto"), spans);
    let is_node = |span: &&Value| span["attributes"]["plane.node.status"].is_string();
    let span_of = |run: &str, node: &Value| {
        let is_it =
            |span: &&Value| span["attributes"]["plane.run.id"] == run && span["attributes"]["plane.node.id"] == *node;
        spans.values().filter(is_node).find(is_it).unwrap()
    };

    let shown = home.json(&["show", &run]);
    assert_eq!(spans.values().filter(is_node).count(), list(&shown["nodes"]).len() + 1);
    for node in list(&shown["nodes"]) {
        let (span, id) = (span_of(&run, &node["id"]), |node: &Value| span_of(&run, node)["id"].clone());
        assert_eq!((&span["name"], &span["attributes"]["plane.node.status"]), (&node["name"], &node["status"]));
        assert_eq!(span["parent"], if node["parent"].is_null() { json!("") } else { id(&node["parent"]) });
        assert_eq!(span["links"], Value::from_iter(list(&node["causes"]).iter().map(id)));
        assert_eq!(span["status"] == "STATUS_CODE_ERROR", node["status"] == "failed");
        let began: jiff::Timestamp = text(&node["began"]).parse().unwrap();
        assert_eq!(span["times"][0], began.as_nanosecond() as u64);
    }
    assert_eq!(span_of(&child_of(&home, &run), &json!(0))["parent"], span_of(&run, &json!(4))["id"]);
    assert!(spans.values().all(|span| span["trace"] == span_of(&run, &json!(0))["trace"]));

    let named = |name: &str| spans.values().find(|span| span["name"] == name).unwrap();
    assert_eq!(
        (&named("POST")["parent"], &named("POST")["kind"]),
        (&named("charge")["id"], &json!("SPAN_KIND_CLIENT"))
    );
    let request = &named("POST")["attributes"];
    assert_eq!(
        (&request["url.full"], &request["http.response.status_code"]),
        (&json!(server.url("/pay")), &json!(200))
    );
    assert_eq!(named("file read")["parent"], named("read_notes")["id"]);
    assert_eq!(server.requests()[0].header("traceparent"), None);
}

#[test]
fn trace_context_comes_in_and_goes_out_where_it_is_allowed() {
    const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("paid")));
    let (args, traced) = (order_args(&home, CUSTOMER, Some(&server)), format!("{}; trace", server.host()));
    let run = [&["run"], &words(&args, &["--allow-net", &traced])[..]].concat();
    with_variables(&home, &[("TRACEPARENT", &format!("00-{TRACE}-b7ad6b7169203331-01"))], &run).ok();
    let spans = exported(&home, "last", "otlp");
    let named = |name: &str| spans.values().find(|span| span["name"] == name).unwrap();
    assert!(spans.values().all(|span| span["trace"] == TRACE));
    assert_eq!(named("order")["parent"], "b7ad6b7169203331");
    assert_eq!(
        server.requests()[0].header("traceparent").unwrap(),
        format!("00-{TRACE}-{}-01", text(&named("POST")["id"]))
    );
    home.plane(&["replay", "last"]).ok();

    with_variables(&home, &[("TRACEPARENT", "00-nonsense")], &run).ok();
    assert_eq!(home.json(&["show", "last"])["labels"], json!({}));
}

#[test]
fn live_export_catches_up_after_downtime_on_either_side() {
    let (is_up, taken) = (Arc::new(AtomicBool::new(true)), Arc::new(Mutex::new(Vec::new())));
    let collector = TestServer::start({
        let (is_up, taken) = (is_up.clone(), taken.clone());
        move |request| match is_up.load(SeqCst) {
            true => {
                taken.lock().unwrap().extend(&request.body);
                Response::ok("")
            }
            false => Response::new(503, ""),
        }
    });
    let (home, endpoint) = (TestHome::new(), collector.url("/"));
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-api-key=a%20b"),
        ("OTEL_SERVICE_NAME", "shop"),
    ];
    let hello = || {
        home.run(&[guest("hello")]);
        text(&home.json(&["show", "last"])["id"])
    };
    let arrives = |run: &str| wait_until("its span", || holds(&taken.lock().unwrap(), run));
    let earlier = hello();
    home.plane(&["runtime", "stop"]).ok();
    with_variables(&home, &variables, &["runtime", "start"]).ok();
    let first = hello();
    arrives(&first);

    is_up.store(false, SeqCst);
    let (sent, second) = (collector.requests().len(), order(&home, CUSTOMER, None));
    collector.wait_for_requests(sent + 1);
    home.kill_runtime();
    let third = hello();
    home.plane(&["runtime", "stop"]).ok();
    is_up.store(true, SeqCst);
    with_variables(&home, &variables, &["runtime", "start"]).ok();
    arrives(&third);

    let expected: BTreeMap<_, _> = [first, second, third].iter().flat_map(|run| exported(&home, run, "otlp")).collect();
    let bytes = taken.lock().unwrap().clone();
    assert_eq!(decode("protobuf", &home.write("live", &bytes)), expected);
    assert!(!holds(&bytes, &earlier) && expected.values().all(|span| span["resource"]["service.name"] == "shop"));
    let request = &collector.requests()[0];
    assert_eq!((&*request.path, request.header("x-api-key")), ("/v1/traces", Some("a b")));
    assert_eq!(request.header("content-type"), Some("application/x-protobuf"));
}

#[test]
fn a_foreground_run_sends_its_spans_before_it_exits() {
    let (home, collector) = (TestHome::new(), TestServer::start(|_| Response::ok("")));
    let variables =
        [("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &*collector.url("/in")), ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")];
    with_variables(&home, &variables, &["run", guest("hello"), "--foreground"]).ok();
    let request = &collector.requests()[0];
    assert_eq!((&*request.path, decode("json", &home.write("live", &request.body)).len()), ("/in", 1));
}

#[test]
fn a_fork_does_not_repeat_its_originals_usage() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| chat::says("Hello")));
    home.configure(&chat::alias("default", &server));
    let usages = || json!(exported(&home, "last", "otlp")).to_string().matches("gen_ai.usage.input_tokens").count();
    home.run(&[guest("guests"), "model_twice", "--allow-model", "default"]);
    assert_eq!(usages(), 2);
    home.plane(&["fork", "last", "--at", "model_say", "--text", "other"]).ok();
    assert_eq!(usages(), 1);
}
