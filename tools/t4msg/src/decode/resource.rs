// SPDX-License-Identifier: GPL-2.0

//! Requests that make RDMA queues and tie them to a connection.

use super::header;
use crate::Message;

const EGRESS_QUEUE: &str = "_:16 eqid:32 _:64 _:5 fetchszm:1 statuspgns:1 statuspgro:1 fetchns:1
    fetchro:1 hostfcmode:2 cprio:1 onchip:1 pciechn:2";
const EGRESS_RING: &str = "dca:6 fbmin:3 fbmax:3 cidxfthresh:4 eqsize:16 ring:64";
const COMPLETION_QUEUE: &str = "_:16 cqid:32 _:64 _:16 iqandst:1 iqanus:1 iqanud:2 notify_queue:12
    droprss:1 gtsmode:1 pciech:2 dca:6 intcntthresh:2 iqo:1 iqcprio:1 iqesize:2 iqsize:16 ring:64
    iqns:1 iqro:1 _:126";

/// `FW_RI_RES_WR`.
pub(super) fn queues(m: &mut Message<'_>) {
    header(m.named("RI_RES"), "_:20");
    m.take("cookie:64");
    for _ in 0..m.taken("immdlen") {
        m.take("restype:8 reset:8");
        match m.taken("restype") {
            0 | 1 => m.take(EGRESS_QUEUE).take("cq:16").take(EGRESS_RING),
            2 => m.take(COMPLETION_QUEUE),
            3 => m.take(EGRESS_QUEUE).take("_:16").take(EGRESS_RING),
            _ => return,
        };
        match m.taken("restype") {
            0 | 1 => m.take("_:128"),
            3 => m.take("srqid:32 pdid:32 hwrqsize:32 hwrqaddr:32"),
            _ => m,
        };
    }
}

/// `FW_RI_WR`.
pub(super) fn rdma_connection(m: &mut Message<'_>) {
    header(m, "tid:20");
    m.take("cookie:64");
    m.take("type:8");
    match m.taken("type") {
        0 => init(m.named("RI_INIT")),
        1 => m.name = "RI_FINI",
        2 => {
            m.named("RI_TERMINATE");
            m.take("_:24 length:32 layer:4 etype:4 ecode:8");
        }
        _ => m.name = "RI_WR",
    }
}

fn init(m: &mut Message<'_>) {
    m.take(
        "initiator:1 _:3 p2p_type:4 _:16 _:4 ietf:1 crc:1 tx_markers:1 rx_markers:1 qp_caps:8
        nrqe:16 pdid:32 eq:32 eq:32 has_srq:1",
    );
    let shared = m.taken("has_srq") == 1;
    m.take(if shared { "srq:31" } else { "eq:31" });
    m.take("cq:32 cq:32 ord:32 ird:32 snd_seq:32 rcv_seq:32 hwrqsize:32");
    m.take(if shared { "_:32" } else { "hwrqaddr:32" });
    m.take("_:64").take_rest("rtr");
}
