// SPDX-License-Identifier: GPL-2.0

//! `opt0` and `opt2`: the words in which every open says how the adapter is to run the connection.

use crate::header::{
    constants,
    fields, //
};

constants! {
    const ULP_MODE_TCPDDP: u8 = 5;
    const CONG_ALG_TAHOE: u8 = 1;
}

fields! {
    // In `opt0`.
    const TX_CHAN = bits(2, 2);
    const NO_CONG = flag(4);
    const DELACK = flag(5);
    const ULP_MODE = bits(8, 4);
    /// The receive window in KiB.
    const RCV_BUFSIZ = masked(12, 0x3ff);
    const DSCP = masked(22, 0x3f);
    const SMAC_SEL = bits(28, 8);
    const L2T_IDX = bits(36, 12);
    pub(crate) const TCAM_BYPASS = flag(48);
    const WND_SCALE = bits(50, 4);
    const KEEP_ALIVE = flag(54);
    pub(crate) const MSS_IDX = masked(60, 0xf);

    // In `opt2`.
    pub(crate) const RSS_QUEUE = masked(0, 0x3ff);
    const RSS_QUEUE_VALID = flag(10);
    const CONG_CNTRL = masked(14, 0x3);
    pub(crate) const PACE = bits(16, 2);
    /// The request holds the initial sequence number.
    const T5_ISS = flag(18);
    pub(crate) const TX_QUEUE = masked(23, 0x7);
    const CCTRL_ECN = flag(27);
    const WND_SCALE_EN = flag(28);
    const TSTAMPS_EN = flag(29);
    const SACK_EN = flag(30);
    const T5_OPT_2_VALID = flag(31);
}

/// The largest window scale that TCP allows.
const MAX_WND_SCALE: u32 = 14;

/// The largest receive window that an open can state. The first `CPL_RX_DATA_ACK` grants the rest.
pub const MAX_INITIAL_WINDOW: u32 = RCV_BUFSIZ.mask * 1024;

/// What the driver chooses of `opt0` and `opt2`.
#[derive(Clone, Copy, Debug)]
pub struct ConnectionOptions {
    /// The entry of the adapter's MTU table.
    pub mss_idx: u32,
    /// The entry of the L2 table for the next hop.
    pub l2t_idx: u16,
    /// The channel to send on.
    pub tx_chan: u8,
    /// The entry of the source MAC table.
    pub smac_sel: u8,
    /// The ingress queue for the connection's CPLs.
    pub rss_queue: u16,
    /// The IP type of service, whose upper six bits are `DSCP`.
    pub tos: u8,
    /// The receive window in bytes, from which `RCV_BUFSIZ` and `WND_SCALE` follow.
    pub rcv_win: u32,
    /// Do without congestion control.
    pub no_cong: bool,
    /// Use explicit congestion notification.
    pub cctrl_ecn: bool,
    /// Use TCP timestamps.
    pub tstamps_en: bool,
    /// Use selective acknowledgements.
    pub sack_en: bool,
    /// Scale the window if it needs more than 16 bits.
    pub wnd_scale_en: bool,
}

impl ConnectionOptions {
    /// The smallest scale at which the window fits TCP's 16 bits.
    fn wnd_scale(&self) -> u32 {
        (0..MAX_WND_SCALE)
            .find(|scale| u32::from(u16::MAX) << scale >= self.rcv_win)
            .unwrap_or(MAX_WND_SCALE)
    }

    pub(crate) fn opt0(&self) -> u64 {
        NO_CONG.put64(self.no_cong)
            | KEEP_ALIVE.put64(true)
            | DELACK.put64(true)
            | WND_SCALE.put64(self.wnd_scale())
            | MSS_IDX.put64(self.mss_idx)
            | L2T_IDX.put64(self.l2t_idx)
            | TX_CHAN.put64(self.tx_chan)
            | SMAC_SEL.put64(self.smac_sel)
            | DSCP.put64(self.tos >> 2)
            | ULP_MODE.put64(ULP_MODE_TCPDDP)
            | RCV_BUFSIZ.put64(self.rcv_win.min(MAX_INITIAL_WINDOW) / 1024)
    }

    /// The `opt2` for T4, and for the firmware of every chip.
    pub(crate) fn opt2(&self) -> u32 {
        RSS_QUEUE_VALID.put(true)
            | RSS_QUEUE.put(self.rss_queue)
            | CCTRL_ECN.put(self.cctrl_ecn)
            | TSTAMPS_EN.put(self.tstamps_en)
            | SACK_EN.put(self.sack_en)
            | WND_SCALE_EN.put(self.wnd_scale_en && self.wnd_scale() != 0)
    }

    /// The `opt2` for T5 and T6, which take their initial sequence number from the host.
    pub(super) fn t5_opt2(&self) -> u32 {
        self.opt2() | T5_OPT_2_VALID.put(true) | CONG_CNTRL.put(CONG_ALG_TAHOE) | T5_ISS.put(true)
    }
}

/// An initial sequence number that puts the first FPDU on an 8-byte boundary.
pub fn initial_sequence(random: u32, peer_to_peer: bool) -> u32 {
    let before_syn = (random & !7).wrapping_sub(1);
    before_syn.wrapping_add(if peer_to_peer { 4 } else { 0 })
}
