// SPDX-License-Identifier: GPL-2.0

//! What `rdma res show cq -dd` says of a kernel consumer's CQ, under the C driver's names.

use super::{
    poll::Member,
    Cq, //
};
use kernel::prelude::*;
use rdma::{
    cq::{
        Completion,
        Kind, //
    },
    DriverDetails, //
};
use t4::cqe::{
    Cqe,
    CqeType,
    Opcode, //
};

/// The bit of `flags` that says that the CQ is armed.
const ARMED: u64 = 1 << 1;

/// The type and the opcode that the CQE of a completion had.
fn origin(kind: Kind) -> (CqeType, Opcode) {
    match kind {
        Kind::Send => (CqeType::Sq, Opcode::SEND),
        Kind::SendWithInvalidate => (CqeType::Sq, Opcode::SEND_WITH_INV),
        Kind::Write => (CqeType::Sq, Opcode::RDMA_WRITE),
        Kind::Read => (CqeType::Sq, Opcode::READ_REQ),
        Kind::Register => (CqeType::Sq, Opcode::FAST_REGISTER),
        Kind::Invalidate => (CqeType::Sq, Opcode::LOCAL_INV),
        Kind::Receive => (CqeType::Rq, Opcode::SEND),
        Kind::ReceiveWithInvalidate(_) => (CqeType::Rq, Opcode::SEND_WITH_INV),
        Kind::ReceiveWithImmediate(_) => (CqeType::Rq, Opcode::WRITE_IMMEDIATE),
    }
}

/// An entry of the ring or of the backlog.
struct Shown {
    index: usize,
    header: u32,
    length: u32,
    id: [u32; 2],
    stamp: u64,
}

impl Shown {
    fn of_ring(cq: &Cq<impl Member>, index: u16) -> Self {
        let cqe = cq.entry(index);
        Self {
            index: index.into(),
            header: cqe.header(),
            length: cqe.len(),
            id: [cqe.stag(), cqe.msn()],
            stamp: cq.stamp(index),
        }
    }

    fn of_backlog(qp: u32, completion: &Completion, index: usize, generation: bool) -> Self {
        let (cqe_type, opcode) = origin(completion.kind);
        let status = t4::cqe::Status(completion.vendor_error.try_into().unwrap_or(0));
        Self {
            index,
            header: Cqe::software_header(qp, cqe_type, opcode, status),
            length: completion.length,
            id: [0; 2],
            stamp: u64::from(generation) << 63,
        }
    }

    fn add(&self, details: &mut DriverDetails, name: &CStr) -> Result {
        details.u32(name, self.index.try_into()?)?;
        details.u32_hex(c"header", self.header)?;
        details.u32(c"len", self.length)?;
        details.u32_hex(c"wrid_hi", self.id[0])?;
        details.u32_hex(c"wrid_low", self.id[1])?;
        details.u64_hex(c"bits_type_ts", self.stamp)
    }
}

impl<M: Member> Cq<M> {
    /// Counts the sends and the receives of queue pair `qp` that wait in the backlog.
    pub(crate) fn waiting(&self, qp: u32) -> (usize, usize) {
        let state = self.state.lock();
        let all = state.backlog.completions.iter();
        let ours = all.filter(|(owner, _)| *owner == qp);
        let sends = ours
            .clone()
            .filter(|(_, each)| origin(each.kind).0 == CqeType::Sq);
        let receives = ours.filter(|(_, each)| origin(each.kind).0 == CqeType::Rq);
        (sends.count(), receives.count())
    }

    pub(crate) fn describe(&self, details: &mut DriverDetails) -> Result {
        // What a user's library has made of its ring is not known here.
        if self.of_user {
            return Ok(());
        }
        let state = self.state.lock();
        let cursor = &state.cursor;
        // The backlog is a list, and is shown as a ring whose oldest entry has the index 0.
        let backlog = &state.backlog.completions;
        let numbers = [
            (c"cqid", self.id as usize),
            (c"memsize", self.shape.bytes_of(self.shape.entries)),
            (c"size", self.shape.usable.into()),
            (c"cidx", cursor.index().into()),
            (c"cidx_inc", cursor.unreported().into()),
            (c"sw_cidx", 0),
            (c"sw_pidx", backlog.len()),
            (c"sw_in_use", backlog.len()),
            (c"vector", self.vector as usize),
            (c"gen", cursor.generation().into()),
            (c"error", state.overrun.into()),
        ];
        details.numbers(&numbers)?;
        details.u64_hex(c"bits_type_ts", cursor.last_stamp())?;
        details.u64_hex(c"flags", if self.consumer.is_armed() { ARMED } else { 0 })?;

        let oldest = backlog.iter().next().map(|entry| (0, entry));
        let last = backlog.len().checked_sub(1).filter(|last| *last != 0);
        let newest = last.zip(backlog.newest());
        for (index, (qp, completion)) in [oldest, newest].into_iter().flatten() {
            let shown = Shown::of_backlog(qp, completion, index, cursor.generation());
            shown.add(details, c"swcq_idx")?;
        }
        for index in [cursor.previous(), cursor.index()] {
            Shown::of_ring(self, index).add(details, c"hwcq_idx")?;
        }
        Ok(())
    }
}
