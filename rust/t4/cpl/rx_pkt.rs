// SPDX-License-Identifier: GPL-2.0

//! `CPL_RX_PKT`: a frame that a listener's filter has caught, when the firmware makes connections.
//!
//! The frame is as long as its buffer. No other driver reads the CPL's `len` for such a frame, so
//! nothing shows what an adapter puts there.

use super::{
    common::read,
    pass_accept_req::Interface, //
};
use crate::{
    field::Field,
    header::{
        fields,
        structs, //
    }, //
};
use zerocopy::{
    big_endian::{
        U16,
        U32, //
    },
    FromZeros,
    IntoBytes, //
};

fields! {
    // In `l2info`.
    const RXF_SYN = flag(21);
}

// The C bit fields of `struct rss_header`, whose positions bindgen gives no constants for.
const FILTER_HIT: Field = Field::flag(2);
/// `hash_val` holds the id of the filter that matched, and no hash.
const FILTER_TID: Field = Field::flag(3);

// Those of `struct cpl_rx_pkt`.
const IFF: Field = Field::bits(0, 4);
/// The adapter has moved the frame's VLAN tag into `vlan`.
const VLAN_EX: Field = Field::flag(6);

structs! {
    /// `struct rss_header`.
    struct RssHeader = rss_header {
        opcode: u8,
        flags as _bitfield_1: u8,
        qid: U16,
        hash_val: U32,
    }

    /// `struct cpl_rx_pkt`, which alone among the CPLs here includes its RSS header.
    struct CplRxPkt = cpl_rx_pkt {
        rsshdr: RssHeader,
        opcode: u8,
        flags as _bitfield_1: u8,
        csum: U16,
        vlan: U16,
        len: U16,
        l2info: U32,
        hdr_len: U16,
        err_vec: U16,
    }
}

/// Reads the CPL without its RSS header, which cxgb4 passes apart from the `rest`.
fn read_rest(rest: &[u8]) -> Option<CplRxPkt> {
    let mut cpl = CplRxPkt::new_zeroed();
    let after_rsshdr = cpl.as_mut_bytes().get_mut(size_of::<RssHeader>()..)?;
    after_rsshdr.copy_from_slice(rest.get(..after_rsshdr.len())?);
    Some(cpl)
}

/// The stid of the filter that caught the frame, unless it is no SYN or matched no filter.
pub(super) fn filtered_syn_stid(rsshdr: &[u8], rest: &[u8]) -> Option<u32> {
    let mut cpl = read_rest(rest)?;
    cpl.rsshdr = read(rsshdr)?;

    let filtered = FILTER_HIT.is_set(cpl.rsshdr.flags) && FILTER_TID.is_set(cpl.rsshdr.flags);
    (filtered && RXF_SYN.is_set(cpl.l2info)).then_some(cpl.rsshdr.hash_val.get())
}

impl Interface {
    /// Where `frame` has come in. `rest` is its `CPL_RX_PKT`, without the RSS header.
    pub fn of_rx_pkt(rest: &[u8], frame: &[u8]) -> Option<Self> {
        let cpl = read_rest(rest)?;
        let tag = if VLAN_EX.is_set(cpl.flags) {
            cpl.vlan.get()
        } else {
            iwarp::syn::vlan_tag(frame).unwrap_or(0)
        };
        Some(Self::new(IFF.get8(cpl.flags), tag))
    }
}
