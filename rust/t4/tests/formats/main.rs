// SPDX-License-Identifier: GPL-2.0

//! Seeded property tests of what `t4` parses and lays out. `SEED=n` runs them on other inputs.
//!
//! They give offsets, shifts and opcodes as numbers, so they share nothing with what they test.

#[path = "../checks/mod.rs"]
mod checks;
mod common;
mod parser;
mod requests;
mod rings;
