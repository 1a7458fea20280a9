// SPDX-License-Identifier: GPL-2.0

//! Flow control for T4's doorbell FIFO, which drops doorbells when it overflows.
//!
//! When cxgb4 reports the FIFO full, doorbells are deferred: each QP counts the slots that it has
//! not rung for. libcxgb4 is told to ask the kernel to ring, so a user's doorbells are counted in
//! the same way. When the FIFO has drained, the deferred doorbells are rung at a pace that it can
//! take. If doorbells were dropped, the adapter's pidx of every queue is first read, and brought up
//! to date.
//!
//! The lock of the doorbell state is never held while a QP's is taken.

use super::Qps;
use crate::hw::{
    doorbells::DbState,
    Hw, //
};
use kernel::{
    prelude::*,
    time::{
        delay::fsleep,
        Delta,
        Instant,
        Monotonic, //
    }, //
};

/// How many queue pairs ring before the FIFO is looked at again.
const BATCH: usize = 64;

/// How long the handling of one event may wait, in all, for the FIFO to drain. After that the
/// driver rings regardless. At worst that causes another drop, from which it recovers again.
const DRAIN_TIMEOUT: Delta = Delta::from_secs(5);

/// The time that users get to finish a post that they began before ringing stopped.
const USER_POST_GRACE: Delta = Delta::from_millis(20);

/// Handles an event of the FIFO. `Full` comes in interrupt context. The others come one at a time,
/// in a task that may sleep.
pub(crate) fn handle(hw: &Hw, qps: &Qps, event: cxgb4::DoorbellEvent) {
    let stats = &hw.stats;
    match event {
        cxgb4::DoorbellEvent::Full => {
            enter(hw, qps, None, DbState::Stopped);
            stats.db_state_transitions.bump();
            stats.db_full.bump();
        }
        cxgb4::DoorbellEvent::Empty => {
            resume(hw, qps);
            stats.db_empty.bump();
        }
        cxgb4::DoorbellEvent::Dropped => {
            enter(hw, qps, None, DbState::Recovery);
            if let Err(error) = recover(hw, qps) {
                log_ratelimited!(
                    dev_err,
                    hw.adapter,
                    "lost doorbells were not recovered: {error:?}"
                );
            }
            enter(hw, qps, None, DbState::Stopped);
            stats.db_drop.bump();
        }
    }
}

/// Changes the doorbell state, and updates `db_off` in the status page of every user's QP.
fn enter(hw: &Hw, qps: &Qps, from: Option<DbState>, next: DbState) -> bool {
    hw.enter_db_state(from, next, |defer| {
        qps.map_from(0, |qp| qp.set_db_off(defer)).for_each(drop)
    })
}

/// Sleeps until fewer than `level` doorbells wait in the FIFO, or until [`DRAIN_TIMEOUT`] after
/// `since`.
fn await_room(hw: &Hw, level: u32, since: Instant<Monotonic>) {
    let full = || (hw.adapter.doorbell_backlog()).is_ok_and(|backlog| backlog >= level);
    while since.elapsed() < DRAIN_TIMEOUT && full() {
        fsleep(Delta::from_millis(1));
    }
}

/// Rings the deferred doorbells, and returns to `Normal` unless the FIFO fills again meanwhile.
fn resume(hw: &Hw, qps: &Qps) {
    if !enter(hw, qps, Some(DbState::Stopped), DbState::FlowControl) {
        return;
    }
    if ring_deferred_doorbells(hw, qps)
        && enter(hw, qps, Some(DbState::FlowControl), DbState::Normal)
    {
        hw.stats.db_state_transitions.bump();
        // A QP may have deferred another doorbell after the pass above, before it saw the new
        // state.
        for qp in qps.values() {
            qp.stop_deferring();
        }
    } else {
        hw.stats.db_fc_interruptions.bump();
    }
}

/// Rings the deferred doorbells of every QP. Returns `false` if the FIFO has filled again.
fn ring_deferred_doorbells(hw: &Hw, qps: &Qps) -> bool {
    let start = Instant::now();
    let level = hw.adapter.info().dbfifo_int_thresh.max(1);
    for (count, qp) in qps
        .values()
        .filter(|qp| qp.has_deferred_doorbells())
        .enumerate()
    {
        if count % BATCH == 0 {
            await_room(hw, level, start);
        }
        if hw.doorbells.state() != DbState::FlowControl {
            return false;
        }
        qp.ring_deferred();
    }
    true
}

/// Rings for whatever the adapter has missed. One queue's failure does not stop the others.
fn recover(hw: &Hw, qps: &Qps) -> Result {
    fsleep(USER_POST_GRACE);
    let start = Instant::now();
    await_room(hw, 1, start);
    hw.adapter.flush_egress_contexts()?;
    let mut outcome = Ok(());
    for qp in qps.values() {
        outcome = outcome.and(qp.resync_doorbells());
        await_room(hw, 1, start);
    }
    outcome
}
