//! The budgets for models, which a run and its child runs share whichever members have them.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use plane_graph::{
    RunId,
    usage::{Charge, Money},
};
use tokio::time::{sleep, timeout};
use tokio_postgres::Row;

use super::{
    Postgres,
    fleet::{LOOK_EVERY, to_its_end},
    link::{Link, PAUSE},
    rows::{self, signed},
};
use crate::{Budgets, Draw, StoreError};

/// For each family, the line of this member's attempts that wait for room. Only the first asks again.
#[derive(Default)]
pub(super) struct Lines(Mutex<HashMap<RunId, Weak<tokio::sync::Mutex<()>>>>);

impl Lines {
    fn of(&self, family: RunId) -> Arc<tokio::sync::Mutex<()>> {
        let mut lines = self.0.lock();
        lines.retain(|_, line| line.strong_count() > 0);
        let line = lines.get(&family).and_then(Weak::upgrade).unwrap_or_default();
        lines.insert(family, Arc::downgrade(&line));
        line
    }
}

/// It is made before it is asked for, since the answer may be lost.
struct Ticket {
    link: Link,
    family: String,
    id: i64,
    used: Mutex<Charge>,
}

impl Draw for Ticket {
    fn note_used(&self, used: Charge) {
        *self.used.lock() = used;
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let (link, family, id) = (self.link.clone(), std::mem::take(&mut self.family), self.id);
        let [tokens, cost] = amounts(*self.used.get_mut());
        tokio::spawn(async move {
            while link.run("SELECT settle($1, $2, $3, $4)", &[&family, &id, &tokens, &cost]).await.is_err() {
                sleep(LOOK_EVERY).await;
            }
        });
    }
}

fn amounts(charge: Charge) -> [i64; 2] {
    [charge.tokens, charge.cost.0].map(signed)
}

fn columns(budgets: &Budgets) -> (Vec<String>, Vec<i64>, Vec<i64>) {
    let each = budgets.chain.iter().map(|it| (format!("{} {}", it.run, it.account), amounts(it.most)));
    each.map(|(name, [tokens, cost])| (name, tokens, cost)).collect()
}

fn shortage(row: &Row) -> Result<(Charge, bool), StoreError> {
    let left = Charge { tokens: rows::number(row, "tokens_left")?, cost: Money(rows::number(row, "cost_left")?) };
    Ok((left, row.try_get("is_busy")?))
}

impl Postgres {
    pub(super) async fn nest_budgets(&self, budgets: &Budgets) {
        let (family, (names, tokens, costs)) = (budgets.family.to_string(), columns(budgets));
        while self.link.run("SELECT nest($1, $2, $3, $4)", &[&family, &names, &tokens, &costs]).await.is_err() {
            sleep(PAUSE).await;
        }
    }

    pub(super) async fn draw_on(&self, budgets: &Budgets, charge: Charge) -> Result<Arc<dyn Draw>, Vec<Charge>> {
        const DRAW: &str = "SELECT * FROM draw($1, $2, $3, $4, $5, $6, $7, $8)";
        let (link, family) = (self.link.clone(), budgets.family.to_string());
        let ticket = Arc::new(Ticket { link, family, id: rand::random(), used: Mutex::default() });
        let taken = amounts(charge);
        let (mut freed, mut first_in_line) = (self.presence.freed.subscribe(), None);
        loop {
            let (own, me, (names, tokens, costs)) = (ticket.clone(), self.presence.id(), columns(budgets));
            let short = to_its_end(async move {
                let (Ticket { link, family, id, .. }, [a, b]) = (&*own, &taken);
                link.all(DRAW, &[family, &names, &tokens, &costs, &me, id, a, b], shortage).await
            });
            match short.await {
                Ok(short) if short.is_empty() => return Ok(ticket),
                Ok(short) if short.iter().all(|(_, is_busy)| !is_busy) => {
                    return Err(short.into_iter().map(|(left, _)| left).collect());
                }
                Ok(_) if first_in_line.is_none() => {
                    first_in_line = Some(self.lines.of(budgets.family).lock_owned().await);
                }
                Ok(_) => _ = timeout(LOOK_EVERY, freed.changed()).await,
                Err(_) => sleep(PAUSE).await,
            }
        }
    }
}
