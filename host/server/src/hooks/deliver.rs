//! `POST /hooks/{name}`.
//!
//! Invariant: a delivery is acknowledged only once what it set off is on disk.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Instant,
};

use axum::{
    Json,
    extract::{Path, Request, State},
};
use parking_lot::Mutex;
use plane_engine::{Clock, Log, SystemClock};
use plane_graph::{
    Failure, RunId, Seq,
    call::Message,
    event::{Actor, Kind},
    text::shorten,
};
use plane_store::Document;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Action, Addressee, Hook, KIND, LABEL, Scheme, actor, input};
use crate::{
    Runtime,
    access::FRESH,
    api::Start,
    http::{Allowance, ApiError, read_body},
    runtime::complain,
};

/// Past this many, what was read of runs' logs is forgotten, and read again when it is needed.
const MOST_MAILBOXES: usize = 4096;

#[derive(Serialize, schemars::JsonSchema)]
pub(crate) struct Receipt {
    /// The run that it started or woke. Null for GitHub's ping.
    run: Option<RunId>,
    /// It had come before, so nothing was done.
    duplicate: bool,
}

#[derive(Default)]
pub(super) struct Deliveries {
    /// The hooks as they were last read, and when.
    known: Mutex<Option<(Instant, Arc<Vec<Document>>)>>,
    allowances: Mutex<HashMap<String, Allowance>>,
    mailboxes: Mutex<HashMap<RunId, Arc<tokio::sync::Mutex<Mailbox>>>>,
}

/// Who has sent commands to a run, as far as its log has been read. It is locked while one is sent.
#[derive(Default)]
struct Mailbox {
    started: Option<plane_graph::Time>,
    read: Seq,
    senders: HashSet<String>,
    /// Of the commands that hooks send to it.
    schemas: HashMap<String, Option<Value>>,
}

pub(crate) async fn deliver(
    State(runtime): State<Arc<Runtime>>,
    Path(name): Path<String>,
    request: Request,
) -> Result<Json<Receipt>, ApiError> {
    let receipt = take(&runtime, name, request).await;
    let outcome = receipt.as_ref().map_or("refused", |receipt| if receipt.duplicate { "duplicate" } else { "taken" });
    runtime.listener.metrics.deliveries.get_or_create(&[("outcome", outcome)]).inc();
    receipt.map(Json)
}

async fn take(runtime: &Arc<Runtime>, name: String, request: Request) -> Result<Receipt, ApiError> {
    let unknown = || Failure::missing(format!("there is no hook `{}`", shorten(&name, 80)));
    let hooks = runtime.stored_hooks().await?;
    let action = Hook::read(&hooks.iter().find(|hook| hook.name == name).ok_or_else(unknown)?.body)?.action;
    let (door, (head, body)) = (action.door().ok_or_else(unknown)?, request.into_parts());
    let unsigned = |failure| ApiError::new(401, failure);
    let claim = door.scheme.claim(&head.headers, SystemClock.now(), door.window).map_err(unsigned)?;
    let keys = runtime.hook_keys(&name, door).map_err(|why| {
        complain(&why);
        ApiError::new(503, Failure::error("the server cannot read this hook's secret").hint("its log has the cause"))
    })?;
    let body = read_body(body).await?;
    let id = claim.verify(&keys, &body).map_err(unsigned)?;
    let rate = runtime.config.last_good().serving.rate;
    runtime.hooks.deliveries.allowances.lock().entry(name.clone()).or_default().spend(rate)?;
    if door.scheme == Scheme::Github && head.headers.get("x-github-event").is_some_and(|event| event == "ping") {
        return Ok(Receipt { run: None, duplicate: false });
    }
    let (body, runtime) = (input::read_body(&body)?, runtime.clone());
    // In a task, so that a sender who hangs up cannot leave a command sent and its mailbox unlocked.
    let acted = tokio::spawn(async move { runtime.act(&name, action, &id, body).await }).await;
    let (run, is_new) = acted.map_err(|error| ApiError::new(500, Failure::error(error.to_string())))??;
    Ok(Receipt { run: Some(run), duplicate: !is_new })
}

impl Runtime {
    async fn stored_hooks(&self) -> Result<Arc<Vec<Document>>, Failure> {
        let (known, now) = (&self.hooks.deliveries.known, Instant::now());
        let recent = known.lock().clone().filter(|(read_at, _)| now.duration_since(*read_at) <= FRESH);
        if let Some((_, hooks)) = recent.filter(|_| self.is_besieged()) {
            return Ok(hooks);
        }
        let hooks = Arc::new(self.engine.store().documents(KIND).await?);
        *known.lock() = Some((now, hooks.clone()));
        Ok(hooks)
    }

    /// Gives the run, and whether anything was done.
    async fn act(&self, hook: &str, action: Action, id: &str, body: Value) -> Result<(RunId, bool), Failure> {
        let field = action.door().and_then(|door| door.body_as.clone());
        let told = |body| if let Some(field) = field { json!({ field: body }) } else { body };
        match action {
            Action::Start { start, .. } | Action::Notify { start } => {
                let key = start.key.as_ref().map_or(Ok(format!("{LABEL}/{hook}/{id}")), |it| input::key(it, &body))?;
                self.start_once(hook, Start { key: Some(key), ..start }, told(body)).await
            }
            Action::Send { command, to, .. } => {
                let run = match to {
                    Addressee::Run(run) => run,
                    Addressee::Key(template) => self.find_keyed(&input::key(&template, &body)?).await?,
                };
                Ok((run, self.send_once(run, format!("{} {id}", actor(hook)), command, told(body)).await?))
            }
        }
    }

    /// `start` has a key.
    pub(super) async fn start_once(&self, hook: &str, mut start: Start, told: Value) -> Result<(RunId, bool), Failure> {
        let (run, store) = (start.run_id(), self.engine.store());
        // Someone else's run under this key stands for the delivery only if it is the very same start.
        if store.indexed(run).await?.is_some_and(|it| it.summary.labels.get(LABEL).is_some_and(|own| own == hook)) {
            return Ok((run, false));
        }
        let plugin = self.first_plugin(&start).await?;
        start.input = input::merge(start.input.parse()?, told, plugin.node(&start.node)?.input.as_ref())?;
        start.labels.insert(LABEL.into(), hook.into());
        start.empty_stdin = true;
        Ok((run, self.start(start, &actor(hook)).await?.created))
    }

    async fn find_keyed(&self, key: &str) -> Result<RunId, Failure> {
        let run = RunId::for_key(key);
        let missing = || Failure::missing(format!("there is no run with the key `{}`", shorten(key, 200)));
        self.engine.store().indexed(run).await?.map(|_| run).ok_or_else(missing)
    }

    /// `sender` names the delivery, and as the actor of its event is the record that it was sent.
    async fn send_once(&self, run: RunId, sender: String, command: String, told: Value) -> Result<bool, Failure> {
        let mailbox = {
            let mut all = self.hooks.deliveries.mailboxes.lock();
            if all.len() >= MOST_MAILBOXES {
                all.retain(|_, mailbox| Arc::strong_count(mailbox) > 1);
            }
            all.entry(run).or_default().clone()
        };
        let (mut mailbox, log) = (mailbox.lock().await, Log::new(self.engine.store().clone(), run));
        // Another server may have the same delivery. Deliveries share 256 gates, since the store keeps each for good.
        let gate = format!("delivery {:.2}", plane_graph::Digest::of(sender.as_bytes()));
        let _alone = match self.engine.fleet() {
            Some(fleet) => Some(fleet.enter(&gate, Some(1), std::time::Duration::ZERO).await),
            None => None,
        };
        // A key may name a new run, once the old one has been purged.
        let started = self.engine.store().indexed(run).await?.map(|indexed| indexed.summary.started);
        if mailbox.started != started {
            *mailbox = Mailbox { started, ..Mailbox::default() };
        }
        while let events @ [.., last] = &log.page(mailbox.read).await?[..] {
            mailbox.read = last.seq + 1;
            mailbox.senders.extend(events.iter().filter_map(|event| match (&event.kind, &event.actor) {
                (Kind::Delivered { .. }, Actor::Person(name)) => Some(name.to_string()),
                _ => None,
            }));
        }
        if mailbox.senders.contains(&sender) {
            return Ok(false);
        }
        if !mailbox.schemas.contains_key(&command) {
            let schema = self.command_schema(run, &command).await?;
            mailbox.schemas.insert(command.clone(), schema);
        }
        let body = input::merge(json!({}), told, mailbox.schemas[&command].as_ref())?;
        let sent = self.engine.send(run, None, &Message { name: command, body }, &sender).await;
        // The run may have been upgraded to a build that takes other fields.
        sent.inspect_err(|_| mailbox.schemas.clear()).map(|_| true)
    }

    /// As the latest of the run's builds that takes the command has it.
    async fn command_schema(&self, run: RunId, command: &str) -> Result<Option<Value>, Failure> {
        for pin in self.engine.outline(run, true).await?.facts.plugins.iter().rev() {
            let plugin = self.engine.plugin(pin.digest).await?;
            let mut commands = plugin.description().nodes.iter().flat_map(|node| &node.commands);
            if let Some(found) = commands.find(|it| it.name == command) {
                return Ok(found.input.clone());
            }
        }
        Ok(None)
    }
}
