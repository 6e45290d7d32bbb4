//! What the MCP, A2A and AG-UI servers share: a program's narrow way to the API.
//!
//! Invariant: a caller chooses a node on offer and its input, and nothing else of a start. It sees only
//! runs of what is on offer, changes only those that it started, and decides nothing but their questions,
//! whatever the roles of its token.

pub(crate) mod http;
mod questions;
mod trail;
pub(crate) mod words;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use plane_engine::{Clock, PendingId, SystemClock};
use plane_graph::{
    Failure, FailureKind, RunId,
    description::NodeType,
    pack,
    text::{shorten, suggest},
};
use plane_store::RunQuery;
use serde_json::{Value, json};

pub use self::questions::{AnswerQuestion, FindAnswer};
pub(crate) use self::{
    questions::Question,
    trail::{Bookmark, Heard, Trail},
};
use crate::{
    Client,
    access::{Access, Role},
    api::{Cancel, Halt, Nonce, Request, Standing, Start},
    offers::Offer,
    views::{List, Listed},
};

/// The label of a run that names who called for it.
pub(crate) const CALLER: &str = "caller";
const LONGEST_ID: usize = 256;
/// Longer than a cancelled node gets to clean up.
const CANCELLING: Duration = Duration::from_secs(30);

/// A node that callers may start.
pub struct Entry {
    /// The name of its pack or plugin.
    pub offer: String,
    pub node: NodeType,
    /// Whether it is the one that starts if a caller names none.
    pub is_usual: bool,
    pub is_command: bool,
    /// The `mcp` table of its plugin's default configuration.
    pub mcp: Value,
    /// What each of its starts is made from.
    pub start: Start,
}

impl Entry {
    pub fn all_of(offer: &Offer) -> impl Iterator<Item = Self> {
        offer.nodes.iter().map(|node| Self {
            offer: offer.name.clone(),
            node: node.clone(),
            is_usual: offer.entry.as_ref() == Some(&node.name),
            is_command: offer.command,
            mcp: offer.mcp.clone(),
            start: Start::offered(&offer.name, &node.name, plane_graph::Json::null()),
        })
    }

    pub(crate) fn describe(&self) -> String {
        let described = self.node.description.clone().filter(|text| !text.trim().is_empty());
        described.unwrap_or_else(|| format!("Runs the node {} of {}.", self.node.name, self.offer))
    }

    pub(crate) fn input_schema(&self) -> Value {
        match &self.node.input {
            _ if self.is_command => json!({ "type": "array", "items": { "type": "string" } }),
            Some(schema) if schema.as_object().is_some_and(|it| !it.is_empty()) => schema.clone(),
            _ => json!({ "type": "object" }),
        }
    }

    pub(crate) fn has_plugin_of(&self, run: &Listed) -> bool {
        let owner = pack::owner(&run.plugin);
        owner == self.offer || (owner == pack::local(&self.offer) && !self.start.plugins.is_empty())
    }
}

#[derive(Clone)]
enum Link {
    Socket(Client),
    InProcess(Access),
}

/// One caller's way to the API.
#[derive(Clone)]
pub struct Desk {
    link: Link,
    pub(crate) entries: Arc<[Entry]>,
    /// Whether the caller chose one pack or plugin, so that a node's own name is enough.
    pub(crate) is_for_one: bool,
}

impl Desk {
    /// The client's user is the caller, and should be a name that no person goes by.
    pub fn on_socket(client: Client, entries: Vec<Entry>, is_for_one: bool) -> Self {
        Self { link: Link::Socket(client), entries: entries.into(), is_for_one }
    }

    fn name(&self) -> &str {
        match &self.link {
            Link::Socket(client) => client.user(),
            Link::InProcess(access) => &access.identity.name,
        }
    }

    pub(crate) fn check_may_run(&self) -> Result<(), Failure> {
        match &self.link {
            Link::Socket(_) => Ok(()),
            Link::InProcess(access) => access.identity.require(Role::Run),
        }
    }

    pub(crate) async fn call<R: Request>(&self, request: R) -> Result<R::Reply, Failure> {
        match &self.link {
            Link::Socket(client) => Ok(client.call(&request).await?),
            Link::InProcess(access) => access.call(request).await,
        }
    }

    /// The node called `name`, or else the usual one.
    pub(crate) fn entry(&self, name: Option<&str>) -> Result<&Entry, Failure> {
        let found = self.entries.iter().find(|entry| name.map_or(entry.is_usual, |name| entry.node.name == name));
        found.ok_or_else(|| {
            let failure = match name {
                Some(name) => Failure::missing(format!("there is no node `{}` on offer here", shorten(name, 100))),
                None => Failure::invalid("several nodes are on offer here, so name one"),
            };
            failure.hint(suggest(name.unwrap_or_default(), self.entries.iter().map(|it| &*it.node.name)))
        })
    }

    /// The labels of the caller's own runs.
    pub(crate) fn labels(&self) -> BTreeMap<String, String> {
        [(CALLER.into(), self.name().into())].into()
    }

    /// The same `key` from the same caller gives the same run.
    pub(crate) fn prepare(&self, entry: &Entry, input: Value, key: Option<&str>) -> Result<Start, Failure> {
        self.check_may_run()?;
        let key = key.map(checked).transpose()?.map(|key| format!("{CALLER}/{}/{}/{key}", self.name(), entry.offer));
        let (nonce, made) = (Nonce::default(), SystemClock.now());
        let mut start = Start { nonce, made, input: input.into(), key, empty_stdin: true, ..entry.start.clone() };
        start.labels.extend(self.labels());
        Ok(start)
    }

    /// Newest first.
    pub(crate) async fn list(&self, query: RunQuery) -> Result<Vec<Listed>, Failure> {
        let wanted = query.limit.unwrap_or(u64::MAX);
        let mut query = RunQuery { only_top_level: true, ..query };
        loop {
            let mut runs = self.call(List(query.clone(), Vec::new())).await?;
            let is_all = query.limit.is_none_or(|limit| (runs.len() as u64) < limit);
            runs.retain(|run| self.entries.iter().any(|entry| entry.has_plugin_of(run)));
            if is_all || runs.len() as u64 >= wanted {
                runs.truncate(wanted as usize);
                return Ok(runs);
            }
            // Runs of other plugins took up the room.
            query.limit = query.limit.map(|limit| limit * 8);
        }
    }

    pub(crate) async fn find(&self, id: &str) -> Result<Listed, Failure> {
        let missing = || Failure::missing(format!("there is no run `{}` here", shorten(id, 40)));
        let prefix = Some(id.trim().parse::<RunId>().map_err(|_| missing())?.to_string());
        self.list(RunQuery { prefix, include_cleared: true, ..RunQuery::default() }).await?.pop().ok_or_else(missing)
    }

    pub(crate) fn check_own(&self, run: &Listed) -> Result<(), Failure> {
        self.check_may_run()?;
        match run.labels.get(CALLER).is_some_and(|caller| caller == self.name()) {
            true => Ok(()),
            false => Err(not_own(run.id)),
        }
    }

    pub(crate) async fn find_own(&self, id: &str) -> Result<Listed, Failure> {
        let run = self.find(id).await?;
        self.check_own(&run).map(|()| run)
    }

    /// No answer declines the question. False if it is no longer open.
    pub(crate) async fn answer(
        &self,
        run: RunId,
        question: PendingId,
        answer: Option<Value>,
        message: Option<String>,
    ) -> Result<bool, Failure> {
        self.call(AnswerQuestion { run, question, answer: answer.map(Into::into), message }).await
    }

    /// Waits for the run to end.
    pub(crate) async fn cancel(&self, run: &Listed) -> Result<Standing, Failure> {
        self.check_own(run)?;
        self.call(Cancel { run: run.id, force: false }).await?;
        self.follow(Bookmark::present(run.id), Halt::Never, Some(CANCELLING)).halted().await
    }
}

/// Labels a start with an id that its caller chose.
pub(crate) fn label(start: &mut Start, name: &str, id: &str) -> Result<(), Failure> {
    start.labels.insert(name.into(), checked(id)?.into());
    Ok(())
}

fn checked(id: &str) -> Result<&str, Failure> {
    match id.trim().is_empty() || id.len() > LONGEST_ID {
        true => Err(Failure::invalid(format!("an id or a key must have from 1 to {LONGEST_ID} bytes"))),
        false => Ok(id),
    }
}

fn not_own(run: RunId) -> Failure {
    Failure::new(FailureKind::Refused, format!("someone else started run {run}"))
        .hint("a caller can answer and cancel only its own runs")
}

/// A failure as the one text that a protocol has room for.
pub(crate) fn explain(failure: &Failure) -> String {
    failure.hint.as_ref().map_or_else(|| failure.message.clone(), |hint| format!("{}\nhint: {hint}", failure.message))
}
