// SPDX-License-Identifier: GPL-2.0

//! `FW_RI_RES_WR`: the request that makes queues known to the adapter, or has it forget them.

use kernel::prelude::*;
use zerocopy::big_endian::U32;
use zerocopy_derive::{
    Immutable,
    IntoBytes, //
};

/// One queue of a request, as twelve 32-bit words.
#[derive(Clone, Copy, Immutable, IntoBytes)]
#[repr(transparent)]
pub struct Resource([U32; 12]);

static_assert!(size_of::<Resource>() == size_of::<sys::fw_ri_res>());

/// A ring that the host fills.
#[derive(Clone, Copy)]
pub struct Egress {
    /// The queue's id.
    pub id: u32,
    /// Its size in slots, with the status entries.
    pub slots: u16,
    /// Its DMA address, or its address in the adapter.
    pub address: u64,
    /// Whether it is in the adapter's memory.
    pub onchip: bool,
}

/// A ring of completions.
pub struct Ingress {
    /// The queue's id.
    pub id: u32,
    /// Its size in entries, with the status entry.
    pub entries: u16,
    /// Whether an entry has 64 bytes, and not 32.
    pub long_entries: bool,
    /// Its DMA address.
    pub address: u64,
    /// The queue that its notifications go to.
    pub notify: u16,
}

/// What a shared receive queue has besides its ring.
pub struct Shared {
    /// Its index.
    pub index: u32,
    /// Its protection domain.
    pub pd: u32,
    /// The entries of its table.
    pub table_entries: u32,
    /// Where its table starts, within the memory for tables.
    pub table_offset: u32,
}

/// Fetch bursts, as the logarithm of their size in units of 16 and of 64 bytes.
const MIN_BURST_64: u32 = 2;
const MAX_BURST_256: u32 = 2;
const MAX_BURST_512: u32 = 3;

fn halves(value: u64) -> [u32; 2] {
    let [a, b, c, d, e, f, g, h] = value.to_be_bytes();
    [[a, b, c, d], [e, f, g, h]].map(u32::from_be_bytes)
}

impl Resource {
    /// The id of the queue.
    pub fn id(&self) -> u32 {
        self.0[1].get()
    }

    /// Nothing: padding that a request does not count.
    pub const NONE: Self = Self([U32::ZERO; 12]);

    fn new(kind: u32, operation: u32, id: u32, body: [u32; 4], tail: [u32; 4]) -> Self {
        let ([a, b, c, d], [e, f, g, h]) = (body, tail);
        let first = (kind << 24) | (operation << 16);
        Self([first, id, 0, 0, a, b, c, d, e, f, g, h].map(U32::new))
    }

    fn egress(kind: u32, ring: &Egress, cq: u32, tail: [u32; 4]) -> Self {
        let burst = match ring.onchip {
            true => MAX_BURST_256,
            false => MAX_BURST_512,
        };
        let [high, low] = halves(ring.address);
        let fetch = (u32::from(ring.onchip) << sys::FW_RI_RES_WR_ONCHIP_S)
            | ((cq & sys::FW_RI_RES_WR_IQID_M) << sys::FW_RI_RES_WR_IQID_S);
        let size = (MIN_BURST_64 << sys::FW_RI_RES_WR_FBMIN_S)
            | (burst << sys::FW_RI_RES_WR_FBMAX_S)
            | (u32::from(ring.slots) << sys::FW_RI_RES_WR_EQSIZE_S);
        let body = [fetch, size, high, low];
        Self::new(kind, sys::FW_RI_RES_OP_WRITE, ring.id, body, tail)
    }

    /// Creates a send queue, whose status updates would go to `cq`.
    pub fn send_queue(ring: &Egress, cq: u32) -> Self {
        Self::egress(sys::FW_RI_RES_TYPE_SQ, ring, cq, [0; 4])
    }

    /// Creates a receive queue, whose status updates would go to `cq`.
    pub fn receive_queue(ring: &Egress, cq: u32) -> Self {
        Self::egress(sys::FW_RI_RES_TYPE_RQ, ring, cq, [0; 4])
    }

    /// Creates a shared receive queue.
    pub fn shared_queue(ring: &Egress, srq: &Shared) -> Self {
        let tail = [srq.index, srq.pd, srq.table_entries, srq.table_offset];
        Self::egress(sys::FW_RI_RES_TYPE_SRQ, ring, 0, tail)
    }

    /// Destroys the shared receive queue with ring `id`.
    pub fn reset_shared_queue(id: u32, index: u32) -> Self {
        let (kind, reset) = (sys::FW_RI_RES_TYPE_SRQ, sys::FW_RI_RES_OP_RESET);
        Self::new(kind, reset, id, [0; 4], [index, 0, 0, 0])
    }

    /// Creates a completion queue.
    pub fn completion_queue(ring: &Ingress) -> Self {
        /// Notifications are interrupts, forwarded as entries of another queue.
        const FORWARD: u32 = (1 << sys::FW_RI_RES_WR_IQANDST_S) | (1 << sys::FW_RI_RES_WR_IQANUD_S);
        /// No RSS header, PCIe channel 2, and overruns are marked.
        const OPTIONS: u32 = (1 << sys::FW_RI_RES_WR_IQDROPRSS_S)
            | (2 << sys::FW_RI_RES_WR_IQPCIECH_S)
            | (1 << sys::FW_RI_RES_WR_IQO_S);

        let notify = u32::from(ring.notify) & sys::FW_RI_RES_WR_IQANDSTINDEX_M;
        let entry_size: u32 = if ring.long_entries { 2 } else { 1 };
        let options = OPTIONS | (entry_size << sys::FW_RI_RES_WR_IQESIZE_S);
        let [high, low] = halves(ring.address);
        let first = FORWARD | (notify << sys::FW_RI_RES_WR_IQANDSTINDEX_S);
        let body = [first, (options << 16) | u32::from(ring.entries), high, low];
        let (kind, write) = (sys::FW_RI_RES_TYPE_CQ, sys::FW_RI_RES_OP_WRITE);
        Self::new(kind, write, ring.id, body, [0; 4])
    }

    /// Destroys completion queue `id`.
    pub fn reset_completion_queue(id: u32) -> Self {
        let (kind, reset) = (sys::FW_RI_RES_TYPE_CQ, sys::FW_RI_RES_OP_RESET);
        Self::new(kind, reset, id, [0; 4], [0; 4])
    }
}

/// The start of a request, which its resources follow.
#[derive(Immutable, IntoBytes)]
#[repr(C)]
pub struct Header {
    operation: U32,
    units: U32,
    cookie: [u8; 8],
}

static_assert!(size_of::<Header>() == size_of::<sys::fw_ri_res_wr>());

impl Header {
    /// Asks for a reply with `cookie` once `resources` have been dealt with.
    pub fn new(resources: &[Resource], cookie: u64) -> Self {
        const OPERATION: u32 = (sys::FW_RI_RES_WR << sys::FW_WR_OP_S) | (1 << sys::FW_WR_COMPL_S);

        let used = resources.iter().filter(|each| each.0 != Resource::NONE.0);
        let count = u32::try_from(used.count()).unwrap_or(0);
        let units = u32::try_from(Self::size(resources.len()) / 16).unwrap_or(0);
        Self {
            operation: U32::new(OPERATION | (count << sys::FW_RI_RES_WR_NRES_S)),
            units: U32::new(units),
            cookie: cookie.to_ne_bytes(),
        }
    }

    /// The bytes of a request with `resources` resources.
    pub const fn size(resources: usize) -> usize {
        size_of::<Self>().saturating_add(resources.saturating_mul(size_of::<Resource>()))
    }
}
