// SPDX-License-Identifier: GPL-2.0

//! The guest's memory, and the adapter's own.

use std::collections::BTreeMap;

use vm_memory::{Bytes, MmapRegion, VolatileMemory, VolatileSlice};

use crate::bytes::Fields;
use crate::profile::CARD_MEMORY_SIZE;
use crate::rules::{Result, require, violation};

/// The parts of the guest's address space that DMA can reach.
#[derive(Default)]
pub struct HostMemory {
    regions: BTreeMap<u64, MmapRegion>,
}

impl HostMemory {
    pub fn map(&mut self, address: u64, region: MmapRegion) {
        self.regions.insert(address, region);
    }

    pub fn unmap(&mut self, address: u64, size: u64) {
        let gone = address..address.saturating_add(size);
        self.regions.retain(|start, _| !gone.contains(start));
    }

    /// As much of the `len` bytes at `address` as one region holds.
    fn slice(&self, address: u64, len: usize) -> Result<VolatileSlice<'_>> {
        let found = self.regions.range(..=address).next_back();
        found
            .and_then(|(start, region)| {
                let offset = usize::try_from(address - start).ok()?;
                let left = region.size().checked_sub(offset).filter(|left| *left > 0)?;
                region.get_slice(offset, len.min(left)).ok()
            })
            .ok_or_else(|| violation!(Dma, "the guest has no memory at {address:#x}"))
    }

    pub fn read(&self, mut address: u64, mut data: &mut [u8]) -> Result {
        while !data.is_empty() {
            let slice = self.slice(address, data.len())?;
            let (now, later) = data.split_at_mut(slice.len());
            slice.read_slice(now, 0).expect("the lengths are equal");
            address += now.len() as u64;
            data = later;
        }
        Ok(())
    }

    /// An aligned write of up to eight bytes is one store.
    pub fn write(&self, mut address: u64, mut data: &[u8]) -> Result {
        while !data.is_empty() {
            let slice = self.slice(address, data.len())?;
            let (now, later) = data.split_at(slice.len());
            slice.write_slice(now, 0).expect("the lengths are equal");
            address += now.len() as u64;
            data = later;
        }
        Ok(())
    }

    /// Fetches the `len` bytes that a list of DMA addresses describes.
    pub fn gather(&self, list: &[u8], len: usize) -> Result<Vec<u8>> {
        const DSGL: u8 = 0x82;
        const MAX_LEN: usize = 1 << 20;
        require!(
            list.byte(0) == DSGL,
            Malformed,
            "a gather list has opcode {:#x}",
            list.byte(0)
        );
        require!(
            len <= MAX_LEN,
            Malformed,
            "a gather list is to hold {len} bytes"
        );

        let mut data = Vec::with_capacity(len);
        for index in 0..usize::from(list.be16(2)) {
            // After the first, the pieces come in pairs: two lengths, then two addresses.
            let (len_at, address_at) = match index.checked_sub(1) {
                None => (4, 8),
                Some(n) => (16 + n / 2 * 24 + n % 2 * 4, 24 + n / 2 * 24 + n % 2 * 8),
            };
            require!(
                address_at + 8 <= list.len(),
                Malformed,
                "a gather list overruns its request"
            );
            let start = data.len();
            let end = start + list.be32(len_at) as usize;
            require!(
                end <= len,
                Malformed,
                "a gather list holds more than {len} bytes"
            );
            data.resize(end, 0);
            self.read(list.be64(address_at), &mut data[start..])?;
        }
        require!(
            data.len() == len,
            Malformed,
            "a gather list holds fewer than {len} bytes"
        );
        Ok(data)
    }
}

/// Both memories.
pub struct Memory {
    pub host: HostMemory,
    pub card: Vec<u8>,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            host: HostMemory::default(),
            card: vec![0; CARD_MEMORY_SIZE],
        }
    }
}
