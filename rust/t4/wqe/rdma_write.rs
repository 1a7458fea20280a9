// SPDX-License-Identifier: GPL-2.0

//! `FW_RI_RDMA_WRITE_WR`, and `FW_RI_RDMA_WRITE_CMPL_WR`, which adds a short send to the write.

use super::{
    common::{
        len16,
        TaggedBuffer,
        WqeError,
        WqeHeader,
        WqeWriter, //
    },
    payload::{
        push_sges,
        FwRiIsgl,
        FwRiSge,
        Isgl,
        Payload,
        FW_RI_DATA_IMMD, //
    }, //
};
use crate::{
    field::{
        bits_if,
        count,
        low_byte,
        union_of, //
    },
    header::{
        constants,
        structs, //
    }, //
};
use zerocopy::{
    big_endian::{
        U32,
        U64, //
    },
    transmute,
    FromZeros,
    IntoBytes, //
};

constants! {
    pub(crate) const FW_RI_RDMA_WRITE_WR: u8 = 0x14;
    const FW_RI_RDMA_WRITE_CMPL_WR: u8 = 0x21;
    const FW_RI_RDMA_WRITE_WITH_IMMEDIATE: u8 = 0x40;
    /// The most SGEs of the write in a `FW_RI_RDMA_WRITE_CMPL_WR`.
    pub const T4_WRITE_CMPL_MAX_SGL: usize = 4;
    /// The bytes of the send in a `FW_RI_RDMA_WRITE_CMPL_WR`, which is the size of an NVMe CQE.
    pub const T4_WRITE_CMPL_MAX_CQE: usize = 16;
}

structs! {
    /// `struct fw_ri_rdma_write_wr`, which its data follows.
    pub(crate) struct FwRiRdmaWriteWr = fw_ri_rdma_write_wr {
        opcode: u8,
        flags: u8,
        wrid: u16,
        r1: [u8; 3],
        len16: u8,
        iw_imm_data: IbImmData,
        plen: U32,
        stag_sink: U32,
        to_sink: U64,
    }

    /// `fw_ri_rdma_write_wr.iw_imm_data.ib_imm_data`: the verbs use half of iWARP's 8 bytes.
    pub(crate) struct IbImmData = fw_ri_rdma_write_wr__bindgen_ty_1__bindgen_ty_1 {
        imm_data32: [u8; 4],
        reserved: U32,
    }

    /// `struct fw_ri_rdma_write_cmpl_wr`, which the write's data follows.
    struct FwRiRdmaWriteCmplWr = fw_ri_rdma_write_cmpl_wr {
        opcode: u8,
        flags: u8,
        wrid: u16,
        r1: [u8; 3],
        len16: u8,
        r2: u8,
        flags_send: u8,
        wrid_send: u16,
        stag_inv: U32,
        plen: U32,
        stag_sink: U32,
        to_sink: U64,
        /// The send's data: a [`FwRiImmdCmpl`], or a [`FwRiIsgl`] with one SGE.
        u_cmpl: [u8; 24],
        r3: U64,
    }

    /// `struct fw_ri_immd_cmpl`.
    struct FwRiImmdCmpl = fw_ri_rdma_write_cmpl_wr_fw_ri_cmpl_fw_ri_immd_cmpl {
        op: u8,
        r1: [u8; 6],
        immdlen: u8,
        data: [u8; T4_WRITE_CMPL_MAX_CQE],
    }
}

/// Writes a `FW_RI_RDMA_WRITE_WR` to `sink`. With `imm_data32`, it uses a receive of the peer's.
#[inline]
pub fn fw_ri_rdma_write_wr(
    ring: &mut impl WqeWriter,
    header: WqeHeader,
    sink: TaggedBuffer,
    imm_data32: Option<[u8; 4]>,
    payload: impl Payload,
) -> Result<(), WqeError> {
    let plen = payload.plen()?;
    let wr = FwRiRdmaWriteWr {
        opcode: FW_RI_RDMA_WRITE_WR,
        flags: header.flags | bits_if(imm_data32.is_some(), FW_RI_RDMA_WRITE_WITH_IMMEDIATE),
        wrid: header.wrid,
        r1: [0; 3],
        len16: len16(size_of::<FwRiRdmaWriteWr>().wrapping_add(payload.wqe_bytes(plen))),
        iw_imm_data: IbImmData {
            imm_data32: imm_data32.unwrap_or_default(),
            reserved: U32::ZERO,
        },
        plen: U32::new(plen),
        stag_sink: U32::new(sink.stag),
        to_sink: U64::new(sink.to),
    };
    payload.write(ring, transmute!(wr), plen);
    Ok(())
}

/// The data of the send in a `FW_RI_RDMA_WRITE_CMPL_WR`.
#[derive(Clone, Copy, Debug)]
pub enum CmplPayload {
    /// It is copied into the WQE.
    Immd([u8; T4_WRITE_CMPL_MAX_CQE]),
    /// The adapter reads it.
    Isgl(FwRiSge),
}

/// The send in a `FW_RI_RDMA_WRITE_CMPL_WR`.
#[derive(Clone, Copy, Debug)]
pub struct CmplSend {
    /// Its `wrid_send` and `flags_send`.
    pub header: WqeHeader,
    /// A stag that the peer is to invalidate.
    pub stag_inv: Option<u32>,
    /// Its data.
    pub payload: CmplPayload,
}

/// Writes a `FW_RI_RDMA_WRITE_CMPL_WR`: a write and a send, as storage targets answer a read.
pub fn fw_ri_rdma_write_cmpl_wr<I: ExactSizeIterator<Item = FwRiSge> + Clone>(
    ring: &mut impl WqeWriter,
    header: WqeHeader,
    sink: TaggedBuffer,
    payload: Isgl<I>,
    send: &CmplSend,
) -> Result<(), WqeError> {
    let plen = payload.plen()?;
    if payload.0.len() > T4_WRITE_CMPL_MAX_SGL {
        return Err(WqeError::TooManyEntries);
    }
    let u_cmpl = match send.payload {
        CmplPayload::Immd(data) => transmute!(FwRiImmdCmpl {
            op: FW_RI_DATA_IMMD,
            r1: [0; 6],
            immdlen: low_byte(count(data.len())),
            data,
        }),
        CmplPayload::Isgl(sge) => union_of(&[FwRiIsgl::new(1).as_bytes(), sge.as_bytes()]),
    };
    let wr = FwRiRdmaWriteCmplWr {
        opcode: FW_RI_RDMA_WRITE_CMPL_WR,
        flags: header.flags,
        wrid: header.wrid,
        len16: len16(size_of::<FwRiRdmaWriteCmplWr>().wrapping_add(payload.wqe_bytes(plen))),
        flags_send: send.header.flags,
        wrid_send: send.header.wrid,
        stag_inv: U32::new(send.stag_inv.unwrap_or(0)),
        plen: U32::new(plen),
        stag_sink: U32::new(sink.stag),
        to_sink: U64::new(sink.to),
        u_cmpl,
        ..FromZeros::new_zeroed()
    };
    ring.start::<8>(transmute!(wr));
    ring.push(transmute!(FwRiIsgl::new(payload.0.len())));
    push_sges(ring, payload.0);
    // The `fw_ri_isgl` is half a unit, so half a unit is left at the end.
    ring.push(0);
    Ok(())
}
