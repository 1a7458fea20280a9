// SPDX-License-Identifier: GPL-2.0

//! Choices that follow from a seed.

use fastrand::Rng;

use crate::rdma::cqe::Cqe;

/// The kinds of random choice that the chaos makes.
pub struct Dice(Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Rng::with_seed(seed))
    }

    pub fn word(&mut self) -> u32 {
        self.0.u32(..)
    }

    /// A `limit` of 0 gives 0, so that an index into an empty collection just finds nothing.
    pub fn below(&mut self, limit: u32) -> u32 {
        self.0.u32(..limit.max(1))
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.below(count) == 0
    }

    /// One of `choices`, of which there must be some.
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }

    /// The CQE of a random asynchronous error.
    pub fn error(&mut self) -> Cqe {
        Cqe {
            outbound: self.0.bool(),
            opcode: self.0.u8(..16),
            status: self.0.u8(..32),
            id: self.word(),
            ..Cqe::default()
        }
    }
}
