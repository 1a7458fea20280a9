// SPDX-License-Identifier: GPL-2.0

//! Bit fields, placed by the shifts and masks of the kernel's headers.

/// A run of bits in a word.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    shift: u32,
    mask: u32,
}

impl Field {
    pub(crate) const fn new(shift: u32, mask: u32) -> Self {
        Self { shift, mask }
    }

    pub(crate) const fn flag(shift: u32) -> Self {
        Self::new(shift, 1)
    }

    pub(crate) fn put(self, value: impl Into<u32>) -> u32 {
        (value.into() & self.mask) << self.shift
    }

    pub(crate) fn put64(self, value: impl Into<u32>) -> u64 {
        u64::from(value.into() & self.mask) << self.shift
    }

    pub(crate) fn get(self, word: impl Into<u32>) -> u32 {
        (word.into() >> self.shift) & self.mask
    }

    pub(crate) fn get8(self, word: impl Into<u32>) -> u8 {
        byte(self.get(word))
    }
}

/// The low byte of a value that is known to have no other.
pub(crate) const fn byte(value: u32) -> u8 {
    value.to_le_bytes()[0]
}
