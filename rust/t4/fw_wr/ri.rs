// SPDX-License-Identifier: GPL-2.0

//! `FW_RI_WR`: takes a connection into RDMA mode (init) or out of it (fini), or sends a Terminate.

use crate::{
    field::{
        bits_if,
        count,
        low_byte,
        union_of, //
    },
    header::{
        constants,
        fields,
        structs, //
    },
    work_request::{
        flowid_len16,
        len16,
        WorkRequest,
        FW_WR_COMPL,
        FW_WR_OP, //
    },
    wqe::{
        FwRiImmd,
        FwRiRdmaReadWr,
        FwRiRdmaWriteWr,
        FW_RI_RDMA_READ_WR,
        FW_RI_RDMA_WRITE_WR, //
    }, //
};
use iwarp::mpa::{
    Rtr,
    Terminate,
    Terms, //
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
    /// The opcode of all three types.
    const FW_RI_INIT_WR: u8 = 0x0d;

    const FW_RI_TYPE_INIT: u8 = 0;
    const FW_RI_TYPE_FINI: u8 = 1;
    const FW_RI_TYPE_TERMINATE: u8 = 2;

    const FW_RI_INIT_P2PTYPE_RDMA_WRITE: u8 = 0x0;
    const FW_RI_INIT_P2PTYPE_READ_REQ: u8 = 0x1;
    const FW_RI_INIT_P2PTYPE_DISABLED: u8 = 0xf;

    const FW_RI_MPA_RX_MARKER_ENABLE: u8 = 0x01;
    const FW_RI_MPA_TX_MARKER_ENABLE: u8 = 0x02;
    const FW_RI_MPA_CRC_ENABLE: u8 = 0x04;
    const FW_RI_MPA_IETF_ENABLE: u8 = 0x08;

    const FW_RI_QP_RDMA_READ_ENABLE: u8 = 0x01;
    const FW_RI_QP_RDMA_WRITE_ENABLE: u8 = 0x02;
    const FW_RI_QP_BIND_ENABLE: u8 = 0x04;
    const FW_RI_QP_FAST_REGISTER_ENABLE: u8 = 0x08;
    const FW_RI_QP_STAG0_ENABLE: u8 = 0x10;

    /// In [`RiInit::rq_eqid`]: the rest is the index of an SRQ, and not the id of an RQ.
    pub const FW_RI_INIT_RQEQID_SRQ: u32 = 1 << 31;
}

fields! {
    /// We sent the MPA request, so we are the initiator.
    const FW_RI_WR_MPAREQBIT = masked(7, 0x1);
    const FW_RI_WR_P2PTYPE = masked(0, 0xf);
}

structs! {
    /// `struct fw_ri_wr`. All three types are sent with the length of the longest.
    struct FwRiWr = fw_ri_wr {
        op_compl: U32,
        flowid_len16: U32,
        cookie: u64,
        /// A [`FwRiInit`], a [`FwRiFini`] or a [`FwRiTerminate`].
        u: [u8; size_of::<FwRiInit>()],
    }

    /// `struct fw_ri_init`.
    struct FwRiInit = fw_ri_wr_fw_ri_fw_ri_init {
        type_: u8,
        mpareqbit_p2ptype: u8,
        r4: [u8; 2],
        mpa_attrs: u8,
        qp_caps: u8,
        nrqe: U16,
        pdid: U32,
        qpid: U32,
        sq_eqid: U32,
        rq_eqid: U32,
        scqid: U32,
        rcqid: U32,
        ord_max: U32,
        ird_max: U32,
        iss: U32,
        irs: U32,
        hwrqsize: U32,
        hwrqaddr: U32,
        r5: U64,
        u: FwRiInitP2p,
    }

    /// `struct fw_ri_fini`.
    struct FwRiFini = fw_ri_wr_fw_ri_fw_ri_fini {
        type_: u8,
        r3: [u8; 7],
        r4: U64,
    }

    /// `struct fw_ri_terminate`.
    struct FwRiTerminate = fw_ri_wr_fw_ri_fw_ri_terminate {
        type_: u8,
        r3: [u8; 3],
        immdlen: U32,
        termmsg: [u8; 40],
    }
}

/// `union fw_ri_init_p2p`: the WQE that the initiator sends as its ready-to-receive message.
type FwRiInitP2p = [u8; size_of::<FwRiRdmaReadWr>()];

/// What a `fw_ri_init` says of the QP and of the TCP stream. MPA's [`Terms`] give the rest.
#[derive(Clone, Copy, Debug)]
pub struct RiInit {
    /// The protection domain.
    pub pdid: u32,
    /// The QP's number.
    pub qpid: u32,
    /// The SQ's egress queue.
    pub sq_eqid: u32,
    /// The RQ's egress queue, or the index of an SRQ with [`FW_RI_INIT_RQEQID_SRQ`].
    pub rq_eqid: u32,
    /// The SQ's CQ.
    pub scqid: u32,
    /// The RQ's CQ.
    pub rcqid: u32,
    /// The entries of the RQT.
    pub hwrqsize: u32,
    /// Where the RQT is, from the start of the memory for RQTs.
    pub hwrqaddr: u32,
    /// How many receives have been posted.
    pub nrqe: u16,
    /// The QP may post fast registrations and use stag 0, as only the kernel's may.
    pub privileged: bool,
    /// The sequence number of the first byte to send in RDMA mode.
    pub iss: u32,
    /// The sequence number of the first byte to receive in RDMA mode.
    pub irs: u32,
}

/// Makes a request whose union holds `member`. With a cookie, it asks for a reply.
#[inline(always)]
fn fw_ri_wr(tid: u32, cookie: Option<u64>, member: &[u8]) -> WorkRequest {
    WorkRequest::of(&FwRiWr {
        op_compl: U32::new(FW_WR_OP.put(FW_RI_INIT_WR) | FW_WR_COMPL.put(cookie.is_some())),
        flowid_len16: flowid_len16(tid, size_of::<FwRiWr>()),
        cookie: cookie.unwrap_or(0),
        u: union_of(&[member]),
    })
}

/// An empty RDMA write or read. It transfers nothing, so its stags and offsets need only not be 0.
fn ready_to_receive(rtr: Rtr) -> FwRiInitP2p {
    let len16 = low_byte(len16(size_of::<FwRiInitP2p>()));
    match rtr {
        Rtr::Write => {
            let write = FwRiRdmaWriteWr {
                opcode: FW_RI_RDMA_WRITE_WR,
                len16,
                stag_sink: U32::new(1),
                to_sink: U64::new(1),
                ..FromZeros::new_zeroed()
            };
            union_of(&[write.as_bytes(), FwRiImmd::new(0).as_bytes()])
        }
        Rtr::Read => transmute!(FwRiRdmaReadWr {
            opcode: FW_RI_RDMA_READ_WR,
            len16,
            stag_sink: U32::new(1),
            to_sink_lo: U32::new(1),
            stag_src: U32::new(1),
            to_src_lo: U32::new(1),
            ..FromZeros::new_zeroed()
        }),
    }
}

/// Makes the `FW_RI_WR` of `FW_RI_TYPE_INIT`, which binds a QP to the connection `tid`.
pub fn fw_ri_wr_init(tid: u32, init: &RiInit, terms: &Terms, cookie: u64) -> WorkRequest {
    let p2ptype = match terms.rtr {
        Some(Rtr::Write) => FW_RI_INIT_P2PTYPE_RDMA_WRITE,
        Some(Rtr::Read) => FW_RI_INIT_P2PTYPE_READ_REQ,
        None => FW_RI_INIT_P2PTYPE_DISABLED,
    };
    let member = FwRiInit {
        type_: FW_RI_TYPE_INIT,
        mpareqbit_p2ptype: low_byte(
            FW_RI_WR_MPAREQBIT.put(terms.initiator) | FW_RI_WR_P2PTYPE.put(p2ptype),
        ),
        r4: [0; 2],
        mpa_attrs: FW_RI_MPA_IETF_ENABLE
            | bits_if(terms.receive_markers, FW_RI_MPA_RX_MARKER_ENABLE)
            | bits_if(terms.send_markers, FW_RI_MPA_TX_MARKER_ENABLE)
            | bits_if(terms.crc, FW_RI_MPA_CRC_ENABLE),
        qp_caps: FW_RI_QP_RDMA_READ_ENABLE
            | FW_RI_QP_RDMA_WRITE_ENABLE
            | FW_RI_QP_BIND_ENABLE
            | bits_if(init.privileged, FW_RI_QP_FAST_REGISTER_ENABLE)
            | bits_if(init.privileged, FW_RI_QP_STAG0_ENABLE),
        nrqe: U16::new(init.nrqe),
        pdid: U32::new(init.pdid),
        qpid: U32::new(init.qpid),
        sq_eqid: U32::new(init.sq_eqid),
        rq_eqid: U32::new(init.rq_eqid),
        scqid: U32::new(init.scqid),
        rcqid: U32::new(init.rcqid),
        ord_max: U32::new(terms.depths.ord.into()),
        ird_max: U32::new(terms.depths.ird.into()),
        iss: U32::new(init.iss),
        irs: U32::new(init.irs),
        hwrqsize: U32::new(init.hwrqsize),
        hwrqaddr: U32::new(init.hwrqaddr),
        r5: U64::ZERO,
        u: match terms.rtr {
            Some(rtr) if terms.initiator => ready_to_receive(rtr),
            _ => FromZeros::new_zeroed(),
        },
    };
    fw_ri_wr(tid, Some(cookie), member.as_bytes())
}

/// Makes the `FW_RI_WR` of `FW_RI_TYPE_FINI`, which ends RDMA mode.
pub fn fw_ri_wr_fini(tid: u32, cookie: u64) -> WorkRequest {
    let member = FwRiFini {
        type_: FW_RI_TYPE_FINI,
        ..FromZeros::new_zeroed()
    };
    fw_ri_wr(tid, Some(cookie), member.as_bytes())
}

/// Makes the `FW_RI_WR` of `FW_RI_TYPE_TERMINATE`. The Terminate quotes no header of the peer's.
pub fn fw_ri_wr_terminate(tid: u32, cause: Terminate) -> WorkRequest {
    let message = [cause.layer_etype, cause.ecode, 0, 0];
    let member = FwRiTerminate {
        type_: FW_RI_TYPE_TERMINATE,
        r3: [0; 3],
        immdlen: U32::new(count(message.len())),
        termmsg: union_of(&[&message]),
    };
    fw_ri_wr(tid, None, member.as_bytes())
}
