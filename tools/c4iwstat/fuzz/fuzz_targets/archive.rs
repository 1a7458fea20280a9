// SPDX-License-Identifier: GPL-2.0

//! The input is packed into an archive, since a changed byte of a real one would only break a
//! checksum. Each file is a line with its name, its contents, and a NUL. An input that starts
//! with a NUL is taken for the bytes of the tar itself.

#![no_main]

mod views;

use flate2::{Compression, write::GzEncoder};
use std::io::{self, Write};

fn tar_of(input: &[u8]) -> io::Result<Vec<u8>> {
    if let [0, tar @ ..] = input {
        return Ok(tar.to_vec());
    }
    let mut archive = tar::Builder::new(Vec::new());
    for file in String::from_utf8_lossy(input).split_terminator('\0') {
        let (name, contents) = file.split_once('\n').unwrap_or((file, ""));
        let mut header = tar::Header::new_gnu();
        header.set_size(contents.len() as u64);
        archive.append_data(&mut header, name, contents.as_bytes())?;
    }
    archive.into_inner()
}

fn pack(input: &[u8]) -> io::Result<Vec<u8>> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::none());
    gzip.write_all(&tar_of(input)?)?;
    gzip.finish()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Ok(archive) = pack(input) {
        views::read_and_show(&archive, input.len());
    }
});
