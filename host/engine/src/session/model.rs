//! What the engine adds to a model call: budgets, the count of what it used, and its text for followers.
//!
//! Invariant: an attempt leaves only once the most that it may use has been set aside, under the locks
//! of its run and of those above it. So calls side by side cannot together spend what each alone could.
//! In a fleet the runs above may be other members', so it is also set aside in the store.

use std::sync::Arc;

use parking_lot::Mutex;
use plane_graph::{
    Failure, FailureKind, NodeId, RunId, Seq,
    call::Reply,
    effect::{Effect, Verdict},
    event::{Actor, Kind, Payload},
    limits::{Limit, Limits},
    model::Usage,
    seam::Action,
    usage::{Charge, Consumed, Meter, Money, Price, Quote, Reading, Remarks, Reservation},
};
use plane_store::{Budget, Budgets, Draw};
use rustc_hash::FxHashMap;
use tokio::sync::Notify;

use super::Caller;
use crate::run::{Guard, Open, Run};

/// For text whose tokens nobody has counted.
const BYTES_PER_TOKEN: u64 = 3;

/// The attempts under way in a run. Each will give back what it does not use.
#[derive(Default)]
pub(crate) struct UnderWay {
    /// How many draw on each account.
    by_account: Mutex<FxHashMap<u32, i32>>,
    ended: Notify,
}

/// A run whose budgets a call draws on: its own, or one above it.
struct Payer {
    run: Arc<Run>,
    /// The node that calls, or that stands for the child run below.
    node: NodeId,
    _loaded: Option<Open>,
}

/// An attempt that holds a reservation. However it ends, dropping it records what it used.
struct Metered {
    /// Its own run comes first. Locks are taken in this order.
    payers: Vec<Payer>,
    reserved: Seq,
    quote: Quote,
    meter: Arc<Meter>,
    call: Seq,
    shared: Option<Arc<dyn Draw>>,
}

impl Caller {
    /// One lasts for all the attempts at a call. None for an effect that draws on no budget of tokens or money.
    pub(super) fn meter(&mut self, call: Seq, effect: &Effect) -> Option<Arc<Meter>> {
        let Effect::Model(request) = effect else { return None };
        if let Some(meter) = self.meter_of(call) {
            return Some(meter.clone());
        }
        let instead = self.run.lock().state.launch.fork.as_ref().and_then(|fork| fork.model_for(request).cloned());
        let (feed, node) = (self.run.feed.clone(), self.node);
        let meter = Arc::new(Meter::new(instead, move |text| feed.streams.add(node, call, text)));
        Some(self.meter.insert((call, meter)).1.clone())
    }

    pub(super) fn meter_of(&self, call: Seq) -> Option<&Arc<Meter>> {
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
        let mut quote = quote.clone();
        let shared = self.draw_in_fleet(&mut quote).await?;
        let payers = self.payers().await;
        let top = payers.last().map_or(&self.run, |payer| &payer.run).clone();
        loop {
            let ended = top.under_way.ended.notified();
            match try_reserve(&payers, call, quote.clone())? {
                Some((reserved, quote)) => {
                    meter.dials().quote = Some(quote.clone());
                    return Ok(Metered { payers, reserved, quote, meter: meter.clone(), call, shared });
                }
                None => ended.await,
            }
        }
    }

    /// Lowers the quote to what the store's count of the budgets leaves. None outside a fleet.
    async fn draw_in_fleet(&self, quote: &mut Quote) -> Result<Option<Arc<dyn Draw>>, Failure> {
        let Some(fleet) = self.run.engine.fleet() else { return Ok(None) };
        let (budgets, limits) = {
            let run = self.run.lock();
            (run.shared_budgets(self.node, None), run.limits(self.node))
        };
        loop {
            let shortages = match fleet.draw(&budgets, most_of(quote)).await {
                Ok(draw) => return Ok(Some(draw)),
                Err(shortages) => shortages,
            };
            for Charge { tokens, cost } in shortages {
                let mut left = limits;
                left.set(Limit::Tokens, tokens);
                left.set(Limit::Cost, cost.0);
                lower(quote, output_room(&left, Charge::default(), quote), &limits)?;
            }
        }
    }

    /// In a fleet the runs above are not loaded, and are charged when a child run ends.
    async fn payers(&self) -> Vec<Payer> {
        let mut payers = vec![Payer { run: self.run.clone(), node: self.node, _loaded: None }];
        let mut above = self.run.lock().state.launch.parent.filter(|_| self.run.engine.0.store.fleet().is_none());
        while let Some(link) = above
            && let Ok(run) = self.run.engine.open_existing(link.run).await
            && let Some(node) = run.log.event(link.call).await.ok().and_then(|event| event.node)
        {
            above = run.lock().state.launch.parent;
            payers.push(Payer { run: Arc::clone(&run), node, _loaded: Some(run) });
        }
        payers
    }
}

fn most_of(quote: &Quote) -> Charge {
    let usage = Usage { input_tokens: quote.most_input, output_tokens: quote.most_output, ..Usage::default() };
    Charge::of(&usage, quote.price)
}

fn lower(quote: &mut Quote, room: Result<u64, Limit>, limits: &Limits) -> Result<(), Failure> {
    let unfit = |limit: Limit| {
        limit.exceeded(limits.get(limit)).context(format_args!("a request of up to {} tokens", quote.most_input))
    };
    let room = room.map_err(unfit)?;
    quote.most_output = quote.most_output.min(room);
    Ok(())
}

/// Gives the `Reserved` event, and the quote within the budgets. None if attempts under way may yet leave room.
fn try_reserve(payers: &[Payer], call: Seq, mut quote: Quote) -> Result<Option<(Seq, Quote)>, Failure> {
    let mut runs = Vec::from_iter(payers.iter().map(|payer| (payer.run.lock(), payer.node)));
    if quote.price.is_none() && !runs[0].0.cost_is_default(runs[0].1) {
        let message = format!("`{}` has no price, so the `cost` limit could not hold", quote.model);
        return Err(Failure::new(FailureKind::Limit, message)
            .hint("give the model a `price` in config.toml, or limit the run with `--max-tokens`"));
    }
    for (run, node) in &runs {
        for (index, limits) in run.budgets(*node) {
            let used = run.state.accounts[index as usize].models;
            let room = output_room(&limits, used, &quote);
            if room.is_ok_and(|room| room >= quote.most_output) {
                continue;
            }
            if run.run.under_way.by_account.lock().contains_key(&index) {
                return Ok(None);
            }
            lower(&mut quote, room, &limits)?;
        }
    }
    let reservation = Reservation { call, model: quote.model.clone(), charge: most_of(&quote) };
    let (own, node) = &mut runs[0];
    let reserved = own.note(*node, Kind::Reserved(Box::new(reservation)));
    pass_up(&mut runs, 1);
    Ok(Some((reserved, quote)))
}

/// Charges each run with what the one below has taken, and adds `change` to its count of attempts under way.
fn pass_up(runs: &mut [(Guard<'_>, NodeId)], change: i32) {
    let mut below = None;
    for (run, node) in runs {
        if let Some(charge) = below {
            let call = run.state.node(*node).step;
            run.note(*node, Kind::Spent { call, charge });
        }
        below = Some(run.state.accounts[0].models);
        let mut counts = run.run.under_way.by_account.lock();
        for (index, _) in run.budgets(*node) {
            match counts.get(&index).map_or(change, |count| count + change) {
                0 => counts.remove(&index),
                count => counts.insert(index, count),
            };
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

    /// The same for a fleet's store, after the budget of the `child` run that `node` stands for.
    pub fn shared_budgets(&self, node: NodeId, child: Option<RunId>) -> Budgets {
        let own = self.budgets(node).into_iter().map(|(account, limits)| (self.run.id, account, limits));
        let all = child.map(|child| (child, 0, self.limits(node))).into_iter().chain(own);
        let most = |limits: Limits| Charge { tokens: limits.get(Limit::Tokens), cost: Money(limits.get(Limit::Cost)) };
        let chain = all.map(|(run, account, limits)| Budget { run, account, most: most(limits) }).collect();
        Budgets { family: self.top_run(), chain }
    }

    /// The limits of the child run that `node` stands for, which in a fleet are what is left here.
    pub fn limits_of_child_run(&self, node: NodeId) -> Limits {
        let (mut limits, own) = (self.limits(node), self.state.spending.of_child_run(self.state.node(node).step));
        for (index, budget) in self.budgets(node).into_iter().filter(|_| self.run.engine.0.store.fleet().is_some()) {
            let mut others = self.state.accounts[index as usize].models;
            others.replace(own, Charge::default());
            for (limit, used) in [(Limit::Tokens, others.tokens), (Limit::Cost, others.cost.0)] {
                limits.set(limit, limits.get(limit).min(budget.get(limit).saturating_sub(used)));
            }
        }
        limits
    }

    /// Whether nobody has lowered the `cost` limit of `node`. A child run's may be lower all the same.
    pub fn cost_is_default(&self, node: NodeId) -> bool {
        let limit = self.limits(node).get(Limit::Cost);
        limit >= Limits::default().get(Limit::Cost)
            || (self.state.launch.cost_is_default && limit == self.settings.limits.get(Limit::Cost))
    }
}

/// How many tokens of output fit after the request, or the limit that leaves room for none.
fn output_room(limits: &Limits, used: Charge, quote: &Quote) -> Result<u64, Limit> {
    let input = Charge::of(&Usage { input_tokens: quote.most_input, ..Usage::default() }, quote.price);
    let left = |limit, used: u64, more: u64| limits.get(limit).checked_sub(used.saturating_add(more)).ok_or(limit);
    let tokens = left(Limit::Tokens, used.tokens, input.tokens)?;
    let money = left(Limit::Cost, used.cost.0, input.cost.0)?;
    let each = u128::from(quote.price.unwrap_or_default().output.0);
    let affordable = (u128::from(money) * u128::from(Price::TOKENS)).checked_div(each).unwrap_or(u128::MAX);
    match (tokens, affordable) {
        (0, _) => Err(Limit::Tokens),
        (_, 0) => Err(Limit::Cost),
        _ => Ok(tokens.min(affordable.try_into().unwrap_or(u64::MAX))),
    }
}

impl Drop for Metered {
    fn drop(&mut self) {
        let (usage, remarks, unshown) = {
            let dials = &mut *self.meter.dials();
            dials.remarks.pause_ms = dials.pause.map(|pause| pause.as_millis() as u64);
            (
                std::mem::take(&mut dials.consumed),
                std::mem::take(&mut dials.remarks),
                std::mem::take(&mut dials.unshown),
            )
        };
        let (price, shown) = (self.quote.price, self.payers[0].run.feed.streams.end(self.call));
        let (cost, charge) = match usage {
            Consumed::Nothing => (None, Charge::default()),
            Consumed::Known(usage) => (price.map(|price| price.of(&usage)), Charge::of(&usage, price)),
            Consumed::Unknown => {
                let (input_tokens, output_tokens) =
                    (self.quote.likely_input, (shown + unshown).div_ceil(BYTES_PER_TOKEN));
                (None, Charge::of(&Usage { input_tokens, output_tokens, ..Usage::default() }, price))
            }
        };
        self.shared.iter().for_each(|draw| draw.note_used(charge));
        let value = if remarks == Remarks::default() { Payload::None } else { Payload::of(&remarks) };
        let reading = Reading { reserved: self.reserved, usage, cost, charge };
        let mut runs = Vec::from_iter(self.payers.iter().map(|payer| (payer.run.lock(), payer.node)));
        let (own, node) = &mut runs[0];
        own.append(Some(*node), Actor::Host, Kind::Used(Box::new(reading)), value);
        pass_up(&mut runs, -1);
        self.payers.iter().for_each(|payer| payer.run.under_way.ended.notify_waiters());
    }
}
