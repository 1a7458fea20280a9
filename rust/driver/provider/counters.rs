// SPDX-License-Identifier: GPL-2.0

//! The device's `hw_counters`, which anyone can read. Reading runs in a task, and uses the mailbox.

use crate::{
    device::Device,
    hw::{
        stats::Tally,
        Hw, //
    }, //
};
use cxgb4::Occupancy;
use iwarp::endpoint::Cause;
use kernel::{
    prelude::*,
    sync::atomic::ordering::Relaxed, //
};
use rdma::driver::Counter;

/// The adapter's TCP counters, under the C driver's names.
const TCP: [&CStr; 8] = [
    c"ip4InSegs",
    c"ip4OutSegs",
    c"ip4RetransSegs",
    c"ip4OutRsts",
    c"ip6InSegs",
    c"ip6OutSegs",
    c"ip6RetransSegs",
    c"ip6OutRsts",
];

/// A counter's name, and how it is read.
type DriverCounter = (&'static CStr, fn(&Device) -> u64);

const DRIVER_COUNTERS: [DriverCounter; 12] = [
    (c"failBacklogFull", |d| d.cm.failures.backlog_full.get()),
    (c"faults", |d| d.cm.failures.faults.get()),
    (c"faultAge", |d| d.cm.failures.faults.age().unwrap_or(0)),
    (c"refusalAge", |d| refusal_age(&d.hw).unwrap_or(0)),
    (c"stray", |d| d.hw.stats.stray.get()),
    (c"unanswered", |d| d.hw.stats.unanswered.get()),
    (c"quarantined", |d| d.hw.stats.quarantined.get()),
    (c"unstopped", |d| d.hw.stats.unstopped.get()),
    (c"tcamFull", |d| d.hw.stats.tcam_full.get()),
    (c"actOfldConnFails", |d| {
        d.hw.stats.act_ofld_conn_fails.get()
    }),
    (c"pasOfldConnFails", |d| {
        d.hw.stats.pas_ofld_conn_fails.get()
    }),
    (c"negAdvRcvd", |d| d.hw.stats.neg_adv.get()),
];

/// The counters of each pool: first the rows of debugfs's `stats`, and then those of
/// [`other_pools`].
const POOLS: [[&CStr; 3]; 14] = [
    [c"pdidTotal", c"pdidCurrent", c"pdidFail"],
    [c"qidTotal", c"qidCurrent", c"qidFail"],
    [c"srqsTotal", c"srqsCurrent", c"srqsFail"],
    [c"tptmemTotal", c"tptmemCurrent", c"tptmemFail"],
    [c"pblmemTotal", c"pblmemCurrent", c"pblmemFail"],
    [c"rqtmemTotal", c"rqtmemCurrent", c"rqtmemFail"],
    [c"ocqpmemTotal", c"ocqpmemCurrent", c"ocqpmemFail"],
    [c"irdTotal", c"irdCurrent", c"irdFail"],
    [c"atidTotal", c"atidCurrent", c"atidFail"],
    [c"tidTotal", c"tidCurrent", c"tidFail"],
    [c"stidTotal", c"stidCurrent", c"stidFail"],
    [c"sftidTotal", c"sftidCurrent", c"sftidFail"],
    [c"clipTotal", c"clipCurrent", c"clipFail"],
    [c"l2tTotal", c"l2tCurrent", c"l2tFail"],
];

/// `rdma statistic` gets all counters in one netlink message, which has room for about 90.
const COUNT: usize = TCP.len() + Cause::NAMES.len() + DRIVER_COUNTERS.len() + 3 * POOLS.len();

/// All names in order: the adapter's TCP counters, the failed connections by cause, the driver's
/// other counters, and the pools.
#[expect(clippy::indexing_slicing, reason = "run by the compiler")]
pub(super) const NAMES: [Counter; COUNT] = {
    const FIRST_DRIVER: usize = TCP.len() + Cause::NAMES.len();
    const FIRST_POOL: usize = FIRST_DRIVER + DRIVER_COUNTERS.len();
    let mut all = [const { Counter::new(c"") }; COUNT];
    let mut index = 0;
    while index < COUNT {
        all[index] = Counter::new(match index {
            FIRST_POOL.. => POOLS[(index - FIRST_POOL) / 3][(index - FIRST_POOL) % 3],
            FIRST_DRIVER.. => DRIVER_COUNTERS[index - FIRST_DRIVER].0,
            _ if index >= TCP.len() => Cause::NAMES[index - TCP.len()].1,
            _ => TCP[index],
        });
        index += 1;
    }
    all
};

/// Returns the seconds since a pool last refused something, or `None` if none has.
fn refusal_age(hw: &Hw) -> Option<u64> {
    // A queue that finds no room on the chip is not refused, but put in the host's memory.
    let [pools @ .., _on_chip] = hw.resources.usage();
    let tallies = pools.map(|usage| &usage.fail).into_iter();
    let tallies = Iterator::chain(tallies, hw.stats.refusals.all());
    tallies.filter_map(|tally| tally.age()).min()
}

/// Returns the use and the refusals of the pools that have no row in `stats`.
fn other_pools(device: &Device) -> Result<[(Occupancy, &Tally); 7]> {
    let hw = &*device.hw;
    let tables = hw.adapter.tables()?;
    let max_ird = hw.adapter.info().max_ird_adapter;
    let ird = Occupancy {
        total: max_ird,
        used: max_ird.abs_diff(hw.resources.ird.available()),
    };
    let l2t = Occupancy {
        total: tables.l2t_total,
        used: device.cm.next_hops.used().try_into()?,
    };
    let refusals = &hw.stats.refusals;
    Ok([
        (ird, &refusals.ird),
        (tables.atids, &refusals.atid),
        (tables.tids, &refusals.tid),
        (tables.stids, &refusals.stid),
        (tables.sftids, &refusals.sftid),
        (tables.clip, &refusals.clip),
        (l2t, &refusals.l2t),
    ])
}

/// Fills `values` in the order of [`NAMES`].
pub(super) fn read(device: &Device, values: &mut [u64]) -> Result {
    // cxgb4 busy-waits for the firmware's mailbox to read the TCP counters, and so does a port that
    // is coming up. Two such waiters can keep the mailbox's sleeping owner off the processors for
    // half a minute. So the reads that the core makes by itself during registration get zeros.
    let tcp = if device.registered.load(Relaxed) {
        device.hw.adapter.tcp_stats()?
    } else {
        Default::default()
    };
    let tcp =
        [tcp.v4, tcp.v6].map(|tcp| [tcp.in_segs, tcp.out_segs, tcp.retrans_segs, tcp.out_rsts]);
    let mut values = values.iter_mut();
    let mut put = |value: u64| {
        if let Some(place) = values.next() {
            *place = value;
        }
    };
    tcp.as_flattened().iter().copied().for_each(&mut put);
    for count in &device.cm.failures.by_cause {
        put(count.get());
    }
    for (_, read) in &DRIVER_COUNTERS {
        put(read(device));
    }
    for usage in device.hw.resources.usage() {
        put(usage.total);
        put(usage.current.get());
        put(usage.fail.get());
    }
    for (pool, refusals) in other_pools(device)? {
        put(pool.total.into());
        put(pool.used.into());
        put(refusals.get());
    }
    Ok(())
}
