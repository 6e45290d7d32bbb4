//! What the engine adds to a model call: budgets, the count of what it used, and its text for followers.
//!
//! Invariant: an attempt leaves only once the most that it may use has been set aside, under the run's
//! lock. So calls side by side cannot together spend what each alone could.

use std::sync::Arc;

use parking_lot::Mutex;
use plane_graph::{
    Failure, FailureKind, NodeId, Seq,
    call::Reply,
    effect::Verdict,
    event::{Actor, Kind, Payload},
    limits::{Limit, Limits},
    model::{ModelCall, Usage},
    usage::{Charge, Consumed, Meter, Price, Quote, Reading, Remarks, Reservation},
};
use rustc_hash::FxHashMap;
use tokio::sync::Notify;

use super::{Caller, effect::Action};
use crate::run::{Guard, Run};

/// For text whose tokens nobody has counted.
const BYTES_PER_TOKEN: u64 = 3;

/// The attempts under way in a run. Each will give back what it does not use.
#[derive(Default)]
pub(crate) struct UnderWay {
    /// How many draw on each account.
    by_account: Mutex<FxHashMap<u32, u32>>,
    ended: Notify,
}

/// An attempt that holds a reservation. However it ends, dropping it records what it used.
struct Metered {
    run: Arc<Run>,
    node: NodeId,
    reserved: Seq,
    accounts: Vec<u32>,
    quote: Quote,
    meter: Arc<Meter>,
    call: Seq,
}

impl Caller {
    /// One lasts for all the attempts at a call.
    pub(super) fn meter(&mut self, call: Seq, request: &ModelCall) -> Arc<Meter> {
        if let Some((_, meter)) = self.meter.as_ref().filter(|(of, _)| *of == call) {
            return meter.clone();
        }
        let instead = self.run.lock().state.launch.fork.as_ref().and_then(|fork| fork.model_for(request).cloned());
        let (feed, node) = (self.run.feed.clone(), self.node);
        let meter = Arc::new(Meter::new(instead, move |text| feed.streams.add(node, call, text)));
        self.meter.insert((call, meter)).1.clone()
    }

    fn meter_of(&self, call: Seq) -> Option<&Arc<Meter>> {
        self.meter.as_ref().filter(|(of, _)| *of == call).map(|(_, meter)| meter)
    }

    /// How long to wait, if the attempt that has just failed is to be followed by another.
    pub(super) fn pause_of(&self, call: Seq) -> Option<std::time::Duration> {
        self.meter_of(call)?.dials().pause.take()
    }

    /// Reserves what a model call's action may use. None if the node is cancelled first, or if the
    /// call has been answered with the limit that stands in its way.
    pub(super) async fn within_budgets(&self, call: Seq, action: Action) -> Option<Action> {
        let quoted = self.meter_of(call).and_then(|meter| Some((meter, meter.dials().quote.clone()?)));
        let Some((meter, quote)) = quoted else { return Some(action) };
        match Box::pin(self.unless_cancelled(self.reserve(call, &quote, meter))).await? {
            Ok(metered) => Some(Box::pin(async move {
                let _metered = metered;
                action.await
            })),
            Err(limit) => {
                self.run.lock().answer_with(self.node, call, Verdict::NotApplied, &Reply::Failed(limit));
                None
            }
        }
    }

    async fn reserve(&self, call: Seq, quote: &Quote, meter: &Arc<Meter>) -> Result<Metered, Failure> {
        loop {
            let ended = self.run.under_way.ended.notified();
            let reserved = self.run.lock().try_reserve(self.node, call, quote, meter)?;
            match reserved {
                Some(metered) => return Ok(metered),
                None => ended.await,
            }
        }
    }
}

impl Guard<'_> {
    /// The accounts that `node` draws on, each with its limits.
    fn budgets(&self, node: NodeId) -> Vec<(u32, Limits)> {
        let account = |index: u32| &self.state.accounts[index as usize];
        let chain = std::iter::successors(Some(self.state.node(node).account), |&index| account(index).parent);
        chain.map(|index| (index, if index == 0 { self.settings.limits } else { account(index).limits })).collect()
    }

    /// The limits of the child run that `node` stands for, which may use what is left here.
    pub fn limits_of_child_run(&self, node: NodeId) -> Limits {
        let (mut limits, own) = (self.limits(node), self.state.spending.of_child_run(self.state.node(node).step));
        for (index, budget) in self.budgets(node) {
            let mut others = self.state.accounts[index as usize].models;
            others.replace(own, Charge::default());
            for (limit, used) in [(Limit::Tokens, others.tokens), (Limit::Cost, others.cost.0)] {
                limits.set(limit, limits.get(limit).min(budget.get(limit).saturating_sub(used)));
            }
        }
        limits
    }

    /// None if attempts that are under way may yet leave room.
    fn try_reserve(
        &mut self,
        node: NodeId,
        call: Seq,
        quote: &Quote,
        meter: &Arc<Meter>,
    ) -> Result<Option<Metered>, Failure> {
        let (budgets, mut quote) = (self.budgets(node), quote.clone());
        if quote.price.is_none() && !self.cost_is_default(node) {
            let message = format!("`{}` has no price, so the `cost` limit could not hold", quote.model);
            return Err(Failure::new(FailureKind::Limit, message)
                .hint("give the model a `price` in config.toml, or limit the run with `--max-tokens`"));
        }
        for (index, limits) in &budgets {
            let used = self.state.accounts[*index as usize].models;
            let fits = output_room(limits, used, quote.most_input, quote.price).is_ok_and(|it| it >= quote.most_output);
            if fits {
                continue;
            }
            if self.run.under_way.by_account.lock().contains_key(index) {
                return Ok(None);
            }
            let room = output_room(limits, used, quote.likely_input, quote.price);
            quote.most_output = quote.most_output.min(room.map_err(|limit| limit.exceeded(limits.get(limit)))?);
        }
        let most = Usage { input_tokens: quote.most_input, output_tokens: quote.most_output, ..Usage::default() };
        let reservation = Reservation { call, model: quote.model.clone(), charge: Charge::of(&most, quote.price) };
        let reserved = self.note(node, Kind::Reserved(Box::new(reservation)));
        let accounts: Vec<u32> = budgets.into_iter().map(|(index, _)| index).collect();
        let mut under_way = self.run.under_way.by_account.lock();
        accounts.iter().for_each(|&index| *under_way.entry(index).or_default() += 1);
        meter.dials().quote = Some(quote.clone());
        Ok(Some(Metered { run: self.run.clone(), node, reserved, accounts, quote, meter: meter.clone(), call }))
    }

    /// Whether nobody has lowered the `cost` limit of `node`. A child run's may be lower all the same.
    pub fn cost_is_default(&self, node: NodeId) -> bool {
        let limit = self.limits(node).get(Limit::Cost);
        limit >= Limits::default().get(Limit::Cost)
            || (self.state.launch.cost_is_default && limit == self.settings.limits.get(Limit::Cost))
    }
}

/// How many tokens of output fit after `input`, or the limit that leaves room for none.
fn output_room(limits: &Limits, used: Charge, input: u64, price: Option<Price>) -> Result<u64, Limit> {
    let input = Charge::of(&Usage { input_tokens: input, ..Usage::default() }, price);
    let left = |limit, used: u64, more: u64| limits.get(limit).checked_sub(used.saturating_add(more)).ok_or(limit);
    let tokens = left(Limit::Tokens, used.tokens, input.tokens)?;
    let money = left(Limit::Cost, used.cost.0, input.cost.0)?;
    let each = u128::from(price.unwrap_or_default().output.0);
    let affordable = (u128::from(money) * u128::from(Price::TOKENS)).checked_div(each).unwrap_or(u128::MAX);
    match (tokens, affordable) {
        (0, _) => Err(Limit::Tokens),
        (_, 0) => Err(Limit::Cost),
        _ => Ok(tokens.min(affordable.try_into().unwrap_or(u64::MAX))),
    }
}

impl Drop for Metered {
    fn drop(&mut self) {
        let (usage, remarks) = {
            let dials = &mut *self.meter.dials();
            dials.remarks.pause_ms = dials.pause.map(|pause| pause.as_millis() as u64);
            (std::mem::take(&mut dials.consumed), std::mem::take(&mut dials.remarks))
        };
        let (price, shown) = (self.quote.price, self.run.feed.streams.end(self.call));
        let (cost, charge) = match usage {
            Consumed::Nothing => (None, Charge::default()),
            Consumed::Known(usage) => (price.map(|price| price.of(&usage)), Charge::of(&usage, price)),
            Consumed::Unknown => {
                let (input_tokens, output_tokens) = (self.quote.likely_input, shown.div_ceil(BYTES_PER_TOKEN));
                (None, Charge::of(&Usage { input_tokens, output_tokens, ..Usage::default() }, price))
            }
        };
        let value = if remarks == Remarks::default() { Payload::None } else { Payload::of(&remarks) };
        let reading = Reading { reserved: self.reserved, usage, cost, charge };
        let mut run = self.run.lock();
        run.append(Some(self.node), Actor::Host, Kind::Used(Box::new(reading)), value);
        let mut under_way = self.run.under_way.by_account.lock();
        for index in &self.accounts {
            under_way.entry(*index).and_modify(|count| *count -= 1);
            if under_way[index] == 0 {
                under_way.remove(index);
            }
        }
        self.run.under_way.ended.notify_waiters();
    }
}
