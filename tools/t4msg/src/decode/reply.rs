// SPDX-License-Identifier: GPL-2.0

//! What the adapter sends: CPLs and CQEs.

use crate::{Chip, Message};

const STATUS: &str = "tid:24 srqidx:24 status:8";
const ESTABLISHED: &str = "mac_idx:16 mss_idx:4 snd_wscale:4 tstamp:1 sack:1 wscale_ok:1 _:5
    snd_isn:32 rcv_isn:32";
const ETHERTYPE_VLAN: u64 = 0x8100;
const ETHERTYPE_IPV4: u64 = 0x0800;

pub(super) fn cpl(chip: Chip, m: &mut Message<'_>) {
    m.take("cpl:8");
    let (name, layout) = match m.taken("cpl") {
        0x20 => ("CLOSE_LISTSRV_RPL", "stid:24 _:24 status:8"),
        0x22 => ("GET_TCB_RPL", "tid:24 tcb_cookie:8 status:8 length:16"),
        0x23 => ("L2T_WRITE_RPL", "tag:24 status:8"),
        0x24 => ("PASS_OPEN_RPL", "stid:24 _:24 status:8"),
        0x25 => ("ACT_OPEN_RPL", "tid:24 queue:10 atid:14 status:8"),
        0x26 => ("PEER_CLOSE", "tid:24 rcv_nxt:32"),
        0x2b => ("ABORT_REQ_RSS", STATUS),
        0x2d => ("ABORT_RPL_RSS", STATUS),
        0x32 => (
            "CLOSE_CON_RPL",
            "tid:24 _:24 status:8 snd_nxt:32 rcv_nxt:32",
        ),
        0x39 => ("RX_DATA", "tid:24 _:16 length:16 seq:32 _:24 status:8"),
        0x3a => ("SET_TCB_RPL", "tid:24 _:16 tcb_cookie:8 status:8"),
        0x3b => return packet(m.named("RX_PKT")),
        0x40 => {
            m.named("ACT_ESTABLISH");
            m.take("tid:24 _:32 tos:8 queue:10 atid:14");
            (m.name, ESTABLISHED)
        }
        0x41 => {
            m.named("PASS_ESTABLISH").take("tid:24 _:32 tos:8 stid:24");
            (m.name, ESTABLISHED)
        }
        0x44 => return accept_request(chip, m.named("PASS_ACCEPT_REQ")),
        0xa2 => ("RDMA_TERMINATE", "tid:24 _:16 length:16"),
        0xa5 => ("SGE_EGR_UPDATE", "queue:24 cidx:16 pidx:16"),
        0xc0 | 0xe0 => return firmware(m),
        0xc3 => (
            "FW4_ACK",
            "tid:24 credits:8 _:16 flags:8 snd_nxt:32 snd_una:32",
        ),
        _ => ("CPL", "id:24"),
    };
    m.named(name).take(layout);
    if matches!(name, "RX_DATA" | "RDMA_TERMINATE" | "GET_TCB_RPL") {
        m.take_bytes("data", m.taken("length"));
    }
}

fn accept_request(chip: Chip, m: &mut Message<'_>) {
    m.take("tid:24 _:16 length:16").take(match chip {
        Chip::T4 | Chip::T5 => "_:1 eth_len:5 ip_len:10 tcp_len:6 _:6 rx_chan:4",
        Chip::T6 => "eth_len:8 ip_len:10 tcp_len:6 _:4 rx_chan:4",
    });
    m.take("vlan:16 intf:4 _:2 exact:1 mac_idx:9 tos:8 stid:24 mss:16 wscale:8 tstamp:1 sack:1");
    m.take("_:6").take_rest("headers");
}

fn packet(m: &mut Message<'_>) {
    m.take("frag:1 vlan_ex:1 _:1 csum_calc:1 intf:4 csum:16 vlan:16 length:16 l2info:32");
    m.take("ip_len:10 tcp_len:6 errors:16");
    let padding = (m.rest().len() as u64).saturating_sub(m.taken("length"));
    m.take_bytes("_", padding);
    m.take("dst_mac:48 src_mac:48 ethtype:16");
    if m.taken("ethtype") == ETHERTYPE_VLAN {
        m.take("tci:16 ethtype:16");
    }
    if m.taken("ethtype") == ETHERTYPE_IPV4 {
        m.take("version:4 ihl:4 tos:8 ip_header:80 peer_ip:32 local_ip:32");
        m.take_bytes("ip_options", m.taken("ihl").saturating_sub(5) * 4);
        m.take("client_port:16 local_port:16 seq:32");
    }
    m.take_rest("data");
}

fn firmware(m: &mut Message<'_>) {
    m.take("type:8 _:48");
    match m.taken("type") {
        1 => {
            m.named("WR_RPL").take("_:48 status:8 _:8 cookie:64");
        }
        2 => cqe(m.named("ASYNC_CQE")),
        3 => {
            m.named("FW_OPEN_RPL");
            m.take("cookie:64 id:32 t_state:8 retval:8");
        }
        _ => m.named("FW_MSG").take_rest("data"),
    }
}

pub(super) fn cqe(m: &mut Message<'_>) {
    m.take("qpid:20 software:1 drain:1 status:5 send:1 opcode:4 length:32 stag:32");
    let send = m.taken("send") == 1;
    m.take(if send {
        "_:16 wrid_low:8 wrid_high:8"
    } else {
        "msn:32"
    });
    m.take_bytes("_", (m.rest().len() as u64).saturating_sub(8));
    m.take("generation:1 overflow:1 iqtype:2 timestamp:60");
}
