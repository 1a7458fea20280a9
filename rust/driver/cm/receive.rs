// SPDX-License-Identifier: GPL-2.0

//! Takes each CPL about a connection to its endpoint or server, in cxgb4's softirq.
//!
//! [`dispatch`] has an arm for each CPL, and finds the endpoint. What the CPL then means is decided
//! by the [`Event`] of the same name in [`iwarp::endpoint`]. The handlers are not inlined, so that
//! a message takes only its own handler's share of the stack.

mod active_open;
mod passive_open;

use super::{
    endpoint::{
        Endpoint,
        KernelResources, //
    },
    server::{
        Server,
        ServerRequest, //
    },
    Cm, //
};
use crate::hw::cookie::{
    Cookie,
    CookieKind, //
};
use cxgb4::trace;
use iwarp::{
    endpoint::{
        Detail,
        Event,
        Outcome, //
    },
    mpa::Terminate,
    status::Status, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use t4::{
    cpl::{
        self,
        Cpl,
        OfldConnectionWrRpl, //
    },
    names, //
};

/// How much of a message is looked at. One byte more than an MPA frame shows that it is too long.
const HEAD: usize = cpl::RX_DATA_OFFSET + iwarp::mpa::MAX_FRAME + 1;
static_assert!(HEAD >= cpl::MAX_PARSED);

/// Why a message was not delivered.
enum Undelivered {
    /// It is unknown or cut short, or what it names has gone or does not expect it.
    Stray,
    /// There is no memory for the TID that it brings.
    NoMemory,
}

type Delivery = Result<(), Undelivered>;

/// Handles `message`. After `ENOMEM` it is as if it had not come, and cxgb4 presents it again.
#[inline(never)]
pub(crate) fn receive(cm: &Arc<Cm>, message: &cxgb4::Message<'_>) -> Result {
    let opcode = message.opcode();
    let delivery = match &message.buffer {
        _ if opcode == cpl::opcode::CPL_RX_PKT => passive_open::rx_pkt(cm, message),
        None => handle(cm, opcode, &message.inline, message.inline.len()),
        Some(buffer) => {
            let len = buffer.len();
            let delivery = buffer.with::<HEAD, _>(0, len, |head| handle(cm, opcode, head, len));
            delivery.unwrap_or(Err(Undelivered::Stray))
        }
    };
    match delivery {
        Ok(()) => {}
        Err(Undelivered::Stray) => note_stray(cm, message),
        Err(Undelivered::NoMemory) => return Err(ENOMEM),
    }
    Ok(())
}

#[cold]
#[inline(never)]
fn note_stray(cm: &Cm, message: &cxgb4::Message<'_>) {
    let opcode = message.opcode();
    let name = cpl::opcode::name(opcode).unwrap_or(c"message");
    let [_, high, middle, low, ..] = message.start();
    let id = u32::from_be_bytes([0, high, middle, low]);
    cm.hw.stray(fmt!("{name} ({opcode:#04x}) for id {id}"));
}

/// Handles the `FW6_TYPE_WR_RPL` to a `FW_RI_WR` with `cookie`, and tells whether it was due.
#[inline(never)]
pub(crate) fn fw_ri_wr_rpl(cm: &Cm, cookie: Cookie, retval: u8) -> bool {
    let event = if cookie.is(CookieKind::RiInit) {
        Event::RiInitRpl { retval }
    } else if cookie.is(CookieKind::RiFini) {
        Event::RiFiniRpl { retval }
    } else {
        return false;
    };
    let endpoint = cm.endpoints.find(cookie);
    endpoint.is_some_and(|endpoint| deliver_reply(&endpoint, event).is_ok())
}

/// Delivers the reply to a request, which is a stray unless the endpoint's state awaits it.
fn deliver_reply(endpoint: &Arc<Endpoint>, event: Event<'_, KernelResources>) -> Delivery {
    match endpoint.lock().try_handle(event) {
        Outcome::Handled => Ok(()),
        Outcome::Stray => Err(Undelivered::Stray),
        Outcome::NoMemory => Err(Undelivered::NoMemory),
    }
}

/// Parses and traces the message that starts with `head`.
#[inline(always)]
fn parse(cm: &Cm, opcode: u8, head: &[u8]) -> Option<Cpl> {
    if head.first() != Some(&opcode) {
        return None;
    }
    let parsed = Cpl::parse(cm.hw.chip(), head);
    trace::message(&cm.hw.adapter, || trace::MessageSummary {
        name: cpl::opcode::name(opcode).unwrap_or(c"unknown"),
        id: parsed.as_ref().map_or(0, Cpl::id),
        status: names::detail(parsed.as_ref().map_or(Detail::None, Cpl::detail)),
    });
    parsed
}

/// Handles a message of `len` bytes that starts with `head`.
#[inline]
fn handle(cm: &Arc<Cm>, opcode: u8, head: &[u8], len: usize) -> Delivery {
    // The answer to a SYN may send a neighbour solicitation, for which the stack has no room
    // beneath the frame of `dispatch`.
    match opcode {
        cpl::opcode::CPL_PASS_ACCEPT_REQ => passive_open::pass_accept_req(cm, head),
        _ => dispatch(cm, opcode, head, len),
    }
}

/// Handles any message but a SYN.
#[inline(never)]
fn dispatch(cm: &Arc<Cm>, opcode: u8, head: &[u8], len: usize) -> Delivery {
    let parsed = parse(cm, opcode, head);
    let (tid, event) = match *parsed.as_ref().ok_or(Undelivered::Stray)? {
        // CPL_ACT_OPEN_RPL
        Cpl::ActOpenRpl { atid, tid, status } => {
            return active_open::act_open_rpl(cm, atid, tid, status)
        }
        // CPL_ACT_ESTABLISH
        Cpl::ActEstablish {
            atid,
            tid,
            establish,
        } => return active_open::act_establish(cm, atid, tid, establish),
        // CPL_FW6_MSG, in reply to FW_OFLD_CONNECTION_WR
        Cpl::Fw6OfldConnectionWrRpl(reply) => return fw6_ofld_connection_wr_rpl(cm, reply),
        // CPL_PASS_OPEN_RPL
        Cpl::PassOpenRpl { stid, status } => {
            return server_rpl(cm, stid, ServerRequest::Start, status)
        }
        // CPL_CLOSE_LISTSRV_RPL
        Cpl::CloseListsrvRpl { stid, status } => {
            return server_rpl(cm, stid, ServerRequest::Stop, status)
        }
        // CPL_PASS_ESTABLISH
        Cpl::PassEstablish { tid, establish } => (tid, Event::PassEstablish(establish)),
        // CPL_RX_DATA
        Cpl::RxData { tid, len: data_len } => (tid, rx_data(head, len, data_len)?),
        // CPL_FW4_ACK acknowledges our MPA frame, unless it returns no credits.
        Cpl::Fw4Ack { tid, credits: 0 } => return with_endpoint(cm, tid, |_| ()),
        Cpl::Fw4Ack { tid, .. } => (tid, Event::Fw4Ack),
        // CPL_RDMA_TERMINATE
        Cpl::RdmaTerminate { tid, cause } => {
            log_rdma_terminate(cm, tid, cause);
            (tid, Event::RdmaTerminate(cause))
        }
        // CPL_PEER_CLOSE
        Cpl::PeerClose { tid } => (tid, Event::PeerClose),
        // CPL_CLOSE_CON_RPL
        Cpl::CloseConRpl { tid } => (tid, Event::CloseConRpl),
        // CPL_ABORT_REQ_RSS aborts the connection, unless it is negative advice.
        Cpl::AbortReqRss { tid, status, .. } if status.is_negative_advice() => {
            return with_endpoint(cm, tid, |it| it.lock().note_abort_neg_adv(status));
        }
        Cpl::AbortReqRss {
            tid,
            status,
            srqidx,
        } => (tid, Event::AbortReqRss { status, srqidx }),
        // CPL_ABORT_RPL_RSS and CPL_ABORT_RPL
        Cpl::AbortRplRss { tid, srqidx } | Cpl::AbortRpl { tid, srqidx } => {
            (tid, Event::AbortRplRss { srqidx })
        }
        // CPL_GET_TCB_RPL
        Cpl::GetTcbRpl { tid, tcb } => (tid, Event::GetTcbRpl(tcb)),
        // CPL_SET_TCB_RPL answers nothing of ours, and is harmless unless it reports an error.
        Cpl::SetTcbRpl {
            status: Status::NONE,
            ..
        } => return Ok(()),
        // The others have been handled before they could come here, unless they are malformed.
        Cpl::SetTcbRpl { .. }
        | Cpl::PassAcceptReq { .. }
        | Cpl::RxPkt { .. }
        | Cpl::Fw6WrRpl { .. }
        | Cpl::Fw6Cqe(_) => return Err(Undelivered::Stray),
    };
    with_endpoint(cm, tid, |endpoint| endpoint.lock().handle(event))
}

/// Calls `deliver` with the endpoint that has `tid`, within the RCU section of the look-up.
fn with_endpoint(cm: &Cm, tid: u32, deliver: impl FnOnce(&Arc<Endpoint>)) -> Delivery {
    let found = cm.endpoints.hwtids.with(tid as usize, deliver);
    found.ok_or(Undelivered::Stray)
}

#[inline(never)]
fn fw6_ofld_connection_wr_rpl(cm: &Cm, reply: OfldConnectionWrRpl) -> Delivery {
    match reply {
        OfldConnectionWrRpl::ActiveRefused { atid, retval } => {
            active_open::fw6_active_ofld_conn_rpl(cm, atid, retval)
        }
        OfldConnectionWrRpl::PassiveCreated { cookie, tid } => {
            passive_open::fw6_passive_ofld_conn_rpl(cm, cookie.into(), Ok(tid))
        }
        OfldConnectionWrRpl::PassiveRefused { cookie, retval } => {
            passive_open::fw6_passive_ofld_conn_rpl(cm, cookie.into(), Err(retval))
        }
    }
}

#[inline(never)]
fn server_rpl(cm: &Cm, stid: u32, request: ServerRequest, status: Status) -> Delivery {
    let deliver = |server: &Arc<Server>| server.handle_reply(request, status);
    match cm.stids.with(stid as usize, deliver) {
        Some(true) => Ok(()),
        Some(false) | None => Err(Undelivered::Stray),
    }
}

/// Makes the event for a `CPL_RX_DATA` of `len` bytes that claims to carry `data_len`.
fn rx_data(
    head: &[u8],
    len: usize,
    data_len: u16,
) -> Result<Event<'_, KernelResources>, Undelivered> {
    let end = cpl::RX_DATA_OFFSET.checked_add(data_len.into());
    let end = end.filter(|end| *end <= len).ok_or(Undelivered::Stray)?;
    let bytes = head.get(cpl::RX_DATA_OFFSET..end.min(HEAD));
    Ok(Event::RxData {
        bytes: bytes.ok_or(Undelivered::Stray)?,
        len: data_len.into(),
    })
}

#[cold]
#[inline(never)]
fn log_rdma_terminate(cm: &Cm, tid: u32, cause: Terminate) {
    let Some(endpoint) = cm.endpoints.hwtids.get(tid as usize) else {
        return log_ratelimited!(
            dev_info,
            cm.hw.adapter,
            "Terminate for TID {tid}, which has gone"
        );
    };
    log_ratelimited!(
        dev_info,
        cm.hw.adapter,
        "Terminate from {:?} for QP {}, TID {tid}: {}",
        endpoint.ends.peer,
        endpoint.view().qpn,
        format_args!("{cause}")
    );
}
