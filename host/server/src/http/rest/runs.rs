//! Starts and steers runs.

use std::{collections::BTreeMap, path::Path, time::Duration};

use axum::Json;
use plane_effects::Supplies;
use plane_engine::{NewFork, Outcome, Started, Until};
use plane_graph::{
    Digest, Failure, Json as Document, NodeId, RunId, Seq,
    call::Message,
    event::Pin,
    fold::RunStatus,
    grants::Grants,
    limits::{Limit, parse_duration},
    text::{shorten, suggest},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::route::{Given, Made, Nothing};
use crate::{
    access::{Access, admins_only},
    api::{self, Await, AwaitDelivery, FindForkPoint, FindPlugin, Start, StartAndAwait},
    http::ApiError,
    permissions::{Permission, Permissions},
    views::Subject,
};

/// Seconds to wait for the run to end or to need a person. The reply then says how it stands.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[schemars(inline)]
struct Wait(u16);

impl Wait {
    /// None if the time ran out.
    async fn bound<T>(self, work: impl Future<Output = Result<T, Failure>>) -> Result<Option<T>, Failure> {
        if self.0 == 0 {
            return Ok(None);
        }
        tokio::time::timeout(Duration::from_secs(self.0.into()), work).await.ok().transpose()
    }
}

type GrantFlags = BTreeMap<String, Vec<String>>;
type LimitFlags = BTreeMap<String, String>;

fn permissions(access: &Access, grants: &GrantFlags, limits: &LimitFlags) -> Result<Permissions, Failure> {
    if !grants.is_empty() && !access.identity.is_admin() {
        return Err(admins_only("grants", "choose grants"));
    }
    let kinds = Permission::all().filter(|kind| !matches!(kind, Permission::Max(_))).map(|kind| (kind.name(), kind));
    let (kinds, mut permissions) = (BTreeMap::from_iter(kinds), Permissions::default());
    for (name, texts) in grants {
        let placed = |failure: Failure| failure.context(format_args!("`grants.{}`", shorten(name, 60)));
        let unknown = || Failure::invalid("there is no such grant").hint(suggest(name, kinds.keys().map(|it| &**it)));
        let kind = *kinds.get(name).ok_or_else(unknown).map_err(placed)?;
        for text in texts {
            kind.check_whole(text).map_err(placed)?;
            permissions.add(kind, text, Path::new("/"), |name| std::env::var(name).ok()).map_err(placed)?;
        }
    }
    for (name, amount) in limits {
        let added =
            Limit::named(name).and_then(|it| permissions.add(Permission::Max(it), amount, "/".as_ref(), |_| None));
        added.map_err(|failure| failure.context(format_args!("`limits.{}`", shorten(name, 60))))?;
    }
    Ok(permissions)
}

fn timeout(text: Option<&str>) -> Result<Option<Duration>, Failure> {
    text.map(parse_duration).transpose().map_err(|failure| failure.context("`timeout`"))
}

/// The plugins that an admin has uploaded under these digests.
async fn uploaded(access: &Access, field: &str, digests: &[Digest]) -> Result<Vec<Pin>, Failure> {
    let mut pins = Vec::new();
    for &digest in digests {
        if !access.identity.is_admin() {
            return Err(admins_only(field, "choose a build"));
        }
        let found = access.call(FindPlugin { digest, file_stem: "plugin".into() }).await?;
        let missing = || Failure::invalid(format!("`{field}`: no plugin has the digest {digest}"));
        pins.push(found.ok_or_else(|| missing().hint("upload it with `POST /api/plugins`"))?.pin);
    }
    Ok(pins)
}

fn no_fields() -> Document {
    Document("{}".into())
}

/// Tells a `null` that was given from a field that was left out.
pub(super) fn present<'de, D: serde::Deserializer<'de>>(reader: D) -> Result<Option<Document>, D::Error> {
    Document::deserialize(reader).map(Some)
}

/// How a run stands.
#[derive(Serialize, JsonSchema)]
pub struct Standing {
    id: RunId,
    status: RunStatus,
    /// Present if it is done.
    result: Option<Document>,
    /// Present if it failed or was cancelled.
    error: Option<Failure>,
}

impl Standing {
    fn of(id: RunId, Outcome { status, result }: Outcome) -> Self {
        let (result, error) =
            result.map_or((None, None), |it| it.map_or_else(|why| (None, Some(why)), |it| (Some(it), None)));
        Self { id, status, result, error }
    }

    async fn after(access: &Access, run: RunId, wait: Wait) -> Result<Self, Failure> {
        let outcome = || access.call(Await { run, until: Until::NeedsPerson });
        if let Some(outcome) = wait.bound(outcome()).await? {
            return Ok(Self::of(run, outcome));
        }
        let status = access.runtime.engine.store().indexed(run).await?.map(|it| it.summary.status).unwrap_or_default();
        // A retry may have revived it since, and then there is no result to wait for.
        let ended = Wait(status.has_ended().into()).bound(outcome()).await?;
        let status = if status.has_ended() { RunStatus::Running } else { status };
        Ok(Self::of(run, ended.unwrap_or(Outcome { status, result: None })))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StartRun {
    /// The name of an offer or, for an admin, the digest of an uploaded plugin.
    plugin: String,
    /// By default, the plugin's entry.
    node: Option<String>,
    /// For a plain command, the array of its arguments.
    #[serde(default = "no_fields")]
    input: Document,
    /// Starts it only once: the same key gives the same run.
    #[schemars(length(min = 1))]
    key: Option<String>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    /// Fails the run after this long, such as `30s`.
    timeout: Option<String>,
    /// For admins. Each key is a flag of `plane run`, such as `allow-net`.
    #[serde(default)]
    grants: GrantFlags,
    /// Such as `{"memory": "64MiB"}`. Only an admin may raise one.
    #[serde(default)]
    limits: LimitFlags,
    #[serde(default)]
    wait: Wait,
}

pub async fn start_run(Given { access, body, .. }: Given<Nothing, StartRun>) -> Result<Made<Standing>, ApiError> {
    let StartRun { plugin, node, input, key, labels, timeout: span, grants, limits, wait } = body;
    if key.as_ref().is_some_and(|key| key.trim().is_empty()) {
        return Err(ApiError::invalid("key", "it is empty"));
    }
    let (permissions, timeout) = (permissions(&access, &grants, &limits)?, timeout(span.as_deref())?);
    let start = match plugin.parse() {
        Ok(digest) => {
            let pins = uploaded(&access, "plugin", &[digest]).await?;
            let plugin = access.runtime.engine.plugin(digest).await?;
            let first = plugin.description().nodes.first().filter(|_| plugin.description().nodes.len() == 1);
            let node = node.or(plugin.description().entry.clone()).or(first.map(|only| only.name.clone()));
            Start::new(
                pins,
                node.ok_or_else(|| ApiError::invalid("node", "the plugin has several, so name one"))?,
                input,
            )
        }
        Err(_) => Start::offered(plugin, node.unwrap_or_default(), input),
    };
    let supplies = Supplies::from_variables(&permissions.grants)?;
    let start = Start { key, labels, timeout, permissions, supplies, empty_stdin: true, ..start };
    let run = start.run_id();
    if wait.0 == 0 || start.key.is_some() {
        let Started { created, .. } = access.call(start).await?;
        if created && wait.0 == 0 {
            return Ok(Made(true, Standing::of(run, Outcome { status: RunStatus::Running, result: None })));
        }
        return Ok(Made(created, Standing::after(&access, run, wait).await?));
    }
    // Asked for together, a short run costs one commit.
    let mut both = std::pin::pin!(access.call(StartAndAwait { start, until: Until::NeedsPerson }));
    let mut wait = wait;
    loop {
        if let Some((_, outcome)) = wait.bound(&mut both).await? {
            return Ok(Made(true, Standing::of(run, outcome)));
        }
        // Its id is given out only once it is on disk.
        if access.runtime.engine.store().indexed(run).await.map_err(Failure::from)?.is_some() {
            return Ok(Made(true, Standing::after(&access, run, Wait(0)).await?));
        }
        wait = Wait(1);
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Waiting {
    #[serde(default)]
    wait: Wait,
}

pub async fn await_run(given: Given<Waiting>) -> Result<Json<Standing>, ApiError> {
    Ok(Json(Standing::after(&given.access, given.run().await?, given.query.wait).await?))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CancelRun {
    /// Leaves its nodes no time to clean up.
    force: bool,
    wait: Wait,
}

pub async fn cancel_run(given: Given<Nothing, CancelRun>) -> Result<Json<Standing>, ApiError> {
    let (run, access, CancelRun { force, wait }) = (given.run().await?, given.access, given.body);
    access.call(api::Cancel { run, force }).await?;
    let ended = wait.bound(access.call(Await { run, until: Until::Ended })).await?;
    Ok(Json(match ended {
        Some(outcome) => Standing::of(run, outcome),
        None => Standing::after(&access, run, Wait(0)).await?,
    }))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RetryRun {
    /// For admins: runs live from this call, even if that repeats writes.
    from: Option<Seq>,
    /// For admins: goes on with these uploaded builds.
    with: Vec<Digest>,
    grants: GrantFlags,
    limits: LimitFlags,
    timeout: Option<String>,
    wait: Wait,
}

pub async fn retry_run(given: Given<Nothing, RetryRun>) -> Result<Json<Standing>, ApiError> {
    let (run, access, body) = (given.run().await?, &given.access, &given.body);
    let (more, supplies) = additions(access, &body.grants, &body.limits)?;
    let (with, timeout) = (uploaded(access, "with", &body.with).await?, timeout(body.timeout.as_deref())?);
    access
        .call(api::Retry { run, retry: plane_engine::Retry { from: body.from, with, more, timeout }, supplies })
        .await?;
    Ok(Json(Standing::after(access, run, body.wait).await?))
}

fn additions(
    access: &Access,
    grants: &GrantFlags,
    limits: &LimitFlags,
) -> Result<(plane_engine::Resume, Supplies), Failure> {
    let Permissions { grants, limits } = permissions(access, grants, limits)?;
    let supplies = Supplies::from_variables(&grants)?;
    Ok((plane_engine::Resume { grants, limits }, supplies))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResumeRun {
    grants: GrantFlags,
    limits: LimitFlags,
    wait: Wait,
}

pub async fn resume_run(given: Given<Nothing, ResumeRun>) -> Result<Json<Standing>, ApiError> {
    let (run, access, body) = (given.run().await?, &given.access, &given.body);
    let (more, supplies) = additions(access, &body.grants, &body.limits)?;
    access.call(api::Resume { run, more, supplies }).await?;
    Ok(Json(Standing::after(access, run, body.wait).await?))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ForkRun {
    /// Keeps all that happened before this node started: its number, label or type.
    at: Option<String>,
    /// For that node. Only an admin may give one to a node other than the first.
    #[serde(deserialize_with = "present")]
    input: Option<Document>,
    /// For admins: uploaded builds.
    with: Vec<Digest>,
    /// For admins: replaces values of the configuration.
    config: BTreeMap<String, String>,
    /// For admins: the model that answers in place of each that is named, or of all for `*`.
    models: BTreeMap<String, String>,
    /// For admins: in place of the original's.
    grants: GrantFlags,
    limits: LimitFlags,
    labels: BTreeMap<String, String>,
    timeout: Option<String>,
    wait: Wait,
}

pub async fn fork_run(given: Given<Nothing, ForkRun>) -> Result<Made<Standing>, ApiError> {
    let (run, access) = (given.subject(), &given.access);
    let ForkRun { at, input, with, config, models, grants, limits, labels, timeout: span, wait } = given.body;
    let (plane_engine::Resume { grants, limits }, supplies) = additions(access, &grants, &limits)?;
    let (with, timeout) = (uploaded(access, "with", &with).await?, timeout(span.as_deref())?);
    let (original, point) = access.call(FindForkPoint { run, at, with: with.clone() }).await?;
    let (at, grants) = (Some(point.node), Some(grants).filter(|grants| *grants != Grants::default()));
    let fork = NewFork { at, input, with, config, models, grants, limits, labels, timeout, ..NewFork::default() };
    let request = api::Fork::new(Subject::Stored(original.to_string()), fork, supplies);
    let id = request.fork.id;
    access.call(request).await?;
    Ok(Made(true, Standing::after(access, id, wait).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Command {
    command: String,
    #[serde(default = "no_fields")]
    input: Document,
    /// The node to send it to, if several take it.
    node: Option<NodeId>,
    /// Seconds to wait for the node to deal with it.
    #[serde(default)]
    wait: Wait,
}

#[derive(Serialize, JsonSchema)]
pub struct Sent {
    /// The event that put it in the node's mailbox.
    seq: Seq,
    /// Whether the node was seen to deal with it.
    received: bool,
    reply: Option<Document>,
}

pub async fn send_command(given: Given<Nothing, Command>) -> Result<Json<Sent>, ApiError> {
    let run = given.run().await?;
    let (access, Command { command, input, node, wait }) = (given.access, given.body);
    let seq = access.call(api::SendCommand { run, node, message: Message { name: command, body: input } }).await?;
    let delivery = wait.bound(access.call(AwaitDelivery { run, message: seq })).await?;
    Ok(Json(Sent { seq, received: delivery.is_some(), reply: delivery.and_then(|delivery| delivery.reply) }))
}
