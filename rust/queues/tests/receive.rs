// SPDX-License-Identifier: GPL-2.0

//! Receive queues, shared and not, under seeded traffic.

use fastrand::Rng;
use queues::{Fifo, ReceiveQueue, SharedQueue, Unexpected};
use std::collections::{BTreeMap, VecDeque};

fn slots<T>(size: usize) -> Vec<Option<T>> {
    (0..size).map(|_| None).collect()
}

#[test]
fn receives_complete_and_are_flushed_in_order() {
    for seed in 0..2000 {
        let mut rng = Rng::with_seed(seed);
        let size = rng.usize(2..12);
        let mut queue = ReceiveQueue::new(slots(size));
        let flush_at = rng.usize(..200);
        let mut posted = 0;
        let mut returned = 0;

        for step in 0..220 {
            if step == flush_at {
                queue.flush();
            }
            assert_eq!(queue.is_flushed(), step >= flush_at, "seed {seed}");
            if rng.bool() {
                let fits = posted - returned < size;
                assert_eq!(queue.push(posted).is_ok(), fits, "seed {seed}");
                posted += usize::from(fits);
                continue;
            }
            let next = (returned < posted).then_some(returned);
            let expected = if step < flush_at {
                (None, next.map(Some).ok_or(Unexpected))
            } else {
                (next, Ok(None))
            };
            let found = (queue.pop_flushed(), queue.report());
            assert_eq!(found, expected, "seed {seed}");
            returned += usize::from(next.is_some());
        }
    }
}

#[test]
fn a_shared_queue_never_reuses_an_entry_that_the_adapter_holds() {
    let mut kept_back = 0;
    for seed in 0..2000 {
        let mut rng = Rng::with_seed(seed);
        let size = 1 << rng.usize(1..5);
        let mut queue = SharedQueue::new(slots(size), slots(size));
        // The adapter's table, by index.
        let mut table = BTreeMap::new();
        let mut accepted = 0;
        let mut given = 0;
        // Where the tail was when each waiting request was accepted.
        let mut tails = VecDeque::new();

        for _ in 0..400 {
            if rng.u8(..3) == 0 {
                let fits = table.len() + accepted - given < size - 1;
                assert_eq!(queue.push(accepted, !accepted).is_ok(), fits, "seed {seed}");
                accepted += usize::from(fits);
                tails.extend(fits.then_some(given % size));
            } else {
                let index = rng.usize(..=size);
                let expected = table.remove(&index).ok_or(Unexpected);
                assert_eq!(queue.take(index), expected, "seed {seed}");
            }
            while let Some((index, buffers)) = queue.next_to_post() {
                assert_eq!(Some(index), tails.pop_front(), "seed {seed}");
                assert_eq!(buffers, !given, "seed {seed}");
                assert_eq!(table.insert(given % size, given), None, "seed {seed}");
                given += 1;
            }
            assert_eq!(queue.outstanding(), table.len() + accepted - given);
            // Requests wait for holes to close, and for nothing else.
            let has_hole = table
                .values()
                .min()
                .is_some_and(|id| given - id != table.len());
            assert!(given == accepted || has_hole, "seed {seed}");
            kept_back += usize::from(given != accepted);
        }
    }
    assert!(kept_back > 10_000, "{kept_back}");
}

#[test]
fn a_ring_fills_to_the_brim_across_the_wrap() {
    for start in 0..8 {
        let mut fifo = Fifo::new(slots(8));
        for _ in 0..start {
            assert_eq!((fifo.push(0), fifo.pop()), (Ok(()), Some(0)));
        }
        assert_eq!(fifo.ends().count(), 0);
        assert!((1..8).all(|value| fifo.push(value).is_ok()));
        assert_eq!((fifo.len(), fifo.is_empty()), (7, false));
        assert_eq!(fifo.offset_of(fifo.pidx()), None);
        let ends: Vec<_> = fifo.ends().collect();
        assert_eq!(ends, [(start, &1), ((start + 6) % 8, &7)]);

        assert_eq!((fifo.push(8), fifo.is_completely_full()), (Err(8), false));
        assert_eq!(
            (fifo.push_into_any_slot(8), fifo.is_completely_full()),
            (Ok(()), true)
        );
        assert_eq!((fifo.push_into_any_slot(9), fifo.room()), (Err(9), 0));
        assert_eq!((fifo.get(7), fifo.get(8)), (Some(&8), None));
        assert_eq!(fifo.get_mut(8), None);
        let left: Vec<_> = std::iter::from_fn(|| fifo.pop()).collect();
        assert_eq!(left, [1, 2, 3, 4, 5, 6, 7, 8]);
    }
}
