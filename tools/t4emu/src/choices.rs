// SPDX-License-Identifier: GPL-2.0

//! Behaviour that no source settles. A driver must work with every choice.

/// The choices, each of which `t4ctl set` changes.
#[derive(Clone, Copy, Default)]
pub struct Choices {
    /// A send or a write completes when TCP's acknowledgement comes, and not when TCP takes it.
    pub completes_on_ack: bool,
    /// A read's sink is checked only when the response arrives.
    pub checks_sink_late: bool,
    /// A response to a read that cannot be placed gives a CQE with the error.
    pub completes_bad_response: bool,
    /// The CQE of a solicited send's receive has the opcode `SEND_WITH_SE`, and not `SEND`.
    pub shows_solicited: bool,
    /// Arming a CQ asks for a notification only of CQEs that are written afterwards.
    pub arms_for_new_only: bool,
    /// CQEs wait for room in a full CQ, and do not overwrite it.
    pub waits_for_cq_room: bool,
    /// The return value for an RDMA init or fini that an abort has overtaken, if it gets a reply.
    pub overtaken_retval: Option<u8>,
    /// A fini leaves a cached SRQ buffer with the connection, for an abort to name.
    pub fini_keeps_buffer: bool,
    /// A SYN that finds no free TID is answered with a reset, and not dropped.
    pub resets_without_tid: bool,
    /// An IPv6 connection takes an even TID and the one after it.
    pub ipv6_takes_two_tids: bool,
    /// What the counters of retransmitted segments show, for IPv4 and for IPv6.
    pub retransmissions: [u64; 2],
}
