// SPDX-License-Identifier: GPL-2.0

//! Choices that follow from a seed.

use crate::rdma::cqe::Cqe;

/// A linear congruential generator, of which only the high bits are used.
pub struct Dice(u64);

impl Dice {
    pub fn new(seed: u64) -> Self {
        let mut dice = Self(seed);
        dice.word();
        dice
    }

    pub fn word(&mut self) -> u32 {
        self.0 = self.0.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        (self.0 >> 32) as u32
    }

    pub fn below(&mut self, limit: u32) -> u32 {
        ((u64::from(self.word()) * u64::from(limit)) >> 32) as u32
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.below(count) == 0
    }

    /// One of `choices`, of which there must be some.
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }

    /// The entry of some asynchronous error.
    pub fn error(&mut self) -> Cqe {
        Cqe {
            outbound: self.one_in(2),
            opcode: self.below(16) as u8,
            status: self.below(32) as u8,
            id: self.word(),
            ..Cqe::default()
        }
    }
}
