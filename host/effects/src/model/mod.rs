//! Calls to language models.
//!
//! Invariant: a permit is for one attempt at one model, so that each is an event and is charged.
//! Whether another follows, and at which model, is left on the call's [`Meter`].

mod anthropic;
pub(crate) mod aws;
mod bedrock;
mod catalog;
mod dialect;
mod draft;
mod frames;
mod gemini;
mod keys;
mod openai;
mod prompt;
mod providers;
mod remote;
mod scripted;
mod setback;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use plane_graph::{
    Failure, FailureKind,
    effect::{Class, EffectReply, Verdict},
    grants::Service,
    limits::Limit,
    model::{Chat, ModelCall, ModelReply},
    schema::Schema,
    seam::{Acted, Attempt, Denial, Intent, NodeContext, Permit},
    usage::{Consumed, Meter, Quote},
};
use serde_json::json;

pub use self::{
    catalog::{Alias, Aliases, Catalog, Key, Model},
    keys::KeyVariables,
    providers::{Api, PROVIDERS, Provider, Structured},
};
use self::{
    prompt::Prompt,
    remote::Remote,
    setback::{Remedy, Setback},
};
use crate::{http::Client, run::Run};

/// It doubles with each attempt, unless the provider says how long to wait.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_OWN_PAUSE: Duration = Duration::from_secs(30);

/// What all runs share.
pub(crate) struct Models {
    pub catalog: Mutex<Arc<Catalog>>,
    /// For a run whose client supplied none.
    pub variables: Option<Arc<KeyVariables>>,
    pub client: Arc<Client>,
}

/// An attempt that has passed every check.
struct Try {
    call: ModelCall,
    schema: Option<Schema>,
    model: Arc<Model>,
    has_fallback: bool,
    /// None if the model is scripted.
    remote: Option<Remote>,
    meter: Arc<Meter>,
    longest_pause: Duration,
}

impl Models {
    pub async fn check(
        &self,
        call: &ModelCall,
        attempt: &Attempt<'_>,
        node: &NodeContext,
        run: Arc<Run>,
        meter: Arc<Meter>,
    ) -> Result<Permit, Denial> {
        let grant = attempt.grants.service_access(Service::Model, call.model()).map_err(Denial::Refused)?;
        let schema = check_request(call).map_err(Denial::Refused)?;
        let (name, catalog) = (meter.instead.as_deref().unwrap_or(call.model()), self.catalog.lock().clone());
        let resolve = |name: &str| catalog.resolve(name, &node.plugin_name, Some(&node.node_type));
        let mut models = resolve(name).map_err(Denial::Refused)?;
        // A fork's model needs no grant of its own, but the terms of one hold.
        let terms = attempt.grants.service_access(Service::Model, name).ok();
        if let Some(place) = terms.as_ref().and_then(|terms| terms.at.last()) {
            models[0] = Arc::new(models[0].at(place).map_err(Denial::Refused)?);
        }
        let mut asked = terms.iter().flat_map(|terms| &terms.asked_as).filter_map(|name| resolve(name).ok());
        let ask = grant.ask
            || terms.as_ref().is_some_and(|terms| terms.ask)
            || asked.any(|asked| models.iter().any(|model| model.resembles(&asked[0])));

        let (mut index, mut first_denial) = (meter.dials().given_up.min(models.len() - 1), None);
        let remote = loop {
            match self.reach(&models[index], call, attempt, &run, &meter).await {
                Ok(remote) => break remote,
                Err(denial @ Denial::Refused(_)) if index + 1 < models.len() => {
                    first_denial.get_or_insert(denial);
                    index += 1;
                    give_up(&meter, index);
                }
                Err(denial @ Denial::Refused(_)) => return Err(first_denial.unwrap_or(denial)),
                Err(denial) => return Err(denial),
            }
        };
        let pass = match &remote {
            Some(remote) => Some(self.client.turn_at(&remote.access.origin).await),
            None => None,
        };
        let (model, has_fallback) = (models[index].clone(), index + 1 < models.len());
        {
            let dials = &mut *meter.dials();
            // Two models' vectors cannot be compared.
            dials.embedded.take_if(|kept| kept.provider != model.provider.name || kept.model != model.name);
            dials.quote = Some(quote(call, &model, dials.embedded.as_ref().map_or(0, |kept| kept.vectors.len())));
        }
        let longest_pause = attempt.limits.time(Limit::EffectTime);
        let one = Try { call: call.clone(), schema, model, has_fallback, remote, meter, longest_pause };
        let action = Box::pin(async move {
            let _pass = pass;
            match one.make().await {
                Ok(reply) => one.succeed(reply),
                Err(setback) => one.fail(setback),
            }
        });
        let intent = Intent { class: Class::Repeatable, disk_bytes: 0, prior: bytes::Bytes::new() };
        Ok(Permit { intent: Some(intent), ask, digest_only: false, action })
    }

    async fn reach(
        &self,
        model: &Model,
        call: &ModelCall,
        attempt: &Attempt<'_>,
        run: &Arc<Run>,
        meter: &Meter,
    ) -> Result<Option<Remote>, Denial> {
        // Another server may speak the same API and do more.
        if matches!(call, ModelCall::Embed(_)) && !model.provider.embeddings && model.base_url.is_none() {
            let failure = Failure::invalid(format!("{} makes no embeddings", model.provider.name));
            return Err(Denial::Refused(failure.hint("use a model of another provider for them")));
        }
        if model.provider.api == Api::Scripted {
            return Ok(None);
        }
        let variables = run.key_variables.lock().clone().or_else(|| self.variables.clone());
        let wants_key = meter.dials().wants_key;
        let access = keys::access(model, variables, wants_key, &self.client, run).await?;
        Ok(Some(Remote { client: self.client.clone(), run: run.clone(), access, limits: *attempt.limits }))
    }
}

fn give_up(meter: &Meter, given_up: usize) {
    let dials = &mut *meter.dials();
    (dials.given_up, dials.attempts, dials.wants_key) = (given_up, 0, false);
}

/// Gives what checks the answer, if it has a schema.
fn check_request(call: &ModelCall) -> Result<Option<Schema>, Failure> {
    let ModelCall::Chat(chat) = call else { return Ok(None) };
    prompt::check(chat)?;
    let schema = chat.schema.as_ref().map(|schema| Schema::compile(Some(schema))).transpose();
    schema.map_err(|failure| failure.context("the answer's schema is wrong"))
}

fn max_tokens(chat: &Chat, model: &Model) -> u64 {
    chat.max_tokens.or(model.max_tokens).unwrap_or(model.provider.max_tokens).into()
}

/// `embedded` is how many of the texts have their vectors already.
fn quote(call: &ModelCall, model: &Model, embedded: usize) -> Quote {
    /// What a provider adds: to a request, to each message, and to teach a model its tools.
    const MOST_FRAMING: [u64; 3] = [64, 16, 1024];
    /// The most tokens that an image comes to, and the usual number.
    const IMAGE: [u64; 2] = [50_000, 1_600];
    let length = |json: serde_json::Result<Vec<u8>>| json.map_or(0, |json| json.len());
    let (bytes, messages, images, has_tools, most_output) = match call {
        ModelCall::Embed(embed) => {
            let texts = &embed.texts[embedded..];
            (texts.iter().map(String::len).sum(), texts.len(), 0, false, 0)
        }
        ModelCall::Chat(chat) => {
            let has_tools = !chat.tools.is_empty() || chat.schema.is_some();
            let mut bytes = if has_tools { length(serde_json::to_vec(&(&chat.tools, &chat.schema))) } else { 0 };
            for message in &chat.messages {
                let has_more = !message.tool_calls.is_empty() || message.opaque.is_some();
                let more = has_more.then(|| length(serde_json::to_vec(&(&message.tool_calls, &message.opaque))));
                bytes += message.text.len() + more.unwrap_or(0);
            }
            let images = chat.messages.iter().map(|message| message.images.len() as u64).sum();
            (bytes, chat.messages.len(), images, has_tools, max_tokens(chat, model))
        }
    };
    let (bytes, messages) = (bytes as u64, messages as u64);
    let framing = MOST_FRAMING[0] + messages * MOST_FRAMING[1] + u64::from(has_tools) * MOST_FRAMING[2];
    Quote {
        model: model.title().into(),
        price: model.price,
        most_input: bytes + framing + images * IMAGE[0],
        likely_input: (bytes + framing) / 3 + images * IMAGE[1],
        most_output,
    }
}

impl Try {
    async fn make(&self) -> Result<ModelReply, Setback> {
        let Self { model, meter, remote, .. } = self;
        let chat = match (&self.call, remote) {
            (ModelCall::Chat(chat), _) => chat,
            (ModelCall::Embed(embed), None) => {
                return Ok(ModelReply::Embed(scripted::embed(model, &embed.texts, meter)));
            }
            (ModelCall::Embed(embed), Some(remote)) => {
                return remote.embed(model, &embed.texts, meter).await.map(ModelReply::Embed);
            }
        };
        let wanted = max_tokens(chat, model);
        let allowed = meter.dials().quote.as_ref().map_or(wanted, |quote| quote.most_output);
        let prompt = Prompt::new(chat, model, allowed);
        let draft = match remote {
            Some(remote) => remote.chat(&prompt, meter).await?,
            None => scripted::chat(&prompt, meter).await?,
        };
        let cut_off = format!("its reply was cut off at {allowed} tokens");
        let too_long = match allowed < wanted {
            true => {
                Failure::new(FailureKind::Limit, format!("{cut_off}, all that the `tokens` and `cost` limits left"))
                    .hint("raise them with `--max-tokens` and `--max-cost`")
            }
            false => Failure::error(cut_off).hint("raise `max_tokens`, in the request or for the model in config.toml"),
        };
        Ok(ModelReply::Chat(draft.finish(&prompt, self.schema.as_ref(), too_long)?.into()))
    }

    fn succeed(&self, reply: ModelReply) -> Acted {
        self.meter.dials().remarks.partial = None;
        Acted::Replied(EffectReply::Model(reply), Verdict::Applied)
    }

    fn fail(&self, Setback { failure, remedy }: Setback) -> Acted {
        let mut failure = failure.context(self.model.title());
        let mut dials = self.meter.dials();
        dials.remarks.failure = Some(failure.message.clone());
        dials.attempts += 1;
        let own_pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(dials.attempts - 1)).min(LONGEST_OWN_PAUSE);
        let verdict = if dials.consumed == Consumed::Nothing { Verdict::NotApplied } else { Verdict::Unclear };
        // Followers have seen some of this reply, and another would not go on from there.
        if let Some(partial) = &dials.remarks.partial {
            failure.data.get_or_insert_with(|| json!({ "text": partial }).into());
            return Acted::Replied(EffectReply::Failed(failure), verdict);
        }
        match remedy {
            Remedy::Key => (dials.wants_key, dials.pause) = (true, Some(Duration::ZERO)),
            Remedy::Patience(asked)
                if dials.attempts < self.model.attempts && asked.is_none_or(|asked| asked <= self.longest_pause) =>
            {
                // Calls that were turned away together do not come back together.
                dials.pause = Some(asked.unwrap_or_else(|| own_pause.mul_f64(rand::random_range(0.5..1.0))));
            }
            Remedy::Patience(_) | Remedy::Fallback if self.has_fallback => {
                let next = dials.given_up + 1;
                dials.pause = Some(Duration::ZERO);
                drop(dials);
                give_up(&self.meter, next);
            }
            Remedy::Patience(_) | Remedy::Fallback | Remedy::None => {}
        }
        Acted::Replied(EffectReply::Failed(failure), verdict)
    }
}
