// SPDX-License-Identifier: GPL-2.0

//! The consumer of a ring of completions, against a producer that may overrun it.

use fastrand::Rng;
use queues::Cursor;

const GENERATION: u64 = 1 << 63;
const MAX_REPORT: u16 = 5;

/// A ring whose stamps count its entries, from one.
struct Ring {
    stamps: Vec<u64>,
    written: usize,
    cursor: Cursor,
    reported: usize,
}

impl Ring {
    fn new(size: u16) -> Self {
        Self {
            stamps: vec![0; size.into()],
            written: 0,
            cursor: Cursor::new(size, MAX_REPORT),
            reported: 0,
        }
    }

    fn produce(&mut self, count: usize) {
        for _ in 0..count {
            let size = self.stamps.len();
            let generation = GENERATION * u64::from((self.written / size) % 2 == 0);
            self.stamps[self.written % size] = generation | (self.written as u64 + 1);
            self.written += 1;
        }
    }

    fn is_overrun(&self) -> bool {
        self.stamps[usize::from(self.cursor.previous())] != self.cursor.last_stamp()
    }

    fn consume(&mut self) -> Option<usize> {
        let stamp = self.stamps[usize::from(self.cursor.index())];
        self.cursor.is_new(stamp).then(|| {
            if let Some(count) = self.cursor.advance(stamp) {
                assert!((1..=MAX_REPORT).contains(&count));
                self.reported += usize::from(count);
            }
            (stamp & !GENERATION) as usize
        })
    }

    fn catch_up(&mut self) {
        let stamp = |index: u16| self.stamps[usize::from(index)];
        (self.cursor).catch_up(stamp, |count| self.reported += usize::from(count));
    }
}

#[test]
fn every_entry_is_seen_once_and_an_overrun_is_noticed_and_survived() {
    for seed in 0..2000 {
        let mut rng = Rng::with_seed(seed);
        let size = rng.usize(2..128);
        let mut ring = Ring::new(size as u16);

        for _ in 0..20 {
            let before = ring.written;
            let count = rng.usize(..size);
            if rng.u8(..4) == 0 {
                ring.produce(size * rng.usize(1..4) + count);
                assert!(ring.is_overrun(), "seed {seed}");
                ring.catch_up();
            } else {
                ring.produce(count);
                assert!(!ring.is_overrun(), "seed {seed}");
                for expected in before + 1..=ring.written {
                    assert_eq!(ring.consume(), Some(expected), "seed {seed}");
                }
            }
            assert!(!ring.is_overrun(), "seed {seed}");
            assert_eq!(ring.consume(), None, "seed {seed}");
            let generation = (ring.written / size) % 2 == 0;
            assert_eq!(ring.cursor.generation(), generation, "seed {seed}");
            // The adapter's idea of the consumer's place stays right.
            let known = ring.reported + usize::from(ring.cursor.unreported());
            assert_eq!(known % size, ring.written % size, "seed {seed}");
        }
    }
}

#[test]
fn entries_are_reported_by_sixteenths_of_the_ring() {
    let mut cursor = Cursor::new(48, MAX_REPORT);
    let reports = [0; 4].map(|stamp| cursor.advance(stamp));
    assert_eq!(reports, [None, None, Some(3), None]);
}
