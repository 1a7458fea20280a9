// SPDX-License-Identifier: GPL-2.0

//! The archive for a bug report: a gzipped tar of copies of the machine's files, under their own
//! paths, so that it is read back as the machine would be.

mod collect;
mod mask;
mod network;
mod unpack;

pub use unpack::unpack;

use crate::{cli::Archive, host::Host};
use anyhow::{Context, Result};
use c4iw_version::VERSION;
use flate2::{Compression, write::GzEncoder};
use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

const TOP: &str = "c4iwstat-report/";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The archive may hold memory keys, and files that only root may read.
const MODE: u32 = 0o600;

pub fn is_one(bytes: &[u8]) -> bool {
    bytes.starts_with(&GZIP_MAGIC)
}

fn pack(path: &Path, files: &BTreeMap<String, String>, now: SystemTime) -> Result<()> {
    let file = File::options()
        .write(true)
        .create_new(true)
        .mode(MODE)
        .open(path)?;
    let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::default()));
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len().try_into()?);
        header.set_mode(MODE);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(now.duration_since(UNIX_EPOCH)?.as_secs());
        archive.append_data(&mut header, format!("{TOP}{name}"), text.as_bytes())?;
    }
    Ok(archive.into_inner()?.finish()?.sync_all()?)
}

/// Writes the archive, and says what it holds. Returns whether everything could be read.
pub fn write(host: &Host, wanted: Option<&str>, options: &Archive) -> Result<bool> {
    let now = SystemTime::now();
    let time = humantime::format_rfc3339_seconds(now).to_string();
    let usual = || PathBuf::from(format!("c4iwstat-{}.tar.gz", time.replace(['-', ':'], "")));
    let path = options.output.clone().unwrap_or_else(usual);

    let mut found = collect::all(host, wanted, options)?;
    if options.mask {
        mask::apply(&host.files, &mut found)?;
    }
    let mut readme = format!(
        "Written by c4iwstat {VERSION} at {time}. Read it with 'c4iwstat FILE'. It holds:\n\n{}\n{}\n",
        found.contents.concat(),
        if options.mask {
            "IP and MAC addresses, the host's name and memory keys are masked. \
             Other names and port numbers are not."
        } else {
            "IP and MAC addresses, the host's name and memory keys are not masked; --mask does that."
        },
    );
    readme.extend(
        found
            .missing
            .iter()
            .map(|reason| format!("Missing: {reason}\n")),
    );
    found.files.insert("README".into(), readme.clone());
    pack(&path, &found.files, now).with_context(|| format!("cannot write {}", path.display()))?;
    writeln!(io::stdout(), "{readme}\nWrote {}", path.display())?;
    Ok(found.missing.is_empty())
}
