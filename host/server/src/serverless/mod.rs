//! A runtime that works only while a request lasts, driven by Google Cloud Tasks.
//!
//! Invariant: a task names no run, and only says "look at the store". So one that comes twice, late or
//! for work that is done changes nothing. A task is acknowledged only once those that follow from it are
//! queued, the next sweep among them, and a sweep finds whatever was committed and never queued.

mod google;
mod oidc;
mod queue;

use std::{path::PathBuf, sync::Arc, time::Duration};

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Request, State},
    middleware::{self, Next},
    response::Response,
    routing::post,
};
use http::{HeaderMap, StatusCode};
use plane_engine::{Clock, SystemClock};
use plane_graph::{Failure, Time};
use plane_store::{Fleet, Notice};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout_at},
};

use self::{
    oidc::Verifier,
    queue::{Queue, Task},
};
use crate::{
    Home, Leaving, Runtime,
    fleet::{Duty, unshared},
    http::{ApiError, Listening},
    runtime::complain,
};

const ROUTE: &str = "/tasks";
/// Wake-ups within this of each other share a task.
const GRAIN: Duration = Duration::from_millis(100);
/// Cloud Run kills a process ten seconds after SIGTERM.
const LAST_WRITES: Duration = Duration::from_secs(7);
/// How long a request waits for the runs that it has touched to be let go.
const LETTING_GO: Duration = Duration::from_secs(5);
const BETWEEN_LOOKS: Duration = Duration::from_millis(20);

pub struct Settings {
    /// `projects/P/locations/L/queues/Q`.
    pub tasks: String,
    /// The service account that tasks come from.
    pub account: String,
    /// How long a task's request may last.
    pub deadline: Duration,
    pub sweep: Duration,
    /// The address of Cloud Tasks, and that of the keys which sign its tokens.
    pub api: String,
    pub keys: String,
    /// The queues of runs that it serves.
    pub queues: Vec<String>,
    pub lease: Duration,
}

pub struct Serverless {
    driver: Arc<Driver>,
    chores: JoinSet<()>,
    pub listening: Listening,
}

struct Driver {
    runtime: Arc<Runtime>,
    queue: Queue,
    verifier: Verifier,
    settings: Settings,
}

impl Serverless {
    pub async fn start(home: Home, program: PathBuf, settings: Settings, listen: String) -> Result<Self, Failure> {
        queue::check(&settings)?;
        let duty = Duty { most: 0, lease: settings.lease, ..Duty::default() };
        let runtime = Runtime::open_member(home, program, duty).await?;
        let url = runtime.config()?.serving.site().map(|site| site + ROUTE);
        let url = url.ok_or_else(|| {
            Failure::invalid("tasks need to know the service's address")
                .hint("in config.toml, under `[server]`, set `url = \"https://…\"`")
        })?;
        let (queue, verifier) = (Queue::new(&settings, url.clone())?, Verifier::new(&settings, &url)?);
        let driver = Arc::new(Driver { runtime: runtime.clone(), queue, verifier, settings });
        // A queue that is misnamed, or closed to this account, shows at once.
        driver.queue_what_follows(Time::default()).await?;

        let tasks = Router::new().route(ROUTE, post(take_task)).layer(DefaultBodyLimit::max(4096));
        let around = middleware::from_fn_with_state(driver.clone(), around_request);
        let tasks = tasks.with_state(driver.clone());
        let listening = runtime.listen(Some(listen), |api| api.layer(around).merge(tasks)).await?.into();
        let mut chores = runtime.start_chores();
        chores.spawn(driver.clone().pass_notices_on());
        Ok(Self { driver, chores, listening })
    }

    /// The tasks in hand are not acknowledged, so they come again.
    pub async fn stop(mut self) {
        self.driver.runtime.leave(Leaving::HandingOver);
        self.chores.shutdown().await;
        self.driver.runtime.engine.shut_down(LAST_WRITES).await;
    }
}

async fn take_task(State(driver): State<Arc<Driver>>, headers: HeaderMap, body: Bytes) -> Result<StatusCode, ApiError> {
    let began = Instant::now();
    driver.verifier.check(&headers).await?;
    let Task { at } = serde_json::from_slice(&body).map_err(|error| ApiError::invalid("body", error))?;
    let turn = timeout_at(began + driver.settings.deadline.mul_f32(0.95), driver.take_turn(at, began)).await;
    turn.unwrap_or_else(|_| Err(Failure::error("the store did not answer in time"))).map_err(|failure| {
        complain(format_args!("a task failed, and will come again: {failure}"));
        ApiError::new(503, failure)
    })?;
    Ok(StatusCode::NO_CONTENT)
}

/// A process may get no time once it has answered, so what a request has changed is queued before that.
async fn around_request(State(driver): State<Arc<Driver>>, request: Request, next: Next) -> Response {
    let may_change = !request.method().is_safe();
    if request.uri().path() != "/healthz" {
        _ = tokio::time::timeout(LETTING_GO, driver.hold_lease()).await;
    }
    let response = next.run(request).await;
    if may_change
        && !response.status().is_client_error()
        && let Err(failure) = driver.queue_what_follows(Time::default()).await
    {
        complain(format_args!("what a request has changed waits for the next sweep: {failure}"));
    }
    response
}

impl Driver {
    fn fleet(&self) -> Result<&dyn Fleet, Failure> {
        self.runtime.engine.fleet().ok_or_else(unshared)
    }

    /// The lease runs out while the process gets no time.
    async fn hold_lease(&self) -> Result<(), Failure> {
        _ = self.fleet()?.lease().wait_for(|lease| std::time::Instant::now() < lease.until).await;
        Ok(())
    }

    /// `at` is the time that the task was queued for.
    async fn take_turn(&self, at: Time, began: Instant) -> Result<(), Failure> {
        let (fleet, engine, Settings { queues, deadline, .. }) = (self.fleet()?, &self.runtime.engine, &self.settings);
        let until = began + deadline.mul_f32(0.6);
        // On a clock that lags, what is due would otherwise be queued under this very task's name.
        sleep(at.since(SystemClock.now()).min(LETTING_GO)).await;
        self.hold_lease().await?;
        self.queue_sweep(at).await?;
        self.runtime.attend_to_schedules().await;
        // A member dismisses others only once it has been in touch for a while, which it is only here.
        while fleet.holders(queues).await?.lapsed && Instant::now() < until {
            fleet.survey().await?;
            sleep(10 * BETWEEN_LOOKS).await;
        }

        let haul = fleet.claim_ready(queues, 1).await?;
        // Two for one, so that a backlog is soon spread over as many requests as the queue allows.
        let helpers = if haul.pause == Some(Duration::ZERO) { 2 } else { 0 };
        let helpers = futures::future::try_join_all((0..helpers).map(|_| self.queue.add_now()));
        let work = async {
            let Some(claimed) = haul.runs.first() else { return Ok(()) };
            engine.expand(claimed.run, until, deadline.mul_f32(0.25)).await
        };
        let (helped, worked) = tokio::join!(helpers, work);
        helped.and(worked)?;
        if let Err(failure) = self.runtime.notify_now().await {
            complain(format_args!("cannot tell anyone of what waits: {failure}"));
        }
        // Whatever is left, a later task seals.
        _ = engine.seal().await;
        self.queue_what_follows(at).await
    }

    /// Gives the time of the next sweep.
    async fn queue_sweep(&self, after: Time) -> Result<Time, Failure> {
        self.queue.add_after(SystemClock.now().max(after), self.settings.sweep).await
    }

    /// Queues a task for the earliest thing that the store has to do. That task queues the next.
    async fn queue_what_follows(&self, after: Time) -> Result<(), Failure> {
        let (fleet, queues, patience) = (self.fleet()?, &self.settings.queues, Instant::now() + LETTING_GO);
        let is_resting = |(run, _): &_| !self.runtime.engine.is_expanding(*run);
        while fleet.survey().await?.iter().any(is_resting) && Instant::now() < patience {
            sleep(BETWEEN_LOOKS).await;
        }
        let sweep = self.queue_sweep(after).await?;
        let (pause, holders) = (fleet.claim_ready(queues, 0).await?.pause, fleet.holders(queues).await?);
        let (schedule, now) = (self.runtime.attend_to_schedules().await, SystemClock.now().max(after));
        let due = [pause.map(|pause| now.after(pause)), schedule].into_iter().flatten().min();
        // A timer past the sweep is left to a later one, and so none is past the queue's horizon.
        if let Some(due) = due.filter(|&due| due < sweep) {
            self.queue.add_after(due.max(now), GRAIN).await?;
        }
        // Whoever has a run may die with it.
        if holders.living || holders.lapsed {
            self.queue.add_after(now, self.settings.lease).await?;
        }
        Ok(())
    }

    /// For a run that is made ready while its request goes on, as when the caller waits for the result.
    async fn pass_notices_on(self: Arc<Self>) {
        let Ok(mut notices) = self.fleet().map(|fleet| fleet.notices()) else { return };
        loop {
            let notice = notices.recv().await.unwrap_or(Notice::Missed);
            if matches!(notice, Notice::Ready(queue) if self.settings.queues.contains(&queue)) {
                // The request's end, or a sweep, tries again.
                _ = self.queue.add_after(SystemClock.now(), GRAIN).await;
            }
        }
    }
}
