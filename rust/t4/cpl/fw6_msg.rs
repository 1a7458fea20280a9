// SPDX-License-Identifier: GPL-2.0

//! `CPL_FW6_MSG`: a message of the firmware, whose type says what its data is.

use crate::{
    header::{
        constants,
        structs, //
    },
    retval::FW_SUCCESS, //
};
use zerocopy::big_endian::{
    U16,
    U32, //
};

constants! {
    pub(super) const FW6_TYPE_WR_RPL: u8 = 1;
    pub(super) const FW6_TYPE_CQE: u8 = 2;
    pub(super) const FW6_TYPE_OFLD_CONNECTION_WR_RPL: u8 = 3;
}

// The values of `t_state` in which the firmware can create a connection, numbered as in Linux.
pub(crate) const TCP_SYN_SENT: u8 = 2;
pub(crate) const TCP_SYN_RECV: u8 = 3;

structs! {
    /// `struct cpl_fw6_msg`.
    pub(super) struct CplFw6Msg = cpl_fw6_msg {
        opcode: u8,
        type_: u8,
        rsvd0: U16,
        rsvd1: U32,
        /// Flits, as they are in memory.
        data: [u64; 4],
    }

    /// `struct cpl_fw6_msg_ofld_connection_wr_rpl`: the data of `FW6_TYPE_OFLD_CONNECTION_WR_RPL`.
    pub(super) struct CplFw6MsgOfldConnectionWrRpl = cpl_fw6_msg_ofld_connection_wr_rpl {
        cookie: u64,
        /// For an active open, the atid.
        tid: U32,
        t_state: u8,
        retval: u8,
        rsvd: [u8; 2],
    }
}

impl CplFw6Msg {
    /// The return value of a `FW6_TYPE_WR_RPL`, for whose data the header has no structure.
    #[inline]
    pub(super) fn wr_rpl_retval(&self) -> u8 {
        let [.., retval, _] = self.data[0].to_ne_bytes();
        retval
    }

    /// The cookie of a `FW6_TYPE_WR_RPL`.
    #[inline]
    pub(super) fn wr_rpl_cookie(&self) -> u64 {
        self.data[1]
    }
}

/// `FW6_TYPE_OFLD_CONNECTION_WR_RPL`: the firmware's answer to a `FW_OFLD_CONNECTION_WR`.
///
/// An active open that succeeds has no such answer: it ends with `CPL_ACT_ESTABLISH`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OfldConnectionWrRpl {
    /// The firmware has refused an active open.
    ActiveRefused {
        /// The id of the open, read as big-endian.
        atid: u32,
        /// Why.
        retval: u8,
    },
    /// The firmware has made the connection for a SYN.
    PassiveCreated {
        /// The request's cookie.
        cookie: u64,
        /// The id of the connection.
        tid: u32,
    },
    /// The firmware has refused to make the connection for a SYN.
    PassiveRefused {
        /// The request's cookie.
        cookie: u64,
        /// Why.
        retval: u8,
    },
}

impl CplFw6MsgOfldConnectionWrRpl {
    /// Tells the answers apart by `t_state`, which repeats that of the request.
    #[inline]
    pub(super) fn decode(self) -> Option<OfldConnectionWrRpl> {
        let Self { cookie, retval, .. } = self;
        let tid = self.tid.get();
        match self.t_state {
            TCP_SYN_SENT => Some(OfldConnectionWrRpl::ActiveRefused { atid: tid, retval }),
            TCP_SYN_RECV if retval == FW_SUCCESS => {
                Some(OfldConnectionWrRpl::PassiveCreated { cookie, tid })
            }
            TCP_SYN_RECV => Some(OfldConnectionWrRpl::PassiveRefused { cookie, retval }),
            _ => None,
        }
    }
}
