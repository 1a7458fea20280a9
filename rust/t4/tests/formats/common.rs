// SPDX-License-Identifier: GPL-2.0

//! Runs a property, and writes the bytes that a test expects.

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

pub fn for_all<S: Strategy>(strategy: S, check: impl Fn(S::Value)) {
    let seed: u64 = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let config = Config {
        failure_persistence: None,
        ..Config::default()
    };
    let rng = TestRng::from_seed(RngAlgorithm::XorShift, &seed.to_le_bytes().repeat(2));
    let result = TestRunner::new_with_rng(config, rng).run(&strategy, |value| {
        check(value);
        Ok(())
    });
    result.unwrap_or_else(|error| panic!("SEED={seed}: {error}"));
}

/// A message, written field by field in big-endian order.
#[derive(Clone, Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    pub fn of(bytes: &[u8]) -> Self {
        Self(bytes.to_vec())
    }

    pub fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend(bytes);
        self
    }

    pub fn be16(self, value: u16) -> Self {
        self.bytes(&value.to_be_bytes())
    }

    pub fn be32(self, value: u32) -> Self {
        self.bytes(&value.to_be_bytes())
    }

    pub fn be64(self, value: u64) -> Self {
        self.bytes(&value.to_be_bytes())
    }

    pub fn zeros(self, count: usize) -> Self {
        self.bytes(&vec![0; count])
    }

    /// The bytes, with zeros up to a multiple of `unit`.
    pub fn padded(mut self, unit: usize) -> Vec<u8> {
        self.0.resize(self.0.len().next_multiple_of(unit), 0);
        self.0
    }
}
