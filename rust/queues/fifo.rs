// SPDX-License-Identifier: GPL-2.0

//! A ring of values with a cidx and a pidx, as a work queue has. Its owner supplies the lock.

use core::ops::DerefMut;

/// A ring whose indices are those that the adapter uses. As there, one slot stays empty,
/// unless it is filled by [`Fifo::push_into_any_slot`].
#[cfg_attr(feature = "host", derive(Clone, Hash))]
pub struct Fifo<S> {
    slots: S,
    cidx: usize,
    len: usize,
}

impl<T, S: DerefMut<Target = [Option<T>]>> Fifo<S> {
    /// Makes an empty ring. Without slots it is always full.
    pub fn new(slots: S) -> Self {
        Self {
            slots,
            cidx: 0,
            len: 0,
        }
    }

    /// The number of slots.
    #[inline]
    pub fn size(&self) -> usize {
        self.slots.len()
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
        self.size().saturating_sub(self.len.wrapping_add(1))
    }

    /// The consumer index: that of the oldest value.
    #[inline]
    pub fn cidx(&self) -> usize {
        self.cidx
    }

    /// The producer index: the one that the next value will have.
    #[inline]
    pub fn pidx(&self) -> usize {
        self.index(self.len)
    }

    /// The index that is `offset` slots after cidx, for an `offset` up to the size.
    #[inline]
    pub fn index(&self, offset: usize) -> usize {
        let index = self.cidx.wrapping_add(offset);
        index.checked_sub(self.size()).unwrap_or(index)
    }

    /// How many slots after cidx the value at `index` is, if there is one.
    #[inline]
    pub fn offset_of(&self, index: usize) -> Option<usize> {
        let wrapped = || index.wrapping_add(self.size()).wrapping_sub(self.cidx);
        let offset = index.checked_sub(self.cidx).unwrap_or_else(wrapped);
        (index < self.size() && offset < self.len).then_some(offset)
    }

    /// The value that is `offset` slots after cidx.
    #[inline]
    pub fn get(&self, offset: usize) -> Option<&T> {
        let index = (offset < self.len).then(|| self.index(offset))?;
        self.slots.get(index)?.as_ref()
    }

    /// The value that is `offset` slots after cidx.
    #[inline]
    pub fn get_mut(&mut self, offset: usize) -> Option<&mut T> {
        let index = (offset < self.len).then(|| self.index(offset))?;
        self.slots.get_mut(index)?.as_mut()
    }

    /// The oldest value and, if that is another, the newest, with their indices.
    pub fn ends<'a>(&'a self) -> impl Iterator<Item = (usize, &'a T)>
    where
        T: 'a,
    {
        let offsets = [0, self.len.saturating_sub(1)].into_iter().take(self.len);
        offsets.filter_map(|offset| Some((self.index(offset), self.get(offset)?)))
    }

    /// Appends `value`, or gives it back if there is no room.
    #[inline]
    pub fn push(&mut self, value: T) -> Result<(), T> {
        if self.room() == 0 {
            return Err(value);
        }
        self.push_into_any_slot(value)
    }

    /// Whether every slot has a value, even the one that usually stays empty.
    #[inline]
    pub fn is_completely_full(&self) -> bool {
        self.len == self.size()
    }

    /// Like [`Self::push`], but uses the last slot too. The adapter would take such a ring for an
    /// empty one, so this is for values that it never sees.
    #[inline]
    pub fn push_into_any_slot(&mut self, value: T) -> Result<(), T> {
        let pidx = self.pidx();
        let full = self.is_completely_full();
        match self.slots.get_mut(pidx) {
            Some(slot) if !full => *slot = Some(value),
            _ => return Err(value),
        }
        self.len = self.len.wrapping_add(1);
        Ok(())
    }

    /// Takes the oldest value.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        self.pop_if(|_| true)
    }

    /// Takes the oldest value if it is `wanted`.
    #[inline(always)]
    pub fn pop_if(&mut self, wanted: impl FnOnce(&T) -> bool) -> Option<T> {
        // In an empty ring the slot at cidx is `None`, so `len` need not be checked.
        let slot = self.slots.get_mut(self.cidx)?;
        if !wanted(slot.as_ref()?) {
            return None;
        }
        let value = slot.take()?;
        let next = self.cidx.wrapping_add(1);
        self.cidx = if next < self.size() { next } else { 0 };
        self.len = self.len.wrapping_sub(1);
        Some(value)
    }
}
