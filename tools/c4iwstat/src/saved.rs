// SPDX-License-Identifier: GPL-2.0

//! Reads what somebody has saved or sent: an archive, or a dump of rows.

use crate::{
    archive, dump,
    host::Host,
    live,
    report::{Report, View},
};
use anyhow::{Context, Result};

/// Returns a report for each adapter in `bytes`. Messages call the input `name`.
pub fn read(name: &str, bytes: &[u8], view: View) -> Result<Vec<Report>> {
    if !archive::is_one(bytes) {
        return Ok(dump::read(name, bytes, view));
    }
    let files =
        archive::unpack(bytes).with_context(|| format!("cannot read the archive {name}"))?;
    live::read(&Host { files }, None, view).with_context(|| format!("when {name} was written"))
}
