// SPDX-License-Identifier: GPL-2.0

//! The input is read as a CPL of each chip, and as an ingress queue entry with a `CPL_RX_PKT`.

#![no_main]

#[path = "../../tests/checks/mod.rs"]
mod checks;

libfuzzer_sys::fuzz_target!(|input: &[u8]| checks::cpl(input));
