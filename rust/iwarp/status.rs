// SPDX-License-Identifier: GPL-2.0

//! The status of a CPL, and the return values of the firmware that the endpoint acts on.

use crate::Error;

/// The `status` of a CPL: one of the `CPL_ERR_` constants, under whose names they stand here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub u8);

impl Status {
    /// No error.
    pub const NONE: Self = Self(0);
    /// The TCAM failed its parity check.
    pub const TCAM_PARITY: Self = Self(1);
    /// The TCAM has no such entry.
    pub const TCAM_MISS: Self = Self(2);
    /// The 4-tuple collides and the TCAM is full.
    pub const TCAM_FULL: Self = Self(3);
    /// The peer sent a reset.
    pub const CONN_RESET: Self = Self(20);
    /// A half-open passive connection has the 4-tuple.
    pub const CONN_EXIST_SYNRECV: Self = Self(21);
    /// A connection has the 4-tuple.
    pub const CONN_EXIST: Self = Self(22);
    /// The next hop has no link-layer address.
    pub const ARP_MISS: Self = Self(23);
    /// The peer never answered the SYN.
    pub const CONN_TIMEDOUT: Self = Self(30);
    /// Retransmissions are going unanswered.
    pub const RTX_NEG_ADVICE: Self = Self(35);
    /// Window probes are going unanswered.
    pub const PERSIST_NEG_ADVICE: Self = Self(36);
    /// Keep-alives are going unanswered.
    pub const KEEPALV_NEG_ADVICE: Self = Self(37);

    /// Whether one of TCP's timers has run out: that for the SYN, or one of the four after it.
    pub fn is_timeout(self) -> bool {
        (Self::CONN_TIMEDOUT.0..Self::RTX_NEG_ADVICE.0).contains(&self.0)
    }

    /// Whether this is negative advice, which only warns of trouble: the adapter is still trying.
    pub fn is_negative_advice(self) -> bool {
        matches!(
            self,
            Self::RTX_NEG_ADVICE | Self::PERSIST_NEG_ADVICE | Self::KEEPALV_NEG_ADVICE
        )
    }

    /// Whether an active open that failed with this status has a TID for the driver to release.
    pub fn leaves_tid(self) -> bool {
        let before_lookup = matches!(
            self,
            Self::NONE
                | Self::TCAM_PARITY
                | Self::TCAM_MISS
                | Self::TCAM_FULL
                | Self::CONN_EXIST_SYNRECV
                | Self::CONN_EXIST
        );
        !before_lookup && !self.is_negative_advice()
    }

    /// Whether this status is a normal way for an active open to fail, and so is not worth logging.
    pub fn is_routine(self) -> bool {
        matches!(
            self,
            Self::TCAM_FULL | Self::CONN_EXIST | Self::CONN_RESET | Self::CONN_TIMEDOUT
        )
    }

    /// The error of a request that failed with this status.
    pub fn error(self) -> Error {
        match self {
            Self::TCAM_FULL => Error::NoMemory,
            Self::CONN_EXIST => Error::AddressInUse,
            Self::CONN_RESET => Error::Reset,
            Self::CONN_TIMEDOUT => Error::TimedOut,
            Self::ARP_MISS => Error::Unreachable,
            _ => Error::Io,
        }
    }
}

/// The firmware's return value when it has no room for a connection.
pub const FW_ENOMEM: u8 = 12;
/// The firmware's return value when the 4-tuple is taken.
pub const FW_EADDRINUSE: u8 = 98;
