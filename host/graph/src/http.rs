//! HTTP calls and their replies.

use serde::{Deserialize, Serialize};

use crate::Blob;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HttpCall {
    Send(HttpRequest),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HttpRequest {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, Blob)>,
    pub body: Blob,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HttpReply {
    Response(HttpResponse),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HttpResponse {
    pub status: u16,
    pub headers: Vec<(String, Blob)>,
    pub body: Blob,
}

impl HttpCall {
    pub fn describe(&self) -> String {
        let Self::Send(request) = self;
        format!("{} {}", request.method, request.url)
    }

    pub fn same_meaning(&self, recorded: &Self) -> bool {
        self == recorded
    }

    pub fn continues(&self) -> bool {
        false
    }
}

impl HttpReply {
    pub fn assumed(body: Option<Blob>) -> Self {
        Self::Response(HttpResponse { status: 200, headers: Vec::new(), body: body.unwrap_or_default() })
    }
}
