//! One of Google's services that answers in JSON, on connections that are used again.

use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use plane_graph::Failure;
use reqwest::{Client, ClientBuilder, RequestBuilder};
use serde_json::Value;
use url::Url;

use crate::client::causes;

const PATIENCE: Duration = Duration::from_secs(10);
const LARGEST_REPLY: usize = 1 << 20;
/// A connection does not outlast a spell in which the process gets no time, and Google's services
/// expect a passing error to be tried again.
const PAUSES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(400)];

pub struct Endpoint {
    pub url: Url,
    client: Client,
}

impl Endpoint {
    pub fn new(url: &str, adapt: fn(ClientBuilder) -> ClientBuilder) -> Result<Self, Failure> {
        let url = Url::parse(url).map_err(|error| Failure::invalid(format!("`{url}` is not a URL: {error}")))?;
        let client = adapt(plane_effects::client_for(&url)).timeout(PATIENCE).build();
        Ok(Self { client: client.map_err(|error| Failure::error(causes(&error)))?, url })
    }

    /// Gives the status and the JSON of the reply. The request must do no harm if it is made twice.
    pub async fn ask(&self, request: impl Fn(&Client, Url) -> RequestBuilder) -> Result<(u16, Value), Failure> {
        for pause in PAUSES {
            match self.send(request(&self.client, self.url.clone())).await {
                Ok((429 | 500.., _)) | Err(_) => tokio::time::sleep(pause).await,
                answer => return answer,
            }
        }
        self.send(request(&self.client, self.url.clone())).await
    }

    async fn send(&self, request: RequestBuilder) -> Result<(u16, Value), Failure> {
        let unanswered = |why| Failure::error(format!("no reply from {}: {why}", self.url));
        let response = request.send().await.map_err(|error| unanswered(causes(&error)))?;
        let (head, body) = http::Response::<reqwest::Body>::from(response).into_parts();
        let body = Limited::new(body, LARGEST_REPLY).collect().await.map_err(|error| unanswered(error.to_string()))?;
        Ok((head.status.as_u16(), serde_json::from_slice(&body.to_bytes()).unwrap_or_default()))
    }
}
