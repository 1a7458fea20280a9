// SPDX-License-Identifier: GPL-2.0

//! What `rdma res show cq -dd` says of a kernel consumer's CQ, under the C driver's names.
//!
//! It is collected under the CQ's lock.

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
fn cqe_type_and_opcode(kind: Kind) -> (CqeType, Opcode) {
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

/// The fields that are shown of a CQE in the ring, or of a completion in the backlog.
struct CqeDetails {
    index: usize,
    header: u32,
    length: u32,
    wrid_hi: u32,
    wrid_low: u32,
    bits_type_ts: u64,
}

impl CqeDetails {
    fn of_ring(cq: &Cq<impl Member>, index: u16) -> Self {
        let cqe = cq.cqe(index);
        Self {
            index: index.into(),
            header: cqe.header(),
            length: cqe.len(),
            wrid_hi: cqe.stag(),
            wrid_low: cqe.msn(),
            bits_type_ts: cq.bits_type_ts(index),
        }
    }

    fn of_backlog(qp: u32, completion: &Completion, index: usize, generation: bool) -> Self {
        let (cqe_type, opcode) = cqe_type_and_opcode(completion.kind);
        let status = t4::cqe::Status(completion.vendor_error.try_into().unwrap_or(0));
        Self {
            index,
            header: Cqe::software_header(qp, cqe_type, opcode, status),
            length: completion.length,
            wrid_hi: 0,
            wrid_low: 0,
            bits_type_ts: u64::from(generation) << 63,
        }
    }

    fn add(&self, details: &mut DriverDetails, name: &CStr) -> Result {
        details.u32(name, self.index.try_into()?)?;
        details.u32_hex(c"header", self.header)?;
        details.u32(c"len", self.length)?;
        details.u32_hex(c"wrid_hi", self.wrid_hi)?;
        details.u32_hex(c"wrid_low", self.wrid_low)?;
        details.u64_hex(c"bits_type_ts", self.bits_type_ts)
    }
}

/// How many completions of one QP are in a CQ's backlog.
pub(crate) struct Unpolled {
    pub(crate) sends: usize,
    pub(crate) receives: usize,
}

impl<M: Member> Cq<M> {
    /// Counts the sends and the receives of queue pair `qp` that wait in the backlog.
    pub(crate) fn unpolled(&self, qp: u32) -> Unpolled {
        let state = self.state.lock();
        let all = state.backlog.completions.iter();
        let ours = all.filter(|(owner, _)| *owner == qp);
        let sends = ours
            .clone()
            .filter(|(_, each)| cqe_type_and_opcode(each.kind).0 == CqeType::Sq);
        let receives = ours.filter(|(_, each)| cqe_type_and_opcode(each.kind).0 == CqeType::Rq);
        Unpolled {
            sends: sends.count(),
            receives: receives.count(),
        }
    }

    pub(crate) fn describe(&self, details: &mut DriverDetails) -> Result {
        // libcxgb4 keeps the indices of a user's CQ, so the kernel has nothing to show.
        if self.of_user {
            return Ok(());
        }
        let state = self.state.lock();
        let cursor = &state.cursor;
        // The backlog is a list, and is shown as a ring whose oldest entry has the index 0.
        let backlog = &state.backlog.completions;
        let numbers = [
            (c"cqid", self.id as usize),
            (c"memsize", self.size.bytes_of(self.size.entries)),
            (c"size", self.size.usable.into()),
            (c"cidx", cursor.cidx().into()),
            (c"cidx_inc", cursor.cidx_inc().into()),
            (c"sw_cidx", 0),
            (c"sw_pidx", backlog.len()),
            (c"sw_in_use", backlog.len()),
            (c"vector", self.vector as usize),
            (c"gen", cursor.generation().into()),
            (c"error", state.overrun.into()),
        ];
        details.numbers(&numbers)?;
        details.u64_hex(c"bits_type_ts", cursor.last_bits_type_ts())?;
        details.u64_hex(c"flags", if self.consumer.is_armed() { ARMED } else { 0 })?;

        let oldest = backlog.iter().next().map(|entry| (0, entry));
        let last = backlog.len().checked_sub(1).filter(|last| *last != 0);
        let newest = last.zip(backlog.newest());
        for (index, (qp, completion)) in [oldest, newest].into_iter().flatten() {
            let cqe = CqeDetails::of_backlog(qp, completion, index, cursor.generation());
            cqe.add(details, c"swcq_idx")?;
        }
        for index in [cursor.previous_cidx(), cursor.cidx()] {
            CqeDetails::of_ring(self, index).add(details, c"hwcq_idx")?;
        }
        Ok(())
    }
}
