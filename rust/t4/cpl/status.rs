// SPDX-License-Identifier: GPL-2.0

//! `enum CPL_error`: the status byte of a CPL from the adapter.

use crate::header::{
    assert_constant,
    named_codes, //
};

named_codes! {
    /// The name of a status.
    pub fn name without "CPL_ERR_";
    CPL_ERR_NONE = 0,
    CPL_ERR_TCAM_PARITY = 1,
    CPL_ERR_TCAM_MISS = 2,
    CPL_ERR_TCAM_FULL = 3,
    CPL_ERR_BAD_LENGTH = 15,
    CPL_ERR_BAD_ROUTE = 18,
    CPL_ERR_CONN_RESET = 20,
    CPL_ERR_CONN_EXIST_SYNRECV = 21,
    CPL_ERR_CONN_EXIST = 22,
    CPL_ERR_ARP_MISS = 23,
    CPL_ERR_BAD_SYN = 24,
    CPL_ERR_CONN_TIMEDOUT = 30,
    CPL_ERR_XMIT_TIMEDOUT = 31,
    CPL_ERR_PERSIST_TIMEDOUT = 32,
    CPL_ERR_FINWAIT2_TIMEDOUT = 33,
    CPL_ERR_KEEPALIVE_TIMEDOUT = 34,
    CPL_ERR_RTX_NEG_ADVICE = 35,
    CPL_ERR_PERSIST_NEG_ADVICE = 36,
    CPL_ERR_KEEPALV_NEG_ADVICE = 37,
    CPL_ERR_ABORT_FAILED = 42,
    CPL_ERR_IWARP_FLM = 50,
}

/// Checks the statuses on which `iwarp` decides, since that crate cannot see the header.
macro_rules! assert_iwarp_statuses {
    ($($ours:ident = $c_name:ident,)*) => {
        $(assert_constant!(iwarp::status::Status::$ours.0, $c_name);)*
    };
}

assert_iwarp_statuses! {
    NONE = CPL_ERR_NONE,
    TCAM_PARITY = CPL_ERR_TCAM_PARITY,
    TCAM_MISS = CPL_ERR_TCAM_MISS,
    TCAM_FULL = CPL_ERR_TCAM_FULL,
    CONN_RESET = CPL_ERR_CONN_RESET,
    CONN_EXIST_SYNRECV = CPL_ERR_CONN_EXIST_SYNRECV,
    CONN_EXIST = CPL_ERR_CONN_EXIST,
    ARP_MISS = CPL_ERR_ARP_MISS,
    CONN_TIMEDOUT = CPL_ERR_CONN_TIMEDOUT,
    RTX_NEG_ADVICE = CPL_ERR_RTX_NEG_ADVICE,
    PERSIST_NEG_ADVICE = CPL_ERR_PERSIST_NEG_ADVICE,
    KEEPALV_NEG_ADVICE = CPL_ERR_KEEPALV_NEG_ADVICE,
}
