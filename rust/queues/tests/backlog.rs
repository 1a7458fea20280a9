// SPDX-License-Identifier: GPL-2.0

//! The backlog of a CQ, under seeded traffic.

use fastrand::Rng;
use queues::{Backlog, QpChain};
use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};

fn slots<T>(size: usize) -> Vec<Option<T>> {
    (0..size).map(|_| None).collect()
}

#[test]
fn values_leave_in_order_or_with_their_queue_pair() {
    for seed in 0..2000 {
        let mut rng = Rng::with_seed(seed);
        let size = rng.usize(..14);
        let mut backlog = Backlog::new(slots(size));
        let mut chains: Vec<_> = (0..rng.u32(1..5)).map(QpChain::new).collect();
        let mut model = VecDeque::new();

        for value in 0..300 {
            let qp = rng.u32(..chains.len() as u32);
            let chain = &mut chains[qp as usize];
            match rng.u8(..10) {
                0 => {
                    backlog.discard(std::mem::replace(chain, QpChain::new(qp)));
                    model.retain(|(owner, _)| *owner != qp);
                }
                1..4 => assert_eq!(backlog.pop(), model.pop_front(), "seed {seed}"),
                _ if model.len() + 1 < size => {
                    assert_eq!(backlog.push(chain, value), Ok(()), "seed {seed}");
                    model.push_back((qp, value));
                }
                _ => assert_eq!(backlog.push(chain, value), Err(value), "seed {seed}"),
            }
            let expected = model.iter().map(|(qp, value)| (*qp, value));
            assert_eq!(backlog.newest(), expected.clone().last(), "seed {seed}");
            assert!(backlog.iter().eq(expected), "seed {seed}");
            assert_eq!(backlog.len(), model.len(), "seed {seed}");
            assert_eq!(backlog.is_empty(), model.is_empty(), "seed {seed}");
            assert_eq!(backlog.room(), size.saturating_sub(model.len() + 1));
        }
    }
}

/// Slots that count how often they are looked at.
struct Counted<'a, T>(Vec<T>, &'a Cell<usize>);

impl<T> Deref for Counted<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.1.set(self.1.get() + 1);
        &self.0
    }
}

impl<T> DerefMut for Counted<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.1.set(self.1.get() + 1);
        &mut self.0
    }
}

#[test]
fn discarding_looks_only_at_the_queue_pairs_own_values() {
    const EACH: usize = 32;

    let looks = Cell::new(0);
    let mut backlog = Backlog::new(Counted(slots(65536), &looks));
    let mut chains: Vec<_> = (0..2000).map(QpChain::new).collect();
    for value in 0..EACH {
        for chain in &mut chains {
            assert_eq!(backlog.push(chain, value), Ok(()));
        }
    }
    Rng::with_seed(1).shuffle(&mut chains);
    for chain in chains {
        looks.set(0);
        backlog.discard(chain);
        assert!(looks.get() <= 5 * EACH, "{} looks", looks.get());
    }
    assert!(backlog.is_empty());
}
