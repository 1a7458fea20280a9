// SPDX-License-Identifier: GPL-2.0

//! DMA reaches what the guest has mapped, and nothing else.

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::memory::HostMemory;
use crate::rules::Rule;

const PAGE: u64 = 4096;
const PAGES: u64 = 8;
const BASE: u64 = 1 << 32;

/// A guest's memory, in which each page is filled with its number.
struct Guest {
    file: File,
    memory: HostMemory,
}

impl Guest {
    fn new() -> Self {
        let file = tempfile::tempfile().unwrap();
        for page in 0..PAGES {
            let bytes = [page as u8; PAGE as usize];
            file.write_all_at(&bytes, page * PAGE).unwrap();
        }
        let memory = HostMemory::default();
        Self { file, memory }
    }

    fn map(&mut self, at: u64, pages: u64, from: u64, writable: bool) -> bool {
        let source = (self.file.try_clone().unwrap(), from * PAGE);
        let address = BASE + at * PAGE;
        (self.memory.map(address, pages * PAGE, source, writable)).is_ok()
    }

    /// The page that DMA finds at `at`.
    fn page(&self, at: u64) -> Option<u8> {
        let mut byte = [0];
        let outcome = self.memory.read(BASE + at * PAGE, &mut byte);
        let outcome = outcome.inspect_err(|breach| assert_eq!(breach.rule, Rule::Dma));
        outcome.ok().map(|()| byte[0])
    }

    fn pages<const N: usize>(&self) -> [Option<u8>; N] {
        std::array::from_fn(|at| self.page(at as u64))
    }
}

#[test]
fn there_can_be_more_mappings_than_a_process_has() {
    const MANY: u64 = 200_000;
    let mut guest = Guest::new();
    for n in 0..MANY {
        assert!(guest.map(2 * n, 1, n % PAGES, true));
    }
    assert_eq!(guest.memory.mappings(), MANY as usize);
    let areas = std::fs::read_to_string("/proc/self/maps").unwrap();
    assert!(areas.lines().count() < 10_000);
    for n in 0..MANY {
        assert_eq!(guest.page(2 * n), Some((n % PAGES) as u8));
        assert_eq!(guest.page(2 * n + 1), None);
        guest.memory.unmap(BASE + 2 * n * PAGE, PAGE);
        assert_eq!(guest.page(2 * n), None);
    }
    assert_eq!(guest.memory.mappings(), 0);
}

#[test]
fn an_access_runs_on_into_the_next_mapping_only() {
    let mut guest = Guest::new();
    assert!(guest.map(0, 1, 5, true) && guest.map(1, 1, 2, true));
    let mut bytes = [0; 2];
    guest.memory.read(BASE + PAGE - 1, &mut bytes).unwrap();
    assert_eq!(bytes, [5, 2]);
    let beyond = guest.memory.write(BASE + 2 * PAGE - 1, &bytes);
    assert_eq!(beyond.unwrap_err().rule, Rule::Dma);
    guest.file.read_exact_at(&mut bytes, 3 * PAGE - 1).unwrap();
    assert_eq!(bytes, [5, 3]);
}

#[test]
fn a_part_of_a_mapping_can_be_taken_away_or_replaced() {
    let mut guest = Guest::new();
    assert!(guest.map(0, 5, 1, true));
    guest.memory.unmap(BASE + PAGE, PAGE);
    assert!(guest.map(3, 1, 7, true));
    let expected = [Some(1), None, Some(3), Some(7), Some(5), None];
    assert_eq!(guest.pages(), expected);
    guest.memory.unmap(0, u64::MAX);
    assert_eq!(guest.pages(), [None; 6]);
}

#[test]
fn a_mapping_towards_the_device_is_only_read() {
    let mut guest = Guest::new();
    assert!(guest.map(0, 1, 4, false));
    assert_eq!(guest.memory.write(BASE, &[0]).unwrap_err().rule, Rule::Dma);
    assert_eq!(guest.page(0), Some(4));
}

#[test]
fn a_mapping_beyond_its_file_is_refused() {
    let mut guest = Guest::new();
    assert!(!guest.map(0, 2, PAGES - 1, true));
    assert_eq!(guest.page(0), None);
}
