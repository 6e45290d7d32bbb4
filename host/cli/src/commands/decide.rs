//! `plane approve`, `reject`, `answer` and `resolve`.

use plane_engine::{PendingId, Resolution};
use plane_graph::{Failure, Json, call::Request, event::PendingKind};
use plane_server::{
    api::{Decide, FindRun},
    views::{ListPending, PendingItem},
};
use serde_json::json;

use crate::{
    context::{Context, Error, Result, explain, say},
    params::{self, Schema, help, words::Words},
    values::{contents, document},
};

/// Which pending items to decide.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct Items {
    /// Ids from `plane pending`
    #[arg(value_name = "ID", required_unless_present = "all", conflicts_with = "all")]
    ids: Vec<String>,
    /// Every item of this kind that is pending now
    #[arg(long)]
    all: bool,
    /// With `--all`: only those of this run
    #[arg(long, requires = "all")]
    run: Option<String>,
}

/// Approve a request, exactly as it was asked, or let a fork's proposal through
#[derive(clap::Args)]
pub struct Approve {
    #[command(flatten)]
    items: Items,
    /// Approve only if these are the parameters that were asked about
    #[arg(long, value_name = "JSON|@FILE|-")]
    params: Option<String>,
}

/// Turn down a request or a question
#[derive(clap::Args)]
pub struct Reject {
    #[command(flatten)]
    items: Items,
    /// What the node is told
    #[arg(long)]
    reason: Option<String>,
}

/// Answer a question, or give a fork's proposal a stand-in reply
#[derive(clap::Args)]
pub struct Answer {
    /// An id from `plane pending`. `--help` after it lists the fields of its form
    id: String,
    /// Text, or JSON for a form, whose fields can also be given as flags
    #[arg(allow_negative_numbers = true)]
    value: Option<String>,
    #[command(flatten)]
    words: Words,
}

/// Say what became of an effect that is in doubt
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("verdict").required(true))]
pub struct Resolve {
    #[command(flatten)]
    items: Items,
    /// It took place, so go on without sending it again
    #[arg(long, group = "verdict")]
    happened: bool,
    /// With `--happened`: the reply that the node gets, in place of an empty success
    #[arg(long, value_name = "TEXT|@FILE|-", conflicts_with_all = ["again", "fail"])]
    result: Option<String>,
    /// It did not take place, so send it again
    #[arg(long, group = "verdict")]
    again: bool,
    /// Give the node an error
    #[arg(long, group = "verdict")]
    fail: bool,
}

impl Approve {
    pub async fn run(self, context: &Context) -> Result {
        let params = self.params.as_deref().map(document).transpose();
        let params = params.map_err(|failure| Error::Usage(failure.context("`--params`")))?;
        let items = self.items.find(context, &[PendingKind::Approval]).await?;
        decide(context, items, Resolution::Approve { params }, "approved").await
    }
}

impl Reject {
    pub async fn run(self, context: &Context) -> Result {
        let items =
            self.items.find(context, &[PendingKind::Approval, PendingKind::Question, PendingKind::Proposal]).await?;
        decide(context, items, Resolution::Reject { reason: self.reason }, "rejected").await
    }
}

impl Resolve {
    pub async fn run(self, context: &Context) -> Result {
        let result = self.result.as_deref().map(contents).transpose();
        let result = result.map_err(|failure| Error::Usage(failure.context("`--result`")))?;
        let resolution = match (self.happened, self.again) {
            (true, _) => Resolution::Happened(result.map(Into::into)),
            (_, true) => Resolution::Again,
            _ => Resolution::Fail,
        };
        let kinds = [PendingKind::InDoubt].into_iter().chain(self.happened.then_some(PendingKind::Proposal));
        decide(context, self.items.find(context, &Vec::from_iter(kinds)).await?, resolution, "resolved").await
    }
}

impl Answer {
    pub async fn run(self, context: &Context) -> Result {
        let id = find_item(context, &self.id).await?;
        let items = context.call(&ListPending { run: Some(id.run.to_string()) }).await?;
        let is_proposal = items.iter().any(|item| item.id == id && item.kind == PendingKind::Proposal);
        if is_proposal {
            let given = Vec::from_iter(self.value.iter().chain(&self.words.last));
            let ([reply], true) = (&given[..], self.words.mixed.is_empty()) else {
                let failure = Failure::invalid(format!("{id} is a proposal, which takes one reply and no flags"));
                return Err(Error::Usage(failure.hint(format!("write `plane answer {id} 'REPLY'`"))));
            };
            let stand_in = Resolution::Happened(Some(contents(reply).map_err(Error::Usage)?.into()));
            return decide(context, vec![id], stand_in, "answered").await;
        }
        let Some(item) = items.iter().find(|item| item.id == id && item.kind == PendingKind::Question) else {
            // The runtime says what it is, or what became of it.
            return decide(context, vec![id], Resolution::Answer(Json::null()), "answered").await;
        };
        if self.words.wants_help() {
            let form = form_of(item)?;
            return context
                .print(&form, || [item.summary.clone()].into_iter().chain(help::table(Schema::new(form.as_ref()))));
        }
        let mut words = self.words.all();
        // Text that starts with a dash comes after `--`.
        let value = self.value.or_else(|| (self.words.mixed.is_empty() && words.len() == 1).then(|| words.remove(0)));
        let answer = answer(item, value.as_deref(), &words).map_err(Error::Usage)?;
        decide(context, vec![id], Resolution::Answer(answer), "answered").await
    }
}

pub fn form_of(item: &PendingItem) -> Result<Option<serde_json::Value>, Failure> {
    match &item.request {
        Some(Request::Ask { form, .. }) => form.as_ref().map(Json::parse).transpose(),
        _ => Ok(None),
    }
}

/// The answer that a whole `value`, and flags for the fields of a form, make.
pub fn answer(item: &PendingItem, value: Option<&str>, flags: &[String]) -> Result<Json, Failure> {
    let form = form_of(item)?;
    let schema = Schema::new(form.as_ref());
    match (value, flags) {
        (Some(text), []) if form.is_none() => Ok(json!(text).into()),
        (Some(text), []) => params::value(schema, text).map(Json::from),
        _ if schema.fields().is_empty() => {
            Err(Failure::invalid("this question takes one value")
                .hint(format!("write `plane answer {} 'VALUE'`", item.id)))
        }
        _ => params::parse(schema, flags, value.map(document).transpose()?, &[]),
    }
}

impl Items {
    async fn find(&self, context: &Context, kinds: &[PendingKind]) -> Result<Vec<PendingId>> {
        let mut found = Vec::new();
        if self.all {
            let items = context.call(&ListPending { run: self.run.clone() }).await?;
            found.extend(items.iter().filter(|item| kinds.contains(&item.kind)).map(|item| item.id));
        }
        for id in &self.ids {
            found.push(find_item(context, id).await?);
        }
        Ok(found)
    }
}

/// The run in an id may be cut short, as anywhere else.
async fn find_item(context: &Context, text: &str) -> Result<PendingId> {
    let text = text.trim();
    match (text.parse(), text.split_once('.').and_then(|(run, asked)| Some((run, asked.parse().ok()?)))) {
        (Ok(id), _) => Ok(id),
        (Err(_), Some((run, asked))) => Ok(PendingId { run: context.call(&FindRun(run.into())).await?, asked }),
        (Err(failure), None) => Err(Error::Usage(failure)),
    }
}

async fn decide(context: &Context, items: Vec<PendingId>, resolution: Resolution, verb: &str) -> Result {
    let outcomes = context.call(&Decide { items: items.clone(), resolution }).await?;
    if let [Err(only)] = &outcomes[..] {
        return Err(only.clone().into());
    }
    let (mut decided, mut failed) = (Vec::new(), Vec::new());
    for (id, outcome) in items.iter().zip(outcomes) {
        match outcome {
            Ok(()) => decided.push(id),
            Err(failure) => {
                say(&explain("error", &failure));
                failed.push(json!({ "id": id, "error": failure }));
            }
        }
    }
    if items.is_empty() {
        say("nothing of that kind is pending");
    }
    context
        .print(&json!({ "decided": decided, "failed": failed }), || decided.iter().map(|id| format!("{id} {verb}")))?;
    if failed.is_empty() { Ok(()) } else { Err(Error::Exit(Error::FAILED)) }
}
