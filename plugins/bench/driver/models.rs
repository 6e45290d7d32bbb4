//! What plane adds to model calls, against a loopback provider that takes no time of its own.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    body::{Bytes, Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use plane_engine::Until;
use plane_graph::grants::{Service, ServiceGrant};
use plane_server::{
    Next,
    api::{News, Report, Start, StartAndFollow, Watch},
};
use serde_json::json;
use tokio::sync::{Semaphore, watch};

use crate::{
    rig::{Outcome, Rig},
    workloads::{Sample, each_timed, percentile, timed},
};

const FIRST: &str = "data: {\"choices\": [{\"delta\": {\"content\": \"ok\"}}]}\n\n";
const REST: &str = "data: {\"choices\": [{\"delta\": {}, \"finish_reason\": \"stop\"}], \
                    \"usage\": {\"prompt_tokens\": 1, \"completion_tokens\": 1}}\n\ndata: [DONE]\n\n";

struct Provider {
    address: String,
    /// How many requests have come.
    asked: watch::Sender<u64>,
    /// Each permit lets one reply go past its first token.
    endings: Arc<Semaphore>,
}

impl Provider {
    async fn start() -> Outcome<Self> {
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let listener = socket.listen(4096)?;
        let (asked, endings) = (watch::Sender::new(0), Arc::new(Semaphore::new(0)));
        let provider =
            Self { address: listener.local_addr()?.to_string(), asked: asked.clone(), endings: endings.clone() };
        let answer = move |request: hyper::Request<Incoming>| {
            let (asked, endings) = (asked.clone(), endings.clone());
            async move {
                let _ = request.collect().await;
                asked.send_modify(|count| *count += 1);
                let rest = async move { endings.acquire().await.map(|permit| permit.forget()).map_or("", |()| REST) };
                let parts = stream::iter([FIRST]).chain(stream::once(rest));
                let body = StreamBody::new(parts.map(|part| Ok::<_, Infallible>(Frame::data(Bytes::from(part)))));
                hyper::Response::builder().header("content-type", "text/event-stream").body(body)
            }
        };
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                _ = stream.set_nodelay(true);
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(answer.clone())));
            }
        });
        Ok(provider)
    }

    fn run(&self, rig: &Rig, node: &str, n: u64) -> Outcome<Start> {
        let (mut start, grant) =
            (rig.start(node, json!({ "n": n })), format!("vllm/bench; at=http://{}", self.address));
        start.permissions.grants.services.push(ServiceGrant::parse(Service::Model, &grant, false)?);
        Ok(start)
    }
}

/// The whole time of a call, of which the provider's share is a loopback round trip.
pub async fn call(rig: &Rig, n: u64) -> Outcome<Sample> {
    let provider = Provider::start().await?;
    provider.endings.add_permits(usize::try_from(n)?);
    let seconds = timed(rig.run(provider.run(rig, "model_calls", n)?, n)).await?;
    Ok(Sample { seconds: seconds / n as f64, notes: String::new() })
}

/// From submitting a run to its follower having the first token.
pub async fn first_token(rig: &Rig, n: u64) -> Outcome<Sample> {
    let provider = Provider::start().await?;
    let once = async |_| {
        let (start, watch) = (provider.run(rig, "model_calls", 1)?, Watch { until: Until::Ended, tree: false });
        let (began, mut took) = (Instant::now(), None);
        let mut answer = rig.client.send(&StartAndFollow { start, watch }).await?;
        while let Next::Item(News { report, .. }) = answer.next().await? {
            if matches!(report, Report::Tokens { text, .. } if text == "ok") {
                took = Some(began.elapsed().as_secs_f64());
                provider.endings.add_permits(1);
            }
        }
        Ok(took.ok_or("no token came")?)
    };
    let times = each_timed(n, once).await?;
    Ok(Sample { seconds: percentile(&times, 50), notes: format!("p99 {:.2} ms", percentile(&times, 99) * 1000.0) })
}

/// The time until `n` calls are at the provider at once.
pub async fn waiting(rig: &Rig, n: u64) -> Outcome<Sample> {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: limit.maximum, ..limit },
    )?;
    let (provider, began) = (Provider::start().await?, Instant::now());
    let observe = async {
        let mut asked = provider.asked.subscribe();
        tokio::time::timeout(Duration::from_secs(120), asked.wait_for(|&count| count == n)).await??;
        let seconds = began.elapsed().as_secs_f64();
        let notes = format!("{} MB while they wait", rig.megabytes("VmRSS").await?);
        provider.endings.add_permits(usize::try_from(n)?);
        Ok(Sample { seconds, notes })
    };
    Ok(tokio::try_join!(rig.run(provider.run(rig, "model_fanout", n)?, n), observe)?.1)
}
