// SPDX-License-Identifier: GPL-2.0

//! Makes an endpoint for each SYN that reaches a listener, in cxgb4's softirq.
//!
//! A SYN for which there is no room or no memory is dropped without a reset, so that its sender
//! tries again.

use super::{
    deliver_reply,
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
        listener::{
            BacklogSlot,
            Listener, //
        },
        release_tid,
        scope,
        Cm, //
    },
    hw::cookie::{
        Cookie,
        CookieKind, //
    }, //
};
use abstractions::stack::in_own_frame;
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
    Cpl,
    Interface, //
};

fn ends_of(syn: &Syn) -> FourTuple {
    FourTuple {
        local: syn.local,
        peer: syn.peer,
    }
}

/// Makes the endpoint for a SYN, if its listener has room and there is memory.
fn admit(
    cm: &Arc<Cm>,
    listener: &Arc<Listener>,
    ends: FourTuple,
    syn: &Syn,
) -> Option<(LiveEndpoint, BacklogSlot)> {
    if !listener.make_room() {
        return None;
    }
    let tos = listener.tos.unwrap_or(syn.tos);
    let live = Endpoint::create(cm, ends, tos, Some(*syn), GFP_ATOMIC).ok()?;
    let endpoint: Arc<Endpoint> = Arc::clone(&live.endpoint);
    let slot = BacklogSlot::new(listener, endpoint)?;
    Some((live, slot))
}

/// Handles `CPL_PASS_ACCEPT_REQ`. `syn` is `None` if the frame's headers make no sense.
#[inline(never)]
pub(super) fn pass_accept_req(
    cm: &Arc<Cm>,
    stid: u32,
    tid: u32,
    syn: Option<&Syn>,
    interface: Interface,
) -> Delivery {
    let Some((listener, syn)) = cm.stids.get(stid as usize).zip(syn) else {
        release_tid(&cm.hw, tid);
        return Err(Undelivered::Stray);
    };
    let admitted: Result<_> = in_own_frame(|| {
        let ends = scope::of_syn(&cm.hw.adapter, &listener.address, interface, ends_of(syn));
        let admitted = ends.and_then(|ends| admit(cm, &listener, ends, syn));
        let (live, slot) = admitted.ok_or(ENOMEM)?;
        let tid = Tid::claim(&live.endpoint, tid)?;
        Ok((live, Event::PassAcceptReq { tid, slot }))
    });
    match admitted {
        Ok((live, event)) => live.start_passive(event),
        Err(error) if error == ENOMEM => release_tid(&cm.hw, tid),
        // The TID is out of range, or another connection has it.
        Err(_) => return Err(Undelivered::Stray),
    }
    Ok(())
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
    let listener = cm.stids.get(stid as usize).ok_or(Undelivered::Stray)?;
    let buffer = message.buffer.as_ref().ok_or(Undelivered::Stray)?;
    let padding = cm.hw.adapter.info().sge_pktshift as usize;
    let len = buffer
        .len()
        .checked_sub(padding)
        .ok_or(Undelivered::Stray)?;
    let syn = buffer.with::<{ syn::MAX_HEADERS }, _>(padding, len, Syn::from_frame);
    let syn = syn.flatten().ok_or(Undelivered::Stray)?;

    if let Some((live, slot)) = admit(cm, &listener, ends_of(&syn), &syn) {
        let index = live.endpoint.ofld_conn_index() as usize;
        let awaiting_tid = &cm.endpoints.awaiting_tid;
        if let Ok(cookie) = awaiting_tid.insert(index, live.endpoint.clone(), GFP_ATOMIC) {
            live.start_passive(Event::RxPkt { cookie, slot });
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
