// SPDX-License-Identifier: GPL-2.0

//! Takes each message about a connection to its endpoint or listener, in softirq context.

use super::{
    listener::Slot,
    mailbox::{Arrival, Expecting, Note, STREAM},
    resources::{Query, Tid},
    scope,
    tables::{index, Kind, MAX_QUERIES},
    Endpoint, Listener,
};
use crate::device::Device;
use abstractions::ratelimited;
use cxgb4::{trace, Message};
use iwarp::{
    endpoint::Detail,
    mpa::Terminate,
    open::Status,
    syn::{self, Syn},
};
use kernel::{prelude::*, sync::Arc};
use rdma::iwarp::FourTuple;
use t4::{
    cpl::inbound::{
        FilteredFrame, Handshake, Inbound, Interface, Report, DATA_OFFSET, MAX_DECODED,
    },
    names,
};

/// As much of a message as is looked at.
const HEAD: usize = DATA_OFFSET + STREAM;
static_assert!(HEAD >= MAX_DECODED);

const ANY_OPEN: &[Expecting] = &[Expecting::Open, Expecting::FirmwareOpen];

/// Why a message was not delivered.
enum Undelivered {
    /// It is unknown or cut short, or what it names has gone or does not expect it.
    Stray,
    /// There is no memory for the TID that it brings.
    NoMemory,
}
use Undelivered::{NoMemory, Stray};

type Delivery = Result<(), Undelivered>;

/// Handles `message`. After `ENOMEM` it is as if it had not come, and cxgb4 presents it again.
pub(crate) fn receive(device: &Arc<Device>, message: &Message<'_>) -> Result {
    let delivery = if message.opcode() == FilteredFrame::OPCODE {
        filtered_frame(device, message)
    } else {
        cpl(device, message)
    };
    match delivery {
        Ok(()) => {}
        Err(Stray) => {
            let opcode = message.opcode();
            let name = names::opcode(opcode).unwrap_or(c"message");
            let [_, high, middle, low, ..] = message.start();
            let id = u32::from_be_bytes([0, high, middle, low]);
            device.stray(fmt!("{name} ({opcode:#04x}) for id {id}"));
        }
        Err(NoMemory) => return Err(ENOMEM),
    }
    Ok(())
}

fn cpl(device: &Arc<Device>, message: &Message<'_>) -> Delivery {
    let mut copy;
    let (head, len) = match message.buffer() {
        Some(buffer) => {
            copy = [0; HEAD];
            let head = copy.get_mut(..buffer.len().min(HEAD)).ok_or(Stray)?;
            buffer.read(0, head).map_err(|_| Stray)?;
            (&*head, buffer.len())
        }
        None => (message.inline().as_slice(), message.inline().len()),
    };
    if head.first() != Some(&message.opcode()) {
        return Err(Stray);
    }

    let inbound = Inbound::parse(device.generation(), head);
    trace::message(&device.adapter, || {
        let (id, detail) = inbound.map_or((0, Detail::None), |known| known.subject());
        let name = names::opcode(message.opcode()).unwrap_or(c"unknown");
        (name, id, names::detail(detail))
    });
    match inbound.ok_or(Stray)? {
        Inbound::Connection(tid, report) => connection(device, tid, report, head, len),
        Inbound::Opened {
            atid,
            tid,
            handshake,
        } => opened(device, atid, tid, handshake),
        Inbound::OpenFailed { atid, tid, status } => open_failed(device, atid, tid, status),
        Inbound::FirmwareRefused { atid, retval } => firmware_refused(device, atid, retval),
        Inbound::Syn {
            stid,
            tid,
            syn,
            interface,
        } => syn_with_tid(device, (stid, tid), syn, interface),
        Inbound::QueryAnswered { cookie, tid } => query_answered(device, cookie, tid),
        Inbound::ListenerAnswered {
            stid,
            stopping,
            status,
        } => {
            let listener = device.cm.stids.get(index(stid)).ok_or(Stray)?;
            listener
                .answered(stopping, status)
                .then_some(())
                .ok_or(Stray)
        }
        Inbound::TcbWritten(_, Status::NONE) => Ok(()),
        Inbound::TcbWritten(..) => Err(Stray),
    }
}

/// Delivers `report`, from a message of `len` bytes that starts with `head`.
fn connection(device: &Device, tid: u32, report: Report, head: &[u8], len: usize) -> Delivery {
    let Some(endpoint) = device.cm.endpoints.hwtids.get(index(tid)) else {
        if matches!(report, Report::Terminated(_)) {
            let name = device.adapter.name();
            ratelimited!(pr_info, "{name}: Terminate for TID {tid}, which has gone\n");
        }
        return Err(Stray);
    };
    let note = match report {
        Report::Data(count) => {
            let end = DATA_OFFSET.saturating_add(count.into());
            let bytes = head.get(DATA_OFFSET..end.min(HEAD)).filter(|_| end <= len);
            endpoint.post_data(bytes.ok_or(Stray)?, count.into());
            return Ok(());
        }
        Report::Aborted(status, _) if status.is_negative_advice() => {
            endpoint.count_advice(&endpoint.abort_advice);
            return Ok(());
        }
        Report::Credits(0) => return Ok(()),
        Report::Credits(_) => Note::Sent,
        Report::Accepted(handshake) => Note::Accepted(handshake),
        Report::Terminated(cause) => {
            log_terminate(&endpoint, tid, cause);
            Note::PeerTerminated(cause)
        }
        Report::PeerClosed => Note::PeerClosed,
        Report::CloseAcknowledged => Note::CloseAcknowledged,
        Report::Aborted(status, srq_index) => Note::PeerAborted(status, srq_index),
        Report::AbortAcknowledged(srq_index) => Note::AbortAcknowledged(srq_index),
        Report::Tcb(tcb) => Note::Tcb(tcb),
    };
    endpoint.post(note);
    Ok(())
}

fn log_terminate(endpoint: &Endpoint, tid: u32, cause: Terminate) {
    ratelimited!(
        pr_info,
        "{}: Terminate from {:?} for QP {}, TID {tid}: {}\n",
        endpoint.device.adapter.name(),
        endpoint.ends.peer,
        endpoint.view().qpn,
        format_args!("{cause}")
    );
}

/// Takes over the TID that answers `request`. If it cannot be had, the request stays open.
fn take_tid(endpoint: &Arc<Endpoint>, request: Expecting, tid: u32) -> Result<Tid, Undelivered> {
    Tid::claim(endpoint, tid).map_err(|error| {
        endpoint.return_answer(request);
        if error == ENOMEM {
            NoMemory
        } else {
            Stray
        }
    })
}

/// Gives a TID straight back, unless it is out of range or some connection's.
fn release_tid(device: &Device, tid: u32) {
    drop(cxgb4::Tid::claim(&device.adapter, tid, false));
}

fn opened(device: &Device, atid: u32, tid: u32, handshake: Handshake) -> Delivery {
    let endpoint = device.cm.endpoints.atids.get(index(atid)).ok_or(Stray)?;
    let request = endpoint.claim_answer(ANY_OPEN).ok_or(Stray)?;
    endpoint.arrive(Arrival::Opened(
        take_tid(&endpoint, request, tid)?,
        handshake,
    ));
    Ok(())
}

fn open_failed(device: &Device, atid: u32, tid: u32, status: Status) -> Delivery {
    let Some(endpoint) = device.cm.endpoints.atids.get(index(atid)) else {
        return orphan_failed(device, atid, tid, status);
    };
    if status.is_negative_advice() {
        endpoint.count_advice(&endpoint.connect_advice);
        return Ok(());
    }
    endpoint.claim_answer(ANY_OPEN).ok_or(Stray)?;

    if status == Status::TCAM_FULL {
        device.stats.tcam_full.bump();
    }
    if status.leaves_tid() {
        release_tid(device, tid);
    }
    if !status.is_routine() {
        ratelimited!(
            pr_info,
            "{}: the adapter could not connect {:?} to {:?}: status {} ({})\n",
            device.adapter.name(),
            endpoint.ends.local,
            endpoint.ends.peer,
            status.0,
            names::detail(Detail::Status(status))
        );
    }
    endpoint.post(Note::OpenFailed(status));
    Ok(())
}

/// Ends an open that was still unanswered when the driver was last unloaded.
fn orphan_failed(device: &Device, atid: u32, tid: u32, status: Status) -> Delivery {
    let mut atid = cxgb4::Atid::adopt(&device.adapter, atid).ok_or(Stray)?;
    if status.is_negative_advice() {
        atid.orphan();
    } else if status.leaves_tid() {
        release_tid(device, tid);
    }
    Ok(())
}

fn firmware_refused(device: &Device, atid: u32, retval: u8) -> Delivery {
    // The header says big-endian, but no real firmware has confirmed it. Only 0 is an atid in both
    // orders, so either can be taken.
    let atids = &device.cm.endpoints.atids;
    let endpoint = atids.get(index(atid));
    let endpoint = endpoint.or_else(|| atids.get(index(atid.swap_bytes())));
    let endpoint = endpoint.ok_or(Stray)?;
    endpoint
        .claim_answer(&[Expecting::FirmwareOpen])
        .ok_or(Stray)?;
    endpoint.post(Note::FirmwareRefused(retval));
    Ok(())
}

/// Makes the endpoint for a SYN, if its listener has room and there is memory.
fn admit(
    device: &Arc<Device>,
    listener: &Arc<Listener>,
    ends: FourTuple,
    syn: Syn,
) -> Option<(Arc<Endpoint>, Slot)> {
    let slot = listener.admit()?;
    let tos = listener.tos.unwrap_or(syn.tos);
    let endpoint = Endpoint::new(device, ends, tos, Some(syn), GFP_ATOMIC);
    Some((endpoint.ok()?, slot))
}

fn ends(syn: &Syn) -> FourTuple {
    let (local, peer) = (syn.local, syn.peer);
    FourTuple { local, peer }
}

/// A SYN that is turned away is dropped silently, so that its sender tries again.
fn syn_with_tid(
    device: &Arc<Device>,
    (stid, tid): (u32, u32),
    syn: Option<Syn>,
    interface: Interface,
) -> Delivery {
    let Some((listener, syn)) = device.cm.stids.get(index(stid)).zip(syn) else {
        release_tid(device, tid);
        return Err(Stray);
    };
    let ends = scope::of_syn(&device.adapter, &listener.address, interface, ends(&syn));
    let Some((endpoint, slot)) = ends.and_then(|ends| admit(device, &listener, ends, syn)) else {
        release_tid(device, tid);
        return Ok(());
    };
    match Tid::claim(&endpoint, tid) {
        Ok(tid) => endpoint.arrive(Arrival::Syn(tid, slot)),
        Err(error) if error == ENOMEM => release_tid(device, tid),
        Err(_) => return Err(Stray),
    }
    Ok(())
}

fn filtered_frame(device: &Arc<Device>, message: &Message<'_>) -> Delivery {
    let frame = FilteredFrame::parse(message.rss(), message.inline()).ok_or(Stray)?;
    trace::message(&device.adapter, || (c"RX_PKT", frame.stid, c"-"));
    let listener = device.cm.stids.get(index(frame.stid)).ok_or(Stray)?;
    let buffer = message.buffer().ok_or(Stray)?;
    let padding = device.adapter.info().sge_pktshift as usize;
    if frame.len > buffer.len().saturating_sub(padding) {
        return Err(Stray);
    }
    let mut copy = [0; syn::MAX_HEADERS];
    let head = copy
        .get_mut(..frame.len.min(syn::MAX_HEADERS))
        .ok_or(Stray)?;
    buffer.read(padding, head).map_err(|_| Stray)?;

    let syn = Syn::from_frame(head).ok_or(Stray)?;
    if let Some((endpoint, slot)) = admit(device, &listener, ends(&syn), syn) {
        let place = endpoint.serial % MAX_QUERIES;
        let queries = &device.cm.queries;
        if let Ok(_entry) = queries.insert(index(place), endpoint.clone(), GFP_ATOMIC) {
            let cookie = endpoint.token(Kind::Query, place);
            endpoint.arrive(Arrival::FilteredSyn(Query { _entry, cookie }, slot));
        }
    }
    Ok(())
}

fn query_answered(device: &Device, cookie: u64, tid: Result<u32, u8>) -> Delivery {
    let endpoint = device.cm.query(cookie.into()).ok_or(Stray)?;
    let request = endpoint.claim_answer(&[Expecting::Query]).ok_or(Stray)?;
    let tid = match tid {
        Ok(tid) => Ok(take_tid(&endpoint, request, tid)?),
        Err(retval) => {
            device.stats.pas_ofld_conn_fails.bump();
            ratelimited!(
                pr_info,
                "{}: the firmware refused a connection from {:?}: return value {retval}\n",
                device.adapter.name(),
                endpoint.ends.peer
            );
            Err(retval)
        }
    };
    endpoint.arrive(Arrival::QueryAnswered(tid));
    Ok(())
}
