//! Passes on what the runtime pushes, and carries on with its successor if it dies.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use plane_engine::Until;
use plane_graph::{Failure, RunId};
use plane_server::{
    Client, ClientError, Leaving, Next,
    api::{Follow, Followed, Request, Watch},
    views::FollowList,
};
use plane_store::RunQuery;
use tokio::sync::mpsc::Sender;

use super::News;
use crate::context::{explain, labelled};

const MOST_LISTED: u64 = 200;
const BETWEEN_TRIES: Duration = Duration::from_millis(500);

/// Gives none if the runtime died first.
async fn relay<R: Request>(
    client: &Client,
    request: &R,
    tell: &Sender<News>,
    news: impl Fn(R::Item) -> News,
) -> Result<Option<R::Reply>, Failure> {
    let mut answer = client.send(request).await?;
    loop {
        match answer.next().await {
            Ok(Next::Item(item)) => drop(tell.send(news(item)).await),
            Ok(Next::Reply(reply)) => return Ok(Some(reply)),
            Err(ClientError::Lost) => return Ok(None),
            Err(error) => return Err(error.into()),
        }
    }
}

pub async fn list(client: Client, tell: Sender<News>) {
    let query = RunQuery { only_top_level: true, limit: Some(MOST_LISTED), ..RunQuery::default() };
    let why = loop {
        match relay(&client, &FollowList(query.clone()), &tell, News::Runs).await {
            Ok(None | Some(Leaving::HandingOver)) => tokio::time::sleep(BETWEEN_TRIES).await,
            Ok(Some(Leaving::Stopped)) => break stopped(),
            Err(failure) => break failure,
        }
    };
    let _ = tell.send(News::Said(None, explain("error", &why))).await;
}

/// `next` is the event to go on from, and is kept up to date.
pub async fn run(client: Client, tell: Sender<News>, run: RunId, next: Arc<AtomicU64>) {
    let news = |news: plane_server::api::News| {
        next.store(news.next, Relaxed);
        News::Report(run, news.report)
    };
    let result = loop {
        let follow = Follow { run, from: next.load(Relaxed), watch: Watch { until: Until::Ended, tree: true } };
        match relay(&client, &follow, &tell, news).await {
            Ok(None | Some(Followed::RuntimeLeft(Leaving::HandingOver))) => tokio::time::sleep(BETWEEN_TRIES).await,
            Ok(Some(Followed::RuntimeLeft(Leaving::Stopped))) => break Err(stopped()),
            Ok(Some(Followed::Reached(outcome))) => break outcome.result.transpose(),
            Err(failure) => break Err(failure),
        }
    };
    let text = match result {
        Ok(result) => labelled("result", &result.map(|json| json.0).unwrap_or_default()),
        Err(failure) => explain("error", &failure),
    };
    let _ = tell.send(News::Said(Some(run), text)).await;
}

fn stopped() -> Failure {
    Failure::error("the runtime was stopped").hint("leave with Ctrl-C, and come back to start it again")
}
