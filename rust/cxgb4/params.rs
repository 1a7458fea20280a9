// SPDX-License-Identifier: GPL-2.0

//! The module's parameters, which `rust/helpers/params.c` defines, describes and keeps in range.
//!
//! They are read atomically, without a lock, in any context.

use kernel::{
    macros::paste,
    sync::atomic::{
        ordering::Relaxed,
        Atomic, //
    }, //
};

/// A parameter. An administrator can change it at any time, so read it once for one decision.
///
/// # Invariants
///
/// The pointer is to a static, which is only accessed atomically and is never negative.
pub struct Param(*mut sys::c4_param);

// SAFETY: By the invariant, the static is only accessed atomically.
unsafe impl Sync for Param {}

impl Param {
    /// Returns the current value, which is within the parameter's range.
    #[inline]
    pub fn get(&self) -> u32 {
        // SAFETY: By the invariant, the pointer is valid and all accesses are atomic.
        unsafe { Atomic::from_ptr((&raw mut (*self.0).value).cast::<u32>()) }.load(Relaxed)
    }

    /// Tells whether the current value is other than 0.
    #[inline]
    pub fn enabled(&self) -> bool {
        self.get() != 0
    }
}

macro_rules! params {
    ($($name:ident)*) => {$(
        #[doc = concat!("The parameter that is called `", stringify!($name), "` in lower case.")]
        // INVARIANT: The C side uses `READ_ONCE` and `WRITE_ONCE`, and no range starts below 0.
        pub static $name: Param = paste!(Param(&raw mut sys::[<c4_param_ $name:lower>]));
    )*};
}

params! {
    NOCONG ENABLE_ECN DACK_MODE ENABLE_TCP_TIMESTAMPS ENABLE_TCP_SACK ENABLE_TCP_WINDOW_SCALING
    RCV_WIN SND_WIN MPA_REV PEER2PEER P2P_TYPE MARKERS_ENABLED CRC_ENABLED EP_TIMEOUT_SECS
    C4IW_MAX_READ_DEPTH USE_DSGL INLINE_THRESHOLD MAX_FR_IMMD FASTREG_SUPPORT OCQP_SUPPORT
    C4IW_WR_LOG C4IW_WR_LOG_SIZE_ORDER
}
