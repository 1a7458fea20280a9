// SPDX-License-Identifier: GPL-2.0

//! The messages that the adapter sends to the driver.

use crate::bytes::{Builder, Fields};
use crate::chip::Traits;
use crate::net::packet::Syn;

pub const CLOSE_LISTSRV_RPL: u8 = 0x20;
pub const GET_TCB_RPL: u8 = 0x22;
pub const L2T_WRITE_RPL: u8 = 0x23;
pub const PASS_OPEN_RPL: u8 = 0x24;
pub const ACT_OPEN_RPL: u8 = 0x25;
pub const PEER_CLOSE: u8 = 0x26;
pub const ABORT_REQ_RSS: u8 = 0x2b;
pub const ABORT_RPL_RSS: u8 = 0x2d;
pub const CLOSE_CON_RPL: u8 = 0x32;
pub const RX_DATA: u8 = 0x39;
pub const SET_TCB_RPL: u8 = 0x3a;
pub const RX_PKT: u8 = 0x3b;
pub const ACT_ESTABLISH: u8 = 0x40;
pub const PASS_ESTABLISH: u8 = 0x41;
pub const PASS_ACCEPT_REQ: u8 = 0x44;
pub const RDMA_TERMINATE: u8 = 0xa2;
pub const SGE_EGR_UPDATE: u8 = 0xa5;
pub const FW4_MSG: u8 = 0xc0;
pub const FW4_ACK: u8 = 0xc3;
pub const FW6_MSG: u8 = 0xe0;

// The TCP states that a firmware open can ask for.
pub const SYN_SENT: u8 = 2;
pub const SYN_RECEIVED: u8 = 3;

/// The statuses of CPLs.
pub mod status {
    crate::bytes::named! { NAMES:
        NONE = 0,
        TCAM_PARITY = 1,
        TCAM_MISS = 2,
        TCAM_FULL = 3,
        BAD_LENGTH = 15,
        BAD_ROUTE = 18,
        CONN_RESET = 20,
        CONN_EXIST_SYNRECV = 21,
        CONN_EXIST = 22,
        ARP_MISS = 23,
        BAD_SYN = 24,
        CONN_TIMEDOUT = 30,
        XMIT_TIMEDOUT = 31,
        PERSIST_TIMEDOUT = 32,
        FINWAIT2_TIMEDOUT = 33,
        KEEPALIVE_TIMEDOUT = 34,
        RTX_NEG_ADVICE = 35,
        PERSIST_NEG_ADVICE = 36,
        KEEPALV_NEG_ADVICE = 37,
        ABORT_FAILED = 42,
        IWARP_FLM = 50,
    }

    /// Negative advice warns that the peer is slow to answer. The connection goes on.
    pub fn is_advice(status: u8) -> bool {
        (RTX_NEG_ADVICE..=KEEPALV_NEG_ADVICE).contains(&status)
    }

    /// Whether CPL_ACT_OPEN_RPL with this status carries a TID that the driver must release.
    pub fn holds_tid(status: u8) -> bool {
        !matches!(
            status,
            NONE | TCAM_PARITY | TCAM_MISS | TCAM_FULL | CONN_EXIST_SYNRECV | CONN_EXIST
        )
    }
}

/// The firmware's return values.
pub mod retval {
    crate::bytes::named! { NAMES:
        SUCCESS = 0,
        EPERM = 1,
        ENOENT = 2,
        EIO = 5,
        ENOEXEC = 8,
        EAGAIN = 11,
        ENOMEM = 12,
        EFAULT = 14,
        EBUSY = 16,
        EEXIST = 17,
        ENODEV = 19,
        EINVAL = 22,
        ENOSPC = 28,
        ENOSYS = 38,
        ENODATA = 61,
        EPROTO = 71,
        EADDRINUSE = 98,
        EADDRNOTAVAIL = 99,
        ENETDOWN = 100,
        ENETUNREACH = 101,
        ENOBUFS = 105,
        ETIMEDOUT = 110,
        EINPROGRESS = 115,
        SCSI_ABORT_REQUESTED = 128,
        SCSI_ABORT_TIMEDOUT = 129,
        SCSI_ABORTED = 130,
        SCSI_CLOSE_REQUESTED = 131,
        ERR_LINK_DOWN = 132,
        RDEV_NOT_READY = 133,
        ERR_RDEV_LOST = 134,
        ERR_RDEV_LOGO = 135,
        FCOE_NO_XCHG = 136,
        SCSI_RSP_ERR = 137,
        ERR_RDEV_IMPL_LOGO = 138,
        SCSI_UNDER_FLOW_ERR = 139,
        SCSI_OVER_FLOW_ERR = 140,
        SCSI_DDP_ERR = 141,
        SCSI_TASK_ERR = 142,
    }
}

fn head(opcode: u8, id: u32) -> Builder {
    Builder::new().be32((u32::from(opcode) << 24) | id & 0xff_ffff)
}

/// A CPL whose second word is a 24-bit number and a status.
fn with_status(opcode: u8, id: u32, number: u32, status: u8) -> Vec<u8> {
    head(opcode, id)
        .be32((number << 8) | u32::from(status))
        .finish()
}

pub fn pass_open_rpl(stid: u32, status: u8) -> Vec<u8> {
    with_status(PASS_OPEN_RPL, stid, 0, status)
}

pub fn close_listsrv_rpl(stid: u32, status: u8) -> Vec<u8> {
    with_status(CLOSE_LISTSRV_RPL, stid, 0, status)
}

/// `cookie` has the atid in its low 14 bits, and above them the request's ingress queue.
pub fn act_open_rpl(tid: u32, cookie: u32, status: u8) -> Vec<u8> {
    with_status(ACT_OPEN_RPL, tid, cookie, status)
}

pub fn abort_req(tid: u32, cached_buffer: u32, status: u8) -> Vec<u8> {
    with_status(ABORT_REQ_RSS, tid, cached_buffer, status)
}

pub fn abort_rpl(tid: u32, cached_buffer: u32) -> Vec<u8> {
    with_status(ABORT_RPL_RSS, tid, cached_buffer, status::NONE)
}

pub fn l2t_write_rpl(cookie: u32) -> Vec<u8> {
    with_status(L2T_WRITE_RPL, cookie, 0, status::NONE)
}

pub fn filter_rpl(ftid: u32, result: u8) -> Vec<u8> {
    head(SET_TCB_RPL, ftid)
        .be16(0)
        .byte(result << 5)
        .pad_to(16)
        .finish()
}

/// CPL_ACT_ESTABLISH or CPL_PASS_ESTABLISH. `id` is the atid or stid, with the TOS in its top byte.
pub fn establish(
    opcode: u8,
    tid: u32,
    id: u32,
    options: u16,
    snd_nxt: u32,
    rcv_nxt: u32,
) -> Vec<u8> {
    head(opcode, tid)
        .be32(0)
        .be32(id)
        .be16(0)
        .be16(options)
        .be32(snd_nxt)
        .be32(rcv_nxt)
        .finish()
}

pub fn peer_close(tid: u32, rcv_nxt: u32) -> Vec<u8> {
    head(PEER_CLOSE, tid).be32(rcv_nxt).finish()
}

pub fn close_con_rpl(tid: u32, snd_nxt: u32, rcv_nxt: u32) -> Vec<u8> {
    head(CLOSE_CON_RPL, tid)
        .be32(0)
        .be32(snd_nxt)
        .be32(rcv_nxt)
        .finish()
}

pub fn rx_data(tid: u32, sequence: u32, data: &[u8]) -> Vec<u8> {
    let header = head(RX_DATA, tid)
        .be16(0)
        .be16(data.len() as u16)
        .be32(sequence)
        .be32(0);
    header.bytes(data).finish()
}

pub fn fw4_ack(tid: u32, credits: u8, snd_nxt: u32) -> Vec<u8> {
    const SEQUENCE_VALID: u8 = 1;
    let header = head(FW4_ACK, tid).bytes(&[credits, 0, 0, SEQUENCE_VALID]);
    header.be32(snd_nxt).be32(snd_nxt).be64(0).finish()
}

pub fn rdma_terminate(tid: u32, message: &[u8]) -> Vec<u8> {
    head(RDMA_TERMINATE, tid)
        .be16(0)
        .be16(message.len() as u16)
        .bytes(message)
        .finish()
}

/// The TCB is sent last word first. Only word 30, the cached SRQ buffer's index, is filled in.
pub fn get_tcb_rpl(tid: u32, cookie: u8, cached_buffer: u32) -> Vec<u8> {
    const TCB_LEN: usize = 128;
    let header = head(GET_TCB_RPL, tid)
        .byte(cookie)
        .byte(status::NONE)
        .be16(TCB_LEN as u16);
    header
        .be32(0)
        .be32(cached_buffer)
        .pad_to(8 + TCB_LEN)
        .finish()
}

pub fn egress_update(queue: u32, cidx: u32, pidx: u32) -> Vec<u8> {
    head(SGE_EGR_UPDATE, queue)
        .be16(cidx as u16)
        .be16(pidx as u16)
        .finish()
}

fn header_lengths(syn: &Syn) -> [u32; 3] {
    let network = syn.headers.network;
    let transport = syn.headers.transport;
    [network, transport - network, syn.end - transport].map(|len| len as u32)
}

pub fn pass_accept_req(chip: &Traits, tid: u32, stid: u32, port: u8, syn: &Syn) -> Vec<u8> {
    const EXACT_MATCH: u16 = 1 << 9;
    let lengths = header_lengths(syn)
        .into_iter()
        .zip(chip.header_length_shifts);
    let lengths = lengths.fold(port.into(), |word: u32, (len, shift)| word | (len << shift));
    let flags = (u8::from(syn.timestamps) << 7) | (u8::from(syn.sack) << 6);

    let header = head(PASS_ACCEPT_REQ, tid)
        .be16(0)
        .be16(syn.end as u16)
        .be32(lengths);
    let header = header
        .be16(syn.headers.vlan.unwrap_or(0))
        .be16((u16::from(port) << 12) | EXACT_MATCH);
    let header = header.be32((u32::from(syn.headers.tos) << 24) | stid);
    let header = header
        .be16(syn.mss)
        .byte(syn.scale.unwrap_or(0))
        .byte(flags);
    header.bytes(&syn.frame[..syn.end]).finish()
}

/// A frame whose checksums have not been looked at, and whose VLAN tag is still in place.
pub fn rx_pkt(port: u8, len: usize) -> Vec<u8> {
    let header = Builder::new()
        .byte(RX_PKT)
        .byte(port)
        .be32(0)
        .be16(len as u16);
    header.be32(u32::from(port) << 28).be32(0).finish()
}

/// An IPv4 SYN that has hit a filter.
pub fn rx_syn(port: u8, syn: &Syn) -> Vec<u8> {
    const IP_TCP_SYN: u32 = (1 << 24) | (1 << 23) | (1 << 21);
    let [ethernet, ip, tcp] = header_lengths(syn);
    let header = Builder::new().byte(RX_PKT).byte(port).be16(0);
    let header = header
        .be16(syn.headers.vlan.unwrap_or(0))
        .be16(syn.frame.len() as u16);
    let header = header.be32((u32::from(port) << 28) | IP_TCP_SYN | ethernet);
    header.be16(((ip << 6) | tcp) as u16).be16(0).finish()
}

/// `cpl` inside a firmware message, with an RSS header of its own.
pub fn wrapped(cpl: &[u8]) -> Vec<u8> {
    const RSS_AND_CPL: u8 = 4;
    let header = Builder::new().byte(FW4_MSG).byte(RSS_AND_CPL).pad_to(8);
    header.byte(cpl.byte(0)).pad_to(16).bytes(cpl).finish()
}

fn fw6(kind: u8, data: &[u8]) -> Vec<u8> {
    Builder::new()
        .byte(FW6_MSG)
        .byte(kind)
        .pad_to(8)
        .bytes(data)
        .pad_to(40)
        .finish()
}

/// FW6_TYPE_CMD_RPL: an unsolicited event, such as a link change, laid out as a mailbox reply.
pub fn command_event(reply: &[u8]) -> Vec<u8> {
    fw6(0, reply)
}

pub fn request_reply(cookie: u64, retval: u8) -> Vec<u8> {
    fw6(
        1,
        &Builder::new()
            .be64(u64::from(retval) << 8)
            .be64(cookie)
            .finish(),
    )
}

pub fn async_error(cqe: &[u8]) -> Vec<u8> {
    fw6(2, cqe)
}

/// `id` is the atid of an active open, or the new TID of a passive one.
pub fn firmware_open_reply(cookie: u64, id: u32, tcp_state: u8, retval: u8) -> Vec<u8> {
    fw6(
        3,
        &Builder::new()
            .be64(cookie)
            .be32(id)
            .byte(tcp_state)
            .byte(retval)
            .finish(),
    )
}
