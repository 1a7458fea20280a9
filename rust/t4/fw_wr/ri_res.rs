// SPDX-License-Identifier: GPL-2.0

//! `FW_RI_RES_WR`: makes SQs, RQs, SRQs and CQs known to the adapter, or has it forget them.

use crate::{
    field::{
        count,
        union_of, //
    },
    header::{
        constants,
        fields,
        structs, //
    },
    work_request::{
        flowid_len16,
        FW_WR_COMPL,
        FW_WR_OP,
        NO_FLOWID, //
    }, //
};
use zerocopy::{
    big_endian::{
        U16,
        U32,
        U64, //
    },
    transmute,
    FromZeros,
    IntoBytes, //
};

constants! {
    const FW_RI_RES_WR: u8 = 0x0c;

    const FW_RI_RES_TYPE_SQ: u8 = 0;
    const FW_RI_RES_TYPE_RQ: u8 = 1;
    const FW_RI_RES_TYPE_CQ: u8 = 2;
    const FW_RI_RES_TYPE_SRQ: u8 = 3;

    const FW_RI_RES_OP_WRITE: u8 = 0;
    const FW_RI_RES_OP_RESET: u8 = 1;

    const FETCHBURSTMIN_64B_X: u8 = 2;
    const FETCHBURSTMAX_256B_X: u8 = 2;
    const FETCHBURSTMAX_512B_X: u8 = 3;
}

fields! {
    // In `op_nres`.
    const FW_RI_RES_WR_NRES = masked(0, 0xff);
    // In `fetchszm_to_iqid`.
    const FW_RI_RES_WR_ONCHIP = masked(18, 0x1);
    const FW_RI_RES_WR_IQID = masked(0, 0xffff);
    // In `dcaen_to_eqsize`.
    const FW_RI_RES_WR_FBMIN = masked(23, 0x7);
    const FW_RI_RES_WR_FBMAX = masked(20, 0x7);
    const FW_RI_RES_WR_EQSIZE = masked(0, 0xffff);
    // In `iqandst_to_iqandstindex`.
    const FW_RI_RES_WR_IQANDST = masked(15, 0x1);
    const FW_RI_RES_WR_IQANUD = masked(12, 0x3);
    const FW_RI_RES_WR_IQANDSTINDEX = masked(0, 0xfff);
    // In `iqdroprss_to_iqesize`.
    const FW_RI_RES_WR_IQDROPRSS = masked(15, 0x1);
    const FW_RI_RES_WR_IQPCIECH = masked(12, 0x3);
    const FW_RI_RES_WR_IQO = masked(3, 0x1);
    const FW_RI_RES_WR_IQESIZE = masked(0, 0x3);
}

structs! {
    /// `struct fw_ri_res_wr`, which its resources follow.
    pub struct FwRiResWr = fw_ri_res_wr {
        op_nres: U32,
        len16_pkd: U32,
        cookie: u64,
    }

    /// `struct fw_ri_res`: one queue of a request.
    #[derive(PartialEq, Eq)]
    pub struct FwRiRes = fw_ri_res {
        /// A `fw_ri_res_sqrq`, a `fw_ri_res_cq` or a `fw_ri_res_srq`.
        u: [u8; 48],
    }

    /// `struct fw_ri_res_sqrq`.
    struct FwRiResSqrq = fw_ri_res_fw_ri_restype_fw_ri_res_sqrq {
        restype: u8,
        op: u8,
        r3: U16,
        eqid: U32,
        r4: [U32; 2],
        fetchszm_to_iqid: U32,
        dcaen_to_eqsize: U32,
        eqaddr: U64,
    }

    /// `struct fw_ri_res_cq`.
    struct FwRiResCq = fw_ri_res_fw_ri_restype_fw_ri_res_cq {
        restype: u8,
        op: u8,
        r3: U16,
        iqid: U32,
        r4: [U32; 2],
        iqandst_to_iqandstindex: U32,
        iqdroprss_to_iqesize: U16,
        iqsize: U16,
        iqaddr: U64,
        iqns_iqro: U32,
        r6_lo: U32,
        r7: U64,
    }

    /// `struct fw_ri_res_srq`.
    struct FwRiResSrq = fw_ri_res_fw_ri_restype_fw_ri_res_srq {
        restype: u8,
        op: u8,
        r3: U16,
        eqid: U32,
        r4: [U32; 2],
        fetchszm_to_iqid: U32,
        dcaen_to_eqsize: U32,
        eqaddr: U64,
        srqid: U32,
        pdid: U32,
        hwsrqsize: U32,
        hwsrqaddr: U32,
    }
}

/// The ring of an SQ, an RQ or an SRQ, which the host fills.
#[derive(Clone, Copy, Debug)]
pub struct EgressQueue {
    /// The queue's id.
    pub eqid: u32,
    /// Its size in slots, with the status page.
    pub eqsize: u16,
    /// Its DMA address, or its address in the adapter's memory.
    pub eqaddr: u64,
    /// It is in the adapter's memory.
    pub onchip: bool,
}

impl EgressQueue {
    fn fetchszm_to_iqid(&self, iqid: u32) -> U32 {
        U32::new(FW_RI_RES_WR_ONCHIP.put(self.onchip) | FW_RI_RES_WR_IQID.put(iqid))
    }

    fn dcaen_to_eqsize(&self) -> U32 {
        let fbmax = if self.onchip {
            FETCHBURSTMAX_256B_X
        } else {
            FETCHBURSTMAX_512B_X
        };
        U32::new(
            FW_RI_RES_WR_FBMIN.put(FETCHBURSTMIN_64B_X)
                | FW_RI_RES_WR_FBMAX.put(fbmax)
                | FW_RI_RES_WR_EQSIZE.put(self.eqsize),
        )
    }
}

/// The ring of a CQ, which the adapter fills.
#[derive(Clone, Copy, Debug)]
pub struct IngressQueue {
    /// The queue's id.
    pub iqid: u32,
    /// Its size in entries, with the status page.
    pub iqsize: u16,
    /// A CQE has 64 bytes, and not 32.
    pub cqe_64b: bool,
    /// Its DMA address.
    pub iqaddr: u64,
    /// The ingress queue that its notifications go to.
    pub iqandstindex: u16,
}

/// What an SRQ has besides its ring.
#[derive(Clone, Copy, Debug)]
pub struct SrqAttributes {
    /// Its index.
    pub srqid: u32,
    /// Its protection domain.
    pub pdid: u32,
    /// The entries of its RQT.
    pub hwsrqsize: u32,
    /// Where its RQT is, from the start of the memory for RQTs.
    pub hwsrqaddr: u32,
}

impl FwRiRes {
    /// Padding: it adds to a request's `len16`, and not to its `nres`.
    pub const PADDING: Self = Self { u: [0; 48] };

    /// The `eqid` or `iqid`, which every member of the union has in the same place.
    pub fn qid(&self) -> u32 {
        let cq: FwRiResCq = transmute!(self.u);
        cq.iqid.get()
    }

    fn sqrq(restype: u8, queue: &EgressQueue, iqid: u32) -> Self {
        let sqrq = FwRiResSqrq {
            restype,
            op: FW_RI_RES_OP_WRITE,
            eqid: U32::new(queue.eqid),
            fetchszm_to_iqid: queue.fetchszm_to_iqid(iqid),
            dcaen_to_eqsize: queue.dcaen_to_eqsize(),
            eqaddr: U64::new(queue.eqaddr),
            ..FromZeros::new_zeroed()
        };
        Self {
            u: union_of(&[sqrq.as_bytes()]),
        }
    }

    /// Creates an SQ, whose status updates would go to the CQ `iqid`.
    pub fn write_sq(queue: &EgressQueue, iqid: u32) -> Self {
        Self::sqrq(FW_RI_RES_TYPE_SQ, queue, iqid)
    }

    /// Creates an RQ, whose status updates would go to the CQ `iqid`.
    pub fn write_rq(queue: &EgressQueue, iqid: u32) -> Self {
        Self::sqrq(FW_RI_RES_TYPE_RQ, queue, iqid)
    }

    /// Creates an SRQ.
    pub fn write_srq(queue: &EgressQueue, srq: &SrqAttributes) -> Self {
        transmute!(FwRiResSrq {
            restype: FW_RI_RES_TYPE_SRQ,
            op: FW_RI_RES_OP_WRITE,
            eqid: U32::new(queue.eqid),
            fetchszm_to_iqid: queue.fetchszm_to_iqid(0),
            dcaen_to_eqsize: queue.dcaen_to_eqsize(),
            eqaddr: U64::new(queue.eqaddr),
            srqid: U32::new(srq.srqid),
            pdid: U32::new(srq.pdid),
            hwsrqsize: U32::new(srq.hwsrqsize),
            hwsrqaddr: U32::new(srq.hwsrqaddr),
            ..FromZeros::new_zeroed()
        })
    }

    /// Destroys the SRQ `srqid`, whose ring is `eqid`.
    pub fn reset_srq(eqid: u32, srqid: u32) -> Self {
        transmute!(FwRiResSrq {
            restype: FW_RI_RES_TYPE_SRQ,
            op: FW_RI_RES_OP_RESET,
            eqid: U32::new(eqid),
            srqid: U32::new(srqid),
            ..FromZeros::new_zeroed()
        })
    }

    /// Creates a CQ.
    pub fn write_cq(queue: &IngressQueue) -> Self {
        // Notifications are interrupts, forwarded as entries of another ingress queue.
        let iqandst_to_iqandstindex = FW_RI_RES_WR_IQANDST.put(true)
            | FW_RI_RES_WR_IQANUD.put(1u8)
            | FW_RI_RES_WR_IQANDSTINDEX.put(queue.iqandstindex);
        // An entry has `16 << iqesize` bytes and no RSS header, and an overrun is marked.
        let iqesize: u8 = if queue.cqe_64b { 2 } else { 1 };
        let iqdroprss_to_iqesize = FW_RI_RES_WR_IQDROPRSS.put(true)
            | FW_RI_RES_WR_IQPCIECH.put(2u8)
            | FW_RI_RES_WR_IQO.put(true)
            | FW_RI_RES_WR_IQESIZE.put(iqesize);
        let [_, _, low_half @ ..] = iqdroprss_to_iqesize.to_be_bytes();
        transmute!(FwRiResCq {
            restype: FW_RI_RES_TYPE_CQ,
            op: FW_RI_RES_OP_WRITE,
            iqid: U32::new(queue.iqid),
            iqandst_to_iqandstindex: U32::new(iqandst_to_iqandstindex),
            iqdroprss_to_iqesize: U16::from_bytes(low_half),
            iqsize: U16::new(queue.iqsize),
            iqaddr: U64::new(queue.iqaddr),
            ..FromZeros::new_zeroed()
        })
    }

    /// Destroys the CQ `iqid`.
    pub fn reset_cq(iqid: u32) -> Self {
        transmute!(FwRiResCq {
            restype: FW_RI_RES_TYPE_CQ,
            op: FW_RI_RES_OP_RESET,
            iqid: U32::new(iqid),
            ..FromZeros::new_zeroed()
        })
    }
}

impl FwRiResWr {
    /// The start of the request for `resources`, which asks for a reply with `cookie`.
    pub fn new(resources: &[FwRiRes], cookie: u64) -> Self {
        let nres = resources
            .iter()
            .filter(|res| **res != FwRiRes::PADDING)
            .count();
        let op_nres =
            FW_WR_OP.put(FW_RI_RES_WR) | FW_WR_COMPL.put(true) | FW_RI_RES_WR_NRES.put(count(nres));
        Self {
            op_nres: U32::new(op_nres),
            len16_pkd: flowid_len16(NO_FLOWID, Self::size(resources.len())),
            cookie,
        }
    }

    /// The bytes of a request with `resources` resources.
    pub const fn size(resources: usize) -> usize {
        size_of::<Self>().saturating_add(resources.saturating_mul(size_of::<FwRiRes>()))
    }
}
