use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
};

use serde_json::json;

use crate::support::{TestHome, guest, wait_for, wait_until};

/// A run that reads lines from a server whose every byte the test writes.
struct Streaming {
    home: TestHome,
    listener: TcpListener,
    run: String,
}

impl Streaming {
    fn start(method: &str, rest_ms: &str) -> Self {
        Self::start_in(TestHome::new(), TcpListener::bind("127.0.0.1:0").unwrap(), method, rest_ms)
    }

    fn start_in(home: TestHome, listener: TcpListener, method: &str, rest_ms: &str) -> Self {
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let flags = ["--url", &url, "--method", method, "--rest-ms", rest_ms, "--allow-net", &url];
        let run = home.detach(&[&[guest("guests"), "net_lines"], &flags[..]].concat());
        Self { home, listener, run }
    }

    /// Takes a request, and sends the head of its reply.
    fn accept(&self) -> TcpStream {
        let (mut stream, _) = wait_for("a connection", || self.listener.accept().ok());
        stream.set_nonblocking(false).unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
        stream.write_all(head.as_bytes()).unwrap();
        stream
    }

    fn wait_until_read(&self, line: &str) {
        wait_until(line, || self.home.plane(&["logs", &self.run]).stdout.contains(&format!("got {line}")));
    }
}

/// Empty `text` ends the body.
fn send(stream: &mut TcpStream, text: &str) {
    write!(stream, "{:x}\r\n{text}\r\n", text.len()).unwrap();
}

#[test]
fn a_stream_is_read_as_it_comes_while_its_node_sleeps_and_is_replayed() {
    let streaming = Streaming::start("POST", "300");
    let mut stream = streaming.accept();
    for line in ["one", "two", "three"] {
        send(&mut stream, &format!("{line}\n"));
        streaming.wait_until_read(line);
    }
    send(&mut stream, "");
    let Streaming { home, listener, run } = streaming;
    assert_eq!(home.wait_for_status(&run, "done")["result"], json!(["one", "two", "three"]));
    home.plane(&["replay", &run]).ok();
    assert!(listener.accept().is_err());
}

#[test]
fn after_a_crash_a_download_carries_on_and_a_write_is_not_sent_again() {
    for method in ["GET", "POST"] {
        let streaming = Streaming::start(method, "0");
        let mut first = streaming.accept();
        send(&mut first, "one\n");
        streaming.wait_until_read("one");
        let Streaming { home, listener, run } = &streaming;
        home.kill_runtime();
        home.plane(&["runtime", "start"]).ok();
        if method == "GET" {
            let mut second = streaming.accept();
            ["one\ntwo\n", ""].into_iter().for_each(|text| send(&mut second, text));
            assert_eq!(home.wait_for_status(run, "done")["result"], json!(["one", "two"]));
        } else {
            assert!(home.wait_for_status(run, "failed")["error"].to_string().contains("was lost"));
            assert!(listener.accept().is_err());
        }
    }
}

#[test]
fn streams_are_compared_whole_however_they_were_cut() {
    let mut streaming = Streaming::start("GET", "0");
    let mut runs = Vec::new();
    for (rest, crashes) in [(&["two\n"][..], false), (&["t", "wo\n"], true), (&["six\n"], false)] {
        let mut stream = streaming.accept();
        send(&mut stream, "one\n");
        streaming.wait_until_read("one");
        if crashes {
            streaming.home.kill_runtime();
            streaming.home.plane(&["runtime", "start"]).ok();
            stream = streaming.accept();
            send(&mut stream, "one\n");
        }
        rest.iter().chain(&[""]).for_each(|text| send(&mut stream, text));
        streaming.home.wait_for_status(&streaming.run, "done");
        runs.push(streaming.run);
        streaming = Streaming::start_in(streaming.home, streaming.listener, "GET", "0");
    }
    streaming.home.plane(&["diff", &runs[0], &runs[1], "--exit-code"]).ok();
    let first = streaming.home.json(&["diff", &runs[1], &runs[2]])["differences"][0].take();
    assert_eq!(first["what"], "reply");
    assert!(first["sides"][0].to_string().contains("two") && first["sides"][1].to_string().contains("six"), "{first}");
}
