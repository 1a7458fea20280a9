// SPDX-License-Identifier: GPL-2.0

//! The consumer of a ring of completions, against a producer that may overrun it.

use fastrand::Rng;
use queues::Cursor;

const GENERATION: u64 = 1 << 63;
const MAX_CIDX_INC: u16 = 5;

/// A ring whose `bits_type_ts` words count its CQEs, from one.
struct Ring {
    cqes: Vec<u64>,
    written: usize,
    cursor: Cursor,
    reported: usize,
}

impl Ring {
    fn new(size: u16) -> Self {
        Self {
            cqes: vec![0; size.into()],
            written: 0,
            cursor: Cursor::new(size, MAX_CIDX_INC),
            reported: 0,
        }
    }

    fn produce(&mut self, count: usize) {
        for _ in 0..count {
            let size = self.cqes.len();
            let generation = GENERATION * u64::from((self.written / size) % 2 == 0);
            self.cqes[self.written % size] = generation | (self.written as u64 + 1);
            self.written += 1;
        }
    }

    fn is_overrun(&self) -> bool {
        self.cqes[usize::from(self.cursor.previous_cidx())] != self.cursor.last_bits_type_ts()
    }

    fn consume(&mut self) -> Option<usize> {
        let bits_type_ts = self.cqes[usize::from(self.cursor.cidx())];
        self.cursor.is_new(bits_type_ts).then(|| {
            if let Some(count) = self.cursor.advance(bits_type_ts) {
                assert!((1..=MAX_CIDX_INC).contains(&count));
                self.reported += usize::from(count);
            }
            (bits_type_ts & !GENERATION) as usize
        })
    }

    fn catch_up(&mut self) {
        let bits_type_ts = |index: u16| self.cqes[usize::from(index)];
        self.cursor
            .catch_up(bits_type_ts, |count| self.reported += usize::from(count));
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
            let known = ring.reported + usize::from(ring.cursor.cidx_inc());
            assert_eq!(known % size, ring.written % size, "seed {seed}");
        }
    }
}

#[test]
fn entries_are_reported_by_sixteenths_of_the_ring() {
    let mut cursor = Cursor::new(48, MAX_CIDX_INC);
    let reports = [0; 4].map(|bits_type_ts| cursor.advance(bits_type_ts));
    assert_eq!(reports, [None, None, Some(3), None]);
}
