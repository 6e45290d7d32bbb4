//! Fetches an organisation's sessions from version 3 of Devin's API.

use std::{collections::VecDeque, time::Duration};

use plane_graph::{
    Failure,
    grants::{Target, address},
};
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

use crate::runtime::variable;

const USUAL_URL: &str = "https://api.devin.ai";
const MOST_ATTEMPTS: u32 = 5;

pub struct Account {
    client: reqwest::Client,
    key: String,
    /// Of the list of sessions.
    url: Url,
}

#[derive(Deserialize)]
struct Page {
    items: Vec<Map<String, Value>>,
    end_cursor: Option<String>,
    #[serde(default)]
    has_next_page: bool,
}

/// The items of a list, fetched as they are needed.
pub struct Items<'a> {
    account: &'a Account,
    url: Url,
    ready: VecDeque<Map<String, Value>>,
    /// The cursor of the next page, if there is one. The first page's is empty.
    next: Option<String>,
}

fn below(url: &Url, segments: &[&str]) -> Url {
    let mut url = url.clone();
    // Only a URL without a path, such as `mailto:`, has no segments.
    let _ = url.path_segments_mut().map(|mut path| _ = path.pop_if_empty().extend(segments));
    url
}

impl Account {
    pub fn from_env() -> Result<Self, Failure> {
        let needed = |name| {
            variable(name).ok_or_else(|| {
                Failure::invalid(format!("`--devin` needs `{name}`"))
                    .hint("set DEVIN_API_KEY and DEVIN_ORG_ID in the environment")
            })
        };
        let (key, organisation) = (needed("DEVIN_API_KEY")?, needed("DEVIN_ORG_ID")?);
        let base = Target::new("GET", &variable("DEVIN_API_URL").unwrap_or(USUAL_URL.into()))?;
        let is_local = address::is_loopback(&base.origin.host);
        if !base.origin.tls && !is_local {
            return Err(
                Failure::invalid("Devin's key is not sent in the clear").hint("start DEVIN_API_URL with `https://`")
            );
        }
        let client =
            plane_effects::client_for(&base.url).timeout(Duration::from_secs(60)).build().map_err(unreachable)?;
        Ok(Self { client, key, url: below(&base.url, &["v3", "organizations", &organisation, "sessions"]) })
    }

    pub fn sessions(&self) -> Items<'_> {
        self.list(self.url.clone())
    }

    fn list(&self, url: Url) -> Items<'_> {
        Items { account: self, url, ready: VecDeque::new(), next: Some(String::new()) }
    }

    async fn page(&self, mut url: Url, after: &str) -> Result<Page, Failure> {
        url.query_pairs_mut().append_pair("first", "200").extend_pairs((!after.is_empty()).then_some(("after", after)));
        let mut attempts = 0;
        loop {
            let response = self.client.get(url.clone()).bearer_auth(&self.key).send().await.map_err(unreachable)?;
            let status = response.status();
            attempts += 1;
            if status.is_success() {
                return response.json().await.map_err(unreachable);
            }
            let is_busy = status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error();
            if !is_busy || attempts == MOST_ATTEMPTS {
                let hint = if is_busy { "try again later" } else { "check DEVIN_API_KEY and DEVIN_ORG_ID" };
                return Err(Failure::error(format!("Devin answered {status} for {}", url.path())).hint(hint));
            }
            let pause = plane_effects::retry_after(response.headers()).unwrap_or(Duration::from_secs(1 << attempts));
            tokio::time::sleep(pause.min(Duration::from_secs(60))).await;
        }
    }
}

fn unreachable(error: reqwest::Error) -> Failure {
    Failure::error(format!("cannot read from Devin: {}", crate::client::causes(&error)))
}

impl Items<'_> {
    async fn item(&mut self) -> Result<Option<Map<String, Value>>, Failure> {
        while self.ready.is_empty()
            && let Some(after) = self.next.take()
        {
            let page = self.account.page(self.url.clone(), &after).await?;
            self.next = page.end_cursor.filter(|cursor| page.has_next_page && *cursor != after);
            self.ready = page.items.into();
        }
        Ok(self.ready.pop_front())
    }

    /// A session's name, and its JSON with its messages.
    pub async fn next(&mut self) -> Result<Option<(String, String)>, Failure> {
        let Some(mut session) = self.item().await? else { return Ok(None) };
        let id = session.get("session_id").and_then(Value::as_str).unwrap_or_default();
        let name = format!("devin-{}", id.trim_start_matches("devin-"));
        let (mut list, mut messages) = (self.account.list(below(&self.url, &[&name, "messages"])), Vec::new());
        while !id.is_empty()
            && let Some(message) = list.item().await?
        {
            messages.push(message);
        }
        session.insert("messages".into(), messages.into());
        Ok(Some((name, Value::from(session).to_string())))
    }
}
