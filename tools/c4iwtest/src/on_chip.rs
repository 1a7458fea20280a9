// SPDX-License-Identifier: GPL-2.0

//! The test does not run on the C driver's on-chip send queues.

use crate::station::Station;
use anyhow::{Result, ensure};
use std::fs;

const PARAMETER: &str = "/sys/module/iw_cxgb4/parameters/ocqp_support";

/// The C driver offers on-chip queues on no other processor.
const PROCESSOR_HAS_THEM: bool = cfg!(any(
    target_arch = "x86",
    target_arch = "x86_64",
    target_arch = "powerpc64"
));

/// The bytes that the adapter has for on-chip queues. Only root can read that, from debugfs.
fn room(device: &str) -> Option<u64> {
    let function = fs::read_link(format!("/sys/class/infiniband/{device}/device")).ok()?;
    let pci = function.file_name()?.to_str()?;
    let stats = fs::read_to_string(format!("/sys/kernel/debug/iw_cxgb4/{pci}/stats")).ok()?;
    let (_, figures) = stats.split_once("OCQPMEM:")?;
    figures.split_whitespace().next()?.parse().ok()
}

fn would_be_used(station: &Station) -> bool {
    if station.has_our_driver() || !PROCESSOR_HAS_THEM {
        return false;
    }
    if !fs::read_to_string(PARAMETER).is_ok_and(|value| value.trim() != "0") {
        return false;
    }
    match room(&station.device) {
        Some(bytes) => bytes > 0,
        // Any T4 may have them, and no later adapter does.
        None => station.generation == 4,
    }
}

/// Fails, and says what to change, if a QP of the test could get such a queue.
pub fn refuse_with_c_driver(station: &Station) -> Result<()> {
    ensure!(
        !would_be_used(station),
        "the C driver must not use the on-chip send queues of {} in this test: \
         as root, run 'echo 0 >{PARAMETER}', and start again",
        station.device
    );
    Ok(())
}
