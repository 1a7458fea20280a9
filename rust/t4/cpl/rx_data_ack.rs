// SPDX-License-Identifier: GPL-2.0

//! `CPL_RX_DATA_ACK`: opens the receive window again after `CPL_RX_DATA`.

use super::{
    common::{
        fw_tp_wr,
        opcode_tid, //
    },
    opcode::CPL_RX_DATA_ACK, //
};
use crate::{
    header::{
        fields,
        structs, //
    },
    work_request::{
        WorkRequest,
        WorkRequestHdr, //
    }, //
};
use zerocopy::big_endian::U32;

fields! {
    const RX_CREDITS = bits(0, 26);
    const RX_FORCE_ACK = flag(28);
    const RX_DACK_MODE = masked(29, 0x3);
    const RX_DACK_CHANGE = flag(31);
}

structs! {
    /// `struct cpl_rx_data_ack`.
    struct CplRxDataAck = cpl_rx_data_ack {
        wr: WorkRequestHdr,
        ot: U32,
        credit_dack: U32,
    }
}

/// Makes the `CPL_RX_DATA_ACK` that opens the window by `credits` bytes, or by as many as it can
/// hold, and sets the mode of delayed acknowledgements.
pub fn rx_data_ack(tid: u32, credits: u32, dack_mode: u32) -> WorkRequest {
    let credit_dack = RX_CREDITS.put(credits.min(RX_CREDITS.mask))
        | RX_FORCE_ACK.put(true)
        | RX_DACK_CHANGE.put(true)
        | RX_DACK_MODE.put(dack_mode);
    WorkRequest::of(&CplRxDataAck {
        wr: fw_tp_wr::<CplRxDataAck>(tid),
        ot: opcode_tid(CPL_RX_DATA_ACK, tid),
        credit_dack: U32::new(credit_dack),
    })
}
