//! Calls, joins and the options of a step.

use std::time::Duration;

use plane::{Child, Failure, FailureKind, Outcome, Result, Value, call, done, ensure, next, spawn, step};

#[plane::node]
fn add(a: i64, b: i64) -> i64 {
    a + b
}

/// Adds 1 to `n`, a child each.
#[plane::node]
fn chain(n: i64) -> Result<i64> {
    (1..=n).try_fold(0, |sum, term| call(add, (sum, term)))
}

#[plane::data]
struct Job {
    value: i64,
    /// Whether it first asks "job VALUE?", so that a test decides when it ends.
    #[plane(default)]
    waits: bool,
    #[plane(default)]
    fails: bool,
}

#[plane::node]
fn work(job: Job) -> Result<i64> {
    if job.waits {
        plane::ask(format!("job {}?", job.value))?;
    }
    ensure!(!job.fails, "job {} failed", job.value);
    Ok(job.value)
}

const ENDLESS: Job = Job { value: 0, waits: true, fails: false };

fn start(jobs: Vec<Job>) -> Result<Vec<Child<i64>>> {
    jobs.into_iter().map(|job| spawn(work, job)).collect()
}

fn value_or_message(outcome: Result<i64>) -> Value {
    outcome.map_or_else(|failure| failure.to_string().into(), Value::from)
}

/// The kind of the failure, or else null.
pub fn kind_of<T>(outcome: Result<T>) -> Option<FailureKind> {
    outcome.err().map(|failure: Failure| failure.kind)
}

#[plane::node]
fn join_all(jobs: Vec<Job>) -> Result<Vec<i64>> {
    plane::all(start(jobs)?)
}

/// Each job's value, or the message of its failure.
#[plane::node]
fn join_settled(jobs: Vec<Job>) -> Result<Vec<Value>> {
    Ok(plane::all_settled(start(jobs)?)?.into_iter().map(value_or_message).collect())
}

#[plane::node]
fn join_race(jobs: Vec<Job>) -> Result<i64> {
    plane::race(start(jobs)?)
}

#[plane::node]
fn join_quorum(need: usize, jobs: Vec<Job>) -> Result<Vec<i64>> {
    plane::quorum(need, start(jobs)?)
}

/// As `join_settled`, in the order of their ending.
#[plane::node]
fn join_as_finished(jobs: Vec<Job>) -> Result<Vec<Value>> {
    Ok(plane::as_finished(start(jobs)?).map(|(_, outcome)| value_or_message(outcome)).collect())
}

/// Does each job and then doubles its value. Both nodes have that value as their label.
#[plane::node]
fn pipeline(jobs: Vec<Job>) -> Result<Vec<i64>> {
    plane::map(jobs, |job| step(work, &job).label(job.value)).then(|value| step(add, (value, value)).label(value)).all()
}

/// Its last child names the first as its cause, although it took the second's result since.
#[plane::node]
fn name_a_cause() -> Result<i64> {
    let first = spawn(add, (1, 1))?;
    let (cause, a) = (first.id(), first.wait()?);
    let b = call(add, (2, 2))?;
    step(add, (a, b)).caused_by(cause).call()
}

#[plane::node]
fn countdown(n: u32) -> Result<Outcome<String>> {
    if n == 0 { done("lift-off".into()) } else { next(countdown, n - 1) }
}

#[plane::node]
fn leave_in_background() -> Result<String> {
    step(work, ENDLESS).background().spawn()?;
    Ok("left".into())
}

#[plane::node]
fn time_out() -> Option<FailureKind> {
    kind_of(step(work, ENDLESS).timeout(Duration::from_millis(50)).call())
}

#[plane::node]
fn cancel_child() -> Result<Option<FailureKind>> {
    let child = spawn(work, ENDLESS)?;
    child.cancel()?;
    Ok(kind_of(child.wait()))
}

/// Runs `chain` with room for too few nodes.
#[plane::node]
fn over_limit() -> Option<FailureKind> {
    kind_of(step(chain, 5).limit("nodes", 2).call())
}
