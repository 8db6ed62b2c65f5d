//! The settings that all property tests share.

use proptest::test_runner::{Config, RngSeed};

/// The same cases in every run.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
