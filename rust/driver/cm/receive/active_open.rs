// SPDX-License-Identifier: GPL-2.0

//! Finds the endpoint for each reply to an active open by its atid, in cxgb4's softirq.
//!
//! The replies are acted on, and retried, in `rust/iwarp/endpoint/active_open.rs`.

use super::{
    deliver_reply,
    Delivery,
    Undelivered, //
};
use crate::cm::{
    release_tid,
    Cm, //
};
use iwarp::{
    endpoint::Event,
    status::Status, //
};
use t4::cpl::Establish;

/// Handles `CPL_ACT_ESTABLISH`.
#[inline(never)]
pub(super) fn act_establish(cm: &Cm, atid: u32, tid: u32, handshake: Establish) -> Delivery {
    let endpoint = cm.endpoints.atids.get(atid as usize);
    deliver_reply(
        &endpoint.ok_or(Undelivered::Stray)?,
        Event::ActEstablish { tid, handshake },
    )
}

/// Handles `CPL_ACT_OPEN_RPL`.
#[inline(never)]
pub(super) fn act_open_rpl(cm: &Cm, atid: u32, tid: u32, status: Status) -> Delivery {
    if let Some(endpoint) = cm.endpoints.atids.get(atid as usize) {
        return deliver_reply(&endpoint, Event::ActOpenRpl { status, tid });
    }
    // The open may be one that was still unanswered when the module was last unloaded.
    let mut atid = cxgb4::Atid::adopt(&cm.hw.adapter, atid).ok_or(Undelivered::Stray)?;
    if status.is_negative_advice() {
        atid.orphan();
    } else if status.leaves_tid() {
        release_tid(&cm.hw, tid);
    }
    Ok(())
}

/// Handles the firmware's refusal of an active `FW_OFLD_CONNECTION_WR`.
pub(super) fn fw6_active_ofld_conn_rpl(cm: &Cm, atid: u32, retval: u8) -> Delivery {
    // The header says that the atid is big-endian, but no real firmware has confirmed it. Only 0 is
    // a valid atid in both byte orders, so both can be tried.
    let mut orders = [atid, atid.swap_bytes()].into_iter();
    let endpoint = orders.find_map(|atid| cm.endpoints.atids.get(atid as usize));
    deliver_reply(
        &endpoint.ok_or(Undelivered::Stray)?,
        Event::Fw6ActiveOfldConnRpl { retval },
    )
}
