//! Requests, secrets and variables, from the flag to the server.

mod grants;
mod limits;
mod secrets;
mod streams;
mod syncing;
