// SPDX-License-Identifier: GPL-2.0

//! What the numbers and words of the files stand for.

use serde::{Serialize, Serializer};
use std::borrow::Cow;

/// The files in an adapter's debugfs directory.
pub const FILES: [&str; 8] = [
    "status", "eps", "failures", "stats", "health", "qps", "stags", "wr_log",
];

/// In the order of `stats`.
pub const POOLS: [&str; 7] = [
    "PDID", "QID", "SRQS", "TPTMEM", "PBLMEM", "RQTMEM", "OCQPMEM",
];

/// The pools that only `hw_counters` has.
pub const MORE_POOLS: [&str; 7] = ["IRD", "ATID", "TID", "STID", "SFTID", "CLIP", "L2T"];

/// The other rows of `stats` and `health` that have one figure.
#[rustfmt::skip]
pub const COUNTERS: [&str; 9] = [
    "DB_FULL", "DB_EMPTY", "DB_DROP", "TCAM_FULL", "ACT_OFLD_CONN_FAILS", "PAS_OFLD_CONN_FAILS",
    "NEG_ADV_RCVD", "STRAY", "UNANSWERED",
];

/// The figures that fall as well as rise.
pub const LEVELS: [&str; 3] = ["AVAILABLE_IRD", "QUARANTINED", "UNSTOPPED"];

/// Each figure of health, and what it counts.
#[rustfmt::skip]
pub const HEALTH: [(&str, &str); 5] = [
    ("FAULTS", "connections that failed, other than by an application's choice"),
    ("STRAY", "messages from the adapter that the driver dropped"),
    ("UNANSWERED", "requests that the adapter did not answer in time"),
    ("QUARANTINED", "objects that the adapter has not let go of yet"),
    ("UNSTOPPED", "QPs that cannot be flushed, as the adapter has not confirmed their stop"),
];

/// Endpoint states, by number.
pub const STATES: [&str; 12] = [
    "IDLE",
    "LISTEN",
    "CONNECTING",
    "MPA_REQ_WAIT",
    "MPA_REQ_SENT",
    "MPA_REQ_RCVD",
    "MPA_REP_SENT",
    "FPDU_MODE",
    "ABORTING",
    "CLOSING",
    "MORIBUND",
    "DEAD",
];

pub const FLAGS: &[(u32, &str)] = &[
    (0, "PEER_ABORT_IN_PROGRESS"),
    (1, "ABORT_REQ_IN_PROGRESS"),
    (2, "RELEASE_RESOURCES"),
    (3, "CLOSE_SENT"),
    (4, "TIMEOUT"),
    (5, "QP_REFERENCED"),
    (7, "STOP_MPA_TIMER"),
];

pub const HISTORY: &[(u32, &str)] = &[
    (0, "ACT_OPEN_REQ"),
    (1, "ACT_OFLD_CONN"),
    (2, "ACT_OPEN_RPL"),
    (3, "ACT_ESTAB"),
    (4, "PASS_ACCEPT_REQ"),
    (5, "PASS_ESTAB"),
    (6, "ABORT_UPCALL"),
    (7, "ESTAB_UPCALL"),
    (8, "CLOSE_UPCALL"),
    (9, "ULP_ACCEPT"),
    (10, "ULP_REJECT"),
    (11, "TIMEDOUT"),
    (12, "PEER_ABORT"),
    (13, "PEER_CLOSE"),
    (14, "CONNREQ_UPCALL"),
    (15, "ABORT_CONN"),
    (16, "DISCONN_UPCALL"),
    (17, "EP_DISC_CLOSE"),
    (18, "EP_DISC_ABORT"),
    (19, "CONN_RPL_UPCALL"),
    (20, "ACT_RETRY_NOMEM"),
    (21, "ACT_RETRY_INUSE"),
    (22, "CLOSE_CON_RPL"),
    (24, "EP_DISC_FAIL"),
    (25, "QP_REFED"),
    (26, "QP_DEREFED"),
    (27, "CM_ID_REFED"),
    (28, "CM_ID_DEREFED"),
];

/// Each cause of failure, and what it means.
#[rustfmt::skip]
pub const CAUSES: [(&str, &str); 22] = [
    ("tcam_full", "the adapter's TCAM was full, and the firmware could not step in"),
    ("retries_spent", "the open was still refused after its last retry"),
    ("refused", "the peer refused the TCP connection; is anything listening on that port?"),
    ("arp_miss", "the next hop did not answer ARP or neighbour discovery"),
    ("tcp_timeout", "the peer did not answer at the level of TCP"),
    ("mpa_timeout", "TCP connected, but the peer's MPA frame did not come in time"),
    ("mpa_invalid", "the peer did not send valid MPA; does it speak iWARP on that port?"),
    ("mpa_terms", "the two ends could not agree on read depths or the first message"),
    ("rejected", "the listening application rejected the connection"),
    ("reset", "the peer reset the connection, or closed it before it was up"),
    ("terminated", "an RDMA error ended the connection with a Terminate message"),
    ("aborted", "our application gave the connection up, or never decided on it"),
    ("adapter_error", "the adapter or its firmware refused a request"),
    ("no_answer", "the adapter or its firmware did not answer in time"),
    ("host_error", "this host ran out of memory, or of neighbour entries"),
    ("removed", "the adapter, the driver or the VLAN went away"),
    ("displaced", "the peer had sent no MPA request, and its full listener made room for another"),
    ("backlog_full", "the listener had too many connections waiting; raise its backlog"),
    ("no_route", "no route to the peer leaves by a port of this adapter; see 'ip route get'"),
    ("no_room", "the adapter's pool that the status names was used up; see 'c4iwstat stats'"),
    ("bad_request", "our application accepted with too much, or with a QP that has been connected"),
    ("link_down", "the connection ended while its port had no link; check the cable and the switch"),
];

/// A state that is newer than this program keeps its number.
pub fn state(number: usize) -> String {
    let name = STATES.get(number);
    name.map_or_else(|| format!("STATE_{number}"), ToString::to_string)
}

/// A set of bits, and the table that names them.
#[derive(Clone, Copy)]
pub struct Bits(pub u64, pub &'static [(u32, &'static str)]);

impl Bits {
    /// Lowest first.
    pub fn names(self) -> impl Iterator<Item = Cow<'static, str>> {
        let Self(value, table) = self;
        let name = move |bit| match table.iter().find(|(known, _)| *known == bit) {
            Some((_, name)) => Cow::from(*name),
            None => format!("BIT_{bit}").into(),
        };
        let used = 0..u64::BITS - value.leading_zeros();
        used.filter(move |bit| (value >> bit) & 1 != 0).map(name)
    }
}

impl Serialize for Bits {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.names())
    }
}

pub fn explanation(cause: &str) -> Option<&'static str> {
    let known = CAUSES.iter().find(|(name, _)| *name == cause);
    known.map(|(_, explanation)| *explanation)
}

/// The name of an errno that the driver or the firmware can give.
pub fn errno(number: i32) -> Option<&'static str> {
    macro_rules! among {
        ($($name:ident)*) => {
            match number {
                $(libc::$name => Some(stringify!($name)),)*
                _ => None,
            }
        };
    }
    among! {
        EADDRINUSE EADDRNOTAVAIL EAGAIN EBUSY ECONNABORTED ECONNREFUSED ECONNRESET EEXIST EFAULT
        EHOSTUNREACH EINPROGRESS EINVAL EIO ENETDOWN ENETUNREACH ENOBUFS ENODATA ENODEV ENOENT
        ENOEXEC ENOMEM ENOSPC ENOSYS EPERM EPROTO ETIMEDOUT
    }
}
