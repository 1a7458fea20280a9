// SPDX-License-Identifier: GPL-2.0

//! The skbs in which work requests are given to cxgb4.
//!
//! A buffer has one owner, and so needs no lock. It may be filled and dropped in any context.

use abstractions::compat::errors::EMSGSIZE;
use core::{
    mem::ManuallyDrop,
    ptr::{
        self,
        NonNull, //
    }, //
};
use kernel::{
    alloc::Flags,
    prelude::*, //
};

/// The size of a work request's header, which cxgb4 reads and writes.
pub(crate) const HEADER: usize = 16;

/// One of cxgb4's queues to the adapter. Requests keep their order only within a queue.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Queue {
    /// A port's control queue, for set-up and resources.
    Control(u16),
    /// A transmit queue, for what must stay in order with a connection's data.
    Offload(u16),
}

impl Queue {
    #[inline]
    pub(crate) fn is_control(self) -> bool {
        matches!(self, Self::Control(_))
    }

    /// Returns the queue's number among those of its kind.
    #[inline]
    pub(crate) fn index(self) -> u16 {
        match self {
            Self::Control(index) | Self::Offload(index) => index,
        }
    }
}

/// An skb for one work request. Allocating it early lets a later send succeed without memory.
///
/// # Invariants
///
/// This value has a reference to `skb`, and is the only user of all but its count. It is a linear
/// buffer that holds `len` bytes, and has room for `capacity`. If `has_payload`, cxgb4 can make a
/// gather list of what follows the header: see `alloc_payload_request`.
pub struct Request {
    skb: NonNull<sys::sk_buff>,
    pub(crate) len: usize,
    capacity: usize,
    pub(crate) has_payload: bool,
}

// SAFETY: An skb that nobody else uses belongs to no task.
unsafe impl Send for Request {}
// SAFETY: A shared request gives no access to the skb.
unsafe impl Sync for Request {}

impl Request {
    /// # Safety
    ///
    /// `skb` is null, or is empty and satisfies the invariants.
    unsafe fn new(skb: *mut sys::sk_buff, capacity: usize, has_payload: bool) -> Result<Self> {
        Ok(Self {
            skb: NonNull::new(skb).ok_or(ENOMEM)?,
            len: 0,
            capacity,
            has_payload,
        })
    }

    /// Creates an empty request with room for `capacity` bytes.
    pub fn with_capacity(capacity: usize, flags: Flags) -> Result<Self> {
        let size = capacity.try_into()?;
        let gfp = abstractions::raw_gfp(flags);
        // SAFETY: The skb is new.
        unsafe { Self::new(sys::alloc_request(size, gfp), capacity, false) }
    }

    /// Creates a request whose `payload` the adapter fetches, if it is too long for cxgb4 to copy.
    pub fn with_payload(header: &[u8; HEADER], payload: &[u8], flags: Flags) -> Result<Self> {
        let len = payload.len().checked_add(HEADER).ok_or(EMSGSIZE)?;
        let size = len.try_into()?;
        let gfp = abstractions::raw_gfp(flags);
        // SAFETY: The skb is new, and `alloc_payload_request` has prepared it for a gather list.
        let mut request = unsafe { Self::new(sys::alloc_payload_request(size, gfp), len, true) }?;
        request.push(header)?;
        request.push(payload).map(|()| request)
    }

    /// Creates a request that holds `bytes`.
    pub fn from_bytes(bytes: &[u8], flags: Flags) -> Result<Self> {
        let mut request = Self::with_capacity(bytes.len(), flags)?;
        request.push(bytes).map(|()| request)
    }

    /// Gives up the skb.
    pub(crate) fn into_raw(self) -> *mut sys::sk_buff {
        ManuallyDrop::new(self).skb.as_ptr()
    }

    /// Appends `bytes`, or fails with `EMSGSIZE` if they do not fit.
    #[inline]
    pub fn push(&mut self, bytes: &[u8]) -> Result {
        let len = self.len.checked_add(bytes.len());
        let len = len.filter(|len| *len <= self.capacity).ok_or(EMSGSIZE)?;
        // SAFETY: The skb is ours and has the room, which `skb_put` returns for us to fill.
        unsafe {
            let tail = sys::skb_put(self.skb.as_ptr(), bytes.len().try_into()?);
            ptr::copy_nonoverlapping(bytes.as_ptr(), tail.cast(), bytes.len());
        }
        self.len = len;
        Ok(())
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        // SAFETY: The skb is ours.
        unsafe { sys::free_request(self.skb.as_ptr()) }
    }
}

/// An skb that is used for one request after another, so that sending does not allocate.
///
/// # Invariants
///
/// The inner request is never filled or sent, and only holds a reference to the skb. If the skb has
/// another reference, it is that of the request that was lent last.
pub struct Reusable(Request);

impl Reusable {
    /// Allocates a buffer with room for `capacity` bytes.
    pub fn new(capacity: usize, flags: Flags) -> Result<Self> {
        Request::with_capacity(capacity, flags).map(Self)
    }

    /// Returns an empty request, or `None` if the previous one is still held by its user or by
    /// cxgb4. cxgb4 copies a request to the adapter and frees it at once, unless its queue is full
    /// or its next hop is unknown.
    #[inline]
    pub fn lend(&mut self) -> Option<Request> {
        // SAFETY: We have a reference, and `&mut self` keeps anyone from taking another meanwhile.
        let lent = unsafe { sys::lend_request(self.0.skb.as_ptr()) };
        // INVARIANT: The skb is empty. Its second reference is new, and `self` does not touch the
        // skb until that reference has been dropped.
        lent.then(|| Request { ..self.0 })
    }
}
