// SPDX-License-Identifier: GPL-2.0

//! Copies a send into a receive, for a device that has no hardware. It works in any context.

use super::{
    qp,
    wr, //
};
use crate::types::Objects;
use abstractions::compat::errors::EMSGSIZE;
use core::ptr;
use kernel::prelude::*;

/// An accepted receive, whose buffer can be written until it is given up to be completed.
///
/// # Invariants
///
/// `address` and `room` are those of the only buffer of the request that `id` stands for.
pub struct Inbox {
    id: wr::WrId,
    address: usize,
    room: u32,
}

impl Inbox {
    /// Accepts `request` if it has exactly one buffer.
    pub fn accept(request: wr::Front<'_, wr::ReceiveRequest>) -> Result<Self> {
        let [buffer] = request.buffers() else {
            return Err(EINVAL);
        };
        let address = buffer.address().try_into()?;
        let room = buffer.length();
        // INVARIANT: All three come from `request`.
        Ok(Self {
            id: request.accept(),
            address,
            room,
        })
    }

    /// Copies the message of `send` here, and returns its length, or `EMSGSIZE` if it is too long.
    ///
    /// `send` must be a send operation. It and this receive must have been posted to `qp`, on a
    /// device that has no parent.
    pub fn fill<D: Objects>(
        &mut self,
        qp: &qp::Handle,
        send: &wr::Front<'_, wr::SendRequest<D>>,
    ) -> Result<u32> {
        let qp = &qp.0;
        let queue = self.id.queue;
        let is_send = matches!(send.operation(), wr::Operation::Send { .. });
        if !is_send || !qp.software || qp.sends.queue != send.queue() || qp.receives.queue != queue
        {
            return Err(EINVAL);
        }
        let mut filled = 0u32;
        for buffer in send.buffers() {
            let from = usize::try_from(buffer.address())? as *const u8;
            let to = (self.address as *mut u8).wrapping_add(filled as usize);
            let end = filled.checked_add(buffer.length());
            filled = end.filter(|&end| end <= self.room).ok_or(EMSGSIZE)?;
            // SAFETY: On such a device a consumer's addresses are the kernel's own, and the bytes
            // fit the room. The consumer lends each buffer until its request has completed, or the
            // queue pair is reset or destroyed. Neither has completed, since we hold both. The
            // queue pair cannot be reset, and is live, since `send` is being posted to it.
            unsafe { ptr::copy(from, to, buffer.length() as usize) };
        }
        Ok(filled)
    }

    /// Gives up the buffer, for the right to complete the request.
    pub fn into_id(self) -> wr::WrId {
        self.id
    }
}
