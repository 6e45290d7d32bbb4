//! An HTTP client. The host checks each request against the node's grants and records it.
//!
//! Invariant: a redirect to another origin carries none of the author's credentials or body.

mod address;
mod request;
mod response;

pub use request::{Effect, Request};
pub use response::Response;

pub fn request(method: &str, url: impl AsRef<str>) -> Request {
    Request::new(method, url.as_ref())
}

pub fn get(url: impl AsRef<str>) -> Request {
    request("GET", url)
}

pub fn head(url: impl AsRef<str>) -> Request {
    request("HEAD", url)
}

pub fn post(url: impl AsRef<str>) -> Request {
    request("POST", url)
}

pub fn put(url: impl AsRef<str>) -> Request {
    request("PUT", url)
}

pub fn patch(url: impl AsRef<str>) -> Request {
    request("PATCH", url)
}

pub fn delete(url: impl AsRef<str>) -> Request {
    request("DELETE", url)
}
