//! A response, whose body is read as it arrives.

use std::io::{self, BufRead, Cursor, Read};

use serde::de::DeserializeOwned;
use serde_json::json;

use super::address::Address;
use crate::{Failure, FailureKind, Result, bindings::http, input::decode};

/// How much of an error's body its failure keeps, and how much of that the message shows.
const KEPT_BYTES: u64 = 16 * 1024;
const SHOWN_CHARS: usize = 200;

/// It is a [`BufRead`] of its body, for streams and for bodies too large to hold.
pub struct Response {
    address: Address,
    status: u16,
    headers: Vec<(String, String)>,
    body: http::Body,
    /// The part of the body that arrived last.
    part: Cursor<Vec<u8>>,
}

impl Response {
    pub(super) fn new(address: Address, http::Response { status, headers, body }: http::Response) -> Self {
        Self { address, status, headers, body, part: Cursor::default() }
    }

    pub fn status(&self) -> u16 {
        self.status
    }

    /// Where the response came from, after any redirects.
    pub fn url(&self) -> String {
        self.address.url()
    }

    /// The first header of this name, in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn bytes(mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn text(self) -> Result<String> {
        let address = self.address.clone();
        String::from_utf8(self.bytes()?).map_err(|_| {
            Failure::invalid(format!("the reply from {address} is not UTF-8")).with_hint("read it with `.bytes()`")
        })
    }

    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        let what = format!("the reply from {}", self.address);
        decode(&self.text()?, &what)
    }

    pub(super) fn into_failure(mut self, method: &str) -> Failure {
        let mut body = Vec::new();
        if let Err(error) = self.by_ref().take(KEPT_BYTES).read_to_end(&mut body) {
            // The status matters more than a broken body, but a cancellation must not be lost.
            let failure = Failure::from(error);
            if failure.kind == FailureKind::Cancelled {
                return failure;
            }
        }
        let body = String::from_utf8_lossy(&body);
        let shown: String = body.trim().chars().take(SHOWN_CHARS).collect();
        let colon = if shown.is_empty() { "" } else { ": " };
        let message = format!("{method} {} answered {}{colon}{shown}", self.address, self.status);
        Failure::untraced(FailureKind::Error, message).with_data(json!({ "status": self.status, "body": body }))
    }
}

impl BufRead for Response {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.part.fill_buf()?.is_empty() {
            self.part = Cursor::new(self.body.read().map_err(|failure| Failure::lift(failure).into_io())?);
        }
        self.part.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.part.consume(amount);
    }
}

impl Read for Response {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

impl Failure {
    /// The HTTP status, if this failure is a server's answer of 400 or above.
    pub fn status(&self) -> Option<u16> {
        self.data.as_ref()?["status"].as_u64()?.try_into().ok()
    }
}
