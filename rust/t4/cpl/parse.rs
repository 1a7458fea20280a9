// SPDX-License-Identifier: GPL-2.0

//! Parses the CPLs that the adapter sends into one enum, and trusts no length that they give.
//!
//! The structures of the CPLs that need no decoding of their own are declared here too.

use super::{
    common::{
        after,
        get_tid,
        read,
        TID_TID, //
    },
    establish::{
        CplActEstablish,
        CplPassEstablish,
        Establish, //
    },
    fw6_msg::{
        CplFw6Msg,
        CplFw6MsgOfldConnectionWrRpl,
        OfldConnectionWrRpl,
        FW6_TYPE_CQE,
        FW6_TYPE_OFLD_CONNECTION_WR_RPL,
        FW6_TYPE_WR_RPL, //
    },
    get_tcb::{
        parse_tcb,
        CplGetTcbRpl, //
    },
    opcode,
    pass_accept_req::{
        CplPassAcceptReq,
        Interface, //
    },
    rx_pkt::filtered_syn_stid, //
};
use crate::{
    chip::Chip,
    cqe::Cqe,
    header::{
        fields,
        structs, //
    },
    retval::FW_SUCCESS, //
};
use iwarp::{
    endpoint::{
        Detail,
        Tcb, //
    },
    mpa::Terminate,
    status::Status,
    syn::Syn, //
};
use zerocopy::{
    big_endian::{
        U16,
        U32,
        U64, //
    },
    IntoBytes, //
};

fields! {
    // In `atid_status`.
    const AOPEN_STATUS = masked(0, 0xff);
    const AOPEN_ATID = masked(8, 0xff_ffff);
    // In `srqidx_status`.
    const ABORT_RSS_STATUS = masked(0, 0xff);
    const ABORT_RSS_SRQIDX = masked(8, 0xff_ffff);
}

structs! {
    /// `struct cpl_act_open_rpl`.
    struct CplActOpenRpl = cpl_act_open_rpl {
        ot: U32,
        atid_status: U32,
    }

    /// `struct cpl_pass_open_rpl`.
    struct CplPassOpenRpl = cpl_pass_open_rpl {
        ot: U32,
        rsvd: [u8; 3],
        status: u8,
    }

    /// `struct cpl_close_listsvr_rpl`.
    struct CplCloseListsvrRpl = cpl_close_listsvr_rpl {
        ot: U32,
        rsvd: [u8; 3],
        status: u8,
    }

    /// `struct cpl_rx_data`, which the data follows.
    struct CplRxData = cpl_rx_data {
        ot: U32,
        rsvd: U16,
        len: U16,
        seq: U32,
        urg: U16,
        flags as _bitfield_1: u8,
        status: u8,
    }

    /// `struct cpl_fw4_ack`.
    struct CplFw4Ack = cpl_fw4_ack {
        ot: U32,
        credits: u8,
        rsvd0: [u8; 2],
        seq_vld: u8,
        snd_nxt: U32,
        snd_una: U32,
        rsvd1: U64,
    }

    /// `struct cpl_rdma_terminate`, which the peer's Terminate message follows.
    struct CplRdmaTerminate = cpl_rdma_terminate {
        ot: U32,
        rsvd: U16,
        len: U16,
    }

    /// `struct cpl_peer_close`.
    struct CplPeerClose = cpl_peer_close {
        ot: U32,
        rcv_nxt: U32,
    }

    /// `struct cpl_close_con_rpl`.
    struct CplCloseConRpl = cpl_close_con_rpl {
        ot: U32,
        rsvd: [u8; 3],
        status: u8,
        snd_nxt: U32,
        rcv_nxt: U32,
    }

    /// `struct cpl_abort_req_rss6`. T4 and T5 reserve the bits of `ABORT_RSS_SRQIDX`.
    struct CplAbortReqRss6 = cpl_abort_req_rss6 {
        ot: U32,
        srqidx_status: U32,
    }

    /// `struct cpl_abort_rpl_rss6`. T4 and T5 reserve the bits of `ABORT_RSS_SRQIDX`.
    struct CplAbortRplRss6 = cpl_abort_rpl_rss6 {
        ot: U32,
        srqidx_status: U32,
    }

    /// `struct cpl_set_tcb_rpl`.
    struct CplSetTcbRpl = cpl_set_tcb_rpl {
        ot: U32,
        rsvd: U16,
        cookie: u8,
        status: u8,
        oldval: U64,
    }
}

/// Enough bytes of any CPL to parse it. The longest are a SYN with its headers, and a TCB.
pub const MAX_PARSED: usize = 256;

/// Where the data of a [`Cpl::RxData`] starts.
pub const RX_DATA_OFFSET: usize = size_of::<CplRxData>();

/// A CPL from the adapter.
///
/// `tid` is the id of a connection, `atid` that of an active open, and `stid` that of a listener.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Cpl {
    /// `CPL_ACT_ESTABLISH`: an active open has succeeded, and has been given `tid`.
    ActEstablish {
        atid: u32,
        tid: u32,
        establish: Establish,
    },
    /// `CPL_ACT_OPEN_RPL`: the hardware has refused an active open, or gives negative advice.
    ///
    /// Some statuses say that the open had been given `tid`, which must then be released.
    ActOpenRpl { atid: u32, tid: u32, status: Status },
    /// `CPL_PASS_OPEN_RPL`: the adapter has started a listener, or has failed to.
    PassOpenRpl { stid: u32, status: Status },
    /// `CPL_CLOSE_LISTSRV_RPL`: the adapter has stopped a listener, or has failed to.
    CloseListsrvRpl { stid: u32, status: Status },
    /// `CPL_PASS_ACCEPT_REQ`: a SYN has reached a listener. `tid` must be accepted or released.
    ///
    /// `syn` is `None` if its headers make no sense.
    PassAcceptReq {
        stid: u32,
        tid: u32,
        syn: Option<Syn>,
        interface: Interface,
    },
    /// `CPL_RX_PKT`: the filter of a listener has caught a SYN, which is in the message's buffer.
    RxPkt { stid: u32 },
    /// `CPL_PASS_ESTABLISH`: the handshake of an accepted SYN is complete.
    PassEstablish { tid: u32, establish: Establish },
    /// `CPL_RX_DATA`: `len` bytes have arrived outside RDMA mode. They start at
    /// [`RX_DATA_OFFSET`], and the caller must check that the message has so many.
    RxData { tid: u32, len: u16 },
    /// `CPL_FW4_ACK`: the firmware returns transmit credits, as it has sent what it was given.
    Fw4Ack { tid: u32, credits: u8 },
    /// `CPL_RDMA_TERMINATE`: the peer has sent a Terminate.
    RdmaTerminate { tid: u32, cause: Terminate },
    /// `CPL_PEER_CLOSE`: the peer has sent a FIN.
    PeerClose { tid: u32 },
    /// `CPL_CLOSE_CON_RPL`: the peer has acknowledged our FIN.
    CloseConRpl { tid: u32 },
    /// `CPL_ABORT_REQ_RSS`: the adapter has aborted the connection, or gives negative advice.
    ///
    /// `srqidx` is the RQT index of an SRQ's receive that the adapter held, or 0.
    AbortReqRss {
        tid: u32,
        status: Status,
        srqidx: u32,
    },
    /// `CPL_ABORT_RPL_RSS`: our abort is complete. `srqidx` is as for [`Cpl::AbortReqRss`].
    AbortRplRss { tid: u32, srqidx: u32 },
    /// `CPL_ABORT_RPL`: from the adapter, it means the same as [`Cpl::AbortRplRss`].
    AbortRpl { tid: u32, srqidx: u32 },
    /// `CPL_GET_TCB_RPL`: the TCB that `CPL_GET_TCB` asked for.
    GetTcbRpl { tid: u32, tcb: Tcb },
    /// `CPL_SET_TCB_RPL`: a write to a TCB is complete.
    SetTcbRpl { tid: u32, status: Status },
    /// `CPL_FW6_MSG` of `FW6_TYPE_WR_RPL`: a work request with `FW_WR_COMPL` has been carried out.
    Fw6WrRpl { cookie: u64, retval: u8 },
    /// `CPL_FW6_MSG` of `FW6_TYPE_CQE`: an asynchronous error of a QP.
    Fw6Cqe(Cqe),
    /// `CPL_FW6_MSG` of `FW6_TYPE_OFLD_CONNECTION_WR_RPL`: the firmware's answer to an open.
    Fw6OfldConnectionWrRpl(OfldConnectionWrRpl),
}

impl Cpl {
    /// Parses the CPL at the start of `bytes`. One that is unknown or cut short gives `None`.
    ///
    /// `CPL_RX_PKT` needs its RSS header, so it is left to [`Self::parse_rx_pkt`].
    pub fn parse(chip: Chip, bytes: &[u8]) -> Option<Self> {
        Some(match *bytes.first()? {
            opcode::CPL_ACT_ESTABLISH => {
                let cpl: CplActEstablish = read(bytes)?;
                Self::ActEstablish {
                    atid: TID_TID.get(cpl.tos_atid),
                    tid: get_tid(cpl.ot),
                    establish: Establish::new(cpl.snd_isn, cpl.rcv_isn, cpl.tcp_opt),
                }
            }
            opcode::CPL_ACT_OPEN_RPL => {
                let cpl: CplActOpenRpl = read(bytes)?;
                Self::ActOpenRpl {
                    atid: TID_TID.get(AOPEN_ATID.get(cpl.atid_status)),
                    tid: get_tid(cpl.ot),
                    status: Status(AOPEN_STATUS.get8(cpl.atid_status)),
                }
            }
            opcode::CPL_PASS_OPEN_RPL => {
                let cpl: CplPassOpenRpl = read(bytes)?;
                Self::PassOpenRpl {
                    stid: get_tid(cpl.ot),
                    status: Status(cpl.status),
                }
            }
            opcode::CPL_CLOSE_LISTSRV_RPL => {
                let cpl: CplCloseListsvrRpl = read(bytes)?;
                Self::CloseListsrvRpl {
                    stid: get_tid(cpl.ot),
                    status: Status(cpl.status),
                }
            }
            opcode::CPL_PASS_ACCEPT_REQ => {
                let cpl: CplPassAcceptReq = read(bytes)?;
                Self::PassAcceptReq {
                    stid: cpl.stid(),
                    tid: get_tid(cpl.ot),
                    syn: cpl.syn(chip, after::<CplPassAcceptReq>(bytes)),
                    interface: cpl.interface(),
                }
            }
            opcode::CPL_PASS_ESTABLISH => {
                let cpl: CplPassEstablish = read(bytes)?;
                Self::PassEstablish {
                    tid: get_tid(cpl.ot),
                    establish: Establish::new(cpl.snd_isn, cpl.rcv_isn, cpl.tcp_opt),
                }
            }
            opcode::CPL_RX_DATA => {
                let cpl: CplRxData = read(bytes)?;
                Self::RxData {
                    tid: get_tid(cpl.ot),
                    len: cpl.len.get(),
                }
            }
            opcode::CPL_FW4_ACK => {
                let cpl: CplFw4Ack = read(bytes)?;
                Self::Fw4Ack {
                    tid: get_tid(cpl.ot),
                    credits: cpl.credits,
                }
            }
            opcode::CPL_RDMA_TERMINATE => {
                let cpl: CplRdmaTerminate = read(bytes)?;
                Self::RdmaTerminate {
                    tid: get_tid(cpl.ot),
                    cause: terminate_cause(after::<CplRdmaTerminate>(bytes), cpl.len.get()),
                }
            }
            opcode::CPL_PEER_CLOSE => {
                let cpl: CplPeerClose = read(bytes)?;
                Self::PeerClose {
                    tid: get_tid(cpl.ot),
                }
            }
            opcode::CPL_CLOSE_CON_RPL => {
                let cpl: CplCloseConRpl = read(bytes)?;
                Self::CloseConRpl {
                    tid: get_tid(cpl.ot),
                }
            }
            opcode::CPL_ABORT_REQ_RSS => {
                let cpl: CplAbortReqRss6 = read(bytes)?;
                Self::AbortReqRss {
                    tid: get_tid(cpl.ot),
                    status: Status(ABORT_RSS_STATUS.get8(cpl.srqidx_status)),
                    srqidx: srqidx(chip, cpl.srqidx_status),
                }
            }
            opcode::CPL_ABORT_RPL_RSS => {
                let cpl: CplAbortRplRss6 = read(bytes)?;
                Self::AbortRplRss {
                    tid: get_tid(cpl.ot),
                    srqidx: srqidx(chip, cpl.srqidx_status),
                }
            }
            opcode::CPL_ABORT_RPL => {
                let cpl: CplAbortRplRss6 = read(bytes)?;
                Self::AbortRpl {
                    tid: get_tid(cpl.ot),
                    srqidx: srqidx(chip, cpl.srqidx_status),
                }
            }
            opcode::CPL_GET_TCB_RPL => {
                let cpl: CplGetTcbRpl = read(bytes)?;
                Self::GetTcbRpl {
                    tid: get_tid(cpl.ot),
                    tcb: parse_tcb(after::<CplGetTcbRpl>(bytes))?,
                }
            }
            opcode::CPL_SET_TCB_RPL => {
                let cpl: CplSetTcbRpl = read(bytes)?;
                Self::SetTcbRpl {
                    tid: get_tid(cpl.ot),
                    status: Status(cpl.status),
                }
            }
            opcode::CPL_FW6_MSG => Self::parse_fw6_msg(bytes)?,
            _ => return None,
        })
    }

    /// The part of [`Self::parse`] for `CPL_FW6_MSG`. Any other CPL gives `None`.
    #[inline]
    pub fn parse_fw6_msg(bytes: &[u8]) -> Option<Self> {
        let cpl: CplFw6Msg = read(bytes)?;
        if cpl.opcode != opcode::CPL_FW6_MSG {
            return None;
        }
        match cpl.type_ {
            FW6_TYPE_WR_RPL => Some(Self::Fw6WrRpl {
                cookie: cpl.wr_rpl_cookie(),
                retval: cpl.wr_rpl_retval(),
            }),
            FW6_TYPE_CQE => read(cpl.data.as_bytes()).map(Self::Fw6Cqe),
            FW6_TYPE_OFLD_CONNECTION_WR_RPL => {
                let reply: CplFw6MsgOfldConnectionWrRpl = read(cpl.data.as_bytes())?;
                reply.decode().map(Self::Fw6OfldConnectionWrRpl)
            }
            _ => None,
        }
    }

    /// Parses a `CPL_RX_PKT` from its RSS header and the `rest` of its ingress queue entry. A frame
    /// that is no SYN, or that matched no filter, gives `None`.
    #[inline]
    pub fn parse_rx_pkt(rsshdr: &[u8], rest: &[u8]) -> Option<Self> {
        filtered_syn_stid(rsshdr, rest).map(|stid| Self::RxPkt { stid })
    }

    /// The atid, stid or TID by which a tracepoint shows the CPL; 0 if it names none.
    pub fn id(&self) -> u32 {
        match *self {
            Self::ActEstablish { atid, .. }
            | Self::ActOpenRpl { atid, .. }
            | Self::Fw6OfldConnectionWrRpl(OfldConnectionWrRpl::ActiveRefused { atid, .. }) => atid,
            Self::PassOpenRpl { stid, .. }
            | Self::CloseListsrvRpl { stid, .. }
            | Self::RxPkt { stid } => stid,
            Self::PassAcceptReq { tid, .. }
            | Self::PassEstablish { tid, .. }
            | Self::RxData { tid, .. }
            | Self::Fw4Ack { tid, .. }
            | Self::RdmaTerminate { tid, .. }
            | Self::PeerClose { tid }
            | Self::CloseConRpl { tid }
            | Self::AbortReqRss { tid, .. }
            | Self::AbortRplRss { tid, .. }
            | Self::AbortRpl { tid, .. }
            | Self::GetTcbRpl { tid, .. }
            | Self::SetTcbRpl { tid, .. }
            | Self::Fw6OfldConnectionWrRpl(OfldConnectionWrRpl::PassiveCreated { tid, .. }) => tid,
            Self::Fw6WrRpl { .. }
            | Self::Fw6Cqe(_)
            | Self::Fw6OfldConnectionWrRpl(OfldConnectionWrRpl::PassiveRefused { .. }) => 0,
        }
    }

    /// The CPL's status or the firmware's return value, if it has one.
    pub fn detail(&self) -> Detail {
        match *self {
            Self::ActOpenRpl { status, .. }
            | Self::PassOpenRpl { status, .. }
            | Self::CloseListsrvRpl { status, .. }
            | Self::AbortReqRss { status, .. }
            | Self::SetTcbRpl { status, .. } => Detail::Status(status),
            Self::Fw6WrRpl { retval, .. } => Detail::Retval(retval),
            Self::Fw6OfldConnectionWrRpl(reply) => Detail::Retval(match reply {
                OfldConnectionWrRpl::ActiveRefused { retval, .. }
                | OfldConnectionWrRpl::PassiveRefused { retval, .. } => retval,
                OfldConnectionWrRpl::PassiveCreated { .. } => FW_SUCCESS,
            }),
            _ => Detail::None,
        }
    }
}

/// Only T6 has SRQs. Earlier chips reserve the field, and may put anything there.
fn srqidx(chip: Chip, srqidx_status: U32) -> u32 {
    match chip {
        Chip::T4 | Chip::T5 => 0,
        Chip::T6 => ABORT_RSS_SRQIDX.get(srqidx_status),
    }
}

/// The cause at the start of a Terminate `message` of `len` bytes, unless that is too short.
fn terminate_cause(message: &[u8], len: u16) -> Terminate {
    match *message {
        [layer_etype, ecode, ..] if len >= 2 => Terminate { layer_etype, ecode },
        _ => Terminate::UNSPECIFIED,
    }
}
