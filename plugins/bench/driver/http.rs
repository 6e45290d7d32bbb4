//! Runs and followers over HTTP, as a token with the role `run`.

use std::time::{Duration, Instant};

use http_body_util::{BodyExt, Full};
use hyper::{
    Request,
    body::{Bytes, Incoming},
};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use plane_graph::{Json, call::Message};
use plane_server::{
    access::{CreateToken, Role},
    api::SendCommand,
    http::Listen,
};
use serde_json::{Value, json};

use crate::{
    rig::{Bench, Outcome, Rig},
    workloads::{Job, Sample, percentile},
};

/// The runtime reads a file again for each start until it is this old.
const SETTLING: Duration = Duration::from_millis(2100);
const EVENTS_A_SECOND: u64 = 100;
const WATCHED: Duration = Duration::from_secs(5);

pub struct Session {
    client: Client<HttpConnector, Full<Bytes>>,
    url: String,
    authorization: String,
}

/// Has the runtime listen where a [`Session`] has configured it to, and gives its URL and a token.
pub async fn listen(rig: &Rig, role: Role) -> Outcome<(String, String)> {
    let url = rig.client.call(&Listen::default()).await?.url;
    Ok((
        url,
        rig.client
            .call(&CreateToken { name: format!("bench-{role:?}").to_lowercase(), roles: vec![role], expires: None })
            .await?
            .token,
    ))
}

impl Session {
    /// Its runs may reach `host`.
    pub async fn open(rig: &Rig, bench: &Bench, host: Option<&str>) -> Outcome<Self> {
        let plugin = format!("path = {:?}\nexpose = '*'\ngrants.allow-net = {:?}", bench.wasm, host.as_slice());
        let server = "rate = 1000000\nlisten = '127.0.0.1:0'";
        std::fs::write(rig.client.home().config(), format!("[server]\n{server}\n[plugins.bench]\n{plugin}\n"))?;
        let (url, token) = listen(rig, Role::Run).await?;
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let client = Client::builder(TokioExecutor::new()).build(connector);
        tokio::time::sleep(SETTLING).await;
        Ok(Self { client, url, authorization: format!("Bearer {token}") })
    }

    async fn send(&self, path: &str, body: Option<Value>) -> Outcome<Incoming> {
        let request = Request::builder().method(if body.is_some() { "POST" } else { "GET" });
        let request = request.uri(format!("{}/api/{path}", self.url)).header("authorization", &self.authorization);
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        Ok(self.client.request(request.body(body.into())?).await?.into_body())
    }

    async fn start(&self, node: &str, input: Value, wait: u32) -> Outcome<Value> {
        let reply = self.send("runs", Some(json!({ "plugin": "bench", "node": node, "input": input, "wait": wait })));
        Ok(serde_json::from_slice(&reply.await?.collect().await?.to_bytes())?)
    }

    /// Gives the result, or else the whole reply.
    pub async fn run(&self, node: &str, input: Value) -> Outcome<Value> {
        let reply = self.start(node, input, 600).await?;
        Ok(reply.get("result").filter(|result| !result.is_null()).unwrap_or(&reply).clone())
    }
}

pub async fn followers(job: Job, rig: &Rig, bench: &Bench) -> Outcome<Sample> {
    let (times, notes) = follow(&Session::open(rig, bench, None).await?, rig, job.n).await?;
    Ok(Sample { seconds: percentile(&times, 50), notes: format!("p99 {}{notes}", job.figure(percentile(&times, 99))) })
}

/// When each command's event reached this follower.
async fn arrivals(mut stream: Incoming) -> Outcome<Vec<Instant>> {
    let (mut times, mut unread) = (Vec::new(), String::new());
    while let Some(frame) = stream.frame().await {
        unread += str::from_utf8(frame?.data_ref().map_or(&[], |data| data))?;
        let whole = unread.rfind("\n\n").map_or(0, |end| end + 2);
        times.extend(unread[..whole].matches("\"kind\":\"delivered\"").map(|_| Instant::now()));
        unread.drain(..whole);
    }
    Ok(times)
}

/// Gives the delays from sending a command until each of `n` followers has its event, shortest first.
async fn follow(session: &Session, rig: &Rig, n: u64) -> Outcome<(Vec<f64>, String)> {
    /// A command is delivered and taken, and the node waits again.
    const EVENTS_EACH: u64 = 3;
    let commands = WATCHED.as_secs() * EVENTS_A_SECOND / EVENTS_EACH;
    let watch = async |followers: u64| {
        let started = session.start("listen", json!({ "n": commands }), 0).await?;
        let (run, mut streams) = (started["id"].as_str().ok_or("no run")?.parse()?, Vec::new());
        for _ in 0..followers {
            streams.push(session.send(&format!("runs/{run}/stream"), None).await?);
        }
        let (ticks, began) = (rig.ticks().await?, Instant::now());
        let sending = async {
            let (mut pace, mut sent) = (tokio::time::interval(WATCHED / commands as u32), Vec::new());
            for _ in 0..commands {
                pace.tick().await;
                sent.push(Instant::now());
                let message = Message { name: "wake".into(), body: Json("{}".into()) };
                rig.client.call(&SendCommand { run, node: None, message }).await?;
            }
            Outcome::Ok(sent)
        };
        let (sent, seen) = tokio::try_join!(sending, futures::future::try_join_all(streams.into_iter().map(arrivals)))?;
        let cores = (rig.ticks().await? - ticks) as f64 / 100.0 / began.elapsed().as_secs_f64();
        if seen.iter().any(|times| times.len() != sent.len()) {
            return Err("a follower missed an event, or had one twice".into());
        }
        let delays =
            seen.iter().flat_map(|times| times.iter().zip(&sent).map(|(&seen, &sent)| (seen - sent).as_secs_f64()));
        let events = rig.plane(&["events", &run.to_string(), "--json"])?.lines().count() as u64 / WATCHED.as_secs();
        Outcome::Ok((Vec::from_iter(delays), cores, events))
    };
    let ((_, alone, _), (mut delays, cores, events)) = (watch(0).await?, watch(n).await?);
    delays.sort_by(f64::total_cmp);
    Ok((delays, format!("; {events} events a second; {cores:.3} of a core, and {alone:.3} with no follower")))
}
