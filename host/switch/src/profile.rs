//! What the imported history uses: providers, models, prompts, tools and tokens.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::Timestamp;
use plane_graph::{Failure, text::shorten};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    State,
    history::{History, Messages},
    record::{Fidelity, Key, Kind, Record, Totals, Usage},
    state::PROFILE,
};

const MOST_PROMPTS: usize = 100;

/// `profile.json`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Profile {
    #[serde(flatten)]
    pub totals: Totals,
    pub first: Option<Timestamp>,
    pub last: Option<Timestamp>,
    pub failed_calls: u64,
    /// Records that are good for discovery, and not for replay.
    pub discovery_only: u64,
    /// Rounded or estimated by the source, and not in the totals.
    pub approximate: Usage,
    pub acus: Option<f64>,
    pub models: Vec<ModelUse>,
    pub distinct_prompts: usize,
    /// The most used.
    pub prompts: Vec<Prompt>,
    pub tools: BTreeMap<String, ToolUse>,
    /// How many calls set each request parameter.
    pub settings: BTreeMap<String, u64>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ModelUse {
    pub provider: String,
    pub model: String,
    #[serde(flatten)]
    pub totals: Totals,
    /// Of the calls that have a recorded cost or a price.
    pub cost: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Prompt {
    pub calls: u64,
    pub characters: usize,
    pub text: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ToolUse {
    pub calls: u64,
    pub executions: u64,
    pub description: String,
    /// The latest JSON Schema that a trace has for it, or else the application's.
    pub parameters: Option<Value>,
}

fn add(sum: &mut Option<f64>, more: Option<f64>) {
    *sum = sum.iter().chain(&more).copied().reduce(|a, b| a + b);
}

pub fn profile(state: &State) -> Result<Profile, Failure> {
    let (history, mut messages) = (History::read(state)?, Messages::new(state));
    let (mut profile, mut models) = (Profile::default(), BTreeMap::<_, ModelUse>::new());
    let (mut prompts, mut offers) = (FxHashMap::<Key, (u64, usize)>::default(), FxHashSet::default());
    for (index, record) in history.records.iter().enumerate().rev() {
        profile.count(record);
        if matches!(record.kind, Kind::Call | Kind::Totals) {
            let [provider, model] = [&record.provider, &record.model].map(|it| it.as_deref().unwrap_or("unknown"));
            let new = || ModelUse { provider: provider.into(), model: model.into(), ..ModelUse::default() };
            let used = models.entry((provider, model)).or_insert_with(new);
            used.totals.add(record);
            add(&mut used.cost, record.cost.or_else(|| history.app.cost(model, &record.usage)));
        }
        if let Some(prompt) = record.content.prompt {
            prompts.entry(prompt.key).or_insert((0, index)).0 += 1;
        }
        if record.content.tools.is_some_and(|tools| offers.insert(tools.key)) {
            messages.tools(record)?.into_iter().for_each(|tool| profile.define(tool));
        }
    }
    history.app.tools.values().for_each(|tool| profile.define(tool.clone()));
    profile.models = models.into_values().collect();
    profile.models.sort_by_key(|used| Reverse(used.totals.model_calls));
    profile.distinct_prompts = prompts.len();
    let mut prompts = Vec::from_iter(prompts.into_values());
    prompts.sort_unstable_by_key(|&found| Reverse(found));
    for &(calls, index) in prompts.iter().take(MOST_PROMPTS) {
        let text = messages.prompt(&history.records[index])?;
        profile.prompts.push(Prompt { calls, characters: text.chars().count(), text: shorten(&text, 2000) });
    }
    state.write(PROFILE, &profile)?;
    Ok(profile)
}

impl Profile {
    /// Records come from the latest to the first.
    fn count(&mut self, record: &Record) {
        self.totals.add(record);
        (self.first, self.last) = (record.time.or(self.first), self.last.or(record.time));
        self.failed_calls += u64::from(record.kind == Kind::Call && record.error.is_some());
        self.discovery_only += u64::from(record.fidelity == Fidelity::DiscoveryOnly);
        self.approximate += record.approximate;
        add(&mut self.acus, record.acus);
        for name in &record.tool_calls {
            let tool = self.tools.entry(name.clone()).or_default();
            *if record.kind == Kind::Tool { &mut tool.executions } else { &mut tool.calls } += 1;
        }
        record.settings.keys().for_each(|name| *self.settings.entry(name.clone()).or_default() += 1);
    }

    fn define(&mut self, offer: plane_graph::model::ToolOffer) {
        let tool = self.tools.entry(offer.name).or_default();
        if tool.parameters.is_none() {
            (tool.description, tool.parameters) = (offer.description, Some(offer.parameters));
        }
    }
}
