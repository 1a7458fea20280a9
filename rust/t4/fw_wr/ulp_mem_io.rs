// SPDX-License-Identifier: GPL-2.0

//! `FW_ULPTX_WR` with `ULP_TX_MEM_WRITE`: writes TPT entries and PBLs into the adapter's memory.

use crate::{
    chip::Chip,
    field::count,
    header::{
        constants,
        fields,
        structs, //
    },
    work_request::{
        flowid_len16,
        len16,
        WorkRequest,
        WorkRequestHdr,
        FW_WR_COMPL,
        FW_WR_OP,
        LEN16_UNIT,
        NO_FLOWID, //
    }, //
};
use zerocopy::{
    big_endian::{
        U32,
        U64, //
    },
    IntoBytes, //
};

constants! {
    const FW_ULPTX_WR: u8 = 0x04;
    const ULP_TX_MEM_WRITE: u8 = 3;
    const ULP_TX_SC_IMM: u8 = 0x81;
    const ULP_TX_SC_DSGL: u8 = 0x82;
}

fields! {
    // In `cmd`, `cmd_more` and `cmd_nsge`.
    const ULPTX_CMD = masked(24, 0xff);
    const ULP_MEMIO_ORDER = flag(23);
    const T5_ULP_MEMIO_IMM = flag(23);
    const T5_ULP_MEMIO_ORDER = flag(22);
    const T5_ULP_MEMIO_FID = masked(4, 0x7ff);
    const ULPTX_NSGE = masked(0, 0xffff);
    // In `lock_addr`.
    const ULP_MEMIO_ADDR = bits(0, 27);
}

structs! {
    /// `struct ulp_mem_io`, which a [`UlptxIdata`] or a [`UlptxSgl`] follows.
    struct UlpMemIo = ulp_mem_io {
        wr: WorkRequestHdr,
        cmd: U32,
        /// The length of the request without `wr`.
        len16: U32,
        /// The length of the data, in units.
        dlen: U32,
        lock_addr: U32,
    }

    /// `struct ulptx_idata`, which the data follows.
    struct UlptxIdata = ulptx_idata {
        cmd_more: U32,
        len: U32,
    }

    /// `struct ulptx_sgl`: host memory that the adapter reads by its DMA address.
    pub(super) struct UlptxSgl = ulptx_sgl {
        cmd_nsge: U32,
        len0: U32,
        addr0: U64,
    }
}

/// The adapter's memory is addressed and written in units of this many bytes.
pub const UNIT: usize = 32;

/// The most bytes that one request carries itself.
pub const MAX_IMMEDIATE: usize = 96;

/// The most bytes that one request has the adapter read by DMA.
pub const MAX_DSGL: usize = 1024;

/// Where a `ULP_TX_MEM_WRITE` goes, and whether the firmware confirms it.
#[derive(Clone, Copy, Debug)]
pub struct MemWrite {
    /// The address in the adapter's memory: a multiple of [`UNIT`].
    pub address: u32,
    /// The cookie of the reply, if one is wanted. It confirms the writes before this one too.
    pub cookie: Option<u64>,
}

impl MemWrite {
    /// The size of a request from [`Self::dsgl`].
    pub const DSGL_LEN: usize = size_of::<UlpMemIo>() + size_of::<UlptxSgl>();

    /// Returns the size of a request from [`Self::immediate`] that carries `len` bytes.
    pub fn immediate_len(len: usize) -> usize {
        const HEADERS: usize = size_of::<UlpMemIo>() + size_of::<UlptxIdata>();
        let data = len.min(MAX_IMMEDIATE).next_multiple_of(UNIT);
        HEADERS.saturating_add(data).next_multiple_of(LEN16_UNIT)
    }

    /// The start of a write of `len` bytes, in a request that has `following` more bytes.
    fn ulp_mem_io(self, cmd_flags: u32, len: usize, following: usize) -> UlpMemIo {
        let total = size_of::<UlpMemIo>().saturating_add(following);
        UlpMemIo {
            wr: WorkRequestHdr {
                wr_hi: U32::new(FW_WR_OP.put(FW_ULPTX_WR) | FW_WR_COMPL.put(self.cookie.is_some())),
                wr_mid: flowid_len16(NO_FLOWID, total),
                wr_lo: U64::from_bytes(self.cookie.unwrap_or(0).to_ne_bytes()),
            },
            cmd: U32::new(ULPTX_CMD.put(ULP_TX_MEM_WRITE) | cmd_flags),
            len16: U32::new(len16(total.saturating_sub(size_of::<WorkRequestHdr>()))),
            dlen: U32::new(count(len / UNIT)),
            lock_addr: U32::new(ULP_MEMIO_ADDR.put(self.address >> UNIT.ilog2())),
        }
    }

    /// Makes the request with `ULP_TX_SC_IMM`, which carries `data`: cut to [`MAX_IMMEDIATE`], and
    /// padded with zeros to a unit.
    pub fn immediate(self, chip: Chip, data: &[u8]) -> WorkRequest {
        let mut padded = [0; MAX_IMMEDIATE];
        core::iter::zip(&mut padded, data).for_each(|(to, from)| *to = *from);
        let data = padded
            .get(..data.len().next_multiple_of(UNIT))
            .unwrap_or(&padded);

        let cmd_flags = match chip {
            Chip::T4 => ULP_MEMIO_ORDER.put(true),
            Chip::T5 | Chip::T6 => T5_ULP_MEMIO_IMM.put(true),
        };
        let idata = UlptxIdata {
            cmd_more: U32::new(ULPTX_CMD.put(ULP_TX_SC_IMM)),
            len: U32::new(count(data.len())),
        };
        let following = size_of::<UlptxIdata>().saturating_add(data.len());
        let io = self.ulp_mem_io(cmd_flags, data.len(), following);
        WorkRequest::new(&[io.as_bytes(), idata.as_bytes(), data])
    }

    /// Makes the request with `ULP_TX_SC_DSGL`, which has the adapter read `len` bytes, in whole
    /// units, from the DMA address `from`. T4 has no such request.
    ///
    /// `fid` is an ingress queue of the sender.
    pub fn dsgl(self, fid: u16, from: u64, len: usize) -> WorkRequest {
        let cmd_flags = T5_ULP_MEMIO_ORDER.put(true) | T5_ULP_MEMIO_FID.put(fid);
        let sgl = UlptxSgl {
            cmd_nsge: U32::new(ULPTX_CMD.put(ULP_TX_SC_DSGL) | ULPTX_NSGE.put(1u8)),
            len0: U32::new(count(len)),
            addr0: U64::new(from),
        };
        let io = self.ulp_mem_io(cmd_flags, len, size_of::<UlptxSgl>());
        WorkRequest::new(&[io.as_bytes(), sgl.as_bytes()])
    }
}
