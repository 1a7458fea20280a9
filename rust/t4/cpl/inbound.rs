// SPDX-License-Identifier: GPL-2.0

//! What the adapter says about connections. Nothing here trusts a length that it gives.

use super::{
    assert_layout,
    open,
    TID, //
};
use crate::field::{
    byte,
    Field, //
};
use cxgb4::Chip;
use iwarp::{
    endpoint::{
        Detail,
        Tcb, //
    },
    mpa::Terminate,
    open::{
        Status,
        FW_EADDRINUSE,
        FW_ENOMEM, //
    },
    syn::Syn, //
};
use kernel::prelude::*;
use zerocopy::byteorder::big_endian::{
    U16,
    U32,
    U64, //
};

macro_rules! assert_statuses {
    ($($ours:ident = $theirs:ident,)*) => {
        $(static_assert!(Status::$ours.0 == byte(sys::$theirs));)*
    };
}

assert_statuses! {
    NONE = CPL_ERR_NONE,
    TCAM_PARITY = CPL_ERR_TCAM_PARITY,
    TCAM_MISS = CPL_ERR_TCAM_MISS,
    TCAM_FULL = CPL_ERR_TCAM_FULL,
    CONN_RESET = CPL_ERR_CONN_RESET,
    CONN_EXIST_SYNRECV = CPL_ERR_CONN_EXIST_SYNRECV,
    CONN_EXIST = CPL_ERR_CONN_EXIST,
    ARP_MISS = CPL_ERR_ARP_MISS,
    CONN_TIMEDOUT = CPL_ERR_CONN_TIMEDOUT,
    RTX_NEG_ADVICE = CPL_ERR_RTX_NEG_ADVICE,
    PERSIST_NEG_ADVICE = CPL_ERR_PERSIST_NEG_ADVICE,
    KEEPALV_NEG_ADVICE = CPL_ERR_KEEPALV_NEG_ADVICE,
}
static_assert!(FW_ENOMEM == byte(sys::FW_ENOMEM));
static_assert!(FW_EADDRINUSE == byte(sys::FW_EADDRINUSE));

/// Enough of any message to decode it: a SYN's CPL with its headers, or a control block.
pub const MAX_DECODED: usize = 256;

/// Where the bytes of a [`Report::Data`] start.
pub const DATA_OFFSET: usize = size_of::<sys::cpl_rx_data>();

/// What the adapter reports of a completed TCP handshake.
#[derive(Clone, Copy, Debug, Default)]
pub struct Handshake {
    /// The next sequence number to send.
    pub send_next: u32,
    /// The next sequence number to receive.
    pub receive_next: u32,
    /// The entry of the adapter's MTU table that both ends can take.
    pub mtu_index: u8,
    /// The peer's window scale.
    pub peer_scale: u8,
    /// Segments carry timestamps.
    pub timestamps: bool,
}

/// Where a frame has come in.
#[derive(Clone, Copy)]
pub struct Interface {
    /// The port, counted from 0.
    pub port: u8,
    /// The id in its VLAN tag.
    pub vlan: Option<u16>,
}

/// News of a connection that has a TID.
#[derive(Clone, Copy)]
pub enum Report {
    /// A passive open has completed.
    Accepted(Handshake),
    /// This many bytes, from [`DATA_OFFSET`] of the message, arrived outside RDMA mode.
    Data(u16),
    /// The firmware has returned this many transmit credits.
    Credits(u8),
    /// The peer has sent a Terminate, with this cause.
    Terminated(Terminate),
    /// The peer has sent a FIN.
    PeerClosed,
    /// The peer has acknowledged our FIN.
    CloseAcknowledged,
    /// The adapter has aborted, or gives advice; with the shared receive buffer that it held.
    Aborted(Status, u32),
    /// Our abort is complete; with the shared receive buffer that the adapter held.
    AbortAcknowledged(u32),
    /// The control block that was asked for.
    Tcb(Tcb),
}

/// A decoded message.
#[derive(Clone, Copy)]
pub enum Inbound {
    /// An active open has completed.
    Opened {
        /// The id of the open.
        atid: u32,
        /// The id of the connection.
        tid: u32,
        /// The handshake's result.
        handshake: Handshake,
    },
    /// The hardware has refused an active open, or gives advice.
    OpenFailed {
        /// The id of the open.
        atid: u32,
        /// A TID to release, if the status says that there is one.
        tid: u32,
        /// Why.
        status: Status,
    },
    /// The firmware has refused an active open.
    FirmwareRefused {
        /// The id of the open, read as big-endian.
        atid: u32,
        /// Why.
        retval: u8,
    },
    /// The firmware has answered a passive open.
    QueryAnswered {
        /// The request's cookie.
        cookie: u64,
        /// The id of the connection, or the return value of a refusal.
        tid: Result<u32, u8>,
    },
    /// The adapter has started or stopped a listener.
    ListenerAnswered {
        /// The listener.
        stid: u32,
        /// It was asked to stop.
        stopping: bool,
        /// The result.
        status: Status,
    },
    /// A SYN has reached a listener.
    Syn {
        /// The listener.
        stid: u32,
        /// The id of the connection, which must be accepted or released.
        tid: u32,
        /// The SYN, unless its headers make no sense.
        syn: Option<Syn>,
        /// Where it has come in.
        interface: Interface,
    },
    /// A write to a control block has completed.
    TcbWritten(u32, Status),
    /// News of the connection with this TID.
    Connection(u32, Report),
}

fn read<T: FromBytes>(bytes: &[u8]) -> Option<(T, &[u8])> {
    T::read_from_prefix(bytes).ok()
}

/// The most common shape: the opcode and an id, then a word that ends in a status.
#[derive(FromBytes)]
#[repr(C)]
struct Short {
    opcode_tid: U32,
    word: U32,
}
assert_layout!(cpl_act_open_rpl = Short);
assert_layout!(cpl_pass_open_rpl = Short);
assert_layout!(cpl_close_listsvr_rpl = Short);
assert_layout!(cpl_abort_req_rss6 = Short);
assert_layout!(cpl_abort_rpl_rss6 = Short);
assert_layout!(cpl_get_tcb_rpl = Short);
assert_layout!(cpl_rdma_terminate = Short);

const STATUS: Field = field!(AOPEN_STATUS);
const FAILED_ATID: Field = field!(AOPEN_ATID);
const SRQ_INDEX: Field = field!(ABORT_RSS_SRQIDX);
static_assert!(sys::ABORT_RSS_STATUS_S == sys::AOPEN_STATUS_S);

impl Inbound {
    /// The id that the message names, and its status or return value if it has one.
    pub fn subject(&self) -> (u32, Detail) {
        match *self {
            Self::Opened { atid, .. } => (atid, Detail::None),
            Self::OpenFailed { atid, status, .. } => (atid, Detail::Status(status)),
            Self::FirmwareRefused { atid, retval } => (atid, Detail::Retval(retval)),
            Self::QueryAnswered { tid, .. } => {
                (tid.unwrap_or(0), Detail::Retval(tid.err().unwrap_or(0)))
            }
            Self::ListenerAnswered { stid, status, .. } => (stid, Detail::Status(status)),
            Self::TcbWritten(tid, status) | Self::Connection(tid, Report::Aborted(status, _)) => {
                (tid, Detail::Status(status))
            }
            Self::Syn { tid, .. } | Self::Connection(tid, _) => (tid, Detail::None),
        }
    }

    /// Decodes the start of a message. One that is cut short or unknown gives `None`.
    pub fn parse(chip: Chip, bytes: &[u8]) -> Option<Self> {
        let (Short { opcode_tid, word }, rest) = read(bytes)?;
        let (opcode, tid) = (super::OPCODE.get(opcode_tid), TID.get(opcode_tid));
        let status = Status(STATUS.get8(word));
        let [credits, _, len @ ..] = word.to_bytes();
        // Earlier chips have no shared receive queues, and reserve the field.
        let srq_index = match chip {
            Chip::T6 => SRQ_INDEX.get(word),
            _ => 0,
        };

        let report = match opcode {
            sys::CPL_ACT_ESTABLISH => {
                let (atid, handshake) = established(rest)?;
                return Some(Self::Opened {
                    atid,
                    tid,
                    handshake,
                });
            }
            sys::CPL_ACT_OPEN_RPL => {
                let atid = open::ATID.get(FAILED_ATID.get(word));
                return Some(Self::OpenFailed { atid, tid, status });
            }
            sys::CPL_PASS_OPEN_RPL | sys::CPL_CLOSE_LISTSRV_RPL => {
                return Some(Self::ListenerAnswered {
                    stid: tid,
                    stopping: opcode == sys::CPL_CLOSE_LISTSRV_RPL,
                    status,
                });
            }
            sys::CPL_PASS_ACCEPT_REQ => return accept_request(chip, tid, rest),
            sys::CPL_FW6_MSG => return firmware_reply(*bytes.get(1)?, rest),
            sys::CPL_SET_TCB_RPL => return Some(Self::TcbWritten(tid, status)),

            sys::CPL_PASS_ESTABLISH => Report::Accepted(established(rest)?.1),
            sys::CPL_RX_DATA => Report::Data(u16::from_be_bytes(len)),
            sys::CPL_FW4_ACK => Report::Credits(credits),
            sys::CPL_RDMA_TERMINATE => {
                let cause = cause(rest, u16::from_be_bytes(len));
                Report::Terminated(cause.unwrap_or(Terminate::UNSPECIFIED))
            }
            sys::CPL_PEER_CLOSE => Report::PeerClosed,
            sys::CPL_CLOSE_CON_RPL => Report::CloseAcknowledged,
            sys::CPL_ABORT_REQ_RSS => Report::Aborted(status, srq_index),
            sys::CPL_ABORT_RPL_RSS | sys::CPL_ABORT_RPL => Report::AbortAcknowledged(srq_index),
            sys::CPL_GET_TCB_RPL => Report::Tcb(control_block(rest)?),
            _ => return None,
        };
        Some(Self::Connection(tid, report))
    }
}

/// Reads the start of a Terminate message of `len` bytes.
fn cause(message: &[u8], len: u16) -> Option<Terminate> {
    let &[layer_etype, ecode] = message.first_chunk().filter(|_| len >= 2)?;
    Some(Terminate { layer_etype, ecode })
}

#[derive(FromBytes)]
#[repr(C)]
struct Established {
    tos_owner: U32,
    mac_index: U16,
    options: U16,
    send_next: U32,
    receive_next: U32,
}
assert_layout!(cpl_act_establish = Short, Established);
assert_layout!(cpl_pass_establish = Short, Established);

const AGREED_MTU: Field = field!(TCPOPT_MSS);
const AGREED_SCALE: Field = field!(TCPOPT_SND_WSCALE);
const AGREED_TIMESTAMPS: Field = Field::flag(sys::TCPOPT_TSTAMP_S);

/// The atid, if the open was active, and the handshake.
fn established(bytes: &[u8]) -> Option<(u32, Handshake)> {
    let (body, _) = read::<Established>(bytes)?;
    let options = body.options.get();
    let handshake = Handshake {
        send_next: body.send_next.get(),
        receive_next: body.receive_next.get(),
        mtu_index: AGREED_MTU.get8(options),
        peer_scale: AGREED_SCALE.get8(options),
        timestamps: AGREED_TIMESTAMPS.get(options) != 0,
    };
    Some((open::ATID.get(body.tos_owner), handshake))
}

#[derive(FromBytes)]
#[repr(C)]
struct AcceptRequest {
    header_lens: U32,
    vlan: U16,
    l2_info: U16,
    tos_stid: U32,
    mss: U16,
    window_scale: u8,
    options: u8,
}
assert_layout!(cpl_pass_accept_req = Short, AcceptRequest);

const SYN_STID: Field = field!(PASS_OPEN_TID);
const SYN_TOS: Field = field!(PASS_OPEN_TOS);
/// Its upper bits tell a port's loopback from its wire.
const SYN_PORT: Field = Field::new(sys::SYN_INTF_S, sys::NCHAN - 1);
const T6_IP_HEADER: Field = Field::new(sys::T6_IP_HDR_LEN_S, sys::IP_HDR_LEN_M);
const VLAN_ID: u16 = 0xfff;
const SYN_TIMESTAMPS: u8 = 0x80;
const SYN_SACK: u8 = 0x40;

fn accept_request(chip: Chip, tid: u32, bytes: &[u8]) -> Option<Inbound> {
    let (body, frame) = read::<AcceptRequest>(bytes)?;
    Some(Inbound::Syn {
        stid: SYN_STID.get(body.tos_stid),
        tid,
        syn: body.syn(chip, frame),
        interface: Interface {
            port: SYN_PORT.get8(body.l2_info.get()),
            vlan: Some(body.vlan.get() & VLAN_ID).filter(|id| !matches!(*id, 0 | VLAN_ID)),
        },
    })
}

impl AcceptRequest {
    fn syn(&self, chip: Chip, frame: &[u8]) -> Option<Syn> {
        let (ethernet, ip) = match chip {
            Chip::T4 | Chip::T5 => (field!(ETH_HDR_LEN), field!(IP_HDR_LEN)),
            Chip::T6 => (field!(T6_ETH_HDR_LEN), T6_IP_HEADER),
        };
        let len = |field: Field| usize::try_from(field.get(self.header_lens)).ok();
        let (ip, tcp) = frame.get(len(ethernet)?..)?.split_at_checked(len(ip)?)?;
        let options = iwarp::syn::Options {
            mss: self.mss.get(),
            window_scale: self.window_scale,
            timestamps: self.options & SYN_TIMESTAMPS != 0,
            sack: self.options & SYN_SACK != 0,
        };
        Some(Syn {
            tos: SYN_TOS.get8(self.tos_stid),
            ..Syn::from_headers(ip, tcp, options)?
        })
    }
}

#[derive(FromBytes)]
#[repr(C)]
struct FirmwareReply {
    cookie: [u8; 8],
    id: U32,
    tcp_state: u8,
    retval: u8,
    reserved1: [u8; 2],
}
assert_layout!(cpl_fw6_msg_ofld_connection_wr_rpl = FirmwareReply);

fn firmware_reply(kind: u8, bytes: &[u8]) -> Option<Inbound> {
    if u32::from(kind) != sys::FW6_TYPE_OFLD_CONNECTION_WR_RPL {
        return None;
    }
    let (reply, _) = read::<FirmwareReply>(bytes)?;
    match reply.tcp_state {
        open::TCP_SYN_SENT => Some(Inbound::FirmwareRefused {
            atid: reply.id.get(),
            retval: reply.retval,
        }),
        open::TCP_SYN_RECEIVED => Some(Inbound::QueryAnswered {
            cookie: u64::from_ne_bytes(reply.cookie),
            tid: match reply.retval {
                0 => Ok(reply.id.get()),
                retval => Err(retval),
            },
        }),
        _ => None,
    }
}

static_assert!(sys::TCB_T_FLAGS_W == 1 && sys::TCB_RQ_START_W == 30);
const SRQ_START: Field = field!(TCB_RQ_START);

/// The block arrives highest word first: the flags are words 2 and 1.
#[derive(FromBytes)]
#[repr(C)]
struct ControlBlock {
    word31: U32,
    receive_queue_start: U32,
    words29_to_3: [U32; 27],
    flags: U64,
    word0: U32,
}
static_assert!(size_of::<ControlBlock>() == size_of::<[U32; 32]>());

fn control_block(bytes: &[u8]) -> Option<Tcb> {
    let (block, _) = read::<ControlBlock>(bytes)?;
    Some(Tcb {
        receiving: block.flags.get() & (1 << sys::TF_RX_PDU_OUT_S) != 0,
        srq_index: SRQ_START.get(block.receive_queue_start),
    })
}

#[derive(FromBytes)]
#[repr(C)]
struct RssHeader {
    opcode: u8,
    flags: u8,
    queue: U16,
    hash: U32,
}

#[derive(FromBytes)]
#[repr(C)]
struct Packet {
    opcode: u8,
    flags: u8,
    checksum: U16,
    vlan: U16,
    len: U16,
    l2_info: U32,
    header_lens: U16,
    errors: U16,
}
assert_layout!(cpl_rx_pkt = RssHeader, Packet);

/// A filter matched, and the hash field holds its id instead.
const FILTER_HIT_WITH_ID: u8 = 0x0c;
const IS_SYN: Field = Field::flag(sys::RXF_SYN_S);

/// The CPL of a frame that a listener's filter caught.
///
/// The frame is as long as its buffer. No other driver reads the CPL's own length for such a frame,
/// so nothing shows what an adapter puts there.
#[derive(Clone, Copy)]
pub struct FilteredFrame {
    /// The listener.
    pub stid: u32,
}

impl FilteredFrame {
    /// The opcode of such a message, whose buffer holds only the frame.
    pub const OPCODE: u8 = byte(sys::CPL_RX_PKT);

    /// Decodes the message, unless it is no SYN or matched no filter.
    pub fn parse(rss: &[u8], cpl: &[u8]) -> Option<Self> {
        let ((rss, _), (packet, _)) = (read::<RssHeader>(rss)?, read::<Packet>(cpl)?);
        let hit = rss.flags & FILTER_HIT_WITH_ID == FILTER_HIT_WITH_ID;
        (hit && IS_SYN.get(packet.l2_info) != 0).then(|| Self {
            stid: rss.hash.get(),
        })
    }
}
