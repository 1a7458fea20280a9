// SPDX-License-Identifier: GPL-2.0

//! Requests of send and receive queues, written straight into their ring.
//!
//! Each function checks its arguments before it writes, and writes a whole number of 16-byte units.

use crate::{
    cqe,
    queue,
    tpt, //
};
use kernel::prelude::*;

/// The bytes of a send, write or fast registration that come before its data.
const FIXED: usize = 32;
/// The bytes that say what kind of data follows.
const DATA_HEADER: usize = 8;
const BUFFER: usize = size_of::<sys::fw_ri_sge>();

/// The most bytes of data inside a request.
pub const MAX_INLINE: usize = queue::SEND_SLOTS as usize * queue::SLOT - FIXED - DATA_HEADER;
/// The most buffers of a send or write.
pub const MAX_SEND_BUFFERS: usize = MAX_INLINE / BUFFER;
/// The most buffers of a receive.
pub const MAX_RECEIVE_BUFFERS: usize = 4;
/// The most buffers of a write that is combined with a send.
pub const MAX_COMBINED_BUFFERS: usize = 4;
/// The bytes of the send in such a request.
pub const COMBINED_SEND: usize = 16;
/// The most pages of a fast registration that carries its table entry.
pub const MAX_ENTRY_PAGES: usize = 2;

static_assert!(FIXED == size_of::<sys::fw_ri_send_wr>());
static_assert!(FIXED == size_of::<sys::fw_ri_rdma_write_wr>());
static_assert!(FIXED == size_of::<sys::fw_ri_fr_nsmr_wr>());
static_assert!(DATA_HEADER == size_of::<sys::fw_ri_isgl>());
static_assert!(DATA_HEADER == size_of::<sys::fw_ri_immd>());
static_assert!(size_of::<sys::fw_ri_rdma_read_wr>() == 6 * 8);
static_assert!(size_of::<sys::fw_ri_rdma_write_cmpl_wr>() == 8 * 8);
static_assert!(size_of::<sys::fw_ri_fr_nsmr_tpte_wr>() == 8 * 8);
static_assert!(size_of::<sys::fw_ri_inv_lstag_wr>() == 2 * 8);
const _: () = assert!(
    size_of::<sys::fw_ri_recv_wr>() + MAX_RECEIVE_BUFFERS * BUFFER
        <= queue::RECEIVE_SLOTS as usize * queue::SLOT
);

/// Where a request is being written. Words are numbers, to be stored big-endian.
pub trait Ring {
    /// Appends the start of a request: up to a slot, which cannot wrap.
    fn start<const N: usize>(&mut self, words: [u64; N]);

    /// Appends one more word.
    fn push(&mut self, word: u64);
}

/// Bits of [`Header::flags`].
pub mod flag {
    /// The adapter reports success.
    pub const SIGNALLED: u32 = sys::FW_RI_COMPLETION_FLAG;
    /// The peer is woken.
    pub const SOLICITED: u32 = sys::FW_RI_SOLICITED_EVENT_FLAG;
    /// Earlier reads finish first.
    pub const READ_FENCE: u32 = sys::FW_RI_READ_FENCE_FLAG;
    /// All earlier requests finish first.
    pub const LOCAL_FENCE: u32 = sys::FW_RI_LOCAL_FENCE_FLAG;
}

/// What every request starts with.
#[derive(Clone, Copy)]
pub struct Header {
    /// The request's index in its queue, which comes back in its completion.
    pub index: u16,
    /// Bits of [`flag`].
    pub flags: u32,
}

impl Header {
    /// The index is in the host's byte order, as the adapter only copies it.
    #[inline]
    fn tag(self, first: u32) -> u32 {
        (first << 24) | (self.flags << 16) | u32::from(self.index.to_be())
    }

    #[inline]
    fn word(self, opcode: u32, bytes: usize) -> u64 {
        pair(self.tag(opcode), 0) | (bytes.wrapping_add(15) / 16) as u64
    }
}

/// Memory that a key gives access to.
#[derive(Clone, Copy, Default)]
pub struct Buffer {
    /// The key.
    pub key: u32,
    /// The size in bytes.
    pub length: u32,
    /// The address.
    pub address: u64,
}

#[inline]
fn pair(high: u32, low: u32) -> u64 {
    (u64::from(high) << 32) | u64::from(low)
}

/// The data of a send or write.
pub trait Data {
    /// The bytes of the message, and the bytes that describe them after the data header.
    fn sizes(&self) -> Result<(u32, usize)>;

    /// Writes `start`, the data header and what follows, for a message of `length` bytes.
    fn write(self, ring: &mut impl Ring, start: [u64; 4], length: u32);
}

/// A single buffer, with which a request fills just one slot.
impl Data for Buffer {
    #[inline(always)]
    fn sizes(&self) -> Result<(u32, usize)> {
        Ok((self.length, BUFFER))
    }

    #[inline(always)]
    fn write(self, ring: &mut impl Ring, [a, b, c, d]: [u64; 4], _length: u32) {
        let named = pair(self.key, self.length);
        ring.start([a, b, c, d, list_header(1), named, self.address, 0]);
    }
}

/// Buffers that the adapter fetches or fills.
pub struct Gather<I>(pub I);

impl<I: ExactSizeIterator<Item = Buffer> + Clone> Data for Gather<I> {
    #[inline]
    fn sizes(&self) -> Result<(u32, usize)> {
        if self.0.len() > MAX_SEND_BUFFERS {
            return Err(EINVAL);
        }
        let add = |sum: u32, buffer: Buffer| sum.checked_add(buffer.length);
        let length = self.0.clone().try_fold(0, add).ok_or(EMSGSIZE)?;
        Ok((length, self.0.len().wrapping_mul(BUFFER)))
    }

    #[inline(always)]
    fn write(self, ring: &mut impl Ring, start: [u64; 4], _length: u32) {
        ring.start(start);
        write_list(ring, self.0);
        ring.push(0);
    }
}

#[inline(always)]
fn list_header(buffers: usize) -> u64 {
    pair(sys::FW_RI_DATA_ISGL << 24, 0) | ((buffers as u64) << 32)
}

#[inline(always)]
fn write_list(ring: &mut impl Ring, buffers: impl ExactSizeIterator<Item = Buffer>) {
    ring.push(list_header(buffers.len()));
    for buffer in buffers {
        ring.push(pair(buffer.key, buffer.length));
        ring.push(buffer.address);
    }
}

/// Pieces of data that are copied into the request.
pub struct Inline<I>(pub I);

impl<'a, I: Iterator<Item = &'a [u8]> + Clone> Data for Inline<I> {
    fn sizes(&self) -> Result<(u32, usize)> {
        let pieces = self.0.clone();
        let length = pieces.fold(0, |sum: usize, piece| sum.saturating_add(piece.len()));
        if length > MAX_INLINE {
            return Err(EMSGSIZE);
        }
        Ok((length.try_into()?, length))
    }

    fn write(self, ring: &mut impl Ring, start: [u64; 4], length: u32) {
        // With its header, the data is padded to whole units: an odd number of words.
        let words = length.div_ceil(8) | 1;
        let mut bytes = self.0.flatten().copied();

        ring.start(start);
        ring.push(pair(sys::FW_RI_DATA_IMMD << 24, length));
        for _ in 0..words {
            let word = core::array::from_fn(|_| bytes.next().unwrap_or(0));
            ring.push(u64::from_be_bytes(word));
        }
    }
}

#[inline]
fn with_data(data_size: usize) -> usize {
    data_size.wrapping_add(FIXED + DATA_HEADER)
}

/// A send, which may have the peer invalidate a key.
#[inline(always)]
pub fn send(
    ring: &mut impl Ring,
    header: Header,
    invalidate: Option<u32>,
    data: impl Data,
) -> Result {
    let (length, size) = data.sizes()?;
    let opcode = match (header.flags & flag::SOLICITED != 0, invalidate) {
        (false, None) => cqe::Opcode::SEND,
        (false, Some(_)) => cqe::Opcode::SEND_INVALIDATE,
        (true, None) => cqe::Opcode::SEND_SOLICITED,
        (true, Some(_)) => cqe::Opcode::SEND_SOLICITED_INVALIDATE,
    };
    let first = header.word(sys::FW_RI_SEND_WR, with_data(size));
    let second = pair(opcode.0.into(), invalidate.unwrap_or(0));
    data.write(ring, [first, second, pair(length, 0), 0], length);
    Ok(())
}

/// An RDMA write to `address` under `key`.
#[inline]
pub fn write(
    ring: &mut impl Ring,
    mut header: Header,
    (key, address): (u32, u64),
    immediate: Option<[u8; 4]>,
    data: impl Data,
) -> Result {
    let (length, size) = data.sizes()?;
    if immediate.is_some() {
        header.flags |= sys::FW_RI_RDMA_WRITE_WITH_IMMEDIATE;
    }
    let first = header.word(sys::FW_RI_RDMA_WRITE_WR, with_data(size));
    let second = pair(immediate.map_or(0, u32::from_be_bytes), 0);
    data.write(ring, [first, second, pair(length, key), address], length);
    Ok(())
}

/// The send that follows a write in one request.
pub struct Trailer {
    /// Its own index and flags.
    pub header: Header,
    /// A key that the peer is to invalidate.
    pub invalidate: Option<u32>,
    /// Its data, if that is inline.
    pub inline: Option<[u8; COMBINED_SEND]>,
    /// Its data otherwise.
    pub buffer: Buffer,
}

/// An RDMA write and a short send, as storage targets answer a read.
pub fn write_and_send<I: ExactSizeIterator<Item = Buffer> + Clone>(
    ring: &mut impl Ring,
    header: Header,
    (key, address): (u32, u64),
    data: Gather<I>,
    send: &Trailer,
) -> Result {
    const START: usize = size_of::<sys::fw_ri_rdma_write_cmpl_wr>() + DATA_HEADER;

    let (length, size) = data.sizes()?;
    if data.0.len() > MAX_COMBINED_BUFFERS {
        return Err(EINVAL);
    }
    let first = header.word(sys::FW_RI_RDMA_WRITE_CMPL_WR, size.wrapping_add(START));
    let second = pair(send.header.tag(0), send.invalidate.unwrap_or(0));
    ring.start([first, second, pair(length, key), address]);
    match send.inline {
        Some(bytes) => {
            let words: [[u8; 8]; 2] = zerocopy::transmute!(bytes);
            ring.push(pair(sys::FW_RI_DATA_IMMD << 24, 0) | COMBINED_SEND as u64);
            for word in words {
                ring.push(u64::from_be_bytes(word));
            }
        }
        None => write_list(ring, [send.buffer].into_iter()),
    }
    ring.push(0);
    write_list(ring, data.0);
    ring.push(0);
    Ok(())
}

/// An RDMA read from `address` under `key`. Its response is always reported.
#[inline]
pub fn read(ring: &mut impl Ring, index: u16, source: (u32, u64), sink: Buffer, invalidate: bool) {
    /// A read of nothing needs some key. 0 is special, and 1 marks the ready-to-receive read.
    const ANY_KEY: u32 = 2;

    let ((key, address), (sink_key, sink_address)) = match sink.length {
        0 => ((ANY_KEY, 0), (ANY_KEY, 0)),
        _ => (source, (sink.key, sink.address)),
    };
    let flags = match invalidate {
        true => sys::FW_RI_RDMA_READ_INVALIDATE,
        false => 0,
    };
    let size = size_of::<sys::fw_ri_rdma_read_wr>();
    ring.start([
        Header { index, flags }.word(sys::FW_RI_RDMA_READ_WR, size),
        0,
        pair(sink_key, 0) | (sink_address >> 32),
        (sink_address << 32) | u64::from(sink.length),
        pair(key, 0) | (address >> 32),
        address << 32,
    ]);
}

/// The invalidation of a local key.
#[inline]
pub fn invalidate(ring: &mut impl Ring, header: Header, key: u32) {
    let size = size_of::<sys::fw_ri_inv_lstag_wr>();
    ring.start([header.word(sys::FW_RI_INV_LSTAG_WR, size), key.into()]);
}

/// Starts a fast registration of `size` bytes, which gives `region` the new `key`.
fn start_registration(ring: &mut impl Ring, header: Header, size: usize, (key, region): Keyed<'_>) {
    let options =
        (region.page_order << 16) | (sys::FW_RI_VA_BASED_TO << 8) | u32::from(region.rights.bits());
    let first = header.word(sys::FW_RI_FR_NSMR_WR, size);
    ring.start([first, pair(options, key), region.length, region.iova]);
}

/// A region's new key, and what it is to be.
pub type Keyed<'a> = (u32, &'a tpt::Region);

/// The bytes in which the adapter takes a list of `pages` pages.
pub fn page_list_size(pages: usize) -> usize {
    pages.div_ceil(4).saturating_mul(32)
}

/// A fast registration that carries its list of pages.
pub fn register(
    ring: &mut impl Ring,
    header: Header,
    region: Keyed<'_>,
    mut pages: impl ExactSizeIterator<Item = u64>,
) -> Result {
    let size = page_list_size(pages.len());
    if size > MAX_INLINE {
        return Err(EINVAL);
    }
    start_registration(ring, header, with_data(size), region);
    ring.push(pair(sys::FW_RI_DATA_IMMD << 24, 0) | size as u64);
    for _ in 0..=size / 8 {
        ring.push(pages.next().unwrap_or(0));
    }
    Ok(())
}

/// A fast registration whose list of `pages` pages the adapter fetches from `list`.
pub fn register_indirect(
    ring: &mut impl Ring,
    header: Header,
    region: Keyed<'_>,
    list: u64,
    pages: usize,
) {
    const SIZE: usize = FIXED + size_of::<sys::fw_ri_dsgl>();

    start_registration(ring, header, SIZE, region);
    ring.push(pair((sys::FW_RI_DATA_DSGL << 24) | 1, 0) | page_list_size(pages) as u64);
    ring.push(list);
}

/// A fast registration that carries its table entry, so that the adapter need not read the old one.
pub fn register_entry(
    ring: &mut impl Ring,
    header: Header,
    (key, region): Keyed<'_>,
    [first, second]: [u64; MAX_ENTRY_PAGES],
) {
    let size = size_of::<sys::fw_ri_fr_nsmr_tpte_wr>();
    let entry: [[u8; 8]; 4] = zerocopy::transmute!(tpt::Entry::from(region));
    let [a, b, c, d] = entry.map(u64::from_be_bytes);
    let header = header.word(sys::FW_RI_FR_NSMR_TPTE_WR, size);
    ring.start([header, key.into(), a, b, c, d, first, second]);
}

/// Checks the buffers of a receive.
#[inline]
pub fn check_receive(buffers: impl ExactSizeIterator<Item = Buffer> + Clone) -> Result {
    if buffers.len() > MAX_RECEIVE_BUFFERS {
        return Err(EINVAL);
    }
    Gather(buffers).sizes().map(drop)
}

/// A receive into `buffers`, which have passed [`check_receive`].
#[inline]
pub fn receive(ring: &mut impl Ring, index: u16, buffers: impl ExactSizeIterator<Item = Buffer>) {
    ring.start([receive_header(index, buffers.len())]);
    write_list(ring, buffers);
}

/// The same for a single buffer.
#[inline(always)]
pub fn receive_one(ring: &mut impl Ring, index: u16, buffer: Buffer) {
    let (header, named) = (receive_header(index, 1), pair(buffer.key, buffer.length));
    ring.start([header, list_header(1), named, buffer.address]);
}

#[inline(always)]
fn receive_header(index: u16, buffers: usize) -> u64 {
    let size = buffers.wrapping_mul(BUFFER);
    let size = size.wrapping_add(size_of::<sys::fw_ri_recv_wr>());
    Header { index, flags: 0 }.word(sys::FW_RI_RECV_WR, size)
}
