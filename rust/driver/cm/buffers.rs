// SPDX-License-Identifier: GPL-2.0

//! The skbs that a connection allocates in advance, so that it can end when memory is short.
//!
//! They are used under the endpoint's lock.

use kernel::{
    alloc::Flags,
    prelude::*, //
};
use t4::WorkRequest;

/// Whether a request may take one of the buffers that a connection keeps in reserve.
#[derive(Clone, Copy)]
pub(super) enum Reserve {
    /// No: if there is no memory for the request, the connection can be aborted instead.
    Keep,
    /// Yes: the connection cannot end without the request.
    Use,
}

/// A connection's buffers for requests.
///
/// The first skb is reused for every request. If cxgb4 still has it, the other two are there for a
/// `CPL_ABORT_REQ`, and for the `CPL_ABORT_RPL` to a peer's abort that crosses it.
pub(super) struct Buffers([cxgb4::Reusable; 3]);

impl Buffers {
    pub(super) fn new(flags: Flags) -> Result<Self> {
        let new = || cxgb4::Reusable::new(WorkRequest::MAX_LEN, flags);
        Ok(Self([new()?, new()?, new()?]))
    }

    /// Returns a buffer that holds `request`.
    pub(super) fn fill(
        &mut self,
        reserve: Reserve,
        request: &WorkRequest,
    ) -> Result<cxgb4::Request> {
        let lent = match (reserve, &mut self.0) {
            (Reserve::Keep, [first, ..]) => first.lend(),
            (Reserve::Use, all) => all.iter_mut().find_map(cxgb4::Reusable::lend),
        };
        let Some(mut buffer) = lent else {
            return cxgb4::Request::from_bytes(request.as_bytes(), GFP_ATOMIC);
        };
        buffer.push(request.as_bytes())?;
        Ok(buffer)
    }
}
