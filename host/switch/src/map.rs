//! Proposes the workflows that are in real use, for a person to correct.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use plane_graph::{Failure, text::suggest};
use serde::{Deserialize, Serialize};

use crate::{
    Edits, State,
    edits::{self, Edited},
    groups::{Group, groups},
    history::History,
    import::Format,
    record::{Fidelity, Kind, Totals},
    state::WORKFLOWS,
};

/// `workflows.json`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workflows {
    pub workflows: Vec<Workflow>,
}

impl Edited for Workflows {
    const FILE: &str = WORKFLOWS;
    const LIST: &str = "workflows";
    const DERIVED: &str = "observed";
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workflow {
    pub id: String,
    #[serde(default)]
    pub name: String,
    /// A person has looked at it. Until then it is provisional.
    #[serde(default)]
    pub confirmed: bool,
    /// It gets no cases.
    #[serde(default)]
    pub ignore: bool,
    #[serde(default)]
    pub notes: String,
    /// The groups of records that make it up.
    pub groups: Vec<String>,
    /// Those that it depends on.
    #[serde(default)]
    pub tools: Vec<String>,
    /// Its cases use this in place of the recorded prompt.
    #[serde(default)]
    pub system_prompt: Option<String>,
    #[serde(default)]
    pub observed: Observed,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    pub basis: String,
    pub prompt: String,
    /// That of its fullest records.
    pub fidelity: Fidelity,
    pub sources: BTreeSet<Format>,
    pub totals: Totals,
    pub failed: u64,
    pub models: BTreeMap<String, u64>,
    pub tool_calls: BTreeMap<String, u64>,
    pub tools_never_called: Vec<String>,
}

impl Workflows {
    pub(crate) fn read(state: &State) -> Result<Self, Failure> {
        let file: Self = state.need(WORKFLOWS, "map")?;
        edits::check_ids(state, WORKFLOWS, file.workflows.iter().map(|workflow| &*workflow.id))?;
        Ok(file)
    }

    /// The groups of each workflow.
    pub(crate) fn assign<'a>(&self, groups: &'a [Group]) -> Result<Vec<Vec<&'a Group>>, Failure> {
        let by_id = BTreeMap::from_iter(groups.iter().map(|group| (&group.id, group)));
        let mut owners = BTreeMap::new();
        let mut assigned = |workflow: &Workflow| {
            let mut own = Vec::new();
            for id in &workflow.groups {
                let group = by_id.get(id).ok_or_else(|| {
                    Failure::invalid(format!(
                        "the workflow `{}` lists the group `{id}`, which no trace has",
                        workflow.id
                    ))
                    .hint(format!("correct `{WORKFLOWS}`: {}", suggest(id, by_id.keys().map(|id| id.as_str()))))
                })?;
                if let Some(other) = owners.insert(id.clone(), workflow.id.clone()) {
                    return Err(Failure::invalid(format!(
                        "`{other}` and `{}` both list the group `{id}`",
                        workflow.id
                    ))
                    .hint(format!("in `{WORKFLOWS}`, remove it from one of them")));
                }
                own.push(*group);
            }
            Ok(own)
        };
        self.workflows.iter().map(&mut assigned).collect()
    }
}

fn slug(name: &str) -> String {
    let words = name.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty());
    Some(Vec::from_iter(words.take(8)).join("-").to_lowercase())
        .filter(|it| !it.is_empty())
        .unwrap_or("workflow".into())
}

fn observe(groups: &[&Group], history: &History) -> Observed {
    let mut seen = Observed { fidelity: Fidelity::DiscoveryOnly, ..Observed::default() };
    for record in groups.iter().flat_map(|group| &group.records).map(|&index| &history.records[index]) {
        seen.totals.add(record);
        seen.sources.insert(record.source);
        seen.failed += u64::from(record.error.is_some());
        record.tool_calls.iter().for_each(|name| *seen.tool_calls.entry(name.clone()).or_default() += 1);
        if record.kind == Kind::Call {
            *seen.models.entry(record.model.clone().unwrap_or("unknown".into())).or_default() += 1;
            seen.fidelity = record.content.request.map_or(seen.fidelity, |_| seen.fidelity.min(record.fidelity));
        }
    }
    let declared = groups.iter().filter_map(|group| history.app.workflows.get(group.declared.as_ref()?));
    let offered =
        BTreeSet::from_iter(groups.iter().flat_map(|group| &group.offered).chain(declared.flat_map(|it| &it.tools)));
    seen.tools_never_called =
        offered.into_iter().filter(|name| !seen.tool_calls.contains_key(*name)).cloned().collect();
    if let Some(first) = groups.first() {
        (seen.basis, seen.prompt) = (first.basis.into(), first.prompt.clone());
    }
    seen
}

pub fn map(state: &State, edits: Edits) -> Result<Workflows, Failure> {
    let history = History::read(state)?;
    let groups = groups(state, &history)?;
    // A group keeps the id that its workflow had, since edits are tied to that.
    let generated = state.read::<Workflows>(&format!("{}/{WORKFLOWS}", crate::state::INTERNAL))?.unwrap_or_default();
    let earlier = BTreeMap::from_iter(generated.workflows.iter().filter_map(|it| Some((it.groups.first()?, &it.id))));
    let mut taken = BTreeSet::from_iter(earlier.values().map(|id| id.to_string()));
    let mut workflows = Vec::new();
    for group in &groups {
        let (stem, observed) = (slug(&group.name), observe(&[group], &history));
        let mut ids = (1..).map(|number| if number == 1 { stem.clone() } else { format!("{stem}-{number}") });
        let id = earlier.get(&group.id).map(|id| id.to_string()).or_else(|| ids.find(|id| taken.insert(id.clone())));
        let (name, tools) = (group.name.clone(), observed.tool_calls.keys().cloned().collect());
        let groups = vec![group.id.clone()];
        workflows.push(Workflow { id: id.unwrap_or(stem), name, groups, tools, observed, ..Workflow::default() });
    }
    workflows.sort_by_key(|workflow| Reverse(workflow.observed.totals.model_calls));
    edits::merge(state, Workflows { workflows }, edits, |merged| {
        edits::check_ids(state, WORKFLOWS, merged.workflows.iter().map(|workflow| &*workflow.id))?;
        for (own, workflow) in merged.assign(&groups)?.iter().zip(&mut merged.workflows) {
            workflow.observed = observe(own, &history);
        }
        Ok(())
    })
}
