// SPDX-License-Identifier: GPL-2.0

//! The input is a saved file, as `c4iwstat FILE` takes it.

#![no_main]

mod views;

libfuzzer_sys::fuzz_target!(|input: &[u8]| views::read_and_show(input, input.len()));
