// SPDX-License-Identifier: GPL-2.0

//! Requests that open, feed and close TCP connections.

use super::header;
use crate::{Chip, Message};

const OPT0: &str = "mss_idx:4 _:5 keep_alive:1 wnd_scale:4 nagle:1 tcam_bypass:1";
const OPT0_LOW: &str = "smac_sel:8 dscp:6 rcv_bufsiz:10 ulp_mode:4 non_offload:1 _:1 delack:1
    no_cong:1 tx_chan:2 _:2";
const OPT2: &str = "opt2_valid:1 sack:1 tstamps:1 wnd_scale_en:1 ecn:1 rx_channel:1 tx_queue:3
    _:4 use_iss:1 pace:2 cong_cntrl:2 _:3 rss_queue_valid:1 rss_queue:10";
const IPV4: &str = "local_ip:32 peer_ip:32";
const IPV6: &str = "local_ip:128 peer_ip:128";

const TCP_SYN_SENT: u8 = 2;
const GATHER_LIST: u8 = 0x82;

/// Option word 0 of a request that names an L2 table entry.
fn opt0(m: &mut Message<'_>) {
    m.take(OPT0).take("l2t:12").take(OPT0_LOW);
}

/// A CPL inside `FW_TP_WR`.
pub(super) fn cpl(chip: Chip, m: &mut Message<'_>) {
    header(m, "flowid:20");
    m.take("_:64 cpl:8");
    let (name, layout) = match m.taken("cpl") {
        0x01 => return listen(m.named("PASS_OPEN_REQ"), IPV4),
        0x81 => return listen(m.named("PASS_OPEN_REQ6"), IPV6),
        0x03 => return active_open(chip, m.named("ACT_OPEN_REQ"), IPV4),
        0x83 => return active_open(chip, m.named("ACT_OPEN_REQ6"), IPV6),
        0x02 => return accept(chip, m.named("PASS_ACCEPT_RPL")),
        0x05 => (
            "SET_TCB_FIELD",
            "tid:24 reply_ctrl:16 word_cookie:16 mask:64 val:64",
        ),
        0x06 => ("GET_TCB", "tid:24 reply_ctrl:16 tcb_cookie:16"),
        0x08 => ("CLOSE_CON_REQ", "tid:24"),
        0x09 => (
            "CLOSE_LISTSRV_REQ",
            "stid:24 no_reply:1 ipv6:1 reply_queue:14 unset:16",
        ),
        0x0a => ("ABORT_REQ", "tid:24 _:32 nothing_sent:8 no_rst:8"),
        0x0b => ("ABORT_RPL", "tid:24 _:40 no_rst:8"),
        0x0d => (
            "RX_DATA_ACK",
            "tid:24 dack_change:1 dack_mode:2 force_ack:1 _:2 credits:26",
        ),
        0x12 => (
            "L2T_WRITE_REQ",
            "reply_queue:10 tag:14 no_reply:1 _:3 port:4 info:8 index:16 vlan:16 dst_mac:48",
        ),
        0x1a => ("TID_RELEASE", "tid:24 unset:32"),
        _ => ("TP_WR", "id:24"),
    };
    m.named(name).take(layout);
}

fn listen(m: &mut Message<'_>, addresses: &'static str) {
    m.take("stid:24 local_port:16 peer_port:16").take(addresses);
    m.take("opt0:64 _:40 conn_policy:2 _:10 syn_rss_queue:10 _:1 syn_rss_enable:1");
}

fn active_open(chip: Chip, m: &mut Message<'_>, addresses: &'static str) {
    m.take("reply_queue:10 atid:14 client_port:16 peer_port:16");
    opt0(m.take(addresses));
    match chip {
        Chip::T4 => m.take("ntuple:32").take(OPT2),
        Chip::T5 | Chip::T6 => m.take("isn:32").take(OPT2).take("ntuple:64"),
    };
    m.take_rest("unset");
}

fn accept(chip: Chip, m: &mut Message<'_>) {
    opt0(m.take("tid:24").take(OPT2));
    if chip > Chip::T4 {
        m.take("isn:32");
    }
}

/// `FW_OFLD_CONNECTION_WR`.
pub(super) fn firmware_open(m: &mut Message<'_>) {
    const STATE_BYTE: usize = 80;
    let active = m.byte(STATE_BYTE) >> 4 == TCP_SYN_SENT;
    header(m, "_:20");
    m.take("cookie:64");
    m.take("_:128 ipv6:1 want_cpl:1 _:30 ntuple:32 _:32");
    m.take(if active {
        "client_port:16 peer_port:16"
    } else {
        "local_port:16 client_port:16"
    });
    m.take(if m.taken("ipv6") == 1 {
        "peer_ip:128 local_ip:128"
    } else {
        "peer_ip:32 local_ip:32 _:192"
    });
    m.take("t_state:4 rcv_scale:4");
    const FLAGS: &str = "rx_data_ack:1 pass_accept_rpl:1 _:14 rcv_adv:16";
    if active {
        m.named("FW_ACT_OPEN").take("atid:24").take(FLAGS);
        opt0(m.take("rcv_nxt:32 isn:32"));
    } else {
        m.named("FW_PASS_OPEN").take("stid:24").take(FLAGS);
        m.take("syn_next:32 tx_max:32").take(OPT0);
        m.take("_:12").take(OPT0_LOW);
    }
    m.take(OPT2);
}

/// `FW_FILTER_WR` and `FW_FILTER2_WR`, which serve as listeners.
pub(super) fn filter(m: &mut Message<'_>) {
    header(m.named("FILTER"), "_:20");
    m.take(
        "_:64 stid:20 ipv6:1 no_reply:1 iq:10 delete:1 _:5 report_tid:1 drop:1 steer:1 actions:23
        ethtype:16 ethtype_mask:16 vlan_flags:8 smac_sel:8 rx_chan:1 reply_queue:15 match:32
        protocol:8 protocol_mask:8 tos:8 tos_mask:8 vlans:64 local:128 local_mask:128 peer:128
        peer_mask:128 local_port:16 local_port_mask:16 peer_port:16 peer_port_mask:16",
    );
}

/// `FW_FLOWC_WR`: a list of named parameters.
pub(super) fn flow_context(m: &mut Message<'_>) {
    const PARAMETERS: [&str; 16] = [
        "pfnvfn",
        "channel",
        "port",
        "iqid",
        "snd_seq",
        "rcv_seq",
        "sndbuf",
        "mss",
        "txdataplen_max",
        "tcpstate",
        "eostate",
        "schedclass",
        "dcbprio",
        "snd_scale",
        "rcv_scale",
        "uld_mode",
    ];
    header(m.named("FLOWC"), "tid:20");
    for _ in 0..m.taken("immdlen") {
        m.take("key:8 _:24");
        let name = PARAMETERS.get(m.taken("key") as usize);
        m.take_bytes(name.unwrap_or(&"value"), 4);
    }
}

/// `ULP_TX_SC_DSGL`, up to the end of its request. After the first, the pieces come in pairs.
fn gather_list(m: &mut Message<'_>) {
    m.take("source:8 _:8 nsge:16 length:32 dma:64");
    let more = m.taken("nsge").saturating_sub(1);
    for _ in 0..more / 2 {
        m.take("length:32 length:32 dma:64 dma:64");
    }
    if more % 2 == 1 {
        m.take("length:32 _:32 dma:64");
    }
    if more / 2 % 2 == 1 {
        m.take("_:64");
    }
}

/// `FW_OFLD_TX_DATA_WR`, which carries MPA's request and reply. The data that the adapter has
/// fetched for a gather list follows the request.
pub(super) fn stream_data(m: &mut Message<'_>) {
    const MPA_HEADER: u64 = 20;
    header(m.named("TX_DATA"), "tid:20");
    m.take("plen:32 _:2 shove:1 _:11 flush:1 _:17");
    let mut length = m.taken("plen");
    if m.taken("immdlen") == 0 && m.rest().first() == Some(&GATHER_LIST) {
        gather_list(m);
    }
    if m.rest().starts_with(b"MPA ID Re") && length >= MPA_HEADER {
        m.take("mpa_key:128 markers:1 crc:1 reject:1 enhanced:1 _:4 revision:8 pd_length:16");
        length -= MPA_HEADER;
        if m.taken("enhanced") == 1 && length >= 4 {
            m.take("peer_to_peer:1 rtr_send:1 ird:14 rtr_write:1 rtr_read:1 ord:14");
            length -= 4;
        }
    }
    m.take_bytes("data", length);
}
