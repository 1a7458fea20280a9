// SPDX-License-Identifier: GPL-2.0

//! The first byte of the input is the size of the pieces in which the rest arrives.

#![no_main]

#[path = "../../tests/checks/mod.rs"]
#[expect(dead_code)]
mod checks;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [piece, stream @ ..] = input {
        checks::mpa(stream, (*piece).into());
    }
});
