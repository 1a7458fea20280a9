// SPDX-License-Identifier: GPL-2.0

//! Cookies: the 64-bit values by which the firmware, cxgb4 and iw_cm refer to an object of ours.
//!
//! A cookie may come back after its object has gone, so it holds an id and a generation, and never
//! a pointer.

use zerocopy_derive::{
    FromBytes,
    IntoBytes, //
};

/// What a [`Cookie`] names. No kind is 0, because the firmware does not answer a request whose
/// cookie is 0.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CookieKind {
    /// The number of a request that a verb sleeps for.
    FwRequest = 1,
    Atid,
    Hwtid,
    /// A hwtid, on a `CPL_ABORT_REQ`.
    AbortReq,
    /// A hwtid, on a `FW_RI_TYPE_INIT`.
    RiInit,
    /// A hwtid, on a `FW_RI_TYPE_FINI`.
    RiFini,
    Stid,
    /// An index among the SYNs that await their TID, on a passive `FW_OFLD_CONNECTION_WR`.
    OfldConn,
}

/// An id, and a generation that tells its present owner from earlier ones.
#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
pub(crate) struct Cookie {
    id: [u8; 3],
    kind: u8,
    pub(crate) generation: u32,
}

impl Cookie {
    /// The highest id that fits. The adapter's messages have 24 bits for an id too.
    pub(crate) const MAX_ID: u32 = (1 << 24) - 1;

    pub(crate) fn new(kind: CookieKind, id: u32, generation: u32) -> Self {
        kernel::warn_on!(id > Self::MAX_ID);
        let [id @ .., _] = id.to_le_bytes();
        let kind = kind as u8;
        Self {
            id,
            kind,
            generation,
        }
    }

    pub(crate) fn is(self, kind: CookieKind) -> bool {
        self.kind == kind as u8
    }

    pub(crate) fn id(self) -> u32 {
        let [low, middle, high] = self.id;
        u32::from_le_bytes([low, middle, high, 0])
    }
}

impl From<u64> for Cookie {
    fn from(cookie: u64) -> Self {
        zerocopy::transmute!(cookie)
    }
}

impl From<Cookie> for u64 {
    fn from(cookie: Cookie) -> Self {
        zerocopy::transmute!(cookie)
    }
}
