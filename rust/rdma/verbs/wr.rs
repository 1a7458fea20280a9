// SPDX-License-Identifier: GPL-2.0

//! Work requests of consumers in the kernel.
//!
//! The requests exist only during the consumer's call, which may be in any context. Userspace
//! cannot get here, because a device does not offer the commands that post through the kernel.

use super::mr;
use crate::types::{
    Access,
    Objects, //
};
use core::{
    marker::PhantomData,
    num::NonZeroU64,
    ops::Deref,
    ptr,
    slice, //
};
use kernel::{
    prelude::*,
    sync::atomic::{
        ordering::Relaxed,
        Atomic, //
    }, //
};

/// Identifies a send or receive queue. Unlike an address, an id is never reused.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct QueueId(NonZeroU64);

impl QueueId {
    pub(crate) fn new() -> Self {
        static MADE: Atomic<u64> = Atomic::new(0);
        Self(NonZeroU64::MIN | MADE.fetch_add(2, Relaxed))
    }
}

/// The right to complete one work request.
///
/// Consumers use the identifier of a request as a pointer, so a driver must not be able to make
/// one up, repeat it, or deliver it to another consumer.
///
/// # Invariants
///
/// `id` is that of a request which was posted to `queue`, was accepted, and has not been completed.
// The type is packed because a driver keeps thousands, each beside a few bytes of its own.
#[repr(Rust, packed(4))]
pub struct WrId {
    pub(crate) id: u64,
    pub(crate) queue: QueueId,
}

/// A buffer that a work request names.
#[repr(transparent)]
pub struct Sge(sys::ib_sge);

impl Sge {
    /// The address, within the memory region.
    #[inline]
    pub fn address(&self) -> u64 {
        self.0.addr
    }

    /// The size in bytes.
    #[inline]
    pub fn length(&self) -> u32 {
        self.0.length
    }

    /// The local key of the memory region.
    #[inline]
    pub fn key(&self) -> u32 {
        self.0.lkey
    }
}

/// # Safety
///
/// If `count` is positive, `list` points to as many elements, which do not change during `'a`.
#[inline]
unsafe fn buffers<'a>(list: *const sys::ib_sge, count: c_int) -> &'a [Sge] {
    match usize::try_from(count) {
        // SAFETY: By the safety requirements; `Sge` is transparent.
        Ok(count @ 1..) => unsafe { slice::from_raw_parts(list.cast(), count) },
        _ => &[],
    }
}

/// Where an RDMA read or write goes at the peer.
#[derive(Clone, Copy)]
pub struct Remote {
    /// The address, within the peer's memory region.
    pub address: u64,
    /// That region's remote key.
    pub key: u32,
}

/// A request to give a region the pages that were last added to it.
pub struct FastRegistration<'a, D: Objects> {
    /// The region.
    pub region: &'a D::Mr,
    /// Its new key.
    pub key: u32,
    /// What may be done with it.
    pub access: Access,
    /// The address of its first byte.
    pub iova: u64,
    /// Its size in bytes.
    pub length: u64,
    /// The size of its pages.
    pub page_size: u32,
}

/// What a request on a send queue asks for.
pub enum Operation<'a, D: Objects> {
    /// Sends a message.
    Send {
        /// A key that the peer is to invalidate.
        invalidate: Option<u32>,
    },
    /// Writes to the peer's memory.
    Write {
        /// Where to.
        remote: Remote,
        /// Data for a completion at the peer, as it goes on the wire.
        immediate: Option<[u8; 4]>,
    },
    /// Reads the peer's memory.
    Read {
        /// Where from.
        remote: Remote,
        /// The local buffer's key is to be invalidated afterwards.
        invalidate: bool,
    },
    /// Registers memory.
    Register(FastRegistration<'a, D>),
    /// Invalidates this local key.
    Invalidate(u32),
    /// Something that this abstraction does not cover.
    Other,
}

/// A request for a send queue.
///
/// # Invariants
///
/// The request, the rest of its chain and all that they point to are as the verbs demand of a
/// consumer that posts to a device of `D`, and do not change while they are borrowed.
#[repr(transparent)]
pub struct SendRequest<D>(sys::ib_send_wr, PhantomData<D>);

impl<D: Objects> SendRequest<D> {
    #[inline]
    fn has(&self, flag: sys::ib_send_flags) -> bool {
        self.0.send_flags & flag as c_int != 0
    }

    /// The consumer wants a completion even if the request succeeds.
    #[inline]
    pub fn signalled(&self) -> bool {
        self.has(sys::IB_SEND_SIGNALED)
    }

    /// The peer is to be woken even if it waits for solicited completions only.
    #[inline]
    pub fn solicited(&self) -> bool {
        self.has(sys::IB_SEND_SOLICITED)
    }

    /// Earlier requests have to finish first.
    #[inline]
    pub fn fenced(&self) -> bool {
        self.has(sys::IB_SEND_FENCE)
    }

    /// The local buffers of a send, write or read.
    #[inline]
    pub fn buffers(&self) -> &[Sge] {
        match self.0.opcode {
            // Consumers leave `sg_list` uninitialised for these two opcodes.
            sys::IB_WR_REG_MR | sys::IB_WR_LOCAL_INV => &[],
            // SAFETY: By the type's invariants.
            _ => unsafe { buffers(self.0.sg_list, self.0.num_sge) },
        }
    }

    /// The data of a send or write that has to be copied now, instead of being fetched by DMA.
    #[inline]
    pub fn inline_data(&self) -> Option<impl Iterator<Item = &[u8]> + Clone> {
        let carries_data = || {
            matches!(
                self.0.opcode,
                sys::IB_WR_SEND
                    | sys::IB_WR_SEND_WITH_INV
                    | sys::IB_WR_RDMA_WRITE
                    | sys::IB_WR_RDMA_WRITE_WITH_IMM
            )
        };
        (self.has(sys::IB_SEND_INLINE) && carries_data()).then(|| {
            let filled = self.buffers().iter().filter(|sge| sge.length() != 0);
            // SAFETY: By the type's invariants the addresses in such a request are those of
            // readable kernel memory.
            filled.map(|sge| unsafe {
                slice::from_raw_parts(sge.address() as *const u8, sge.length() as usize)
            })
        })
    }

    /// The next request of the chain.
    #[inline]
    pub fn following(&self) -> Option<&Self> {
        // SAFETY: By the type's invariants, which hold for the rest of the chain too.
        unsafe { self.0.next.cast::<Self>().as_ref() }
    }

    /// What is asked for.
    #[inline]
    pub fn operation(&self) -> Operation<'_, D> {
        let raw = ptr::from_ref(&self.0);
        // SAFETY: Both members of the union are 32-bit integers.
        let extra = || unsafe { self.0.ex.invalidate_rkey };
        let remote = || {
            let outer = raw.cast::<sys::ib_rdma_wr>();
            // SAFETY: Only called for reads and writes, which are embedded in an `ib_rdma_wr`.
            unsafe {
                Remote {
                    address: (*outer).remote_addr,
                    key: (*outer).rkey,
                }
            }
        };

        match self.0.opcode {
            sys::IB_WR_SEND => Operation::Send { invalidate: None },
            sys::IB_WR_SEND_WITH_INV => Operation::Send {
                invalidate: Some(extra()),
            },
            sys::IB_WR_RDMA_WRITE => Operation::Write {
                remote: remote(),
                immediate: None,
            },
            sys::IB_WR_RDMA_WRITE_WITH_IMM => Operation::Write {
                remote: remote(),
                immediate: Some(extra().to_ne_bytes()),
            },
            opcode @ (sys::IB_WR_RDMA_READ | sys::IB_WR_RDMA_READ_WITH_INV) => Operation::Read {
                remote: remote(),
                invalidate: opcode == sys::IB_WR_RDMA_READ_WITH_INV,
            },
            sys::IB_WR_LOCAL_INV => Operation::Invalidate(extra()),
            // SAFETY: By the type's invariants this is embedded in an `ib_reg_wr` that names a
            // region of the same device.
            sys::IB_WR_REG_MR => Operation::Register(unsafe {
                let outer = raw.cast::<sys::ib_reg_wr>();
                let region = (*outer).mr;
                FastRegistration {
                    region: mr::from_raw::<D>(region),
                    key: (*outer).key,
                    access: Access((*outer).access),
                    iova: (*region).iova,
                    length: (*region).length,
                    page_size: (*region).page_size,
                }
            }),
            _ => Operation::Other,
        }
    }
}

/// A request for a receive queue.
///
/// # Invariants
///
/// As for [`SendRequest`].
#[repr(transparent)]
pub struct ReceiveRequest(sys::ib_recv_wr);

impl ReceiveRequest {
    /// Where the message is to go.
    #[inline]
    pub fn buffers(&self) -> &[Sge] {
        // SAFETY: By the type's invariants.
        unsafe { buffers(self.0.sg_list, self.0.num_sge) }
    }
}

mod sealed {
    /// A transparent wrapper of a link in a chain of work requests.
    pub trait Link {
        /// The request's `wr_id`.
        fn wr_id(&self) -> u64;

        /// The next link, or null.
        fn next(&self) -> *const Self;
    }
}
use sealed::Link;

impl<D> Link for SendRequest<D> {
    #[inline]
    fn wr_id(&self) -> u64 {
        // SAFETY: Any bits of the union are a valid integer.
        unsafe { self.0.__bindgen_anon_1.wr_id }
    }

    #[inline]
    fn next(&self) -> *const Self {
        self.0.next.cast()
    }
}

impl Link for ReceiveRequest {
    #[inline]
    fn wr_id(&self) -> u64 {
        // SAFETY: Any bits of the union are a valid integer.
        unsafe { self.0.__bindgen_anon_1.wr_id }
    }

    #[inline]
    fn next(&self) -> *const Self {
        self.0.next.cast()
    }
}

/// The requests of one call that the driver has not yet accepted.
///
/// If the driver returns an error, the consumer is told that these were not posted.
///
/// # Examples
///
/// ```
/// # use rdma::wr::{Chain, ReceiveRequest, WrId};
/// fn post(requests: &mut Chain<ReceiveRequest>, ring: &mut [Option<WrId>]) -> Result {
///     while let Some(request) = requests.front() {
///         let slot = ring.iter_mut().find(|slot| slot.is_none()).ok_or(ENOMEM)?;
///         *slot = Some(request.accept());
///     }
///     Ok(())
/// }
/// ```
///
/// # Invariants
///
/// `front` is null, or starts a chain that satisfies the invariants of `R` and of which no request
/// has been accepted. `queue` is as in [`WrId`].
pub struct Chain<R> {
    front: *const R,
    queue: QueueId,
}

impl<R: Link> Chain<R> {
    /// Has `post` take requests, and reports the outcome as the core expects it.
    ///
    /// # Safety
    ///
    /// `first` and `rejected` are the arguments of a running operation that posts requests, and
    /// `R` wraps a `C`. `queue` is as in [`WrId`].
    #[inline]
    pub(crate) unsafe fn post<C>(
        first: *const C,
        rejected: *mut *const C,
        queue: QueueId,
        post: impl FnOnce(&mut Self) -> Result,
    ) -> c_int {
        // INVARIANT: By the safety requirements.
        let mut chain = Self {
            front: first.cast(),
            queue,
        };
        let result = post(&mut chain);

        if chain.front.is_null() {
            return 0;
        }
        // SAFETY: The core's wrappers never pass a null `rejected`.
        unsafe { rejected.write(chain.front.cast()) };
        result.err().unwrap_or(EINVAL).to_errno()
    }

    /// The first request, if any is left.
    #[inline]
    pub fn front(&mut self) -> Option<Front<'_, R>> {
        // INVARIANT: A `Front` is made only if the chain is not empty.
        (!self.front.is_null()).then_some(Front(self))
    }
}

/// The first request of a [`Chain`].
///
/// # Invariants
///
/// The chain is not empty.
pub struct Front<'a, R>(&'a mut Chain<R>);

impl<R: Link> Front<'_, R> {
    pub(crate) fn queue(&self) -> QueueId {
        self.0.queue
    }

    /// Accepts the request. The driver must then complete it, unless it is unsignalled and
    /// succeeds.
    ///
    /// This ends the borrow, since the consumer may free a request as soon as it has completed.
    #[inline]
    pub fn accept(self) -> WrId {
        let id = self.wr_id();
        let next = self.next();

        // INVARIANT: The accepted request leaves the chain, so there is only this `WrId` for it.
        self.0.front = next;
        WrId {
            id,
            queue: self.0.queue,
        }
    }
}

impl<R> Deref for Front<'_, R> {
    type Target = R;

    #[inline]
    fn deref(&self) -> &R {
        // SAFETY: By the invariants of both types `front` is a request that has not been accepted,
        // and so is still the caller's.
        unsafe { &*self.0.front }
    }
}
