//! What every store must do, and what is particular to SQLite's file.

mod conformance;
mod fixtures;
mod sqlite;
