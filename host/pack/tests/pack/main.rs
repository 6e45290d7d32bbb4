//! What a stranger can put in a pack, a manifest or a reference.

mod files;
mod fuzz;
mod requests;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() }
}
