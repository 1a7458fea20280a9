// SPDX-License-Identifier: GPL-2.0

//! What the adapter says about queues of its own accord. All of it runs in softirq context.

use crate::{device::Device, qp::Qp};
use abstractions::ratelimited;
use cxgb4::trace;
use iwarp::mpa::Terminate;
use kernel::{fmt, prelude::*};
use rdma::qp::Event;
use t4::cqe::{Cqe, Status, Subject};

/// An armed CQ has a new entry.
pub(crate) fn cq_notification(device: &Device, cq: u32) {
    let known = device.verbs.cqs.with(cq as usize, |cq| cq.notify());
    if known.is_none() {
        device.stray(fmt!("notification of CQ {cq}"));
    }
}

/// An operation of a queue pair has failed.
pub(crate) fn async_error(device: &Device, entry: &[u8; 32]) {
    let cqe = Cqe::from_bytes(entry);
    let (opcode, status) = (cqe.opcode().name(), cqe.status().name());
    trace::async_error(
        &device.adapter,
        cqe.qp(),
        cqe.is_send_side(),
        opcode,
        status,
    );
    let known = (device.verbs.qps).with(cqe.qp() as usize, |qp| handle(device, qp, &cqe));

    if known.is_none() {
        device.stats.stray.bump();
        let (name, qp, error) = (device.adapter.name(), cqe.qp(), Described(&cqe));
        ratelimited!(pr_err, "{name}: error on unknown QP {qp}: {error}\n");
    }
}

fn handle(device: &Device, qp: &Qp, cqe: &Cqe) {
    let cq = match cqe.is_send_side() {
        true => &qp.send_cq,
        false => &qp.receive_cq,
    };
    let (name, error) = (device.adapter.name(), Described(cqe));
    let (number, id) = (qp.number(), cq.id);
    ratelimited!(pr_err, "{name}: error on QP {number} CQ {id}: {error}\n");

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
