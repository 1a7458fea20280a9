// SPDX-License-Identifier: GPL-2.0

//! The guest's memory, and the adapter's own.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use vm_memory::{Bytes, FileOffset, MmapRegion, VolatileMemory, VolatileSlice};

use crate::bytes::Fields;
use crate::profile::Sizes;
use crate::rules::{Result, require, violation};

/// A run of DMA addresses, and the part of a file that is behind it.
#[derive(Clone)]
struct Window {
    file: Arc<MmapRegion>,
    offset: u64,
    size: u64,
    writable: bool,
}

/// The parts of the guest's address space that DMA can reach.
///
/// Behind an IOMMU there is a window for nearly every page. A process can have only so many files
/// and mappings, so each file is mapped once and whole.
#[derive(Default)]
pub struct HostMemory {
    /// By device and inode.
    files: HashMap<(u64, u64), Arc<MmapRegion>>,
    /// By their first address. They do not overlap.
    windows: BTreeMap<u64, Window>,
}

impl HostMemory {
    /// Puts the `size` bytes at `offset` of `file` at `address`, in place of whatever is there.
    pub fn map(
        &mut self,
        address: u64,
        size: u64,
        (file, offset): (File, u64),
        writable: bool,
    ) -> io::Result<()> {
        let about = file.metadata()?;
        let end = offset.checked_add(size).filter(|end| *end <= about.len());
        let Some(end) = end.filter(|_| address.checked_add(size).is_some()) else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        let name = (about.dev(), about.ino());
        let file = match self.files.get(&name) {
            Some(known) if end <= known.size() as u64 => known.clone(),
            _ => {
                let whole = MmapRegion::from_file(FileOffset::new(file, 0), about.len() as usize);
                let whole = Arc::new(whole.map_err(io::Error::other)?);
                self.files.insert(name, whole.clone());
                whole
            }
        };
        self.unmap(address, size);
        if size != 0 {
            let window = Window {
                file,
                offset,
                size,
                writable,
            };
            self.windows.insert(address, window);
        }
        Ok(())
    }

    /// Takes exactly these addresses away, which may leave a part of a window at either end.
    pub fn unmap(&mut self, address: u64, size: u64) {
        let end = address.saturating_add(size);
        self.split(address);
        self.split(end);
        while let Some((&start, _)) = self.windows.range(address..end).next() {
            self.windows.remove(&start);
        }
    }

    /// Splits the window that spans `address` in two, if there is one.
    fn split(&mut self, address: u64) {
        let Some((start, window)) = self.windows.range_mut(..address).next_back() else {
            return;
        };
        let before = address - start;
        if before < window.size {
            let rest = Window {
                offset: window.offset + before,
                size: window.size - before,
                ..window.clone()
            };
            window.size = before;
            self.windows.insert(address, rest);
        }
    }

    /// How many separate runs of addresses DMA can reach.
    pub fn mappings(&self) -> usize {
        self.windows.len()
    }

    /// As much of the `len` bytes at `address` as one window holds.
    fn slice(&self, address: u64, len: usize, write: bool) -> Result<VolatileSlice<'_>> {
        let found = self.windows.range(..=address).next_back();
        let (window, skipped) = found
            .map(|(start, window)| (window, address - start))
            .filter(|(window, skipped)| *skipped < window.size)
            .ok_or_else(|| violation!(Dma, "the guest has no memory at {address:#x}"))?;
        require!(
            window.writable || !write,
            Dma,
            "the guest's memory at {address:#x} is read-only"
        );
        let len = len.min((window.size - skipped) as usize);
        let slice = (window.file).get_slice((window.offset + skipped) as usize, len);
        Ok(slice.expect("a window lies within its file"))
    }

    pub fn read(&self, mut address: u64, mut data: &mut [u8]) -> Result {
        while !data.is_empty() {
            let slice = self.slice(address, data.len(), false)?;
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
            let slice = self.slice(address, data.len(), true)?;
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

/// The guest's memory and the adapter's.
pub struct Memory {
    pub host: HostMemory,
    pub card: Vec<u8>,
    /// Where the regions of `card` are.
    pub sizes: &'static Sizes,
}

impl Memory {
    pub fn new(sizes: &'static Sizes) -> Self {
        Self {
            host: HostMemory::default(),
            card: vec![0; sizes.card_memory() as usize],
            sizes,
        }
    }

    /// Zeroes the adapter's memory. A new allocation does that without touching every page.
    pub fn clear_card(&mut self) {
        self.card = vec![0; self.card.len()];
    }
}
