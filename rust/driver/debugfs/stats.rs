// SPDX-License-Identifier: GPL-2.0

//! `stats`: the counters. The file is one row, so that it is read in one piece.

use crate::device::Device;
use kernel::{
    seq_file::SeqFile,
    seq_print, //
};

/// Prints the counters that the C driver has too, in its format.
pub(super) fn row(device: &Device, from: u64, out: &SeqFile) -> Option<u64> {
    if from != 0 {
        return None;
    }
    seq_print!(
        out,
        "   Object:      Total    Current        Max       Fail\n"
    );
    for usage in device.hw.resources.usage() {
        let name = usage.name;
        let total = usage.total;
        let current = usage.current.get();
        let max = usage.max.get();
        let fail = usage.fail.get();
        seq_print!(
            out,
            "{name:>9}: {total:10} {current:10} {max:10} {fail:10}\n"
        );
    }

    let stats = &device.hw.stats;
    let line = |name: &str, value: u64| seq_print!(out, "{name:>9}: {value:10}\n");
    line("DB FULL", stats.db_full.get());
    line("DB EMPTY", stats.db_empty.get());
    line("DB DROP", stats.db_drop.get());
    seq_print!(
        out,
        " DB State: {} Transitions {} FC Interruptions {}\n",
        device.hw.doorbells.state().name(),
        stats.db_state_transitions.get(),
        stats.db_fc_interruptions.get()
    );
    line("TCAM_FULL", stats.tcam_full.get());
    line("ACT_OFLD_CONN_FAILS", stats.act_ofld_conn_fails.get());
    line("PAS_OFLD_CONN_FAILS", stats.pas_ofld_conn_fails.get());
    line("NEG_ADV_RCVD", stats.neg_adv.get());
    line("AVAILABLE IRD", device.hw.resources.ird.available().into());
    Some(0)
}

pub(super) fn clear(device: &Device) {
    device.hw.stats.clear();
    for usage in device.hw.resources.usage() {
        usage.clear();
    }
}
