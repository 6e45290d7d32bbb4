//! One exchange over `wasi:http`.

use std::{
    fmt,
    io::{self, Read, Write},
    time::Duration,
};

use wasip2::http::{
    outgoing_handler,
    types::{ErrorCode, Fields, Method, OutgoingBody, OutgoingRequest, RequestOptions, Scheme},
};

use super::{Response, address::Address};
use crate::{Failure, FailureKind, Result};

pub struct Outgoing {
    pub method: String,
    pub address: Address,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Body,
    pub timeout: Option<Duration>,
}

pub enum Body {
    Bytes(Vec<u8>),
    Stream(Box<dyn Read>),
}

impl fmt::Display for Outgoing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.address)
    }
}

impl Outgoing {
    pub fn send(&mut self) -> Result<Response> {
        let request = self.head()?;
        let body = request.body().expect("the body is taken once");
        let reply = outgoing_handler::handle(request, self.options()?).map_err(|code| failure(code, &self))?;
        let mut stream = body.write().expect("the stream is taken once");
        match &mut self.body {
            Body::Bytes(bytes) => stream.write_all(bytes)?,
            Body::Stream(reader) => drop(io::copy(reader, &mut stream)?),
        }
        drop(stream);
        OutgoingBody::finish(body, None).map_err(|code| failure(code, &self))?;
        reply.subscribe().block();
        let response = reply.get().expect("the reply is ready").expect("the reply is taken once");
        Ok(Response::new(self.address.clone(), response.map_err(|code| failure(code, &self))?))
    }

    fn head(&self) -> Result<OutgoingRequest> {
        let headers = Fields::new();
        for (name, value) in &self.headers {
            headers.append(name, value.as_bytes()).map_err(|_| {
                Failure::invalid(format!("{self}: the header `{name}` is malformed, or is one that the host sets"))
            })?;
        }
        let method = match &*self.method {
            "GET" => Method::Get,
            "HEAD" => Method::Head,
            "POST" => Method::Post,
            "PUT" => Method::Put,
            "PATCH" => Method::Patch,
            "DELETE" => Method::Delete,
            other => Method::Other(other.into()),
        };
        let request = OutgoingRequest::new(headers);
        request
            .set_method(&method)
            .and(request.set_scheme(Some(if self.address.secure { &Scheme::Https } else { &Scheme::Http })))
            .and(request.set_authority(Some(&self.address.authority)))
            .and(request.set_path_with_query(Some(&self.address.path_with_query())))
            .map_err(|()| Failure::invalid(format!("{self}: the method or the URL is malformed")))?;
        Ok(request)
    }

    fn options(&self) -> Result<Option<RequestOptions>> {
        let Some(timeout) = self.timeout else { return Ok(None) };
        let (options, nanos) = (RequestOptions::new(), Some(timeout.as_nanos().try_into().unwrap_or(u64::MAX)));
        options
            .set_connect_timeout(nanos)
            .and(options.set_first_byte_timeout(nanos))
            .and(options.set_between_bytes_timeout(nanos))
            .map_err(|()| Failure::invalid(format!("{self}: the host does not take this timeout")))?;
        Ok(Some(options))
    }
}

/// The host sends its own failures, such as refusals, as JSON in an internal error.
pub fn failure(code: ErrorCode, request: &dyn fmt::Display) -> Failure {
    let (kind, what) = match code {
        ErrorCode::InternalError(Some(text)) => match serde_json::from_str(&text) {
            Ok(failure) => return failure,
            Err(_) => (FailureKind::Error, text),
        },
        ErrorCode::DnsTimeout
        | ErrorCode::ConnectionTimeout
        | ErrorCode::ConnectionReadTimeout
        | ErrorCode::ConnectionWriteTimeout
        | ErrorCode::HttpResponseTimeout => (FailureKind::Timeout, "timed out".into()),
        ErrorCode::DnsError(_) | ErrorCode::DestinationNotFound => (FailureKind::Error, "no such host".into()),
        ErrorCode::ConnectionRefused => (FailureKind::Error, "the connection was refused".into()),
        ErrorCode::ConnectionTerminated | ErrorCode::HttpResponseIncomplete => {
            (FailureKind::Error, "the connection broke".into())
        }
        ErrorCode::TlsCertificateError => (FailureKind::Error, "the server's certificate is not trusted".into()),
        other => (FailureKind::Error, other.to_string()),
    };
    Failure::untraced(kind, format_args!("{request}: {what}"))
}
