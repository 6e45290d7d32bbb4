//! Every stage but the replay, which `tests/e2e/switch` has.

mod bad_input;
mod counting;
mod fuzz;
mod properties;
mod redaction;
mod samples;
mod sources;
mod stages;
mod support;
