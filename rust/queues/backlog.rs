// SPDX-License-Identifier: GPL-2.0

//! Completions that wait to be polled, under their CQ's lock.
//!
//! They leave in the order in which they came, except that those of a destroyed QP are discarded at
//! once. Thousands of QPs may share a CQ, so discarding must not take a pass over the completions
//! of the others. Each entry is therefore in two lists: that of all entries, and its QP's
//! [`QpChain`].

use core::{
    iter,
    ops::DerefMut, //
};

/// A value in a [`Backlog`], with the indices of its neighbours.
pub struct BacklogNode<T> {
    /// `None` if the slot has been used before and is free now. `newer` is then the next free slot.
    value: Option<T>,
    qp: u32,
    older: Option<u16>,
    newer: Option<u16>,
    /// Where the queue pair's previous entry was put. It may have left since.
    previous_of_qp: Option<u16>,
}

/// The head of the list of one QP's entries, newest first. The caller keeps one for each QP.
pub struct QpChain {
    qp: u32,
    /// Where the queue pair's last entry was put. It may have left since.
    newest: Option<u16>,
}

impl QpChain {
    /// Starts the chain of QP `qp`, which must have no other.
    pub fn new(qp: u32) -> Self {
        Self { qp, newest: None }
    }
}

/// A queue of values that belong to queue pairs. As in a ring, one slot always stays empty.
pub struct Backlog<S> {
    slots: S,
    len: usize,
    oldest: Option<u16>,
    newest: Option<u16>,
    /// The head of the list of freed slots. If that is empty, exactly the first `len` slots are in
    /// use.
    free: Option<u16>,
}

impl<T, S: DerefMut<Target = [Option<BacklogNode<T>>]>> Backlog<S> {
    /// Makes an empty queue, from at most 65536 slots. Without slots it is always full.
    pub fn new(slots: S) -> Self {
        Self {
            slots,
            len: 0,
            oldest: None,
            newest: None,
            free: None,
        }
    }

    /// The number of values.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there is no value.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How many more values fit.
    #[inline]
    pub fn room(&self) -> usize {
        self.slots.len().saturating_sub(self.len.wrapping_add(1))
    }

    fn slot(&self, index: Option<u16>) -> Option<&BacklogNode<T>> {
        self.slots.get(usize::from(index?))?.as_ref()
    }

    fn slot_mut(&mut self, index: Option<u16>) -> Option<&mut BacklogNode<T>> {
        self.slots.get_mut(usize::from(index?))?.as_mut()
    }

    /// Yields each value with the number of its queue pair, the oldest first.
    pub fn iter<'a>(&'a self) -> impl Iterator<Item = (u32, &'a T)> + Clone
    where
        T: 'a,
    {
        iter::successors(self.slot(self.oldest), |entry| self.slot(entry.newer))
            .filter_map(|entry| Some((entry.qp, entry.value.as_ref()?)))
    }

    /// Returns the newest value, with the number of its queue pair.
    pub fn newest(&self) -> Option<(u32, &T)> {
        let entry = self.slot(self.newest)?;
        Some((entry.qp, entry.value.as_ref()?))
    }

    /// Appends a value of the queue pair that `chain` is for, or gives it back if there is no room.
    pub fn push(&mut self, chain: &mut QpChain, value: T) -> Result<(), T> {
        let index = self.free.or(self.len.try_into().ok());
        let index = index.filter(|_| self.room() != 0);
        let Some(slot) = index.and_then(|index| self.slots.get_mut(usize::from(index))) else {
            return Err(value);
        };
        let vacancy = slot.replace(BacklogNode {
            value: Some(value),
            qp: chain.qp,
            older: self.newest,
            newer: None,
            previous_of_qp: chain.newest,
        });
        self.free = vacancy.and_then(|vacancy| vacancy.newer);
        match self.slot_mut(self.newest) {
            Some(last) => last.newer = index,
            None => self.oldest = index,
        }
        self.newest = index;
        chain.newest = index;
        self.len = self.len.wrapping_add(1);
        Ok(())
    }

    /// Unlinks and returns the value at `index`, if there is one, and frees its slot.
    fn remove(&mut self, index: Option<u16>) -> Option<(u32, T)> {
        let free = self.free;
        let entry = self.slot_mut(index)?;
        let value = entry.value.take()?;
        let qp = entry.qp;
        let older = entry.older;
        let newer = entry.newer;
        entry.newer = free;
        self.free = index;

        match self.slot_mut(older) {
            Some(neighbour) => neighbour.newer = newer,
            None => self.oldest = newer,
        }
        match self.slot_mut(newer) {
            Some(neighbour) => neighbour.older = older,
            None => self.newest = older,
        }
        self.len = self.len.wrapping_sub(1);
        Some((qp, value))
    }

    /// Takes the oldest value, with the number of its queue pair.
    pub fn pop(&mut self) -> Option<(u32, T)> {
        self.remove(self.oldest)
    }

    /// Drops the values of the QP that `chain` is for, in a time proportional to their number.
    pub fn discard(&mut self, chain: QpChain) {
        // The chain ends at the first entry that has left, since all older ones left before it.
        // That entry's slot is free, or is another QP's, or has just been emptied here.
        let mut index = chain.newest;
        while let Some(entry) = self.slot(index).filter(|entry| entry.qp == chain.qp) {
            let previous = entry.previous_of_qp;
            if self.remove(index).is_none() {
                return;
            }
            index = previous;
        }
    }
}
