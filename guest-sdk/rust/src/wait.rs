//! Waits for time and for people. A waiting node costs no thread and survives restarts.

use std::time::Duration;

use serde::Serialize;

use crate::{
    Data, Failure, Result,
    bindings::wait,
    describe::input_schema,
    input::{decode, encode},
};

/// Rounds up, so that no wait is shorter than was asked.
pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)
}

/// Fails if the node is cancelled meanwhile.
pub fn sleep(duration: Duration) -> Result {
    wait::sleep(millis(duration)).map_err(Failure::lift)
}

/// Asks a person for text. Fails with the kind `Rejected` if they decline.
pub fn ask(prompt: impl AsRef<str>) -> Result<String> {
    answer(prompt.as_ref(), None, None)
}

/// As [`ask`], but fails with the kind `Timeout` when the time runs out.
pub fn ask_within(timeout: Duration, prompt: impl AsRef<str>) -> Result<String> {
    answer(prompt.as_ref(), None, Some(timeout))
}

/// Asks a person for a `T`. They are asked again if their answer is not one.
pub fn ask_form<T: Data>(prompt: impl AsRef<str>) -> Result<T> {
    answer(prompt.as_ref(), Some(&input_schema::<T>().to_string()), None)
}

/// As [`ask_form`], but fails with the kind `Timeout` when the time runs out.
pub fn ask_form_within<T: Data>(timeout: Duration, prompt: impl AsRef<str>) -> Result<T> {
    answer(prompt.as_ref(), Some(&input_schema::<T>().to_string()), Some(timeout))
}

fn answer<T: Data>(prompt: &str, form: Option<&str>, timeout: Option<Duration>) -> Result<T> {
    let mut question = prompt.to_owned();
    loop {
        let answer = wait::ask(&question, form, timeout.map(millis)).map_err(Failure::lift)?;
        // A schema cannot say all that a type demands, and a slip of the hand must not end the node.
        match decode(&answer, "The last answer") {
            Err(misfit) => question = format!("{prompt}\n{}", misfit.message),
            fits => return fits,
        }
    }
}

/// Asks a person to approve `action` with exactly `params`, and gives their name. Fails with the
/// kind `Rejected` if they say no.
pub fn approve(action: impl AsRef<str>, params: impl Serialize) -> Result<String> {
    wait::approve(action.as_ref(), &encode(&params)?, None).map_err(Failure::lift)
}

/// As [`approve`], but fails with the kind `Timeout` when the time runs out.
pub fn approve_within(timeout: Duration, action: impl AsRef<str>, params: impl Serialize) -> Result<String> {
    wait::approve(action.as_ref(), &encode(&params)?, Some(millis(timeout))).map_err(Failure::lift)
}
