// SPDX-License-Identifier: GPL-2.0

//! Takes each message about a connection to its endpoint or listener, in softirq context.
//!
//! The handlers are not inlined, so that a message takes only its own handler's share of the stack.

use super::{
    endpoint::{
        self,
        Due,
        Endpoint, //
    },
    listener::{
        BacklogSlot,
        Listener, //
    },
    scope,
    Cm, //
};
use crate::hw::cookie::{
    Cookie,
    Kind, //
};
use abstractions::{
    net::address::Family,
    stack::in_own_frame, //
};
use cxgb4::trace;
use iwarp::{
    endpoint::{
        Detail,
        Event, //
    },
    mpa::Terminate,
    open::Status,
    syn::{
        self,
        Syn, //
    }, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::iwarp::FourTuple;
use t4::{
    cpl::inbound::{
        self,
        Handshake,
        Inbound,
        Interface,
        Report, //
    },
    names, //
};

/// As much of a message as is looked at. One byte more than a frame shows that it is too long.
const HEAD: usize = inbound::DATA_OFFSET + iwarp::mpa::MAX_FRAME + 1;
static_assert!(HEAD >= inbound::MAX_DECODED);

const ANY_OPEN: &[Due] = &[Due::Open, Due::FirmwareOpen];

/// Why a message was not delivered.
enum Undelivered {
    /// It is unknown or cut short, or what it names has gone or does not expect it.
    Stray,
    /// There is no memory for the TID that it brings.
    NoMemory,
}
use Undelivered::{
    NoMemory,
    Stray, //
};

type Delivery = Result<(), Undelivered>;

/// Handles `message`. After `ENOMEM` it is as if it had not come, and cxgb4 presents it again.
#[inline(never)]
pub(crate) fn receive(cm: &Arc<Cm>, message: &cxgb4::Message<'_>) -> Result {
    let opcode = message.opcode();
    let delivery = match &message.buffer {
        _ if opcode == inbound::FilteredFrame::OPCODE => filtered_frame(cm, message),
        None => cpl(cm, opcode, &message.inline, message.inline.len()),
        Some(buffer) => {
            let len = buffer.len();
            let handled = buffer.with::<HEAD, _>(0, len, |head| cpl(cm, opcode, head, len));
            handled.unwrap_or(Err(Stray))
        }
    };
    match delivery {
        Ok(()) => {}
        Err(Stray) => note_stray(cm, message),
        Err(NoMemory) => return Err(ENOMEM),
    }
    Ok(())
}

#[cold]
#[inline(never)]
fn note_stray(cm: &Cm, message: &cxgb4::Message<'_>) {
    let opcode = message.opcode();
    let name = names::opcode(opcode).unwrap_or(c"message");
    let [_, high, middle, low, ..] = message.start();
    let id = u32::from_be_bytes([0, high, middle, low]);
    cm.hw.stray(fmt!("{name} ({opcode:#04x}) for id {id}"));
}

/// Takes the reply to a request to enter or leave RDMA mode. Tells whether it was due.
#[inline(never)]
pub(crate) fn firmware_reply(cm: &Cm, cookie: Cookie, retval: u8) -> bool {
    let refusal = iwarp::Error::Firmware(retval);
    let result = if retval == 0 { Ok(()) } else { Err(refusal) };
    let due = match () {
        () if cookie.is(Kind::Init) => Due::Init,
        () if cookie.is(Kind::Fini) => Due::Fini,
        () => return false,
    };
    let Some(endpoint) = cm.endpoints.find(cookie) else {
        return false;
    };
    let Ok(mut locked) = answered(&endpoint, &[due]) else {
        return false;
    };
    locked.handle(if due == Due::Init {
        Event::RdmaStarted(result)
    } else {
        Event::RdmaFinished(result)
    });
    true
}

/// Locks `endpoint` for the answer to one of `requests`, if that is due.
fn answered<'a>(
    endpoint: &'a Arc<Endpoint>,
    requests: &[Due],
) -> Result<endpoint::Locked<'a>, Undelivered> {
    let mut locked = endpoint.lock();
    (locked.context().due.take_if(|due| requests.contains(due))).ok_or(Stray)?;
    Ok(locked)
}

/// Does the same for an answer that brings a TID. If that cannot be had, the request stays open.
fn answered_with<'a>(
    endpoint: &'a Arc<Endpoint>,
    requests: &[Due],
    tid: u32,
) -> Result<(endpoint::Locked<'a>, endpoint::Tid), Undelivered> {
    let mut locked = endpoint.lock();
    let context = locked.context();
    let due = context.due.is_some_and(|due| requests.contains(&due));
    let life = context.life.as_ref().filter(|_| due).ok_or(Stray)?;
    let tid = endpoint::Tid::claim(&life.anchor, tid);
    let tid = tid.map_err(|error| if error == ENOMEM { NoMemory } else { Stray })?;
    context.due = None;
    Ok((locked, tid))
}

/// Gives a TID straight back, unless it is out of range or some connection's.
fn release_tid(cm: &Cm, tid: u32) {
    drop(cxgb4::Tid::claim(&cm.hw.adapter, tid, Family::Inet));
}

/// Handles a message of `len` bytes that starts with `head`.
fn cpl(cm: &Arc<Cm>, opcode: u8, head: &[u8], len: usize) -> Delivery {
    if head.first() != Some(&opcode) {
        return Err(Stray);
    }
    let inbound = Inbound::parse(cm.hw.chip(), head);
    trace::message(&cm.hw.adapter, || {
        let (id, detail) = inbound.as_ref().map_or((0, Detail::None), Inbound::subject);
        let name = names::opcode(opcode).unwrap_or(c"unknown");
        trace::MessageSummary {
            name,
            id,
            status: names::detail(detail),
        }
    });
    let (atids, hwtids) = (&cm.endpoints.atids, &cm.endpoints.hwtids);
    match *inbound.as_ref().ok_or(Stray)? {
        Inbound::Connection(tid, report) => {
            let deliver = |endpoint: &_| connection(cm, endpoint, report, head, len);
            let delivery = hwtids.with(tid as usize, deliver);
            if let (None, Report::Terminated(_)) = (&delivery, report) {
                log_ratelimited!(
                    dev_info,
                    cm.hw.adapter,
                    "Terminate for TID {tid}, which has gone"
                );
            }
            delivery.ok_or(Stray)?
        }
        Inbound::Opened {
            atid,
            tid,
            handshake,
        } => act_establish(cm, atid, tid, handshake),
        Inbound::OpenFailed { atid, tid, status } => match atids.get(atid as usize) {
            Some(endpoint) => open_failed(cm, &endpoint, tid, status),
            None => orphan_failed(cm, atid, tid, status),
        },
        Inbound::FirmwareRefused { atid, retval } => firmware_refused(cm, atid, retval),
        Inbound::Syn {
            stid,
            tid,
            ref syn,
            interface,
        } => syn_with_tid(cm, (stid, tid), syn.as_ref(), interface),
        Inbound::QueryAnswered { cookie, tid } => query_answered(cm, cookie.into(), tid),
        Inbound::ListenerAnswered {
            stid,
            stopping,
            status,
        } => {
            let answer = |listener: &Arc<Listener>| listener.answered(stopping, status);
            let due = cm.stids.with(stid as usize, answer);
            (due == Some(true)).then_some(()).ok_or(Stray)
        }
        Inbound::TcbWritten(_, Status::NONE) => Ok(()),
        Inbound::TcbWritten(..) => Err(Stray),
    }
}

#[inline(never)]
fn connection(
    cm: &Cm,
    endpoint: &Arc<Endpoint>,
    report: Report,
    head: &[u8],
    len: usize,
) -> Delivery {
    let event = match report {
        Report::Data(count) => {
            let end = (inbound::DATA_OFFSET.checked_add(count.into())).filter(|end| *end <= len);
            let bytes = end.and_then(|end| head.get(inbound::DATA_OFFSET..end.min(HEAD)));
            Event::Data {
                bytes: bytes.ok_or(Stray)?,
                len: count.into(),
            }
        }
        Report::Aborted(status, _) if status.is_negative_advice() => {
            count_advice(cm, &mut endpoint.lock().context().facts.abort_advice);
            return Ok(());
        }
        Report::Credits(0) => return Ok(()),
        Report::Credits(_) => Event::Sent,
        Report::Accepted(handshake) => Event::Accepted(handshake),
        Report::Terminated(cause) => {
            log_terminate(cm, endpoint, cause);
            Event::PeerTerminated(cause)
        }
        Report::PeerClosed => Event::PeerClosed,
        Report::CloseAcknowledged => Event::CloseAcknowledged,
        Report::Aborted(status, srq_index) => Event::PeerAborted { status, srq_index },
        Report::AbortAcknowledged(srq_index) => Event::AbortAcknowledged { srq_index },
        Report::Tcb(tcb) => Event::Tcb(tcb),
    };
    endpoint.lock().handle(event);
    Ok(())
}

#[inline(never)]
fn log_terminate(cm: &Cm, endpoint: &Endpoint, cause: Terminate) {
    let view = endpoint.view();
    log_ratelimited!(
        dev_info,
        cm.hw.adapter,
        "Terminate from {:?} for QP {}, TID {}: {}",
        endpoint.ends.peer,
        view.qpn,
        view.facts.hwtid,
        format_args!("{cause}")
    );
}

#[inline(never)]
fn act_establish(cm: &Cm, atid: u32, tid: u32, handshake: Handshake) -> Delivery {
    let endpoint = cm.endpoints.atids.get(atid as usize).ok_or(Stray)?;
    let (mut locked, tid) = answered_with(&endpoint, ANY_OPEN, tid)?;
    locked.handle(Event::Opened(tid, handshake));
    Ok(())
}

#[inline(never)]
fn firmware_refused(cm: &Cm, atid: u32, retval: u8) -> Delivery {
    // The header says big-endian, but no real firmware has confirmed it. Only 0 is an atid in both
    // orders, so either can be taken.
    let mut orders = [atid, atid.swap_bytes()].into_iter();
    let endpoint = orders.find_map(|atid| cm.endpoints.atids.get(atid as usize));
    let endpoint = endpoint.ok_or(Stray)?;
    answered(&endpoint, &[Due::FirmwareOpen])?.handle(Event::FirmwareRefused(retval));
    Ok(())
}

fn count_advice(cm: &Cm, count: &mut u32) {
    *count = count.wrapping_add(1);
    cm.hw.stats.neg_adv.bump();
}

fn open_failed(cm: &Cm, endpoint: &Arc<Endpoint>, tid: u32, status: Status) -> Delivery {
    if status.is_negative_advice() {
        count_advice(cm, &mut endpoint.lock().context().facts.connect_advice);
        return Ok(());
    }
    let mut locked = answered(endpoint, ANY_OPEN)?;
    if status == Status::TCAM_FULL {
        cm.hw.stats.tcam_full.bump();
    }
    if status.leaves_tid() {
        release_tid(cm, tid);
    }
    if !status.is_routine() {
        let (FourTuple { local, peer }, name) =
            (endpoint.ends, names::detail(Detail::Status(status)));
        log_ratelimited!(
            dev_info,
            cm.hw.adapter,
            "the adapter could not connect {local:?} to {peer:?}: status {} ({name})",
            status.0
        );
    }
    locked.handle(Event::OpenFailed(status));
    Ok(())
}

/// Ends an open that was still unanswered when the driver was last unloaded.
fn orphan_failed(cm: &Cm, atid: u32, tid: u32, status: Status) -> Delivery {
    let mut atid = cxgb4::Atid::adopt(&cm.hw.adapter, atid).ok_or(Stray)?;
    if status.is_negative_advice() {
        atid.orphan();
    } else if status.leaves_tid() {
        release_tid(cm, tid);
    }
    Ok(())
}

/// Makes the endpoint for a SYN, if its listener has room and there is memory.
fn admit(
    cm: &Arc<Cm>,
    listener: &Arc<Listener>,
    ends: FourTuple,
    syn: &Syn,
) -> Option<(endpoint::Life, BacklogSlot)> {
    if !listener.make_room() {
        return None;
    }
    let tos = listener.tos.unwrap_or(syn.tos);
    let life = Endpoint::create(cm, ends, tos, Some(*syn), GFP_ATOMIC).ok()?;
    let endpoint: Arc<Endpoint> = Arc::clone(&life.anchor);
    let slot = BacklogSlot::new(listener, endpoint)?;
    Some((life, slot))
}

fn ends(syn: &Syn) -> FourTuple {
    let (local, peer) = (syn.local, syn.peer);
    FourTuple { local, peer }
}

/// A SYN that is turned away is dropped silently, so that its sender tries again.
fn syn_with_tid(
    cm: &Arc<Cm>,
    (stid, tid): (u32, u32),
    syn: Option<&Syn>,
    interface: Interface,
) -> Delivery {
    let Some((listener, syn)) = cm.stids.get(stid as usize).zip(syn) else {
        release_tid(cm, tid);
        return Err(Stray);
    };
    let admitted = in_own_frame(|| {
        let ends = scope::of_syn(&cm.hw.adapter, &listener.address, interface, ends(syn));
        let (life, slot) = ends
            .and_then(|ends| admit(cm, &listener, ends, syn))
            .ok_or(ENOMEM)?;
        let tid = endpoint::Tid::claim(&life.anchor, tid)?;
        Ok((life, Event::Syn { tid, slot }))
    });
    match admitted {
        Ok((life, event)) => life.begin(event),
        Err::<_, Error>(error) if error == ENOMEM => release_tid(cm, tid),
        Err(_) => return Err(Stray),
    }
    Ok(())
}

#[inline(never)]
fn filtered_frame(cm: &Arc<Cm>, message: &cxgb4::Message<'_>) -> Delivery {
    let frame = inbound::FilteredFrame::parse(&message.rss, &message.inline).ok_or(Stray)?;
    trace::message(&cm.hw.adapter, || trace::MessageSummary {
        name: c"RX_PKT",
        id: frame.stid,
        status: c"-",
    });
    let listener = cm.stids.get(frame.stid as usize).ok_or(Stray)?;
    let buffer = message.buffer.as_ref().ok_or(Stray)?;
    let padding = cm.hw.adapter.info().sge_pktshift as usize;
    let len = buffer.len().checked_sub(padding).ok_or(Stray)?;
    let syn = buffer.with::<{ syn::MAX_HEADERS }, _>(padding, len, Syn::from_frame);
    let syn = syn.flatten().ok_or(Stray)?;

    if let Some((life, slot)) = admit(cm, &listener, ends(&syn), &syn) {
        let (index, anchor) = (life.anchor.query_index() as usize, life.anchor.clone());
        if let Ok(query) = cm.endpoints.queries.insert(index, anchor, GFP_ATOMIC) {
            life.begin(Event::FilteredSyn { query, slot });
        }
    }
    Ok(())
}

fn query_answered(cm: &Cm, cookie: Cookie, tid: Result<u32, u8>) -> Delivery {
    let endpoint = cm.endpoints.find(cookie).filter(|_| cookie.is(Kind::Query));
    let endpoint = endpoint.ok_or(Stray)?;
    let (mut locked, tid) = match tid {
        Ok(tid) => {
            answered_with(&endpoint, &[Due::Query], tid).map(|(locked, tid)| (locked, Ok(tid)))?
        }
        Err(retval) => (answered(&endpoint, &[Due::Query])?, Err(retval)),
    };
    if let Err(retval) = tid {
        let peer = endpoint.ends.peer;
        cm.hw.stats.pas_ofld_conn_fails.bump();
        log_ratelimited!(
            dev_info,
            cm.hw.adapter,
            "the firmware refused a connection from {peer:?}: return value {retval}"
        );
    }
    locked.handle(Event::QueryAnswered(tid));
    Ok(())
}
