// SPDX-License-Identifier: GPL-2.0

//! The module's parameters, which `rust/helpers/params.c` defines, describes and checks.

use kernel::sync::atomic::{
    atomic_load,
    Relaxed, //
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
        unsafe { atomic_load((&raw mut (*self.0).value).cast::<u32>(), Relaxed) }
    }

    /// Tells whether the current value is other than 0.
    #[inline]
    pub fn enabled(&self) -> bool {
        self.get() != 0
    }
}

macro_rules! params {
    ($($name:ident = $symbol:ident,)*) => {$(
        #[doc = concat!("The value behind `", stringify!($symbol), "`.")]
        // INVARIANT: The C side uses `READ_ONCE` and `WRITE_ONCE`, and no range starts below 0.
        pub static $name: Param = Param(&raw mut sys::$symbol);
    )*};
}

params! {
    NOCONG = c4_param_nocong,
    ENABLE_ECN = c4_param_enable_ecn,
    DACK_MODE = c4_param_dack_mode,
    ENABLE_TCP_TIMESTAMPS = c4_param_enable_tcp_timestamps,
    ENABLE_TCP_SACK = c4_param_enable_tcp_sack,
    ENABLE_TCP_WINDOW_SCALING = c4_param_enable_tcp_window_scaling,
    RCV_WIN = c4_param_rcv_win,
    SND_WIN = c4_param_snd_win,
    MPA_REV = c4_param_mpa_rev,
    PEER2PEER = c4_param_peer2peer,
    P2P_TYPE = c4_param_p2p_type,
    MARKERS_ENABLED = c4_param_markers_enabled,
    CRC_ENABLED = c4_param_crc_enabled,
    EP_TIMEOUT_SECS = c4_param_ep_timeout_secs,
    C4IW_MAX_READ_DEPTH = c4_param_c4iw_max_read_depth,
    USE_DSGL = c4_param_use_dsgl,
    INLINE_THRESHOLD = c4_param_inline_threshold,
    MAX_FR_IMMD = c4_param_max_fr_immd,
    FASTREG_SUPPORT = c4_param_fastreg_support,
    OCQP_SUPPORT = c4_param_ocqp_support,
    C4IW_WR_LOG = c4_param_c4iw_wr_log,
    C4IW_WR_LOG_SIZE_ORDER = c4_param_c4iw_wr_log_size_order,
}
