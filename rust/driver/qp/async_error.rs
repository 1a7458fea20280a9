// SPDX-License-Identifier: GPL-2.0

//! Handles the error CQEs that the firmware sends as messages, in the softirq, with no lock held.

use super::{
    state::QpError,
    Qp,
    Qps, //
};
use crate::hw::Hw;
use abstractions::workqueue::DeferredDropArc;
use cxgb4::trace;
use iwarp::qp::QpMachine;
use kernel::fmt;
use rdma::qp::Event;
use t4::cqe::{
    terminate_cause,
    Cqe,
    CqeKind,
    CqeType,
    Status, //
};

/// Handles a `CPL_FW6_MSG` of type `FW6_TYPE_CQE`: the adapter has halted a QP for an error.
#[inline(never)]
pub(crate) fn async_error(hw: &Hw, qps: &Qps, cqe: &Cqe) {
    let number = cqe.qpid();
    let direction = match cqe.cqe_type() {
        CqeType::Sq => trace::Direction::Outgoing,
        CqeType::Rq => trace::Direction::Incoming,
    };
    trace::async_error(
        &hw.adapter,
        number,
        direction,
        cqe.opcode().name(),
        cqe.status().name(),
    );
    let error = ErrorCqe(cqe);
    let Some(qp) = qps.get(number as usize).map(DeferredDropArc::<Qp>::from) else {
        hw.stats.stray.bump();
        return log_ratelimited!(dev_err, hw.adapter, "error on unknown QP {number}: {error}");
    };

    let cq = match cqe.cqe_type() {
        CqeType::Sq => &qp.send_cq,
        CqeType::Rq => &qp.receive_cq,
    };
    let id = cq.id;
    log_ratelimited!(dev_err, hw.adapter, "error on QP {number} CQ {id}: {error}");
    if let Some(event) = event(cqe) {
        let cause = terminate_cause(cqe);
        qp.run(QpError { event, cause }, QpMachine::async_error);
        cq.wake_if_armed();
    }
}

/// Returns the asynchronous event that the consumer gets for `cqe`, or `None` if that is no error.
fn event(cqe: &Cqe) -> Option<Event> {
    Some(match cqe.status() {
        _ if cqe.kind() == CqeKind::PeerAccess => Event::RequestError,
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

/// Displays an error CQE in the log.
struct ErrorCqe<'a>(&'a Cqe);

impl fmt::Display for ErrorCqe<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cqe = self.0;
        let opcode = cqe.opcode();
        let status = cqe.status();
        let direction = match cqe.cqe_type() {
            CqeType::Sq => "outgoing",
            CqeType::Rq => "incoming",
        };
        let high = cqe.stag();
        let low = cqe.msn();
        f.write_fmt(format_args!(
            "{direction} {opcode}, status {status}, wrid {high:#010x}:{low:#010x}"
        ))
    }
}
