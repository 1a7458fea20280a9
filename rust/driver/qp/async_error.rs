// SPDX-License-Identifier: GPL-2.0

//! Errors that the adapter reports of its own accord, in softirq context.

use super::{
    Qp,
    Qps, //
};
use crate::hw::Hw;
use abstractions::workqueue::DeferredDropArc;
use cxgb4::trace;
use iwarp::mpa::Terminate;
use kernel::{
    fmt,
    prelude::*, //
};
use rdma::qp::Event;
use t4::cqe::{
    Cqe,
    Status,
    Subject, //
};

/// An operation of a queue pair has failed.
#[inline(never)]
pub(crate) fn async_error(hw: &Hw, qps: &Qps, entry: &[u8; 32]) {
    let cqe = &Cqe::from_bytes(entry);
    let (number, opcode, status) = (cqe.qp(), cqe.opcode().name(), cqe.status().name());
    let direction = if cqe.is_send_side() {
        trace::Direction::Outgoing
    } else {
        trace::Direction::Incoming
    };
    trace::async_error(&hw.adapter, number, direction, opcode, status);
    let error = Described(cqe);
    let Some(qp) = qps.get(number as usize).map(DeferredDropArc::<Qp>::from) else {
        hw.stats.stray.bump();
        return log_ratelimited!(dev_err, hw.adapter, "error on unknown QP {number}: {error}");
    };

    let cq = match cqe.is_send_side() {
        true => &qp.send_cq,
        false => &qp.receive_cq,
    };
    let id = cq.id;
    log_ratelimited!(dev_err, hw.adapter, "error on QP {number} CQ {id}: {error}");
    if let Some(event) = event(cqe) {
        let (layer_etype, ecode) = cqe.terminate_code();
        qp.terminate(Terminate { layer_etype, ecode }, event);
        cq.wake_if_armed();
    }
}

/// Returns what the consumer is told of an error.
fn event(cqe: &Cqe) -> Option<Event> {
    Some(match cqe.status() {
        _ if cqe.subject() == Subject::PeerAccess => Event::RequestError,
        Status::SUCCESS => return None,
        Status::STAG
        | Status::PDID
        | Status::QPID
        | Status::ACCESS
        | Status::WRAP
        | Status::BOUND
        | Status::INVALIDATE_SHARED_MR
        | Status::INVALIDATE_MR_WITH_MW_BOUND => Event::AccessError,
        Status::ECC | Status::ECC_PSTAG | Status::INTERNAL_ERR => Event::DeviceFatal,
        _ => Event::Fatal,
    })
}

struct Described<'a>(&'a Cqe);

impl fmt::Display for Described<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cqe = self.0;
        let (opcode, status) = (cqe.opcode(), cqe.status());
        let direction = match cqe.is_send_side() {
            true => "outgoing",
            false => "incoming",
        };
        let (high, low) = (cqe.key(), cqe.sequence());
        f.write_fmt(fmt!(
            "{direction} {opcode}, status {status}, wrid {high:#010x}:{low:#010x}"
        ))
    }
}
