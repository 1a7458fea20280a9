// SPDX-License-Identifier: GPL-2.0

//! The entries of the adapter's ingress queues: CPL messages and CQ notifications.
//!
//! They exist only during cxgb4's `rx_handler`, in its NAPI softirq. They are lent to the driver,
//! so receiving allocates nothing.

use abstractions::compat::errors::EMSGSIZE;
use core::slice;
use kernel::{
    prelude::*,
    types::NotThreadSafe, //
};

/// An entry of an ingress queue.
pub enum Ingress<'a> {
    /// The completion queue with this id was armed, and has an entry.
    Notification(u32),
    /// A CPL message.
    Message(Message<'a>),
}

impl<'a> Ingress<'a> {
    /// # Safety
    ///
    /// The arguments are those of a call of cxgb4's `rx_handler` that outlasts `'a`.
    #[inline]
    pub(super) unsafe fn decode(entry: *const u64, list: *const sys::pkt_gl) -> Self {
        // SAFETY: The helper only compares the pointer.
        if unsafe { sys::pkt_gl_is_notification(list) } {
            // SAFETY: `entry` is then the entry's trailer, whose second word is the queue's id.
            return Self::Notification(u32::from_be(unsafe { entry.cast::<u32>().add(1).read() }));
        }
        // SAFETY: Otherwise `entry` is an RSS header with at least 40 bytes of the entry after it,
        // and `list` is null or describes the buffers.
        Self::Message(unsafe {
            Message {
                rss: entry.cast::<[u8; 8]>().read(),
                inline: entry.add(1).cast::<[u8; 40]>().read(),
                buffer: list.as_ref().map(|list| Buffer(list, NotThreadSafe)),
            }
        })
    }

    /// Gives up the buffers of an entry that cxgb4 is told has been consumed.
    ///
    /// # Safety
    ///
    /// The `rx_handler` that decoded this must return 0.
    #[inline]
    pub(super) unsafe fn consume(self) {
        let Self::Message(message) = self else { return };
        // The last page stays on cxgb4's free list, which may put more into it.
        if let Some([others @ .., _]) = message.buffer.as_ref().map(Buffer::fragments) {
            for fragment in others {
                // SAFETY: When the `rx_handler` returns 0, cxgb4 leaves it the reference to each
                // page but the last.
                unsafe { sys::page_frag_put(fragment) };
            }
        }
    }
}

/// A CPL message: in the queue's entry, in a buffer, or with its header in one and data in the
/// other. Nothing about it has been checked.
pub struct Message<'a> {
    /// The RSS header.
    pub rss: [u8; 8],
    /// The bytes of the entry after that.
    pub inline: [u8; 40],
    /// The buffer, if it came with one.
    pub buffer: Option<Buffer<'a>>,
}

impl Message<'_> {
    /// Returns the opcode, as the RSS header gives it.
    pub fn opcode(&self) -> u8 {
        self.rss[0]
    }

    /// Returns the start of a message that is whole in the entry or in its buffer, with zeros
    /// after its end.
    #[inline]
    pub fn start(&self) -> [u8; 40] {
        let Some(buffer) = &self.buffer else {
            return self.inline;
        };
        let mut start = [0; 40];
        // If the buffer is shorter, `read` fails after it has copied all that there is.
        let _ = buffer.read(0, &mut start);
        start
    }
}

/// Received bytes, in one fragment or several.
///
/// # Invariants
///
/// The list is cxgb4's, and its pages are readable for `'a`.
pub struct Buffer<'a>(&'a sys::pkt_gl, NotThreadSafe);

impl Buffer<'_> {
    fn fragments(&self) -> &[sys::page_frag] {
        let count = self.0.nfrags as usize;
        self.0.frags.get(..count).unwrap_or_default()
    }

    /// Returns the number of bytes.
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.0.tot_len as usize
    }

    fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        // SAFETY: By the invariant these bytes are readable, and the adapter no longer writes to
        // them.
        self.fragments().iter().map(|fragment| unsafe {
            let start = sys::page_frag_address(fragment);
            slice::from_raw_parts(start.cast(), fragment.size as usize)
        })
    }

    /// Calls `f` with the `len` bytes at `offset`, or with the first `MOST` of them. They are
    /// copied only if they span fragments. Returns `None` if there are fewer than `len`.
    #[inline]
    pub fn with<const MOST: usize, R>(
        &self,
        offset: usize,
        len: usize,
        f: impl FnOnce(&[u8]) -> R,
    ) -> Option<R> {
        self.len().checked_sub(offset)?.checked_sub(len)?;
        let len = len.min(MOST);
        let first = self.pieces().next()?.get(offset..);
        match first.and_then(|rest| rest.get(..len)) {
            Some(bytes) => Some(f(bytes)),
            None => abstractions::stack::in_own_frame(|| {
                let mut copy = [0; MOST];
                let copy = copy.get_mut(..len)?;
                self.read(offset, copy).ok()?;
                Some(f(copy))
            }),
        }
    }

    /// Fills `out` from `offset` on, as far as there are bytes. Too few give `EMSGSIZE`.
    fn read(&self, mut offset: usize, mut out: &mut [u8]) -> Result {
        for bytes in self.pieces() {
            let wanted = bytes.get(offset..).unwrap_or_default();
            offset = offset.saturating_sub(bytes.len());
            let count = wanted.len().min(out.len());
            let (now, later) = out.split_at_mut(count);
            now.copy_from_slice(wanted.split_at(count).0);
            out = later;
        }
        out.is_empty().then_some(()).ok_or(EMSGSIZE)
    }
}
