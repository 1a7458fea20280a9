// SPDX-License-Identifier: GPL-2.0

//! `CPL_CLOSE_CON_REQ`: sends a FIN. `CPL_CLOSE_CON_RPL` follows when the peer acknowledges it.

use super::{
    common::{
        fw_tp_wr,
        opcode_tid, //
    },
    opcode::CPL_CLOSE_CON_REQ, //
};
use crate::{
    header::structs,
    work_request::{
        WorkRequest,
        WorkRequestHdr, //
    }, //
};
use zerocopy::big_endian::U32;

structs! {
    /// `struct cpl_close_con_req`.
    struct CplCloseConReq = cpl_close_con_req {
        wr: WorkRequestHdr,
        ot: U32,
        rsvd: U32,
    }
}

/// Makes the `CPL_CLOSE_CON_REQ` for the connection `tid`.
pub fn close_con_req(tid: u32) -> WorkRequest {
    WorkRequest::of(&CplCloseConReq {
        wr: fw_tp_wr::<CplCloseConReq>(tid),
        ot: opcode_tid(CPL_CLOSE_CON_REQ, tid),
        rsvd: U32::ZERO,
    })
}
