//! Crashes random workflows at every commit boundary, losing whatever was not synced.
//!
//! `PLANE_SEEDS=FIRST..END` chooses the workflows. Taking the commit barrier out of
//! `session/effect.rs` makes it fail within the first few.

mod fold;
mod program;

use std::{cell::Cell, collections::HashMap, ops::Range, time::Duration};

use plane_engine::{Cancelled, Resolution, Retry, Until};
use plane_graph::{RunId, event::PendingKind, fold::RunStatus};
use program::{Generator, Judge, Op};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::rig::{Behaviour, Crash, Guests, Host, Machine, pause};

const RUN: RunId = RunId([7; 10]);

#[derive(Debug)]
struct Case {
    ops: Vec<Op>,
    plans: Vec<(String, Behaviour)>,
    slots: usize,
    is_slow: bool,
    /// A person cancels the run after this many milliseconds, perhaps by force.
    cancel: Option<(u64, bool)>,
}

/// How far the person has come. It outlives crashes, as they do.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Starting,
    Cancelling,
    Awaiting { told_stopping: bool },
    Retrying,
    Finishing,
}

impl Case {
    fn new(seed: u64) -> Self {
        // The cost grows with the square of the size, so most workflows are small.
        let (mut plans, budget) = (Vec::new(), [2, 3, 3, 4, 4, 5, 6, 10][seed as usize % 8]);
        let mut generator = Generator { random: ChaCha8Rng::seed_from_u64(seed), plans: &mut plans, budget };
        let (ops, mut random) = (generator.ops(), generator.random);
        let cancel = random.random_ratio(1, 5).then(|| (random.random_range(0..25), random.random()));
        Self { ops, plans, slots: [1, 2, 64][random.random_range(0..3)], is_slow: random.random(), cancel }
    }

    /// Runs the case through the crashes, and checks it.
    fn play(&self, crashes: &[Crash]) -> Result<Machine, String> {
        let mut machine = Machine::new(Guests::default().node("script", program::script));
        machine.options.slots = self.slots;
        machine.server.is_slow.store(self.is_slow, std::sync::atomic::Ordering::Relaxed);
        machine.options.grace = Duration::from_millis(6);
        self.plans.iter().for_each(|(path, behaviour)| machine.server.plan(path, [*behaviour]));
        let (stage, mut crashes) = (Cell::new(Stage::Starting), crashes.iter().copied());
        loop {
            machine.disk.plan(crashes.next());
            let verdict = machine.boot(async |host| {
                tokio::select! {
                    biased;
                    verdict = self.operate(&machine, &host, &stage) => verdict,
                    () = attend_to_pending(&machine, &host) => unreachable!("it never ends"),
                }
            });
            if let Some(Err(_)) = verdict {
                machine.disk.print_logs();
            }
            if let Some(verdict) = verdict {
                return verdict.map(|()| machine);
            }
            machine.stay_off(Duration::from_millis(4));
        }
    }

    async fn operate(&self, machine: &Machine, host: &Host, stage: &Cell<Stage>) -> Result<(), String> {
        let engine = &host.engine;
        loop {
            stage.set(match stage.get() {
                Stage::Starting => {
                    let mut new = host.new_run("script", program::input(&self.ops, &[])).await;
                    new.id = Some(RUN);
                    engine.start(new).await.unwrap();
                    Stage::Cancelling
                }
                Stage::Cancelling => match self.cancel {
                    Some((after, force)) => {
                        pause(after).await;
                        let reply = engine.cancel(RUN, force, "ada").await.unwrap();
                        Stage::Awaiting { told_stopping: reply == Cancelled::Stopping }
                    }
                    None => Stage::Awaiting { told_stopping: false },
                },
                Stage::Awaiting { told_stopping } => match engine.outcome(RUN, Until::Ended).await.unwrap().status {
                    RunStatus::Done | RunStatus::Failed if told_stopping => {
                        return Err("a run that was being cancelled ended otherwise".into());
                    }
                    RunStatus::Done => Stage::Finishing,
                    _ => self.check(machine, host).await.map(|()| Stage::Retrying)?,
                },
                Stage::Retrying => {
                    // It is refused for a run that would only fail alike.
                    _ = engine.retry(RUN, Retry::default(), "ada").await;
                    Stage::Finishing
                }
                Stage::Finishing => return self.check(machine, host).await,
            });
        }
    }

    async fn check(&self, machine: &Machine, host: &Host) -> Result<(), String> {
        let outcome = host.result(RUN).await;
        let judge = Judge { server: &machine.server, plans: &self.plans, was_cancelled: self.cancel.is_some() };
        if !judge.allows(&self.ops, &outcome) {
            return Err(format!("no run without a crash gives {outcome:?}"));
        }
        let mut first_sent = HashMap::new();
        for request in machine.server.applied() {
            match (first_sent.insert(request.url.clone(), request.body.clone()), request.method.as_str()) {
                (Some(_), "POST") => return Err(format!("POST {} was applied twice", request.url)),
                (Some(body), "PUT") if body != request.body => return Err(format!("PUT {} changed", request.url)),
                _ => {}
            }
        }
        for (run, summary) in machine.disk.summaries() {
            // The fold lets no node end before its children.
            if !summary.status.has_ended() {
                return Err(format!("the child run {run} outlives its parent"));
            }
            let differences = host.engine.replay(run).await.unwrap().differences;
            if !differences.is_empty() {
                return Err(format!("the replay differs: {differences:?}"));
            }
        }
        Ok(())
    }
}

/// Approves everything, and settles each doubt from the server's own list.
async fn attend_to_pending(machine: &Machine, host: &Host) {
    for round in 0.. {
        pause(if round < 20 { 4 } else { round * round }).await;
        for (id, kind, about) in host.pending().await {
            let path = about.rsplit(' ').next().unwrap();
            let resolution = match (kind, machine.server.receipt(path)) {
                (PendingKind::InDoubt, Some(receipt)) => Resolution::Happened(Some(receipt.into())),
                (PendingKind::InDoubt, None) => Resolution::Again,
                _ => Resolution::Approve { params: None },
            };
            // It may have been cancelled since it was listed.
            _ = host.engine.decide(id, &resolution, "ada").await;
        }
    }
}

fn seeds() -> Range<u64> {
    match std::env::var("PLANE_SEEDS") {
        Ok(range) => range.split_once("..").map(|(a, b)| a.parse().unwrap()..b.parse().unwrap()).unwrap(),
        Err(_) if std::env::var_os("PLANE_TEST_FULL").is_some() => 0..100_000,
        Err(_) => 0..300,
    }
}

#[test]
fn no_crash_loses_or_repeats_an_effect() {
    let mut plays = 0;
    for seed in seeds() {
        let case = Case::new(seed);
        let mut play = |crashes: &[Crash]| {
            plays += 1;
            let played = std::panic::catch_unwind(|| case.play(crashes)).unwrap_or_else(|_| Err("it panicked".into()));
            played.unwrap_or_else(|why| {
                panic!(
                    "seed {seed}, {crashes:?}: {why}\n{}",
                    serde_json::json!([
                        case.ops,
                        format!("{:?}", (&case.plans, case.slots, case.is_slow, case.cancel))
                    ])
                )
            })
        };
        let commits = play(&[]).disk.commits();
        for (at_commit, synced) in (0..commits).flat_map(|at| [(at, false), (at, true)]) {
            play(&[Crash { at_commit, synced }]);
        }
        // Crashes during recovery, too.
        let storm: Vec<_> =
            (0..2 * commits).map(|n| Crash { at_commit: 2 * n + seed % 2, synced: n % 3 == 0 }).collect();
        play(&storm);
    }
    println!("{plays} plays of the seeds {:?}", seeds());
}
