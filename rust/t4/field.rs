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

    /// Callers bound what a user or a peer has chosen, so a value that does not fit is a bug.
    #[inline]
    fn fit(self, value: u32) -> u32 {
        if value > self.mask {
            misfit();
        }
        value & self.mask
    }

    #[inline]
    pub(crate) fn put(self, value: impl Into<u32>) -> u32 {
        self.fit(value.into()) << self.shift
    }

    #[inline]
    pub(crate) fn put64(self, value: impl Into<u32>) -> u64 {
        u64::from(self.fit(value.into())) << self.shift
    }

    pub(crate) fn get(self, word: impl Into<u32>) -> u32 {
        (word.into() >> self.shift) & self.mask
    }

    pub(crate) fn get8(self, word: impl Into<u32>) -> u8 {
        byte(self.get(word))
    }
}

/// Warns that something is too large for its place in a request.
#[cold]
#[inline(never)]
pub(crate) fn misfit() {
    kernel::warn_on!(true);
}

/// The low byte of a value that is known to have no other.
pub(crate) const fn byte(value: u32) -> u8 {
    value.to_le_bytes()[0]
}

/// The field that the headers describe as `NAME_S` and `NAME_M`.
macro_rules! field {
    ($name:ident) => {
        kernel::macros::paste!(Field::new(sys::[<$name _S>], sys::[<$name _M>]))
    };
}
