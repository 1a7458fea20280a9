// SPDX-License-Identifier: GPL-2.0

//! The translation and protection table: from a stag and an offset to the guest's memory.

use super::cqe::status;
use super::{Fault, Outcome, ensure};
use crate::bytes::{Fields, bit, bits, put};
use crate::memory::Memory;
use crate::profile::holds;
use crate::rules::violation;

pub const ENTRY: usize = 32;

// Permissions.
pub const REMOTE_WRITE: u32 = 1;
pub const REMOTE_READ: u32 = 2;
pub const LOCAL_WRITE: u32 = 4;
pub const LOCAL_READ: u32 = 8;

// In an entry's first word.
pub const VALID: u32 = 31;
const KEY: u32 = 23;
const ACTIVE: u32 = 22;
// In its second.
const PERMISSIONS: u32 = 28;
const VIRTUAL: u32 = 26;
const PAGE_SIZE: u32 = 20;

/// A range of registered memory.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Range {
    pub stag: u32,
    pub to: u64,
    pub len: u32,
}

/// What a fast registration changes in an entry.
pub struct Registration {
    pub stag: u32,
    pub permissions: u8,
    pub page_size_code: u8,
    pub virtual_base: bool,
    pub start: u64,
    pub len: u64,
}

struct Entry {
    address: usize,
    bytes: [u8; ENTRY],
}

impl Entry {
    fn key_matches(&self, stag: u32) -> bool {
        bits(self.bytes.be32(0), KEY, 8) == stag & 0xff
    }

    fn is_active(&self) -> bool {
        bit(self.bytes.be32(0), ACTIVE)
    }

    fn len(&self) -> u64 {
        (u64::from(self.bytes.be32(28)) << 32) | u64::from(self.bytes.be32(12))
    }

    /// The adapter's address of `len` bytes of the PBL, from page `first` on.
    fn pages(&self, memory: &Memory, first: u64, len: usize) -> Outcome<usize> {
        let index = u64::from(bits(self.bytes.be32(8), 0, 29)) + first;
        let region = &memory.sizes.pbl_memory;
        let address = u64::from(region.start) + index * 8;
        ensure(holds(region, address, len as u64), status::PBL_ADDR_BOUND)?;
        Ok(address as usize)
    }

    fn set(&mut self, at: usize, word: u32) {
        put(&mut self.bytes, at, &word.to_be_bytes());
    }

    fn store(&self, memory: &mut Memory) {
        put(&mut memory.card, self.address, &self.bytes);
    }
}

/// A QP's protection domain and privileges.
#[derive(Clone, Copy, Debug)]
pub struct Domain {
    pub pdid: u32,
    /// Stag 0 stands for all of the guest's memory, in local accesses.
    pub stag_zero: bool,
    pub fast_register: bool,
}

impl Domain {
    fn entry(&self, memory: &Memory, stag: u32) -> Outcome<Entry> {
        let region = &memory.sizes.stag_memory;
        let address = u64::from(region.start) + u64::from(stag >> 8) * ENTRY as u64;
        ensure(holds(region, address, ENTRY as u64), status::STAG)?;
        let address = address as usize;
        let bytes: [u8; ENTRY] = memory.card.array(address);
        ensure(bit(bytes.be32(0), VALID), status::STAG)?;
        ensure(bits(bytes.be32(0), 0, 20) == self.pdid, status::PDID)?;
        Ok(Entry { address, bytes })
    }

    /// Checks an access, and returns the entry that translates it if it needs translating.
    fn admit(&self, memory: &Memory, range: Range, access: u32) -> Outcome<Option<(Entry, u64)>> {
        let local = access & (LOCAL_READ | LOCAL_WRITE) != 0;
        if range.len == 0 || range.stag == 0 && self.stag_zero && local {
            return Ok(None);
        }
        let entry = self.entry(memory, range.stag)?;
        ensure(
            entry.is_active() && entry.key_matches(range.stag),
            status::STAG,
        )?;
        let flags = entry.bytes.be32(4);
        ensure(bits(flags, PERMISSIONS, 4) & access != 0, status::ACCESS)?;
        ensure(
            range.to.checked_add(range.len.into()).is_some(),
            status::WRAP,
        )?;
        // The DMA MR has no bounds and no PBL: its offsets are DMA addresses.
        if entry.len() == u64::MAX {
            return Ok(None);
        }
        let base = if bit(flags, VIRTUAL) {
            entry.bytes.be64(16)
        } else {
            0
        };
        let offset = range
            .to
            .checked_sub(base)
            .ok_or(Fault::Status(status::BOUND))?;
        ensure(offset + u64::from(range.len) <= entry.len(), status::BOUND)?;
        Ok(Some((entry, offset)))
    }

    pub fn check(&self, memory: &Memory, range: Range, access: u32) -> Outcome {
        self.admit(memory, range, access).map(drop)
    }

    /// The pieces of the guest's memory behind `range`, as addresses and lengths.
    fn translate(&self, memory: &Memory, range: Range, access: u32) -> Outcome<Vec<(u64, usize)>> {
        let Some((entry, offset)) = self.admit(memory, range, access)? else {
            return Ok(vec![(range.to, range.len as usize)]);
        };
        let page = 4096u64 << bits(entry.bytes.be32(4), PAGE_SIZE, 5);
        let mut offset = offset.saturating_add(entry.bytes.be64(16) % page);
        let mut left = u64::from(range.len);
        let mut pieces = Vec::new();
        while left > 0 {
            let len = left.min(page - offset % page);
            let start = memory.card.be64(entry.pages(memory, offset / page, 8)?);
            if start % page != 0 {
                let broken = violation!(Dma, "a page of {page} bytes starts at {start:#x}");
                return Err(broken.into());
            }
            pieces.push((start.saturating_add(offset % page), len as usize));
            offset += len;
            left -= len;
        }
        Ok(pieces)
    }

    /// Appends the contents of `range` to `data`.
    pub fn read(&self, memory: &Memory, range: Range, access: u32, data: &mut Vec<u8>) -> Outcome {
        for (address, len) in self.translate(memory, range, access)? {
            let start = data.len();
            data.resize(start + len, 0);
            memory.host.read(address, &mut data[start..])?;
        }
        Ok(())
    }

    /// Fills `range` from the front of `data`, and moves `data` on.
    pub fn write(&self, memory: &Memory, range: Range, access: u32, data: &mut &[u8]) -> Outcome {
        for (address, len) in self.translate(memory, range, access)? {
            let (piece, rest) = data.split_at(len);
            memory.host.write(address, piece)?;
            *data = rest;
        }
        Ok(())
    }

    pub fn invalidate(&self, memory: &mut Memory, stag: u32) -> Outcome {
        let mut entry = self.entry(memory, stag)?;
        ensure(!entry.is_active() || entry.key_matches(stag), status::STAG)?;
        entry.set(0, entry.bytes.be32(0) & !(1 << ACTIVE));
        entry.store(memory);
        Ok(())
    }

    /// The entry that a fast registration may take over.
    fn idle_entry(&self, memory: &Memory, stag: u32) -> Outcome<Entry> {
        ensure(self.fast_register, status::ACCESS)?;
        let entry = self.entry(memory, stag)?;
        ensure(!entry.is_active(), status::STAG)?;
        Ok(entry)
    }

    pub fn register(&self, memory: &mut Memory, new: &Registration, pages: &[u8]) -> Outcome {
        let mut entry = self.idle_entry(memory, new.stag)?;
        let kept = entry.bytes.be32(0) & !(0xff << KEY);
        entry.set(0, kept | ((new.stag & 0xff) << KEY) | (1 << ACTIVE));
        let flags = (u32::from(new.permissions) << PERMISSIONS)
            | (u32::from(new.virtual_base) << VIRTUAL)
            | (u32::from(new.page_size_code & 0x1f) << PAGE_SIZE);
        entry.set(4, flags);
        entry.set(12, new.len as u32);
        entry.set(28, (new.len >> 32) as u32);
        put(&mut entry.bytes, 16, &new.start.to_be_bytes());
        Self::install(memory, &entry, pages)
    }

    /// FW_RI_FR_NSMR_TPTE_WR: a fast registration that carries the whole TPT entry.
    pub fn replace(
        &self,
        memory: &mut Memory,
        stag: u32,
        bytes: [u8; ENTRY],
        pages: &[u8],
    ) -> Outcome {
        let old = self.idle_entry(memory, stag)?;
        ensure(bits(bytes.be32(0), 0, 20) == self.pdid, status::PDID)?;
        ensure(bytes.be32(8) == old.bytes.be32(8), status::PBL_ADDR_BOUND)?;
        Self::install(memory, &Entry { bytes, ..old }, pages)
    }

    fn install(memory: &mut Memory, entry: &Entry, pages: &[u8]) -> Outcome {
        let address = entry.pages(memory, 0, pages.len())?;
        put(&mut memory.card, address, pages);
        entry.store(memory);
        Ok(())
    }
}

/// The part of a scatter list that starts `skip` bytes in, and is at most `len` bytes long.
pub fn window(list: &[Range], mut skip: u32, mut len: u32) -> impl Iterator<Item = Range> {
    list.iter().filter_map(move |range| {
        let skipped = skip.min(range.len);
        let taken = len.min(range.len - skipped);
        skip -= skipped;
        len -= taken;
        let to = range.to.wrapping_add(skipped.into());
        (taken > 0).then_some(Range {
            stag: range.stag,
            to,
            len: taken,
        })
    })
}

pub fn total(list: &[Range]) -> u64 {
    list.iter().map(|range| u64::from(range.len)).sum()
}
