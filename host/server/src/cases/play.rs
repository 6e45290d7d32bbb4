//! Plays a case, and judges its ending.
//!
//! Invariant: people act, and time is skipped, only while no node has work in hand. So how a case
//! ends does not depend on how fast the machine is.

use std::{
    collections::VecDeque,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use plane_engine::{Clock, Engine, NewRun, Parts, SystemClock, Until};
use plane_graph::{Failure, Json, RunId, Time, call::Message, event::Settings, seam::Sandbox, text::shorten};
use plane_store::Sqlite;
use serde_json::Value;

use super::{
    Case, difference,
    people::{self, TESTER, Turn},
    world::{Scenery, StandIns},
};
use crate::{Home, Runtime, api::Start};

/// How often the run and the clock are looked at.
const GLANCE: Duration = Duration::from_millis(1);
const MOST_SKIPS: usize = 2_000;

/// Where cases are played. It shares the home's compiled code, and nothing else.
pub struct Stage {
    sandbox: Arc<dyn Sandbox>,
    plugins: Vec<Bytes>,
}

impl Stage {
    pub fn new(home: &Home, program: PathBuf, plugins: Vec<Bytes>) -> Result<Self, Failure> {
        Ok(Self {
            sandbox: Arc::new(crate::switch::WithReplay(plane_sandbox::Wasm::new(Runtime::sandbox_options(
                home, program,
            ))?)),
            plugins,
        })
    }

    /// Fails with what went otherwise than `case` says. Of `start`, the plugins, node and input count.
    pub async fn play(&self, case: &Case, start: Start) -> Result<(), Failure> {
        let unmade = |error| Failure::error(format!("cannot make a temporary directory: {error}"));
        let directory = tempfile::tempdir().map_err(unmade)?;
        let real = directory.path().canonicalize().map_err(unmade)?;
        let (world, clock) = (Arc::new(StandIns::new(case, &real)?), Arc::new(SkippingClock::default()));
        if let Some(now) = case.now {
            clock.set(Time(now.as_microsecond().try_into().unwrap_or_default()));
        }
        let store = Arc::new(Sqlite::open(real.join("case.db"))?);
        let scenery = Arc::new(Scenery(world.clone()));
        let parts = Parts { store, sandbox: self.sandbox.clone(), world: scenery, clock: clock.clone() };
        let engine = Engine::new(parts, plane_engine::Options::default());
        for wasm in &self.plugins {
            engine.add_plugin(wasm.clone()).await?;
        }

        engine.recover();

        let Start { plugins, node, input, labels, .. } = start;
        let settings = Settings { grants: world.grants.clone(), ..Settings::default() };
        let new = NewRun {
            plugins,
            node,
            input,
            settings,
            timeout: None,
            key: None,
            id: None,
            labels,
            empty_stdin: true,
            by: TESTER.into(),
        };
        let (began, run) = (clock.now(), engine.start(new).await?.run);
        let (answers, commands) = (case.answers.clone(), case.commands.clone().into());
        let mut director = Director { engine: &engine, run, began, clock: &clock, world: &world, answers, commands };
        let outcome = tokio::select! {
            biased;
            outcome = engine.outcome(run, Until::Ended) => outcome,
            stuck = director.direct() => Err(stuck.err().unwrap_or_else(endless)),
        };
        engine.cancel(run, true, TESTER).await?;
        if let Some(surprise) = world.surprise.get() {
            return Err(surprise.clone());
        }
        judge(case, outcome?.result.unwrap_or(Err(Failure::cancelled())), &world)?;
        let unused = world.unsent().map(|request| format!("{request} was never sent"));
        let unused = unused.or(director.answers.first().map(|answer| format!("{:?} was never asked", answer.to)));
        let unused = unused.or(director.commands.front().map(|command| format!("it ended before `{}`", command.name)));
        unused.map_or(Ok(()), |what| Err(Failure::error(what)))
    }
}

fn endless() -> Failure {
    Failure::error(format!("it is still going after {MOST_SKIPS} waits")).hint(r#"end it with one of "commands""#)
}

/// Runs at the real speed, from wherever it was last set.
#[derive(Default)]
struct SkippingClock {
    micros_ahead: AtomicI64,
}

impl SkippingClock {
    fn set(&self, time: Time) {
        self.micros_ahead.store(time.0.cast_signed() - SystemClock.now().0.cast_signed(), Relaxed);
    }
}

impl Clock for SkippingClock {
    fn now(&self) -> Time {
        Time(SystemClock.now().0.saturating_add_signed(self.micros_ahead.load(Relaxed)))
    }

    fn longest_nap(&self) -> Duration {
        GLANCE
    }
}

struct Director<'a> {
    engine: &'a Engine,
    run: RunId,
    began: Time,
    clock: &'a SkippingClock,
    world: &'a StandIns,
    answers: Vec<super::Answer>,
    commands: VecDeque<super::Command>,
}

impl Director<'_> {
    /// Returns only if the run cannot end.
    async fn direct(&mut self) -> Result<(), Failure> {
        for _ in 0..MOST_SKIPS + self.answers.len() + self.commands.len() {
            let next_wake = self.quiet().await?;
            let Turn::Silent(unanswered) = people::answer(self.engine, &mut self.answers).await? else { continue };
            let after = |command: &super::Command| command.after.unwrap_or_default().unsigned_abs();
            let next_command = self.commands.front().map(|command| self.began.after(after(command)));
            let Some(next) = next_wake.into_iter().chain(next_command).min() else {
                let waits = || Failure::error("it waits for a command").hint(r#"add {"name": "…"} to "commands""#);
                return Err(unanswered.unwrap_or_else(waits));
            };
            self.clock.set(next.max(self.clock.now()));
            if let Some(command) = self.commands.pop_front_if(|_| next_command == Some(next)) {
                let body = command.body.map_or(Json("{}".into()), Json::from);
                self.engine.send(self.run, None, &Message { name: command.name, body }, TESTER).await?;
            }
        }
        Ok(())
    }

    /// Waits until no node has work in hand, and gives the earliest timer.
    async fn quiet(&self) -> Result<Option<Time>, Failure> {
        // The frontier is not read in one instant, so it counts once it has been the same twice.
        let mut seen = None;
        loop {
            tokio::time::sleep(GLANCE).await;
            if let Some(surprise) = self.world.surprise.get() {
                return Err(surprise.clone());
            }
            let frontier = self.engine.store().frontier(self.clock.now()).await?;
            let now = frontier.due.is_empty().then_some(frontier.next_wake);
            match now.filter(|_| now == seen) {
                Some(next_wake) => return Ok(next_wake),
                None => seen = now,
            }
        }
    }
}

fn judge(case: &Case, ending: Result<Json, Failure>, world: &StandIns) -> Result<(), Failure> {
    let show = |value: Option<&Value>| value.map_or("nothing".into(), |value| shorten(&value.to_string(), 500));
    match (ending, &case.error) {
        (Err(failure), Some(part)) if failure.message.contains(part) => {}
        (Err(failure), Some(part)) => return Err(failure.context(format_args!("it was to fail with {part:?}, but"))),
        (Err(failure), None) => return Err(failure),
        (Ok(result), Some(part)) => {
            return Err(Failure::error(format!("it was to fail with {part:?}, but gave {}", shorten(&result.0, 500))));
        }
        (Ok(result), None) => {
            let result = result.parse()?;
            if let Some((place, expected, got)) = case.result.as_ref().and_then(|it| difference(it, &result)) {
                return Err(Failure::error(format!("result{place} is {}, not {}", show(got), show(expected))));
            }
        }
    }
    for (path, expected) in &case.written {
        let got = std::fs::read(world.place(path)?).ok();
        if !got.as_ref().is_some_and(|got| expected.means(got)) {
            let got = got.map(|got| super::Content::of(&got).0);
            return Err(Failure::error(format!(
                "`{path}` holds {}, not {}",
                show(got.as_ref()),
                show(Some(&expected.0))
            )));
        }
    }
    Ok(())
}
