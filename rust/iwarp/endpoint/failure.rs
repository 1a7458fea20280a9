// SPDX-License-Identifier: GPL-2.0

//! Why a connection failed, in an administrator's terms.
//!
//! An errno says too little: `ECONNRESET` can be a closed port, a reset or a Terminate. The event
//! that brought the first error, and the state that it met, say the rest.

use super::{
    event::Event,
    host::Resources,
    phase::Phase,
    state::Awaited, //
};
use crate::{
    mpa::{
        Malformed,
        Terminate, //
    },
    status::{
        Status,
        FW_EADDRINUSE,
        FW_ENOMEM, //
    },
    Error,
    Pool, //
};
use core::ffi::CStr;

/// The kinds of failure. Their order is that of their counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The lookup engine had no room, and the firmware could not step in.
    TcamFull,
    /// An open was refused again after its last retry.
    RetriesSpent,
    /// The peer answered the SYN with a reset.
    Refused,
    /// The next hop did not resolve.
    ArpMiss,
    /// The peer never answered, or stopped answering, at the level of TCP.
    TcpTimeout,
    /// The peer's MPA frame did not come in time.
    MpaTimeout,
    /// The peer's MPA frame was malformed, or came out of turn.
    MpaInvalid,
    /// The peer's MPA terms could not be met.
    MpaTerms,
    /// A consumer rejected the connection.
    Rejected,
    /// The peer reset the connection, or closed it before it was up.
    Reset,
    /// A Terminate message was sent or received.
    Terminated,
    /// Our consumer gave the connection up, or never decided on it.
    Aborted,
    /// The adapter or its firmware refused a request for another reason.
    AdapterError,
    /// The adapter or its firmware did not answer in time.
    NoAnswer,
    /// The host ran out of memory, or of neighbour entries.
    HostError,
    /// The adapter, the driver or the VLAN went away.
    Removed,
    /// The listener was at its limit, and this was its oldest connection without an MPA request.
    Displaced,
    /// No route to the peer leaves by a port of the adapter.
    NoRoute,
    /// One of the adapter's pools is used up.
    NoRoom,
    /// Our consumer accepted with more than is allowed, or with a QP that cannot be connected.
    BadRequest,
    /// The connection ended while its port had no link. Only the driver can tell that.
    LinkDown,
}

impl Cause {
    /// The name of each cause, and that of its counter.
    pub const NAMES: [(&'static CStr, &'static CStr); 21] = [
        (c"tcam_full", c"failTcamFull"),
        (c"retries_spent", c"failRetriesSpent"),
        (c"refused", c"failRefused"),
        (c"arp_miss", c"failArpMiss"),
        (c"tcp_timeout", c"failTcpTimeout"),
        (c"mpa_timeout", c"failMpaTimeout"),
        (c"mpa_invalid", c"failMpaInvalid"),
        (c"mpa_terms", c"failMpaTerms"),
        (c"rejected", c"failRejected"),
        (c"reset", c"failReset"),
        (c"terminated", c"failTerminated"),
        (c"aborted", c"failAborted"),
        (c"adapter_error", c"failAdapterError"),
        (c"no_answer", c"failNoAnswer"),
        (c"host_error", c"failHostError"),
        (c"removed", c"failRemoved"),
        (c"displaced", c"failDisplaced"),
        (c"no_route", c"failNoRoute"),
        (c"no_room", c"failNoRoom"),
        (c"bad_request", c"failBadRequest"),
        (c"link_down", c"failLinkDown"),
    ];

    /// The cause as one word.
    pub fn name(self) -> &'static CStr {
        Self::NAMES.get(self as usize).map_or(c"", |names| names.0)
    }
}

/// Who ended a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Party {
    /// The hardware.
    Adapter,
    /// The adapter's firmware.
    Firmware,
    /// The other end.
    Peer,
    /// The application or kernel module that owns our end.
    Consumer,
    /// The driver, on a deadline, a fault of the peer's or a lack of something.
    Driver,
}

impl Party {
    /// The party as one word.
    pub fn name(self) -> &'static CStr {
        match self {
            Self::Adapter => c"adapter",
            Self::Firmware => c"firmware",
            Self::Peer => c"peer",
            Self::Consumer => c"consumer",
            Self::Driver => c"driver",
        }
    }
}

/// What an event says beyond its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Nothing.
    None,
    /// The adapter's status.
    Status(Status),
    /// The firmware's return value.
    Retval(u8),
    /// What was wrong with the peer's frame.
    Malformed(Malformed),
    /// The pool that had no room.
    Pool(Pool),
    /// The Terminate that we sent.
    Sent(Terminate),
    /// The Terminate that the peer sent.
    Received(Terminate),
}

/// The first thing that went wrong with a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The state in which it happened.
    pub stage: Phase,
    /// Its kind.
    pub cause: Cause,
    /// Who ended the connection.
    pub by: Party,
    /// The particulars.
    pub detail: Detail,
}

/// What an event says about the cause of an error. It is worked out before the transition, which
/// takes the event apart.
#[derive(Clone, Copy)]
pub(super) enum Trigger {
    Known(Cause, Party, Detail),
    /// The error tells more than the event does.
    Other,
}

/// Explains the status of a `CPL_ACT_OPEN_RPL`.
fn of_act_open_rpl(status: Status) -> Trigger {
    let (cause, by) = match status {
        Status::CONN_EXIST => (Cause::RetriesSpent, Party::Adapter),
        Status::CONN_RESET => (Cause::Refused, Party::Peer),
        _ => return of_status(status),
    };
    Trigger::Known(cause, by, Detail::Status(status))
}

/// Explains the status of any CPL.
fn of_status(status: Status) -> Trigger {
    let (cause, by) = match status {
        Status::TCAM_FULL => (Cause::TcamFull, Party::Adapter),
        Status::CONN_RESET => (Cause::Reset, Party::Peer),
        Status::ARP_MISS => (Cause::ArpMiss, Party::Adapter),
        _ if status.is_timeout() => (Cause::TcpTimeout, Party::Adapter),
        _ => (Cause::AdapterError, Party::Adapter),
    };
    Trigger::Known(cause, by, Detail::Status(status))
}

impl Trigger {
    pub(super) fn of<R: Resources>(event: &Event<'_, R>, awaited: Option<Awaited>) -> Self {
        let plain = |cause, by| Self::Known(cause, by, Detail::None);
        let firmware = |cause, retval| Self::Known(cause, Party::Firmware, Detail::Retval(retval));
        match *event {
            Event::ActOpenRpl { status, .. } => of_act_open_rpl(status),
            Event::AbortReqRss { status, .. } => of_status(status),
            Event::Fw6ActiveOfldConnRpl {
                retval: retval @ (FW_ENOMEM | FW_EADDRINUSE),
            } => firmware(Cause::RetriesSpent, retval),
            Event::RiInitRpl { retval: 0 } | Event::RiFiniRpl { retval: 0 } => Self::Other,
            Event::Fw6ActiveOfldConnRpl { retval }
            | Event::Fw6PassiveOfldConnRpl(Err(retval))
            | Event::RiInitRpl { retval }
            | Event::RiFiniRpl { retval } => firmware(Cause::AdapterError, retval),
            Event::PeerClose => plain(Cause::Reset, Party::Peer),
            Event::ArpFailure => plain(Cause::ArpMiss, Party::Driver),
            Event::Reject(_) => plain(Cause::Rejected, Party::Consumer),
            Event::Displaced => plain(Cause::Displaced, Party::Driver),
            Event::Evicted | Event::Removed => plain(Cause::Removed, Party::Driver),
            Event::Deadline => match awaited {
                Some(Awaited::Adapter) | None => plain(Cause::NoAnswer, Party::Driver),
                Some(Awaited::PeerMpa) => plain(Cause::MpaTimeout, Party::Driver),
                Some(Awaited::Consumer) => plain(Cause::Aborted, Party::Driver),
                Some(Awaited::PeerTcp) => plain(Cause::TcpTimeout, Party::Driver),
            },
            _ => Self::Other,
        }
    }

    /// Turns a timeout into an ARP miss, for a request that never left the host.
    pub(super) fn blame_next_hop(&mut self) {
        if let Self::Known(cause @ Cause::TcpTimeout, ..) = self {
            *cause = Cause::ArpMiss;
        }
    }

    /// Explains `error`. `found` is what the transition itself has come across.
    pub(super) fn explain(self, stage: Phase, error: Error, found: Detail) -> Failure {
        let (cause, by, detail) = match (self, found, error) {
            (_, Detail::Malformed(_), _) => (Cause::MpaInvalid, Party::Driver, found),
            (_, Detail::Sent(_), Error::NoMemory) => (Cause::MpaTerms, Party::Driver, found),
            (_, Detail::Sent(_), _) => (Cause::Terminated, Party::Driver, found),
            (_, Detail::Received(_), _) => (Cause::Terminated, Party::Peer, found),
            // These also end a retry, for which the event has only been the occasion.
            (.., Error::NoRoute) => (Cause::NoRoute, Party::Driver, found),
            (.., Error::NoRoom(pool)) => (Cause::NoRoom, Party::Driver, Detail::Pool(pool)),
            (Self::Known(cause, by, detail), ..) => (cause, by, detail),
            (Self::Other, _, Error::Refused) => (Cause::Rejected, Party::Peer, found),
            (Self::Other, _, Error::Protocol) => (Cause::MpaInvalid, Party::Driver, found),
            (Self::Other, _, Error::Aborted) => (Cause::Aborted, Party::Consumer, found),
            (Self::Other, _, Error::Invalid) => (Cause::BadRequest, Party::Consumer, found),
            (Self::Other, ..) => (Cause::HostError, Party::Driver, found),
        };
        Failure {
            stage,
            cause,
            by,
            detail,
        }
    }
}
