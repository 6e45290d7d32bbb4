//! The engine, on closures for guests, a fake world and a simulated clock.

mod cancelling;
mod forks;
mod growth;
mod limits;
mod recovery;
mod retries;
mod rig;
mod simulation;
mod trace;
mod upgrades;
mod waiting;
