//! Questions, approvals, commands, reports and other runs.

use std::time::Duration;

use plane::{FailureKind, Outcome, Result, Value, done, json, next, report, runs, step};

use crate::children::kind_of;

#[plane::data]
struct Booking {
    #[plane(min = 1)]
    seats: u32,
}

#[plane::node]
fn interview() -> Result<Value> {
    let name = plane::ask("Your name?")?;
    let booking: Booking = plane::ask_form("How many?")?;
    let approver = plane::approve("book", json!({ "name": name, "seats": booking.seats }))?;
    Ok(json!({ "name": name, "seats": booking.seats, "approver": approver }))
}

/// A question, an approval and a wait for a command, each of which runs out of time.
#[plane::node(commands = Command)]
fn impatient() -> Result<(Option<FailureKind>, Option<FailureKind>, bool)> {
    let moment = Duration::from_millis(10);
    let asked = kind_of(plane::ask_within(moment, "Anyone?"));
    let approved = kind_of(plane::approve_within(moment, "go", json!({})));
    Ok((asked, approved, plane::receive_within::<Command>(moment)?.is_some()))
}

#[plane::commands]
enum Command {
    /// Adds to the count.
    AddUp { amount: i64 },
    /// Ends with the count.
    Stop,
}

/// Replies to `add-up` with the new count, and hands its place on after each.
#[plane::node(commands = Command)]
fn counter(#[plane(default)] count: i64) -> Result<Outcome<i64>> {
    let message = plane::receive()?;
    match message.command {
        Command::AddUp { amount } => {
            message.reply(count + amount)?;
            next(counter, count + amount)
        }
        Command::Stop => done(count),
    }
}

/// Starts `counter` as a run of its own, and sends it 5 and `stop`.
#[plane::node]
fn count_elsewhere() -> Result<i64> {
    let child = step(counter, 10).own_run().spawn()?;
    let run = child.run_id()?;
    runs::notify(&run, Command::AddUp { amount: 5 })?;
    runs::notify(&run, Command::Stop)?;
    child.wait()
}

/// This run's id and its parent's, and then the same of a child run.
#[plane::node]
fn family() -> Result<Vec<Option<String>>> {
    let mut ids = vec![Some(runs::current()), runs::parent()];
    if runs::parent().is_none() {
        ids.extend(step(family, ()).own_run().call()?);
    }
    Ok(ids)
}

#[plane::node]
fn speak() -> Result {
    println!("to stdout ✓");
    eprintln!("to stderr");
    report::info("a note");
    report::warn("a warning");
    report::progress(1, 2, "half way");
    report::ui(json!({ "version": "1.0", "createSurface": { "surfaceId": "card" } }))
}
