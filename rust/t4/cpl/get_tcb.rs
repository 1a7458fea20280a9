// SPDX-License-Identifier: GPL-2.0

//! `CPL_GET_TCB` and `CPL_GET_TCB_RPL`: reading the TCB, the adapter's state of a connection.
//!
//! The driver reads it after an abort, to learn whether the adapter still holds an SRQ's receive.

use super::{
    common::{
        fw_tp_wr,
        opcode_tid,
        read, //
    },
    opcode::CPL_GET_TCB, //
};
use crate::{
    header::{
        constants,
        fields,
        structs, //
    },
    work_request::{
        WorkRequest,
        WorkRequestHdr, //
    }, //
};
use iwarp::endpoint::Tcb;
use zerocopy::big_endian::{
    U16,
    U32, //
};

constants! {
    const QUEUENO_S: u32 = 0;
    /// The lower of the two words that hold the flags.
    const TCB_T_FLAGS_W: usize = 1;
    const TF_RX_PDU_OUT_S: u32 = 49;
    const TCB_RQ_START_W: usize = 30;
}

fields! {
    const TCB_RQ_START = masked(0, 0x3ff_ffff);
}

structs! {
    /// `struct cpl_get_tcb`.
    struct CplGetTcb = cpl_get_tcb {
        wr: WorkRequestHdr,
        ot: U32,
        reply_ctrl: U16,
        cookie: U16,
    }

    /// `struct cpl_get_tcb_rpl`, which the TCB follows.
    pub(super) struct CplGetTcbRpl = cpl_get_tcb_rpl {
        ot: U32,
        cookie: u8,
        status: u8,
        len: U16,
    }
}

/// Makes the `CPL_GET_TCB` that has the TCB of `tid` sent to the ingress queue `queueno`.
pub fn get_tcb(tid: u32, queueno: u16) -> WorkRequest {
    WorkRequest::of(&CplGetTcb {
        wr: fw_tp_wr::<CplGetTcb>(tid),
        ot: opcode_tid(CPL_GET_TCB, tid),
        reply_ctrl: U16::new(queueno << QUEUENO_S),
        cookie: U16::ZERO,
    })
}

/// Parses a TCB, which is 32 words and arrives with the highest word first.
pub(super) fn parse_tcb(bytes: &[u8]) -> Option<Tcb> {
    const LAST: usize = 31;

    let words: [U32; LAST + 1] = read(bytes)?;
    let flags_high = words[LAST - (TCB_T_FLAGS_W + 1)].get();
    let flags_low = words[LAST - TCB_T_FLAGS_W].get();
    let t_flags = (u64::from(flags_high) << 32) | u64::from(flags_low);
    Some(Tcb {
        rx_pdu_out: t_flags & (1 << TF_RX_PDU_OUT_S) != 0,
        rq_start: TCB_RQ_START.get(words[LAST - TCB_RQ_START_W]),
    })
}
