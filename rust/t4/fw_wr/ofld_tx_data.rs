// SPDX-License-Identifier: GPL-2.0

//! `FW_OFLD_TX_DATA_WR`: sends bytes on a connection that is not in RDMA mode, such as MPA frames.

use super::ulp_mem_io::UlptxSgl;
use crate::{
    field::count,
    header::{
        assert_constant,
        constants,
        fields,
        structs, //
    },
    work_request::{
        flowid_len16,
        WorkRequest,
        FW_WR_COMPL,
        FW_WR_IMMDLEN,
        FW_WR_OP, //
    }, //
};
use zerocopy::{
    big_endian::U32,
    transmute,
    IntoBytes, //
};

constants! {
    const FW_OFLD_TX_DATA_WR: u8 = 0x0b;
}

fields! {
    // In `tunnel_to_proxy`.
    const FW_OFLD_TX_DATA_WR_FLUSH = flag(17);
    const FW_OFLD_TX_DATA_WR_SHOVE = flag(29);
}

structs! {
    /// `struct fw_ofld_tx_data_wr`, which the data or a gather list follows.
    struct FwOfldTxDataWr = fw_ofld_tx_data_wr {
        op_to_immdlen: U32,
        flowid_len16: U32,
        plen: U32,
        tunnel_to_proxy: U32,
    }
}

/// The most bytes that the request can hold itself. cxgb4 gives a longer one a gather list.
const MAX_IMMDLEN: usize = FW_WR_IMMDLEN.mask as usize;
assert_constant!(
    MAX_IMMDLEN.saturating_add(size_of::<FwOfldTxDataWr>()),
    MAX_OFFLOAD_REQUEST
);

/// The most bytes that fit a [`WorkRequest`] behind the structure.
const MAX_WHOLE: usize = WorkRequest::MAX_LEN - size_of::<FwOfldTxDataWr>();

/// A `FW_OFLD_TX_DATA_WR`, with or without its data.
#[expect(clippy::large_enum_variant)]
pub enum OfldTxData {
    /// The whole request.
    Whole(WorkRequest),
    /// Only the structure, since the data is long. The caller appends the data, without padding.
    Header([u8; size_of::<FwOfldTxDataWr>()]),
}

/// Makes the `FW_OFLD_TX_DATA_WR` that sends `data` at once, and asks for a `CPL_FW4_ACK`.
pub fn fw_ofld_tx_data_wr(tid: u32, data: &[u8]) -> OfldTxData {
    let is_immediate = data.len() <= MAX_IMMDLEN;
    let immdlen = if is_immediate { data.len() } else { 0 };
    let following = if is_immediate {
        data.len()
    } else {
        size_of::<UlptxSgl>()
    };
    let op_to_immdlen = FW_WR_OP.put(FW_OFLD_TX_DATA_WR)
        | FW_WR_COMPL.put(true)
        | FW_WR_IMMDLEN.put(count(immdlen));
    let wr = FwOfldTxDataWr {
        op_to_immdlen: U32::new(op_to_immdlen),
        flowid_len16: flowid_len16(tid, following.saturating_add(size_of::<FwOfldTxDataWr>())),
        plen: U32::new(count(data.len())),
        tunnel_to_proxy: U32::new(
            FW_OFLD_TX_DATA_WR_FLUSH.put(true) | FW_OFLD_TX_DATA_WR_SHOVE.put(true),
        ),
    };
    if data.len() <= MAX_WHOLE {
        OfldTxData::Whole(WorkRequest::new(&[wr.as_bytes(), data]))
    } else {
        OfldTxData::Header(transmute!(wr))
    }
}
