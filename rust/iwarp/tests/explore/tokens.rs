// SPDX-License-Identifier: GPL-2.0

//! Stand-ins for the resources that an endpoint owns, which tell when they are dropped.

use iwarp::endpoint::Resources;
use std::cell::RefCell;
use std::mem;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Kind {
    ActiveOpen,
    Tid,
    Tcp,
    BacklogSlot,
    Cookie,
    Qp,
    /// A cm_id in any state, which only an event for iw_cm may consume.
    CmId,
}

#[derive(Clone, Debug, Hash)]
pub struct Token(pub Kind);

thread_local! {
    static DROPPED: RefCell<Vec<Kind>> = const { RefCell::new(Vec::new()) };
}

impl Drop for Token {
    fn drop(&mut self) {
        DROPPED.with_borrow_mut(|dropped| dropped.push(self.0));
    }
}

/// Returns the tokens that this thread has dropped since the last call, in order.
pub fn take_dropped() -> Vec<Kind> {
    DROPPED.with_borrow_mut(mem::take)
}

#[derive(Clone, Debug, Hash)]
pub struct Tokens;

impl Resources for Tokens {
    type ActiveOpen = Token;
    type Tid = Token;
    type Handshake = ();
    type Tcp = Token;
    type BacklogSlot = Token;
    type OfldConnCookie = Token;
    type Qp = Token;
    type QpAttributes = ();
    type ConnectingId = Token;
    type AcceptingId = Token;
    type ConnectedId = Token;
    type DisconnectedId = Token;
}
