// SPDX-License-Identifier: GPL-2.0

//! A ring of values.

use core::ops::DerefMut;

/// A ring whose indices are those that the adapter uses. As there, one slot stays empty,
/// unless it is filled by [`Fifo::push_to_brim`].
pub struct Fifo<S> {
    slots: S,
    head: usize,
    len: usize,
}

impl<T, S: DerefMut<Target = [Option<T>]>> Fifo<S> {
    /// Makes an empty ring. Without slots it is always full.
    pub fn new(slots: S) -> Self {
        Self {
            slots,
            head: 0,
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

    /// The index of the oldest value.
    #[inline]
    pub fn head(&self) -> usize {
        self.head
    }

    /// The index that the next value will have.
    #[inline]
    pub fn tail(&self) -> usize {
        self.index(self.len)
    }

    /// The index of what is `age` places behind the head, for an `age` up to the size.
    #[inline]
    pub fn index(&self, age: usize) -> usize {
        let index = self.head.wrapping_add(age);
        index.checked_sub(self.size()).unwrap_or(index)
    }

    /// How many places behind the head the value at `index` is, if there is one.
    #[inline]
    pub fn place_of(&self, index: usize) -> Option<usize> {
        let wrapped = || index.wrapping_add(self.size()).wrapping_sub(self.head);
        let place = index.checked_sub(self.head).unwrap_or_else(wrapped);
        (index < self.size() && place < self.len).then_some(place)
    }

    /// The value that is `place` places behind the head.
    #[inline]
    pub fn get(&self, place: usize) -> Option<&T> {
        let index = (place < self.len).then(|| self.index(place))?;
        self.slots.get(index)?.as_ref()
    }

    /// The value that is `place` places behind the head.
    #[inline]
    pub fn get_mut(&mut self, place: usize) -> Option<&mut T> {
        let index = (place < self.len).then(|| self.index(place))?;
        self.slots.get_mut(index)?.as_mut()
    }

    /// The oldest value and, if that is another, the newest, with their indices.
    pub fn ends<'a>(&'a self) -> impl Iterator<Item = (usize, &'a T)>
    where
        T: 'a,
    {
        let places = [0, self.len.saturating_sub(1)].into_iter().take(self.len);
        places.filter_map(|place| Some((self.index(place), self.get(place)?)))
    }

    /// Appends `value`, or gives it back if there is no room.
    #[inline]
    pub fn push(&mut self, value: T) -> Result<(), T> {
        if self.room() == 0 {
            return Err(value);
        }
        self.push_to_brim(value)
    }

    /// Whether every slot has a value, even the one that usually stays empty.
    #[inline]
    pub fn is_brimful(&self) -> bool {
        self.len == self.size()
    }

    /// Like [`Self::push`], but uses the last slot too. The adapter would take such a ring for an
    /// empty one, so this is for values that it never sees.
    #[inline]
    pub fn push_to_brim(&mut self, value: T) -> Result<(), T> {
        let tail = self.tail();
        let brimful = self.is_brimful();
        match self.slots.get_mut(tail) {
            Some(slot) if !brimful => *slot = Some(value),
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
        // The slots without a value are empty.
        let slot = self.slots.get_mut(self.head)?;
        if !wanted(slot.as_ref()?) {
            return None;
        }
        let value = slot.take()?;
        let next = self.head.wrapping_add(1);
        self.head = if next < self.size() { next } else { 0 };
        self.len = self.len.wrapping_sub(1);
        Some(value)
    }
}
