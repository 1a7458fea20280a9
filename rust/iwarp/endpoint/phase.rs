// SPDX-License-Identifier: GPL-2.0

//! The states as administrators see them, with the numbers of the `eps` file.

use core::ffi::CStr;

/// The `state` column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// Not started.
    #[default]
    Idle = 0,
    /// A listener.
    Listen = 1,
    /// The TCP handshake is under way.
    Connecting = 2,
    /// Waiting for the peer's MPA request.
    MpaReqWait = 3,
    /// Waiting for the peer's MPA reply.
    MpaReqSent = 4,
    /// Waiting for the consumer to accept or reject.
    MpaReqRcvd = 5,
    /// In RDMA mode.
    FpduMode = 7,
    /// Waiting for an abort to complete.
    Aborting = 8,
    /// Both directions have yet to close.
    Closing = 9,
    /// One direction has closed.
    Moribund = 10,
    /// Over, though an id may be in quarantine.
    Dead = 11,
}

impl Phase {
    /// The state's name.
    pub fn name(self) -> &'static CStr {
        match self {
            Self::Idle => c"IDLE",
            Self::Listen => c"LISTEN",
            Self::Connecting => c"CONNECTING",
            Self::MpaReqWait => c"MPA_REQ_WAIT",
            Self::MpaReqSent => c"MPA_REQ_SENT",
            Self::MpaReqRcvd => c"MPA_REQ_RCVD",
            Self::FpduMode => c"FPDU_MODE",
            Self::Aborting => c"ABORTING",
            Self::Closing => c"CLOSING",
            Self::Moribund => c"MORIBUND",
            Self::Dead => c"DEAD",
        }
    }
}
