//! Turns whatever stopped a guest into an `Exit`.
//!
//! Invariant: a guest that stops at a place that its record decides makes the calls that it still
//! owes. One that stops at any other place makes no more, as no replay could make the same ones.

use bytesize::ByteSize;
use plane_graph::{
    Failure, FailureKind,
    limits::Limit,
    seam::{Exit, Halt},
    text::shorten,
};
use serde_json::json;
use wasmtime::{Error, PoolConcurrencyLimitError, Result, Trap, WasmBacktrace, component::ResourceTableError};

use crate::{
    compute::OutOfTime,
    machine::STACK_BYTES,
    memory::Crowded,
    state::{MOST_HANDLES, State},
    wasi::Exited,
};

pub async fn finish(state: &mut State, ended: Result<Exit>) -> Exit {
    if let Some(exit) = ended.as_ref().err().and_then(|error| interruption(state, error)) {
        return exit;
    }
    let exit = ended.unwrap_or_else(|error| Exit::Failed(failure(state, &error)));
    match state.close().await {
        Ok(()) => exit,
        Err(error) => interruption(state, &error).unwrap_or_else(|| match exit {
            Exit::Failed(_) => exit,
            _ => Exit::Failed(failure(state, &error)),
        }),
    }
}

fn interruption(state: &State, error: &Error) -> Option<Exit> {
    if error.is::<Halt>() {
        Some(Exit::Halted)
    } else if error.is::<Crowded>() || error.is::<PoolConcurrencyLimitError>() {
        Some(Exit::Crowded)
    } else if error.is::<OutOfTime>() {
        let failure = Limit::Compute.exceeded(state.job.limits.get(Limit::Compute));
        Some(Exit::Failed(Failure { trace: trace(error), ..failure }))
    } else {
        None
    }
}

fn failure(state: &mut State, error: &Error) -> Failure {
    if let Some(failure) = error.downcast_ref::<Failure>() {
        return failure.clone();
    }
    let mut with_last_words = |what: String| match state.wasi.stdio.last_words() {
        Some(words) => format!("{what}, after printing:\n{words}"),
        None => what,
    };
    if let Some(exited @ Exited(status)) = error.downcast_ref() {
        let data = Some(json!({ "exit": status }).into());
        return Failure { data, ..Failure::error(with_last_words(exited.to_string())) };
    }
    let cause = error.root_cause().to_string();
    // Wasmtime tells some of its limits from other errors only in words.
    let failure = if overflowed_stack(error) {
        let size = ByteSize(STACK_BYTES as u64).display().iec();
        Failure::new(FailureKind::Limit, "over the `stack` limit: function calls are nested too deeply")
            .hint(format!("look for recursion without end, or use a loop; a node's call stack is {size}"))
    } else if matches!(error.downcast_ref(), Some(ResourceTableError::Full)) || cause.contains("handle limit") {
        let message = format!("over the `handles` limit: a node holds at most {MOST_HANDLES} things open");
        Failure::new(FailureKind::Limit, message).hint("close each file, stream and request when done with it")
    } else if cause.contains("fuel allocated for hostcalls") {
        Limit::Value.exceeded(state.job.limits.get(Limit::Value))
    } else {
        let what = format!("the node crashed: {}", cause.trim_start_matches("wasm trap: "));
        Failure::new(FailureKind::Panic, with_last_words(what))
    };
    Failure { trace: trace(error), ..failure }
}

/// Rust and C keep a second stack at the start of their memory. It grows downwards, so running out
/// of it is an access just below address zero, which is to say near 4 GiB.
fn overflowed_stack(error: &Error) -> bool {
    let fault = |text: String| {
        let address = text.strip_prefix("memory fault at wasm address 0x")?.split(' ').next()?;
        u64::from_str_radix(address, 16).ok()
    };
    let below_zero = |address: u64| address.abs_diff(1 << 32) <= 16 << 20;
    error.downcast_ref() == Some(&Trap::StackOverflow)
        || error.chain().filter_map(|cause| fault(cause.to_string())).any(below_zero)
}

/// The innermost functions, a line each.
fn trace(error: &Error) -> Option<Box<str>> {
    let frames = error.downcast_ref::<WasmBacktrace>()?.frames().iter();
    let mut lines: Vec<String> = frames
        .map(|frame| match frame.func_name() {
            Some(name) => shorten(&format!("{:#}", rustc_demangle::demangle(name)), 200),
            None => format!("function {}", frame.func_index()),
        })
        .collect();
    lines.dedup();
    // A Rust panic ends in a dozen frames that are the same every time.
    if let Some(last) = lines.iter().rposition(|line| line.starts_with("core::panicking::")) {
        lines.drain(..=last);
    }
    (!lines.is_empty()).then(|| lines.join("\n").into())
}
