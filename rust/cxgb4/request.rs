// SPDX-License-Identifier: GPL-2.0

//! Work requests on their way to the adapter.

use core::{
    mem::ManuallyDrop,
    ptr::NonNull, //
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

/// A buffer for one work request. Making it early lets a later send go without allocating.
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
    /// Creates an empty request with room for `capacity` bytes.
    pub fn with_capacity(capacity: usize, flags: Flags) -> Result<Self> {
        // SAFETY: The function has no requirements.
        let skb = unsafe { sys::alloc_request(capacity.try_into()?, abstractions::raw_gfp(flags)) };
        // INVARIANT: The skb is new and empty.
        Ok(Self {
            skb: NonNull::new(skb).ok_or(ENOMEM)?,
            len: 0,
            capacity,
            has_payload: false,
        })
    }

    /// Creates a request whose `payload` the adapter fetches, if it is too long for cxgb4 to copy.
    pub fn with_payload(header: &[u8; HEADER], payload: &[u8], flags: Flags) -> Result<Self> {
        let capacity = payload.len().checked_add(HEADER).ok_or(EMSGSIZE)?;
        let (size, gfp) = (u16::try_from(capacity)?, abstractions::raw_gfp(flags));
        // SAFETY: The function has no requirements.
        let skb = unsafe { sys::alloc_payload_request(size, gfp) };
        // INVARIANT: The skb is new and empty, and is from that helper.
        let mut request = Self {
            skb: NonNull::new(skb).ok_or(ENOMEM)?,
            len: 0,
            capacity,
            has_payload: true,
        };
        request.push(header)?;
        request.push(payload)?;
        Ok(request)
    }

    /// Creates a request that holds `bytes`.
    pub fn from_bytes(bytes: &[u8], flags: Flags) -> Result<Self> {
        let mut request = Self::with_capacity(bytes.len(), flags)?;
        request.push(bytes)?;
        Ok(request)
    }

    /// Gives up the skb.
    pub(crate) fn into_raw(self) -> *mut sys::sk_buff {
        ManuallyDrop::new(self).skb.as_ptr()
    }

    /// Appends `bytes`, or fails with `EMSGSIZE` if they do not fit.
    pub fn push(&mut self, bytes: &[u8]) -> Result {
        let len = self.len.checked_add(bytes.len());
        let len = len.filter(|len| *len <= self.capacity).ok_or(EMSGSIZE)?;
        // SAFETY: The skb is ours and has the room, which `skb_put` returns for us to fill.
        unsafe {
            let tail = sys::skb_put(self.skb.as_ptr(), bytes.len().try_into()?);
            tail.cast::<u8>()
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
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

/// A buffer for one request after another, of up to `CAPACITY` bytes each.
///
/// # Invariants
///
/// This value has a reference to `skb`, a linear buffer with room for `CAPACITY` bytes. Any other
/// reference is the one that [`Reusable::lend`] has given out last.
pub struct Reusable<const CAPACITY: usize> {
    skb: NonNull<sys::sk_buff>,
}

// SAFETY: An skb belongs to no task, and its count is atomic.
unsafe impl<const CAPACITY: usize> Send for Reusable<CAPACITY> {}
// SAFETY: A shared reference gives no access to the skb.
unsafe impl<const CAPACITY: usize> Sync for Reusable<CAPACITY> {}

impl<const CAPACITY: usize> Reusable<CAPACITY> {
    /// Allocates the buffer.
    pub fn new(flags: Flags) -> Result<Self> {
        // INVARIANT: The request's reference passes to us.
        let skb = ManuallyDrop::new(Request::with_capacity(CAPACITY, flags)?).skb;
        Ok(Self { skb })
    }

    /// Returns an empty request, unless the last one has been neither dropped nor copied to the
    /// adapter. cxgb4 copies a request at once, unless its queue is full or its next hop unknown.
    pub fn lend(&mut self) -> Option<Request> {
        // SAFETY: We have a reference, and `&mut self` keeps anyone from taking another meanwhile.
        let lent = unsafe { sys::lend_request(self.skb.as_ptr()) };
        // INVARIANT: The skb is empty. Its second reference is new, and we leave it alone until
        // that has gone.
        lent.then(|| Request {
            skb: self.skb,
            len: 0,
            capacity: CAPACITY,
            has_payload: false,
        })
    }
}

impl<const CAPACITY: usize> Drop for Reusable<CAPACITY> {
    fn drop(&mut self) {
        // SAFETY: We have a reference.
        unsafe { sys::free_request(self.skb.as_ptr()) }
    }
}
