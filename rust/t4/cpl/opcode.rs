// SPDX-License-Identifier: GPL-2.0

//! The opcodes of the CPLs that an RDMA driver sends or receives.

use crate::header::{
    constants,
    named_codes, //
};

constants! {
    pub(super) const CPL_PASS_ACCEPT_RPL: u8 = 0x02;
    pub(super) const CPL_ACT_OPEN_REQ: u8 = 0x03;
    pub(super) const CPL_GET_TCB: u8 = 0x06;
    pub(super) const CPL_CLOSE_CON_REQ: u8 = 0x08;
    pub(super) const CPL_ABORT_REQ: u8 = 0x0a;
    pub(super) const CPL_RX_DATA_ACK: u8 = 0x0d;
    pub(super) const CPL_ACT_OPEN_REQ6: u8 = 0x83;
}

named_codes! {
    /// The name of a CPL that the driver may receive.
    pub fn name without "CPL_";
    CPL_ABORT_RPL = 0x0b,
    CPL_CLOSE_LISTSRV_RPL = 0x20,
    CPL_GET_TCB_RPL = 0x22,
    CPL_PASS_OPEN_RPL = 0x24,
    CPL_ACT_OPEN_RPL = 0x25,
    CPL_PEER_CLOSE = 0x26,
    CPL_ABORT_REQ_RSS = 0x2b,
    CPL_ABORT_RPL_RSS = 0x2d,
    CPL_CLOSE_CON_RPL = 0x32,
    CPL_RX_DATA = 0x39,
    CPL_SET_TCB_RPL = 0x3a,
    CPL_RX_PKT = 0x3b,
    CPL_ACT_ESTABLISH = 0x40,
    CPL_PASS_ESTABLISH = 0x41,
    CPL_PASS_ACCEPT_REQ = 0x44,
    CPL_RDMA_TERMINATE = 0xa2,
    CPL_FW4_ACK = 0xc3,
    CPL_FW6_MSG = 0xe0,
}
