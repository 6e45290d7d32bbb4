//! Callers that come over HTTP.
//!
//! Invariant: an event is one line of JSON, whatever a guest has put in it.

use std::convert::Infallible;

use axum::response::{
    IntoResponse, Response, Sse,
    sse::{Event, KeepAlive},
};
use futures::{Stream, StreamExt};
use plane_graph::Failure;
use serde_json::Value;

use super::{Desk, Entry, Link};
use crate::{
    access::Access,
    offers::{FindOffer, ListOffers, Offer},
};

impl Desk {
    pub(crate) async fn for_all(access: Access) -> Result<Self, Failure> {
        let entries = access.call(ListOffers).await?.iter().flat_map(Entry::all_of).collect();
        Ok(Self { link: Link::InProcess(access), entries, is_for_one: false })
    }

    pub(crate) async fn for_one(access: Access, name: String) -> Result<(Self, Offer), Failure> {
        let offer = access.call(FindOffer { name }).await?;
        Ok((Self { link: Link::InProcess(access), entries: Entry::all_of(&offer).collect(), is_for_one: true }, offer))
    }
}

pub(crate) fn event_stream(events: impl Stream<Item = Value> + Send + 'static) -> Response {
    // Some readers take these for line ends. JSON has them only in strings, where they can be escaped.
    let one_line =
        |json: String| json.replace('\u{85}', r"\u0085").replace('\u{2028}', r"\u2028").replace('\u{2029}', r"\u2029");
    let events = events.map(move |event| Ok::<_, Infallible>(Event::default().data(one_line(event.to_string()))));
    Sse::new(events).keep_alive(KeepAlive::default()).into_response()
}
