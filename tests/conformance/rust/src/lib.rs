//! The nodes that every SDK must be able to write. Each language beside this directory has the same
//! ones, with the same names and JSON, and `tests/e2e/conformance` runs them all alike.

mod children;
mod people;
mod services;
mod values;
mod world;
