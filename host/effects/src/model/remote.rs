//! One attempt at a provider.
//!
//! Invariant: whatever the provider sends is scrubbed of the key before anyone else sees it.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{TryStreamExt, stream};
use http::{Request, header};
use plane_graph::{
    Failure, FailureKind,
    limits::{Limit, Limits},
    model::{Embeddings, Usage},
    usage::{Consumed, Meter},
};
use serde_json::Value;

use super::{
    catalog::{Key, Model},
    dialect::{self, Dialect, Post},
    draft::{Draft, Ending},
    frames::{self, Frame, Frames},
    keys::{Access, Proof},
    prompt::Prompt,
    setback::{Remedy, Setback},
};
use crate::{
    http::{Answer, Client, Deadline, Fault},
    run::Run,
    secrets::Scrubber,
};

const LARGEST_ERROR: u64 = 64 << 10;
/// A connection is used again if its body ends this soon after the reply has.
const PATIENCE_AT_THE_END: Duration = Duration::from_millis(50);
/// A shorter key is a stand-in, such as `none`, and may well be a word of an honest reply.
const SHORTEST_REAL_KEY: usize = 12;

pub(super) struct Remote {
    pub client: Arc<Client>,
    pub run: Arc<Run>,
    pub access: Access,
    pub limits: Limits,
}

impl Remote {
    fn scrubber(&self, shortest: usize) -> Scrubber {
        let mut scrubber = Scrubber::default();
        let secrets = self.access.proof.secrets().into_iter().filter(|secret| secret.len() >= shortest);
        secrets.for_each(|secret| scrubber.watch(secret.as_bytes(), b"(the key)"));
        scrubber
    }

    /// Gives a successful response.
    async fn post(&self, model: &Model, post: Post, meter: &Meter, deadline: Deadline) -> Result<Answer, Setback> {
        let unsendable = |failure| Remedy::Fallback.of(failure);
        let key = if let Proof::Key { value, .. } = &self.access.proof { Some(value.text()) } else { None };
        let mut request = Request::post(format!("{}{}", self.access.base_url, post.0));
        for (name, value) in dialect::of(model.provider.api).headers(key) {
            request = request.header(name, value);
        }
        let body = Bytes::from(serde_json::to_vec(&{ post.1 }).expect("plain data encodes"));
        let request = request.header(header::CONTENT_TYPE, "application/json").body(body);
        let mut request =
            request.map_err(|error| unsendable(Failure::invalid(format!("it cannot be asked: {error}"))))?;
        if let Proof::Aws(identity) = &self.access.proof {
            request = identity.sign(request).await.map_err(unsendable)?;
        }

        let before = std::mem::replace(&mut meter.dials().consumed, Consumed::Unknown);
        let remedy = |failure: &Failure| {
            if failure.kind == FailureKind::Error { Remedy::Patience(None) } else { Remedy::Fallback }
        };
        let mut answer = match self.client.ask(request, &self.run, deadline).await {
            Ok(answer) if answer.status.is_success() => return Ok(answer),
            Ok(answer) => answer,
            Err(Fault::Lost(failure)) => return Err(remedy(&failure).of(failure)),
            Err(Fault::Unsent(failure)) => {
                meter.dials().consumed = before;
                return Err(remedy(&failure).of(failure));
            }
        };
        // A gateway that gives up says nothing of what the model behind it has done.
        if !matches!(answer.status.as_u16(), 502 | 504 | 524) {
            meter.dials().consumed = before;
        }
        let body = deadline.bound(answer.rest(LARGEST_ERROR)).await.flatten().unwrap_or_default();
        let mut setback = Setback::of_status(answer.status, &answer.headers, &self.scrubber(0).whole(&body));
        match (setback.remedy, &self.access.proof, &model.key) {
            (Remedy::Key, Proof::None, Key::Usual) => return Err(setback),
            (Remedy::Key, Proof::Key { source, .. }, key) => {
                setback.failure.hint = Some(format!("check the key in {source}"));
                if let Key::Secret(grant) = key {
                    self.run.keyring.distrust(grant);
                }
            }
            _ => {}
        }
        if setback.remedy == Remedy::Key {
            setback.remedy = Remedy::Fallback;
        }
        Err(setback)
    }

    pub async fn chat(&self, prompt: &Prompt<'_>, meter: &Meter) -> Result<Draft, Setback> {
        let (dialect, deadline) = (dialect::of(prompt.model.provider.api), self.deadline());
        let (path, mut body) = dialect.chat(prompt);
        prompt.model.extra.iter().for_each(|(key, value)| merge(&mut body[key], value));
        let answer = self.post(prompt.model, (path, body), meter, deadline).await?;

        let kind = answer.headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let kind = kind.unwrap_or_default().to_ascii_lowercase();
        let chunks = stream::try_unfold((answer, 0), async |(mut answer, read)| {
            let Some(chunk) = deadline.bound(answer.chunk()).await?? else { return Ok(None) };
            let read = read + chunk.len() as u64;
            self.limits.check(Limit::Value, read).map(|()| Some((chunk, (answer, read))))
        });
        gather(frames::read(&kind, chunks), dialect, self.scrubber(SHORTEST_REAL_KEY), meter).await
    }

    /// It goes on from where an earlier attempt stopped.
    pub async fn embed(&self, model: &Model, texts: &[String], meter: &Meter) -> Result<Embeddings, Setback> {
        let embedder = dialect::of(model.provider.api).embedder();
        let embedder = embedder.ok_or_else(|| Remedy::Fallback.of(Failure::invalid("it makes no embeddings")))?;
        let (mut usage, deadline) = (Some(Usage::default()), self.deadline());
        let none = || Embeddings {
            vectors: Vec::new(),
            provider: model.provider.name.into(),
            model: model.name.clone(),
            usage: Some(Usage::default()),
        };
        let done = meter.dials().embedded.get_or_insert_with(none).vectors.len();
        let mut left = &texts[done..];
        while !left.is_empty() {
            let batch = embedder.next_batch(model, left);
            left = &left[batch.len()..];
            let mut answer = self.post(model, embedder.embed(model, batch), meter, deadline).await?;
            let body = deadline.bound(answer.rest(self.limits.get(Limit::Value))).await;
            let body = body.map_err(|failure| Remedy::Fallback.of(failure))?.map_err(Setback::cut_off)?;
            self.limits.check(Limit::Value, body.len() as u64).map_err(|failure| Remedy::None.of(failure))?;
            let reply = frames::parse(&body)?;
            let (given, tokens) = embedder.vectors(&reply);
            let add =
                |sum: Option<Usage>| Some(Usage { input_tokens: sum?.input_tokens.saturating_add(tokens?), ..sum? });
            usage = add(usage);
            meter.dials().consumed = usage.map_or(Consumed::Unknown, Consumed::Known);
            let given = given.into_iter().map(dialect::vector).collect::<Option<Vec<_>>>();
            let given = given.filter(|given| given.len() == batch.len());
            let given = given.ok_or_else(|| Setback::malformed("it does not have a vector for each text"))?;
            let dials = &mut *meter.dials();
            let kept = dials.embedded.get_or_insert_with(none);
            kept.vectors.extend(given);
            (kept.usage, dials.attempts) = (add(kept.usage), 0);
        }
        Ok(meter.dials().embedded.take().unwrap_or_else(none))
    }

    fn deadline(&self) -> Deadline {
        Deadline::after(self.limits.get(Limit::EffectTime))
    }
}

fn merge(into: &mut Value, more: &Value) {
    match more.as_object().filter(|_| into.is_object()) {
        Some(fields) => fields.iter().for_each(|(key, value)| merge(&mut into[key], value)),
        None => *into = more.clone(),
    }
}

/// Reads a reply to its end, and tells `meter` of its text and its usage as they come.
pub(super) async fn gather(
    mut frames: Frames<'_>,
    dialect: &dyn Dialect,
    mut scrubber: Scrubber,
    meter: &Meter,
) -> Result<Draft, Setback> {
    let (mut draft, mut shown) = (Draft::default(), String::new());
    let read = async {
        while !draft.is_closed {
            match frames.try_next().await {
                Ok(Some(Frame::Event(event))) if !event["error"].is_null() => {
                    return Err(Setback::reported(&scrubbed(&scrubber, &event["error"])));
                }
                Ok(Some(Frame::Event(event))) => dialect.read(&event, &mut draft).and_then(|()| draft.check_size())?,
                Ok(Some(Frame::Done)) => {
                    let has_begun = !(shown.is_empty() && draft.calls.is_empty());
                    (draft.is_closed, draft.ending) =
                        (true, draft.ending.take().or(has_begun.then_some(Ending::Whole)));
                }
                // The reply is whole, and only its usage may be missing.
                Err(_) if draft.ending.is_some() => break,
                Err(setback) => return Err(setback),
                Ok(None) => break,
            }
            if let Some((usage, _)) = draft.usage.as_ref().filter(|_| draft.ending.is_some()) {
                meter.dials().consumed = Consumed::Known(*usage);
            }
            meter.dials().unshown = draft.bytes_beside_text();
            pass_on(&mut scrubber, &std::mem::take(&mut draft.text), false, &mut shown, meter);
        }
        Ok(())
    };
    read.await?;
    pass_on(&mut scrubber, "", true, &mut shown, meter);
    if draft.is_closed {
        _ = tokio::time::timeout(PATIENCE_AT_THE_END, frames.try_next()).await;
    }
    draft.text = shown;
    scrub_all_but_text(&mut draft, &scrubber);
    meter.dials().remarks.reported = draft.usage.as_ref().map(|(_, reported)| reported.clone().into());
    Ok(draft)
}

fn pass_on(scrubber: &mut Scrubber, more: &str, is_last: bool, shown: &mut String, meter: &Meter) {
    let mut clean = Vec::new();
    scrubber.push(more.as_bytes(), is_last, &mut clean);
    let clean = String::from_utf8_lossy(&clean);
    meter.show(&clean);
    *shown += &clean;
}

fn scrubbed(scrubber: &Scrubber, value: &Value) -> Value {
    serde_json::from_slice(&scrubber.whole(value.to_string().as_bytes())).unwrap_or_default()
}

fn scrub_all_but_text(draft: &mut Draft, scrubber: &Scrubber) {
    if scrubber.is_idle() {
        return;
    }
    let reason = match &mut draft.ending {
        Some(Ending::Refused(why) | Ending::Broken(why)) => Some(why),
        _ => None,
    };
    let of_calls = draft.calls.iter_mut().flat_map(|call| [&mut call.id, &mut call.name, &mut call.arguments]);
    for text in of_calls.chain(reason).chain(&mut draft.model).chain([&mut draft.refusal]).filter(|it| !it.is_empty()) {
        *text = String::from_utf8_lossy(&scrubber.whole(text.as_bytes())).into();
    }
    for value in draft.opaque.iter_mut().map(|(_, part)| part).chain(draft.usage.as_mut().map(|(_, words)| words)) {
        *value = scrubbed(scrubber, value);
    }
}
