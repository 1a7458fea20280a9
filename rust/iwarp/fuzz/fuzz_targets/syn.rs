// SPDX-License-Identifier: GPL-2.0

//! The input is read as TCP options, as an Ethernet frame, and as a pair of headers.

#![no_main]

#[path = "../../tests/checks/mod.rs"]
#[expect(dead_code)]
mod checks;

libfuzzer_sys::fuzz_target!(|input: &[u8]| checks::syn(input));
