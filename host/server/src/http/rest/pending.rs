//! Lists and decides what waits for a person.

use axum::Json;
use plane_engine::{PendingId, Resolution};
use plane_graph::{Blob, Failure, Json as Document};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    read::PageSize,
    route::{Given, Nothing},
    runs::present,
};
use crate::{
    api::Decide,
    http::ApiError,
    views::{ListPending, PendingItem},
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PendingFilter {
    /// Only the items of this run.
    run: Option<String>,
    /// The `next` of the page before.
    from: Option<String>,
    limit: PageSize,
}

#[derive(Serialize, JsonSchema)]
pub struct PendingPage {
    items: Vec<PendingItem>,
    /// Null on the last page.
    next: Option<String>,
}

pub async fn list_pending(Given { access, query, .. }: Given<PendingFilter>) -> Result<Json<PendingPage>, ApiError> {
    let read = |text: String| {
        let read = text.split_once('-').and_then(|(asked, id)| Some((asked.parse().ok()?, id.parse().ok()?)));
        read.ok_or_else(|| ApiError::invalid("from", "it is not the `next` of a page"))
    };
    let (most, from) = (query.limit.get()?, query.from.map(read).transpose()?);
    // Unlike a count, it stays the same when earlier items are decided.
    let place = |item: &PendingItem| (item.asked.0.0, item.id);
    let mut items = access.call(ListPending { run: query.run }).await?;
    items.retain(|item| Some(place(item)) >= from);
    items.sort_by_key(place);
    let next = items.get(most).map(place).map(|(asked, id)| format!("{asked}-{id}"));
    items.truncate(most);
    Ok(Json(PendingPage { items, next }))
}

#[derive(Serialize, JsonSchema)]
pub struct Decided {
    id: PendingId,
}

async fn decide<Body>(given: Given<Nothing, Body>, how: fn(Body) -> Resolution) -> Result<Json<Decided>, ApiError> {
    let id = given.name.parse().map_err(|failure: Failure| failure.context("`id`"))?;
    let outcomes = given.access.call(Decide { items: vec![id], resolution: how(given.body) }).await?;
    outcomes.into_iter().collect::<Result<(), _>>()?;
    Ok(Json(Decided { id }))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approval {
    /// If given, it is approved only if these are the parameters that it asks about.
    #[serde(deserialize_with = "present")]
    params: Option<Document>,
}

pub async fn approve(given: Given<Nothing, Approval>) -> Result<Json<Decided>, ApiError> {
    decide(given, |Approval { params }| Resolution::Approve { params }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rejection {
    reason: Option<String>,
}

pub async fn reject(given: Given<Nothing, Rejection>) -> Result<Json<Decided>, ApiError> {
    decide(given, |Rejection { reason }| Resolution::Reject { reason }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    /// A string, or a value that fits the question's form. The role `run` answers only in its own runs.
    value: Document,
}

pub async fn answer(given: Given<Nothing, Answer>) -> Result<Json<Decided>, ApiError> {
    decide(given, |Answer { value }| Resolution::Answer(value)).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settlement {
    verdict: Verdict,
    /// With `happened`: the reply that the node gets, in place of an empty success.
    result: Option<Blob>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
enum Verdict {
    Happened,
    Again,
    Fail,
}

pub async fn resolve(given: Given<Nothing, Settlement>) -> Result<Json<Decided>, ApiError> {
    if given.body.result.is_some() && given.body.verdict != Verdict::Happened {
        return Err(ApiError::invalid("result", "only an effect that happened has one"));
    }
    let how = |Settlement { verdict, result }| match verdict {
        Verdict::Happened => Resolution::Happened(result),
        Verdict::Again => Resolution::Again,
        Verdict::Fail => Resolution::Fail,
    };
    decide(given, how).await
}
