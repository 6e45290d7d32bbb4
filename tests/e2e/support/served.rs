//! `plane serve` on a free loopback port, its tokens, and a plain HTTP client of it.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
};

use serde_json::Value;

use super::{PATIENCE, Running, TestHome, wait_for};

/// Dropping it kills the server.
pub struct Served<'a> {
    pub home: &'a TestHome,
    /// `127.0.0.1:PORT`.
    pub address: String,
    pub process: Running,
}

impl TestHome {
    pub fn serve(&self) -> Served<'_> {
        self.serve_at("127.0.0.1:0")
    }

    pub fn serve_at(&self, address: &str) -> Served<'_> {
        self.serve_with(address, &[])
    }

    pub fn serve_with(&self, address: &str, variables: &[(&str, &str)]) -> Served<'_> {
        let process = Running::start(self.command(&["serve", "--json", "--listen", address]).envs(variables.to_vec()));
        process.wait_for("\"url\"");
        let listening: Value = wait_for("the server's address", || serde_json::from_str(&process.stdout()).ok());
        Served { home: self, address: listening["address"].as_str().unwrap().into(), process }
    }

    /// Makes a token, and gives its secret. `roles` are joined by commas.
    pub fn token(&self, name: &str, roles: &str) -> String {
        self.plane(&["token", "create", name, "--role", roles]).ok().stdout.trim().into()
    }

    /// Replaces `config.toml` with one that offers all the nodes of `wasm` as `name`. `more` goes on in
    /// that plugin's section.
    pub fn expose(&self, name: &str, wasm: &str, more: &str) {
        self.configure(&format!("[plugins.{name}]\npath = {wasm:?}\nexpose = '*'\n{more}\n"));
    }
}

impl Served<'_> {
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn get(&self, token: &str, path: &str) -> Reply {
        self.send("GET", path, &[("Authorization", &format!("Bearer {token}"))], b"")
    }

    pub fn post(&self, token: &str, path: &str, body: &Value) -> Reply {
        let headers = [("Authorization", &*format!("Bearer {token}")), ("Content-Type", "application/json")];
        self.send("POST", path, &headers, body.to_string().as_bytes())
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        Reply::of(&self.address, method, path, headers, body)
    }
}

impl Reply {
    /// Returns once the head of the reply has come. `Host` and `Content-Length` are added unless given.
    pub fn of(address: &str, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Self {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let length = body.len().to_string();
        let usual = [("Host", address), ("Content-Length", &length), ("Connection", "close")];
        let usual = usual.iter().filter(|(name, _)| headers.iter().all(|(given, _)| !given.eq_ignore_ascii_case(name)));
        let lines = String::from_iter(headers.iter().chain(usual).map(|(name, value)| format!("{name}: {value}\r\n")));
        // The server may refuse it before all of it has been sent.
        let _ = stream.write_all(&[format!("{method} {path} HTTP/1.1\r\n{lines}\r\n").as_bytes(), body].concat());
        let mut stream = BufReader::new(stream);
        let head = Vec::from_iter((&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
        let headers = head[1..].iter().filter_map(|line| line.split_once(": "));
        let headers = Vec::from_iter(headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())));
        let is_chunked = headers.iter().any(|(name, _)| name == "transfer-encoding");
        let body = BufReader::new(Body { stream, left_of_chunk: is_chunked.then_some(0) });
        Reply { status: head[0][9..12].parse().unwrap(), headers, body }
    }
}

struct Body {
    stream: BufReader<TcpStream>,
    left_of_chunk: Option<usize>,
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let Some(left) = &mut self.left_of_chunk else { return self.stream.read(buffer) };
        if *left == 0 {
            let size = (&mut self.stream).lines().map_while(Result::ok).find(|line| !line.is_empty());
            *left = size.map_or(0, |size| usize::from_str_radix(&size, 16).unwrap());
        }
        let read = (&mut self.stream).take(*left as u64).read(buffer)?;
        *left -= read;
        Ok(read)
    }
}

pub struct Reply {
    pub status: u16,
    headers: Vec<(String, String)>,
    body: BufReader<Body>,
}

impl Reply {
    /// `name` is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| &**value)
    }

    pub fn text(&mut self) -> String {
        String::from_utf8_lossy(&self.bytes()).into()
    }

    pub fn bytes(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        // A server that closes with part of a request unread resets the connection.
        let _ = self.body.read_to_end(&mut bytes);
        bytes
    }

    /// The JSON of a reply that must have this status.
    #[track_caller]
    pub fn json(mut self, status: u16) -> Value {
        let text = self.text();
        assert_eq!(self.status, status, "{text}");
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}: {text}"))
    }

    /// The next server-sent event that has data, as `{"id", "event", "data"}`. None at the stream's end.
    pub fn event(&mut self) -> Option<Value> {
        let mut event = serde_json::json!({});
        for line in (&mut self.body).lines().map(Result::unwrap) {
            match line.split_once(':') {
                Some(("data", data)) => event["data"] = serde_json::from_str(data).unwrap(),
                Some((field @ ("id" | "event"), value)) => event[field] = value.trim().into(),
                None if event.get("data").is_some() => return Some(event),
                _ => {}
            }
        }
        None
    }
}
