// SPDX-License-Identifier: GPL-2.0

//! Makes an endpoint for each SYN that reaches a listener, in cxgb4's softirq.
//!
//! A SYN for which there is no room or no memory is dropped without a reset, so that its sender
//! tries again.

use super::{
    deliver_reply,
    parse,
    Delivery,
    Undelivered, //
};
use crate::{
    cm::{
        endpoint::{
            Endpoint,
            LiveEndpoint,
            Tid, //
        },
        listener::BacklogSlot,
        release_tid,
        scope::Arrival,
        server::Server,
        Cm, //
    },
    hw::cookie::{
        Cookie,
        CookieKind, //
    }, //
};
use abstractions::{
    net::namespace::Anchor,
    stack::in_own_frame, //
};
use cxgb4::trace;
use iwarp::{
    endpoint::Event,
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
use t4::cpl::{
    opcode,
    Cpl,
    Interface, //
};

/// Logs a SYN that is dropped before its endpoint has begun, and so gets no record in `failures`.
#[cold]
#[inline(never)]
fn log_dropped(cm: &Cm, syn: &Syn, error: Error) {
    log_ratelimited!(
        dev_notice,
        cm.hw.adapter,
        "dropped a SYN from {:?} for {:?}: {error:?}",
        syn.peer,
        syn.local
    );
}

/// Makes the endpoint for a SYN, if a listener hears it and has room, and there is memory.
#[inline(never)]
fn admit(
    cm: &Arc<Cm>,
    server: &Server,
    interface: Interface,
    syn: &Syn,
) -> Option<(LiveEndpoint, BacklogSlot)> {
    let ends = FourTuple {
        local: syn.local,
        peer: syn.peer,
    };
    let (listener, Arrival { ends, domain }) = cm.listener_for(server, interface, &ends)?;
    if !listener.make_room(&cm.hw.adapter) {
        return None;
    }
    // As with the host's TCP, the answer may leave by another device of the domain.
    let anchor = Anchor { domain, device: 0 };
    let tos = listener.tos.unwrap_or(syn.tos);
    let live = Endpoint::create(cm, ends, anchor, tos, Some(*syn), GFP_ATOMIC);
    let live = live
        .inspect_err(|error| log_dropped(cm, syn, *error))
        .ok()?;
    let endpoint: Arc<Endpoint> = Arc::clone(&live.endpoint);
    let slot = BacklogSlot::new(&listener, server.stid, endpoint)?;
    Some((live, slot))
}

/// Handles the `CPL_PASS_ACCEPT_REQ` that starts with `head`.
#[inline(never)]
pub(super) fn pass_accept_req(cm: &Arc<Cm>, head: &[u8]) -> Delivery {
    if let Some((live, tid, slot)) = in_own_frame(|| take_offer(cm, head))? {
        live.start_passive(Event::PassAcceptReq { tid, slot });
    }
    Ok(())
}

/// Makes an endpoint that has the TID of a `CPL_PASS_ACCEPT_REQ`, or else releases that TID.
fn take_offer(
    cm: &Arc<Cm>,
    head: &[u8],
) -> Result<Option<(LiveEndpoint, Tid, BacklogSlot)>, Undelivered> {
    let parsed = parse(cm, opcode::CPL_PASS_ACCEPT_REQ, head);
    let Some(Cpl::PassAcceptReq {
        stid,
        tid,
        ref syn,
        interface,
    }) = parsed
    else {
        return Err(Undelivered::Stray);
    };
    // `syn` is `None` if the frame's headers make no sense.
    let Some((server, syn)) = cm.stids.get(stid as usize).zip(syn.as_ref()) else {
        release_tid(&cm.hw, tid);
        return Err(Undelivered::Stray);
    };
    if let Some((live, slot)) = admit(cm, &server, interface, syn) {
        match Tid::claim(&live.endpoint, tid) {
            Ok(tid) => return Ok(Some((live, tid, slot))),
            Err(error) if error == ENOMEM => log_dropped(cm, syn, error),
            // The TID is out of range, or another connection has it.
            Err(_) => return Err(Undelivered::Stray),
        }
    }
    release_tid(&cm.hw, tid);
    Ok(None)
}

/// Handles `CPL_RX_PKT`, by which a listener's filter passes a SYN on as a plain frame.
#[inline(never)]
pub(super) fn rx_pkt(cm: &Arc<Cm>, message: &cxgb4::Message<'_>) -> Delivery {
    let Some(Cpl::RxPkt { stid }) = Cpl::parse_rx_pkt(&message.rss, &message.inline) else {
        return Err(Undelivered::Stray);
    };
    trace::message(&cm.hw.adapter, || trace::MessageSummary {
        name: c"RX_PKT",
        id: stid,
        status: c"-",
    });
    let server = cm.stids.get(stid as usize).ok_or(Undelivered::Stray)?;
    let buffer = message.buffer.as_ref().ok_or(Undelivered::Stray)?;
    let padding = cm.hw.adapter.info().sge_pktshift as usize;
    let len = buffer
        .len()
        .checked_sub(padding)
        .ok_or(Undelivered::Stray)?;
    let parsed = buffer.with::<{ syn::MAX_HEADERS }, _>(padding, len, |frame| {
        Syn::from_frame(frame).zip(Interface::of_rx_pkt(&message.inline, frame))
    });
    let (syn, interface) = parsed.flatten().ok_or(Undelivered::Stray)?;

    if let Some((live, slot)) = admit(cm, &server, interface, &syn) {
        let index = live.endpoint.ofld_conn_index() as usize;
        let awaiting_tid = &cm.endpoints.awaiting_tid;
        match awaiting_tid.insert(index, live.endpoint.clone(), GFP_ATOMIC) {
            Ok(cookie) => live.start_passive(Event::RxPkt { cookie, slot }),
            Err(error) => log_dropped(cm, &syn, error),
        }
    }
    Ok(())
}

/// Handles the firmware's reply to a passive `FW_OFLD_CONNECTION_WR`: a TID, or a return value.
pub(super) fn fw6_passive_ofld_conn_rpl(cm: &Cm, cookie: Cookie, tid: Result<u32, u8>) -> Delivery {
    let endpoint = cm
        .endpoints
        .find(cookie)
        .filter(|_| cookie.is(CookieKind::OfldConn));
    deliver_reply(
        &endpoint.ok_or(Undelivered::Stray)?,
        Event::Fw6PassiveOfldConnRpl(tid),
    )
}
