// SPDX-License-Identifier: GPL-2.0

//! `CPL_ABORT_REQ`, which aborts a connection, and `CPL_ABORT_RPL`, which acknowledges that the
//! adapter has aborted one.

use super::{
    common::{
        fw_tp_wr,
        opcode_tid, //
    },
    opcode::{
        CPL_ABORT_REQ,
        CPL_ABORT_RPL, //
    }, //
};
use crate::{
    header::{
        constants,
        structs, //
    },
    work_request::{
        WorkRequest,
        WorkRequestHdr, //
    }, //
};
use iwarp::endpoint::{
    AbortCmd,
    TcpState, //
};
use zerocopy::{
    big_endian::U32,
    FromZeros, //
};

constants! {
    const CPL_ABORT_SEND_RST: u8 = 0;
    const CPL_ABORT_NO_RST: u8 = 1;
}

structs! {
    /// `struct cpl_abort_req`.
    struct CplAbortReq = cpl_abort_req {
        wr: WorkRequestHdr,
        ot: U32,
        rsvd0: U32,
        /// 1 if nothing has been sent on the connection.
        rsvd1: u8,
        cmd: u8,
        rsvd2: [u8; 6],
    }

    /// `struct cpl_abort_rpl`.
    struct CplAbortRpl = cpl_abort_rpl {
        wr: WorkRequestHdr,
        ot: U32,
        rsvd0: U32,
        rsvd1: u8,
        cmd: u8,
        rsvd2: [u8; 6],
    }
}

/// Makes the `CPL_ABORT_REQ` for the connection `tid`. The answer is `CPL_ABORT_RPL_RSS`.
pub fn abort_req(tid: u32, cmd: AbortCmd, state: TcpState) -> WorkRequest {
    WorkRequest::of(&CplAbortReq {
        wr: fw_tp_wr::<CplAbortReq>(tid),
        ot: opcode_tid(CPL_ABORT_REQ, tid),
        rsvd1: u8::from(state == TcpState::SynReceived),
        cmd: match cmd {
            AbortCmd::SendRst => CPL_ABORT_SEND_RST,
            AbortCmd::NoRst => CPL_ABORT_NO_RST,
        },
        ..FromZeros::new_zeroed()
    })
}

/// Makes the `CPL_ABORT_RPL` that answers a `CPL_ABORT_REQ_RSS` for the connection `tid`.
pub fn abort_rpl(tid: u32) -> WorkRequest {
    WorkRequest::of(&CplAbortRpl {
        wr: fw_tp_wr::<CplAbortRpl>(tid),
        ot: opcode_tid(CPL_ABORT_RPL, tid),
        cmd: CPL_ABORT_NO_RST,
        ..FromZeros::new_zeroed()
    })
}
