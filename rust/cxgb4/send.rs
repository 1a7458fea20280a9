// SPDX-License-Identifier: GPL-2.0

//! Handing work requests to cxgb4.

use super::{
    request::HEADER,
    Adapter,
    Queue,
    Request, //
};
use abstractions::compat::ENOBUFS;
use kernel::prelude::*;

impl Adapter {
    /// Addresses `request` to `queue`, and returns its skb for one of cxgb4's send functions.
    ///
    /// cxgb4 checks neither the queue's number nor, reliably, the length, so this does.
    pub(crate) fn prepare(&self, queue: Queue, request: Request) -> Result<*mut sys::sk_buff> {
        let info = self.info();
        let (control, index, queues, longest) = match queue {
            Queue::Control(index) => (true, index, info.nports.into(), sys::MAX_CONTROL_REQUEST),
            Queue::Offload(index) if request.has_payload => (false, index, info.ntxq, usize::MAX),
            Queue::Offload(index) => (false, index, info.ntxq, sys::MAX_OFFLOAD_REQUEST),
        };
        if index >= queues || !(HEADER..=longest).contains(&request.len) {
            return Err(EINVAL);
        }
        let skb = request.into_raw();
        // SAFETY: The skb is ours.
        unsafe { sys::set_wr_txq(skb, control, index.into()) };
        Ok(skb)
    }

    /// Sends `request`. It does not sleep, but interrupts must be on.
    ///
    /// A congested queue keeps the request for later; one that drops it gives `ENOBUFS`.
    pub fn send(&self, queue: Queue, request: Request) -> Result {
        let lld = self.lld()?;
        let skb = self.prepare(queue, request)?;
        // SAFETY: The port is cxgb4's while `lld` is held. The skb is checked, and is given away.
        match unsafe { sys::cxgb4_ofld_send(lld.first_port(), skb) } {
            sys::XMIT_DROPPED => Err(ENOBUFS),
            _ => Ok(()),
        }
    }
}
