// SPDX-License-Identifier: GPL-2.0

//! Unpacks an archive into memory.
//!
//! Archives come from strangers, and gzip packs a gigabyte into a megabyte. So the files that no
//! view shows are passed over, whatever their size, and the others have bounds that lie far above
//! what a host with several full adapters writes.

use super::{TOP, network};
use crate::files::{Files, KERNEL_LOG};
use anyhow::{Result, ensure};
use flate2::read::GzDecoder;
use std::{
    cell::Cell,
    collections::BTreeMap,
    io::{self, Read},
};

const MAX_MIB: u64 = 128;
/// A report keeps a record of each line, even of one that has a single character.
const MAX_LINES: usize = 1_000_000;
/// The record of a line that cannot be read repeats its file's name.
const MAX_NAME_BYTES: usize = 512;

/// Fails once the bytes that are `left` have been read. It stands below the reader of tar, because
/// that keeps long names in memory by itself.
struct Bounded<'a, R> {
    stream: R,
    left: &'a Cell<u64>,
}

fn too_large() -> io::Error {
    io::Error::other(format!("its files take more than {MAX_MIB} MiB"))
}

impl<R: Read> Read for Bounded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        let left = self.left.get().checked_sub(count as u64);
        self.left.set(left.ok_or_else(too_large)?);
        Ok(count)
    }
}

/// Whether a view may show the file. The others are there for a person to read.
fn is_shown(path: &str) -> bool {
    let is_listing = ["/qps", "/stags", "/devlog"]
        .iter()
        .any(|name| path.ends_with(name));
    let is_of_network = network::LISTS.iter().any(|list| list.0 == path);
    !(is_listing || is_of_network || path == KERNEL_LOG.0 || path.starts_with("added/"))
}

pub fn unpack(bytes: &[u8]) -> Result<Files> {
    let left = Cell::new(MAX_MIB << 20);
    let mut archive = tar::Archive::new(Bounded {
        stream: GzDecoder::new(bytes),
        left: &left,
    });
    let mut files = BTreeMap::new();
    let mut lines = 0;
    for entry in archive.entries()? {
        let mut entry = entry?;
        if !entry.header().entry_type().is_file() {
            continue;
        }
        ensure!(
            entry.path_bytes().len() <= MAX_NAME_BYTES,
            "the name of one of its files has more than {MAX_NAME_BYTES} bytes"
        );
        let path = entry.path()?.to_string_lossy().escape_debug().to_string();
        let Some(path) = path.strip_prefix(TOP).filter(|path| is_shown(path)) else {
            left.set(left.get().saturating_add(entry.size()));
            io::copy(&mut entry, &mut io::sink())?;
            continue;
        };
        let mut content = Vec::new();
        entry.read_to_end(&mut content)?;
        let text = String::from_utf8_lossy(&content).into_owned();
        lines += text.lines().count();
        ensure!(
            lines <= MAX_LINES,
            "its files have more than {MAX_LINES} lines"
        );
        files.insert(path.to_owned(), text);
    }
    // The checksum comes last.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    ensure!(
        files.contains_key("README"),
        "'c4iwstat report' did not write it"
    );
    Ok(Files::Archived(files))
}
