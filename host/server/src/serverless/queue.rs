//! Adds tasks to a Cloud Tasks queue, through its REST API.
//!
//! Invariant: a task for a time is named after that time, which is still to come. So all who want
//! it get one task between them, and a name that is taken belongs to a task that has yet to run.

use std::{collections::BTreeSet, convert::identity, time::Duration};

use data_encoding::BASE64;
use plane_engine::{Clock, SystemClock};
use plane_graph::{Digest, Failure, Time, text::shorten};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{sync::Mutex, time::Instant};

use super::{Settings, google::Endpoint};

const TOKEN_PATH: &str = "/computeMetadata/v1/instance/service-accounts/default/token";
/// The metadata server gives a new token only in the last minutes of the old one.
const TOKEN_MARGIN: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub struct Task {
    pub at: Time,
}

pub struct Queue {
    tasks: Endpoint,
    metadata: Endpoint,
    name: String,
    account: String,
    /// Where tasks are sent.
    url: String,
    deadline: Duration,
    token: Mutex<Option<(String, Instant)>>,
    /// The times still to come that are known to have a task.
    added: parking_lot::Mutex<BTreeSet<Time>>,
}

pub fn check(settings: &Settings) -> Result<(), Failure> {
    let parts = Vec::from_iter(settings.tasks.split('/'));
    let is_plain =
        |part: &&str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c));
    let problem = if !matches!(parts[..], ["projects", _, "locations", _, "queues", _]) || !parts.iter().all(is_plain) {
        "`--tasks` must be like `projects/PROJECT/locations/REGION/queues/QUEUE`"
    } else if !(15..=1800).contains(&settings.deadline.as_secs()) {
        "`--deadline` must be from 15 seconds to 30 minutes, as Cloud Tasks has it"
    } else if !(1..=86_400).contains(&settings.sweep.as_secs()) {
        "`--sweep` must be from a second to a day"
    } else {
        return Ok(());
    };
    Err(Failure::invalid(problem))
}

impl Queue {
    pub fn new(settings: &Settings, url: String) -> Result<Self, Failure> {
        let (name, account) = (settings.tasks.clone(), settings.account.clone());
        let tasks = Endpoint::new(&format!("{}/v2/{name}/tasks", settings.api.trim_end_matches('/')), identity)?;
        let host = std::env::var("GCE_METADATA_HOST").unwrap_or_else(|_| "metadata.google.internal".into());
        // A proxy would ask its own machine's server, and would see the token.
        let metadata = Endpoint::new(&format!("http://{host}{TOKEN_PATH}"), |it| it.no_proxy().tls_certs_only([]))?;
        let (token, added) = Default::default();
        Ok(Self { tasks, metadata, name, account, url, deadline: settings.deadline, token, added })
    }

    pub async fn add_now(&self) -> Result<(), Failure> {
        self.add(self.task(Time::default())).await
    }

    /// Sees to it that there is a task at the first multiple of `grain` after `time`, and gives that.
    pub async fn add_after(&self, time: Time, grain: Duration) -> Result<Time, Failure> {
        let grain = grain.as_micros().max(1) as u64;
        let at = Time((time.0 / grain + 1) * grain);
        if !self.added.lock().contains(&at) {
            // Names that start alike slow a queue down.
            let id = Digest::of(format!("{} {}", self.url, at.0).as_bytes());
            let mut task = self.task(at);
            task["name"] = format!("{}/tasks/{id:.32}", self.name).into();
            task["scheduleTime"] = at.to_string().into();
            self.add(task).await?;
            let mut added = self.added.lock();
            *added = added.split_off(&SystemClock.now());
            added.insert(at);
        }
        Ok(at)
    }

    fn task(&self, at: Time) -> Value {
        json!({
            "dispatchDeadline": format!("{}s", self.deadline.as_secs()),
            "httpRequest": {
                "url": self.url,
                "httpMethod": "POST",
                "headers": { "Content-Type": "application/json" },
                "body": BASE64.encode(json!(Task { at }).to_string().as_bytes()),
                "oidcToken": { "serviceAccountEmail": self.account, "audience": self.url },
            },
        })
    }

    async fn add(&self, task: Value) -> Result<(), Failure> {
        let (bearer, body) = (self.bearer().await?, json!({ "task": task }));
        let (status, reply) = self.tasks.ask(|client, url| client.post(url).bearer_auth(&bearer).json(&body)).await?;
        if status == 200 || reply["error"]["status"] == "ALREADY_EXISTS" {
            return Ok(());
        } else if status == 401 {
            self.token.lock().await.take();
        }
        let why = shorten(reply["error"]["message"].as_str().unwrap_or_default(), 500);
        Err(Failure::error(format!("Cloud Tasks answered {status} for {}: {why}", self.name)).hint(
            "the queue must exist, and the service's account needs `roles/cloudtasks.enqueuer` on it and \
             `roles/iam.serviceAccountUser` on `--account`",
        ))
    }

    /// That of the service's own account.
    async fn bearer(&self) -> Result<String, Failure> {
        let mut token = self.token.lock().await;
        if let Some((bearer, _)) = token.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return Ok(bearer.clone());
        }
        let hint = "`--serverless` takes its credentials from Google Cloud's metadata server";
        let asked = self.metadata.ask(|client, url| client.get(url).header("metadata-flavor", "Google")).await;
        let (status, reply) = asked.map_err(|failure| failure.hint(hint))?;
        let (Some(given), Some(seconds)) = (reply["access_token"].as_str(), reply["expires_in"].as_u64()) else {
            return Err(Failure::error(format!("{} answered {status}, with no token", self.metadata.url)).hint(hint));
        };
        let lasts = Duration::from_secs(seconds.min(3600)).saturating_sub(TOKEN_MARGIN);
        Ok(token.insert((given.into(), Instant::now() + lasts)).0.clone())
    }
}
