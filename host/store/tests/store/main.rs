//! What every store must do, and what is particular to each back end.

mod conformance;
#[path = "../../../../tests/e2e/support/postgres.rs"]
mod database;
mod fixtures;
mod postgres;
mod sqlite;
