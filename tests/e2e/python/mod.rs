//! The Python SDK and its builder, beyond the conformance suite.

mod building;
mod examples;
mod idioms;
