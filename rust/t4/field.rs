// SPDX-License-Identifier: GPL-2.0

//! Puts values into the bit fields, words and unions of a message, and takes them out.
//!
//! The kernel crate's `bitfield!` and `Bounded` do not exist in the host build, so this crate has
//! one small [`Field`] of its own.

use zerocopy::big_endian::U32;

/// A run of bits in a word. `put` is the header's `NAME_V`, and `get` is its `NAME_G`.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub(crate) shift: u32,
    pub(crate) mask: u32,
}

impl Field {
    /// A field for which the header gives a shift and a mask.
    pub(crate) const fn masked(shift: u32, mask: u32) -> Self {
        Self { shift, mask }
    }

    /// A field of `width` bits, for which the header gives only a shift.
    pub(crate) const fn bits(shift: u32, width: u32) -> Self {
        Self::masked(shift, !(u32::MAX << width))
    }

    /// A single bit.
    pub(crate) const fn flag(shift: u32) -> Self {
        Self::bits(shift, 1)
    }

    /// Callers bound what a user or a peer has chosen, so a value that does not fit is a bug.
    #[inline]
    fn fit(self, value: u32) -> u32 {
        if value > self.mask {
            does_not_fit();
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

    #[inline]
    pub(crate) fn get(self, word: impl Into<u32>) -> u32 {
        (word.into() >> self.shift) & self.mask
    }

    /// Reads a field of at most 8 bits.
    #[inline]
    pub(crate) fn get8(self, word: impl Into<u32>) -> u8 {
        low_byte(self.get(word))
    }

    #[inline]
    pub(crate) fn is_set(self, word: impl Into<u32>) -> bool {
        self.get(word) != 0
    }
}

/// Reports a value that is too large for its place in a request. The kernel warns and goes on with
/// the part that fits; a host test fails.
#[cold]
#[inline(never)]
fn does_not_fit() {
    #[cfg(not(feature = "host"))]
    kernel::warn_on!(true);
    #[cfg(feature = "host")]
    panic!("a value is too large for its place in a request");
}

/// The low byte of a value that is known to have no other.
#[inline]
pub(crate) const fn low_byte(value: u32) -> u8 {
    value.to_le_bytes()[0]
}

/// A length or a count within a request, which is far below the limit of the type.
#[inline]
pub(crate) fn count(len: usize) -> u32 {
    u32::try_from(len).unwrap_or_else(|_| {
        does_not_fit();
        0
    })
}

/// The upper half of a value that the header splits into `NAME_hi` and `NAME_lo`.
#[inline]
pub(crate) fn hi(value: u64) -> U32 {
    let [high @ .., _, _, _, _] = value.to_be_bytes();
    U32::from_bytes(high)
}

/// The lower half of such a value.
#[inline]
pub(crate) fn lo(value: u64) -> U32 {
    let [_, _, _, _, low @ ..] = value.to_be_bytes();
    U32::from_bytes(low)
}

/// Returns `bits` if `condition` holds, and otherwise 0.
#[inline]
pub(crate) fn bits_if(condition: bool, bits: u8) -> u8 {
    if condition {
        bits
    } else {
        0
    }
}

/// Copies `parts` end to end to the start of `bytes`, and returns their length.
#[inline(always)]
pub(crate) fn concatenate(bytes: &mut [u8], parts: &[&[u8]]) -> usize {
    let mut len: usize = 0;
    for part in parts {
        let end = len.saturating_add(part.len());
        if let Some(room) = bytes.get_mut(len..end) {
            room.copy_from_slice(part);
            len = end;
        } else {
            does_not_fit();
        }
    }
    len
}

/// The bytes of a C union whose member consists of `parts`, padded with zeros.
///
/// Reading a Rust union is unsafe, so the structures here declare a union as its bytes.
#[inline(always)]
pub(crate) fn union_of<const N: usize>(parts: &[&[u8]]) -> [u8; N] {
    let mut bytes = [0; N];
    concatenate(&mut bytes, parts);
    bytes
}
