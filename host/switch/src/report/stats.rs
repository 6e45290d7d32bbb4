//! The report's figures.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};

use super::{Judged, Outcome, Outcomes, ToolBehaviour};
use crate::cases::tool_calls;

/// A share, with its 95% Wilson interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rate {
    pub count: usize,
    pub of: usize,
    pub rate: f64,
    pub low: f64,
    pub high: f64,
}

impl Rate {
    pub fn of(trials: impl Iterator<Item = bool>) -> Option<Self> {
        const Z: f64 = 1.959_964;
        let (count, of) = trials.fold((0, 0), |(count, of), holds| (count + usize::from(holds), of + 1));
        let n = of as f64;
        let rate = count as f64 / n;
        let (centre, reach) = (rate + Z * Z / (2.0 * n), Z * (rate * (1.0 - rate) / n + Z * Z / (4.0 * n * n)).sqrt());
        let [low, high] = [centre - reach, centre + reach].map(|end| (end / (1.0 + Z * Z / n)).clamp(0.0, 1.0));
        (of > 0).then_some(Self { count, of, rate, low: low.min(rate), high: high.max(rate) })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [rate, low, high] = [self.rate, self.low, self.high].map(|share| share * 100.0);
        write!(out, "{rate:.0}% ({low:.0}–{high:.0}%)")
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Comparison {
    pub baseline: Option<f64>,
    pub target: Option<f64>,
    /// How many cases have both figures. If none has, each side's median is over its own.
    pub paired_cases: usize,
}

impl Comparison {
    pub(super) fn of(pairs: impl Iterator<Item = (Option<f64>, Option<f64>)>) -> Self {
        let (both, one): (Vec<_>, Vec<_>) = pairs.partition(|(baseline, target)| baseline.and(*target).is_some());
        let paired_cases = both.len();
        let (baseline, target): (Vec<_>, Vec<_>) = if both.is_empty() { one } else { both }.into_iter().unzip();
        Self { baseline: median(baseline), target: median(target), paired_cases }
    }
}

fn median(values: Vec<Option<f64>>) -> Option<f64> {
    let mut values = Vec::from_iter(values.into_iter().flatten());
    values.sort_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

pub(super) fn similarity(baseline: &str, target: &str) -> f64 {
    let [baseline, target] = [baseline, target].map(|text| Vec::from_iter(text.split_whitespace()));
    (f64::from(similar::TextDiff::from_slices(&baseline, &target).ratio()) * 100.0).round() / 100.0
}

fn pass_rate(outcomes: impl Iterator<Item = Outcome>) -> Option<Rate> {
    Rate::of(outcomes.filter(|it| matches!(it, Outcome::Passed | Outcome::Failed)).map(|it| it == Outcome::Passed))
}

impl Outcomes {
    pub(super) fn of(cases: &[&Judged], rounds: u32) -> Self {
        let count = |outcome| cases.iter().filter(|case| case.outcome == outcome).count();
        let varies = |case: &&Judged| {
            let answered = Vec::from_iter(case.rounds.iter().filter(|outcome| **outcome != Outcome::Error));
            let is_checked = answered.iter().any(|outcome| **outcome != Outcome::Unverified);
            (answered.len() > 1 && is_checked).then(|| answered.iter().any(|outcome| *outcome != answered[0]))
        };
        Self {
            cases: cases.len(),
            passed: count(Outcome::Passed),
            failed: count(Outcome::Failed),
            unverified: count(Outcome::Unverified),
            errors: count(Outcome::Error),
            pass_rate: pass_rate(cases.iter().map(|case| case.outcome)),
            noise: Rate::of(cases.iter().filter_map(varies)),
            pass_rate_by_round: (0..rounds as usize)
                .map(|round| pass_rate(cases.iter().map(|case| case.rounds[round])))
                .collect(),
        }
    }
}

impl ToolBehaviour {
    pub(super) fn of(cases: &[&Judged]) -> Self {
        fn count<'a>(counts: &mut BTreeMap<String, usize>, names: impl Iterator<Item = &'a str>) {
            BTreeSet::from_iter(names).into_iter().for_each(|name| *counts.entry(name.into()).or_default() += 1);
        }
        let (mut seen, mut agreed) = (Self::default(), Vec::new());
        for (case, attempt) in cases.iter().filter_map(|case| case.steps().and(Some((case, case.attempt?)))) {
            let [before, now] = [case.baseline, &attempt.steps]
                .map(|steps| BTreeSet::from_iter(tool_calls(steps).map(|call| &*call.name)));
            agreed.extend((!before.is_empty() || !now.is_empty()).then_some(before == now));
            count(&mut seen.missed, before.difference(&now).copied());
            count(&mut seen.added, now.difference(&before).copied());
            count(&mut seen.without_fixture, attempt.without_fixture.iter().map(String::as_str));
            count(&mut seen.invalid_arguments, case.invalid_arguments.iter().map(|(name, _)| *name));
        }
        Self { same_tools: Rate::of(agreed.into_iter()), ..seen }
    }
}
