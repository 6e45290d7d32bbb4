//! Starts or resumes the run that is a replay, and collects its answers.
//!
//! Invariant: nothing is sent to a live target without `remote`, and the run is granted one model only.

use std::{num::NonZeroU32, path::Path, time::Duration};

use plane_effects::{
    Supplies,
    model::{Api, KeyVariables, Model, PROVIDERS, Provider, Structured},
};
use plane_engine::{Outcome, Until};
use plane_graph::{Failure, RunId, event::Pin, grants::Service, limits::Limit, text::suggest, usage::Spend};
use plane_switch::{
    State,
    cases::checks::Check,
    replay::{self as stage, Estimate, MOCK, MOCK_MODELS, Plan, Replay, Setup, plugin},
    state::REPLAY,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::runs::ReadAttempts;
use crate::{
    Client, ClientError, Leaving, Next,
    api::{AddPlugin, Cancel, Follow, Followed, Report, Resume, Start, Watch},
    permissions::{Permission, Permissions},
};

#[derive(Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[command(about = None, long_about = None, next_help_heading = "Replay")]
#[serde(default)]
pub struct ReplayOptions {
    /// `mock`, or a provider or preset such as `anthropic` or `ollama` [default: mock]
    #[arg(long, value_name = "PROVIDER")]
    target: Option<String>,
    /// The provider's name for the model
    #[arg(long, value_name = "MODEL")]
    target_model: Option<String>,
    /// Where the provider's API is, if not at its usual address
    #[arg(long, value_name = "URL")]
    #[serde(skip)]
    base_url: Option<String>,
    /// Send the cases to a live target. Without it, only the estimate is given
    #[arg(long)]
    remote: bool,
    /// Feed recorded tool results back until the target gives a final answer
    #[arg(long)]
    chain: bool,
    /// The most replies in a chain [default: 8]
    #[arg(long, value_name = "N")]
    max_steps: Option<NonZeroU32>,
    /// Play each case this many times, to tell differences from noise [default: 1]
    #[arg(long, value_name = "N")]
    repeat: Option<NonZeroU32>,
    /// How many cases are under way at once [default: 4]
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroU32>,
    /// Send no more once this many tokens have been used
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// Start anew, without the answers of an earlier replay
    #[arg(long)]
    fresh: bool,
    /// After this long the run is left to go on alone.
    #[arg(skip)]
    #[serde(skip)]
    pub(super) patience: Option<Duration>,
}

/// What a replay can be made on.
#[derive(Serialize)]
pub struct Target {
    pub name: &'static str,
    pub key_variable: Option<&'static str>,
    /// It needs no key, or the environment has one.
    pub is_ready: bool,
    pub lacks: Vec<String>,
}

pub fn targets() -> Vec<Target> {
    let keys = KeyVariables::from_env();
    let live = PROVIDERS.iter().filter(|provider| provider.api != Api::Scripted).map(|provider| {
        let has = [
            ("schema", provider.structured == Structured::Native),
            ("image", provider.images),
            ("embeddings", provider.embeddings),
        ];
        Target {
            name: provider.name,
            key_variable: provider.key_variables.first().copied(),
            // AWS finds its credentials in many places.
            is_ready: !provider.needs_key
                || provider.api == Api::Bedrock
                || provider.key_variables.iter().any(|name| keys.0.contains_key(*name)),
            lacks: has.into_iter().filter(|(_, has)| !has).map(|(feature, _)| feature.into()).collect(),
        }
    });
    [Target { name: MOCK, key_variable: None, is_ready: true, lacks: Vec::new() }].into_iter().chain(live).collect()
}

impl ReplayOptions {
    const MOST_ROUNDS: u32 = 1000;

    pub(super) fn use_demo(&mut self) {
        self.chain = true;
        if self.target.is_none() {
            self.target_model.get_or_insert(MOCK_MODELS[1].into());
        }
    }

    pub(super) fn target(&self) -> Result<(stage::Target, Target), Failure> {
        let (known, model) = (targets(), self.target_model.as_deref().map(str::trim));
        let name = self.target.as_deref().map_or(MOCK, str::trim);
        let unknown = Failure::unknown("target", name, known.iter().map(|target| target.name));
        let found = known.into_iter().find(|target| target.name.eq_ignore_ascii_case(name)).ok_or(unknown)?;
        let model = match (found.name, model) {
            (MOCK, None) => MOCK_MODELS[0],
            (MOCK, Some(model)) if !MOCK_MODELS.contains(&model) => {
                let provider = Provider::of_model(model).map_or("PROVIDER", |(provider, _)| provider.name);
                return Err(Failure::invalid(format!("the mock has no model `{model}`"))
                    .hint(format!("add `--target {provider}`, or choose `echo` or `flawed`")));
            }
            (_, Some(model)) => model,
            (_, None) => {
                return Err(
                    Failure::invalid(format!("`--target {name}` needs a model")).hint("add `--target-model MODEL`")
                );
            }
        };
        let base_url =
            self.base_url.as_deref().map(Model::read_url).transpose().map_err(|it| it.context("`--base-url`"))?;
        Service::Model.parse_name(model)?;
        Ok((
            stage::Target { provider: found.name.into(), model: model.into(), base_url, lacks: found.lacks.clone() },
            found,
        ))
    }

    fn permissions(&self, target: &stage::Target) -> Result<Permissions, Failure> {
        let place = target.base_url.as_ref().map_or(String::new(), |url| format!("; at={url}"));
        let model = (Permission::Service { service: Service::Model, ask: false }, format!("{}{place}", target.title()));
        let tokens = self.max_tokens.map(|most| (Permission::Max(Limit::Tokens), most.to_string()));
        let mut permissions = Permissions::default();
        for (permission, text) in (!target.is_mock()).then_some(model).into_iter().chain(tokens) {
            permissions.add(permission, &text, Path::new("/"), |_| None)?;
        }
        Ok(permissions)
    }
}

/// For whoever waits.
pub enum News<'a> {
    /// Comes before any request.
    Starting {
        text: &'a str,
        run: RunId,
    },
    Progress {
        done: u64,
        total: u64,
    },
}

#[derive(Serialize)]
pub struct Replayed {
    pub target: String,
    /// None if every case had its answers already.
    pub run: Option<RunId>,
    /// If not, the run goes on, and the same request joins it again.
    pub finished: bool,
    pub estimate: Estimate,
    pub answered: usize,
    /// Why requests got no answer, with their number. The next replay makes them again.
    pub unanswered: std::collections::BTreeMap<String, usize>,
    pub spent: Spend,
}

pub async fn replay(
    client: &Client,
    directory: &Path,
    options: &ReplayOptions,
    tell: &(dyn Fn(News) + Sync),
) -> Result<Replayed, Failure> {
    let (state, (target, facts)) = (State::open(directory)?, options.target()?);
    let [max_steps, rounds, concurrency] = [(options.max_steps, 8), (options.repeat, 1), (options.concurrency, 4)]
        .map(|(given, usual)| given.map_or(usual, u32::from));
    if rounds > ReplayOptions::MOST_ROUNDS {
        return Err(Failure::invalid(format!("`--repeat` is at most {}", ReplayOptions::MOST_ROUNDS)));
    }
    let _alone = state.lock_replay()?;
    // The mock is only the default, and must not take the place of answers that were paid for.
    if options.target.is_none()
        && let Some(earlier) = state.read::<Replay>(REPLAY)?.map(|earlier| earlier.setup.target)
        && !earlier.is_mock()
    {
        return Err(Failure::invalid(format!("the last replay was on {}, and no target is named", earlier.title()))
            .hint("give its flags again to go on with it, or `--target mock` to set it aside"));
    }
    let setup = Setup { target: target.clone(), chain: options.chain, max_steps };
    let mut prepared = Replay::prepare(&state, setup, rounds, concurrency, options.fresh)?;
    let (estimate, mut run) = (prepared.plan.estimate(), None);
    let text = format!("{}: {estimate}", target.title());
    let mut start = None;
    if estimate.cases > 0 {
        if !target.is_mock() && !options.remote {
            let failure = Failure::invalid(format!("nothing was sent to {text}"));
            return Err(Failure { data: Some(serde_json::json!(estimate).into()), ..failure }
                .hint("add `--remote` to send them"));
        }
        if let (false, None, Some(variable)) = (facts.is_ready, &target.base_url, facts.key_variable) {
            return Err(Failure::invalid(format!("{} needs a key", facts.name))
                .hint(format!("set `{variable}` in the environment")));
        }
        let (plugins, permissions) = (pin(client, &mut prepared.plan).await?, options.permissions(&target)?);
        let supplies = Supplies { keys: Some(KeyVariables::from_env()), ..Supplies::gather(&permissions.grants)? };
        let (key, input) =
            (prepared.replay.open.as_ref().map(|open| open.key.clone()), serde_json::json!(prepared.plan).into());
        start = Some(Start { permissions, supplies, key, ..Start::new(plugins, plugin::ROOT, input) });
    }
    if let Some(run) = prepared.abandoned {
        // It may never have started.
        let _ = client.call(&Cancel { run, force: true }).await;
    }
    prepared.commit(&state)?;
    let replay = &mut prepared.replay;
    if let Some(start) = start {
        let run = *run.insert(start.run_id());
        tell(News::Starting {
            text: &if prepared.resumes { format!("{text}, less what is done already") } else { text },
            run,
        });
        if let Err(error) = client.call(&start).await {
            if !prepared.resumes && matches!(error, ClientError::Failed(_)) {
                replay.close(&state, Vec::new())?;
            }
            return Err(error.into());
        }
        let waiting = tokio::time::timeout(
            options.patience.unwrap_or(Duration::MAX),
            see_through(client, run, start.supplies, tell),
        );
        if let Ok(ended) = waiting.await {
            let (ended, attempts) = (ended?, client.call(&ReadAttempts(run)).await?);
            replay.close(&state, serde_json::from_str(&attempts.0).map_err(crate::wire::mismatch)?)?;
            ended.map_err(|failure| {
                failure.context(format!("run {run}")).hint("its answers are kept; replay again for the rest")
            })?;
        }
    }
    let mut unanswered = std::collections::BTreeMap::new();
    for trouble in replay.attempts.iter().filter(|it| !it.is_answered()).filter_map(|it| it.trouble.as_ref()) {
        *unanswered.entry(trouble.message.clone()).or_default() += 1;
    }
    let (finished, answered, spent) = (replay.open.is_none(), replay.answered(), replay.spent);
    Ok(Replayed { target: target.title(), run, finished, estimate, answered, unanswered, spent })
}

/// Gives the runtime the replay's plugin and the judges, and names the judges' nodes in `plan`.
async fn pin(client: &Client, plan: &mut Plan) -> Result<Vec<Pin>, Failure> {
    let mut pins = vec![client.call(&AddPlugin { wasm: plugin::IDENTITY.into(), file_stem: String::new() }).await?.pin];
    let judges =
        plan.cases.iter().flat_map(|(case, _)| case.checks.iter().filter_map(Check::judge).map(move |it| (case, it)));
    for (case, judge) in Vec::from_iter(judges) {
        if plan.judges.contains_key(&Plan::judge_name(judge)) {
            continue;
        }
        let place = |failure: Failure| failure.context(format!("the judge of `{}`", case.id));
        let added = client.add_plugin(&judge.plugin).await.map_err(place)?;
        let (description, name) = (&added.description, format!("judge-{}", pins.len()));
        let only = description.nodes.first().filter(|_| description.nodes.len() == 1).map(|node| &node.name);
        let node = judge.node.as_ref().or(description.entry.as_ref()).or(only).map_or("", String::as_str);
        if description.node(node).is_none() {
            let hint = suggest(node, description.nodes.iter().map(|node| node.name.as_str()));
            return Err(place(Failure::invalid("its `node` must name one of the plugin's").hint(hint)));
        }
        plan.judges.insert(Plan::judge_name(judge), format!("{name}/{node}"));
        pins.push(Pin { name: name.into(), ..added.pin });
    }
    Ok(pins)
}

/// Gives the run's own outcome. A runtime that has been restarted lacks the keys, and gets them again.
async fn see_through(
    client: &Client,
    run: RunId,
    supplies: Supplies,
    tell: &(dyn Fn(News) + Sync),
) -> Result<Result<(), Failure>, Failure> {
    const MOST_SETBACKS: u32 = 100;
    let (watch, mut from) = (Watch { until: Until::NeedsPerson, tree: false }, 0);
    for _ in 0..MOST_SETBACKS {
        let mut answer = client.send(&Follow { run, from, watch }).await?;
        let followed = loop {
            match answer.next().await {
                Ok(Next::Item(news)) => {
                    from = news.next;
                    let progress = if let Report::Frame(frame) = news.report { frame.progress } else { Vec::new() };
                    for (_, progress) in progress.iter().filter(|(node, _)| *node == plane_graph::NodeId::ROOT) {
                        tell(News::Progress { done: progress.done, total: progress.total.unwrap_or_default() });
                    }
                }
                Ok(Next::Reply(followed)) => break followed,
                Err(ClientError::Lost) => break Followed::RuntimeLeft(Leaving::HandingOver),
                Err(error) => return Err(error.into()),
            }
        };
        match followed {
            Followed::Reached(Outcome { result: Some(result), .. }) => return Ok(result.map(drop)),
            Followed::Reached(_) => {
                _ = client.call(&Resume { run, more: Default::default(), supplies: supplies.clone() }).await
            }
            Followed::RuntimeLeft(Leaving::HandingOver) => {}
            Followed::RuntimeLeft(Leaving::Stopped) => break,
        }
    }
    Err(Failure::error(format!("the replay, run {run}, has stopped or waits for a person"))
        .hint("see `plane pending`; the same command resumes it"))
}
