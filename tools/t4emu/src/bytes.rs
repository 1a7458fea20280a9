// SPDX-License-Identifier: GPL-2.0

//! Reading and writing big-endian messages.

/// Fields of a message. Bytes past its end read as zero, so check its length first.
pub trait Fields {
    fn array<const N: usize>(&self, at: usize) -> [u8; N];

    /// Everything from `at` on.
    fn tail(&self, at: usize) -> &[u8];

    fn byte(&self, at: usize) -> u8 {
        u8::from_be_bytes(self.array(at))
    }

    fn be16(&self, at: usize) -> u16 {
        u16::from_be_bytes(self.array(at))
    }

    fn be32(&self, at: usize) -> u32 {
        u32::from_be_bytes(self.array(at))
    }

    fn be64(&self, at: usize) -> u64 {
        u64::from_be_bytes(self.array(at))
    }
}

impl Fields for [u8] {
    fn array<const N: usize>(&self, at: usize) -> [u8; N] {
        let mut field = [0; N];
        let tail = self.tail(at);
        let len = tail.len().min(N);
        field[..len].copy_from_slice(&tail[..len]);
        field
    }

    fn tail(&self, at: usize) -> &[u8] {
        self.get(at..).unwrap_or_default()
    }
}

/// The `width` bits of `word` that start at bit `shift`.
pub fn bits(word: impl Into<u64>, shift: u32, width: u32) -> u32 {
    ((word.into() >> shift) & ((1 << width) - 1)) as u32
}

/// Whether bit `shift` of `word` is set.
pub fn bit(word: impl Into<u64>, shift: u32) -> bool {
    bits(word, shift, 1) == 1
}

/// Overwrites part of `message`.
pub fn put(message: &mut [u8], at: usize, field: &[u8]) {
    message[at..at + field.len()].copy_from_slice(field);
}

/// Builds a message field by field.
#[derive(Default)]
#[must_use]
pub struct Builder(Vec<u8>);

impl Builder {
    pub fn new() -> Self {
        Self(Vec::with_capacity(64))
    }

    pub fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn byte(self, value: u8) -> Self {
        self.bytes(&[value])
    }

    pub fn be16(self, value: u16) -> Self {
        self.bytes(&value.to_be_bytes())
    }

    pub fn be32(self, value: u32) -> Self {
        self.bytes(&value.to_be_bytes())
    }

    pub fn be64(self, value: u64) -> Self {
        self.bytes(&value.to_be_bytes())
    }

    /// Appends zeros until the message is `len` bytes long.
    pub fn pad_to(mut self, len: usize) -> Self {
        self.0.resize(len.max(self.0.len()), 0);
        self
    }

    pub fn finish(self) -> Vec<u8> {
        self.0
    }
}

/// Declares constants, and a table that gives each one's name.
macro_rules! named {
    ($table:ident: $($name:ident = $value:expr,)*) => {
        $(#[allow(dead_code, reason = "some are only looked up by name")]
        pub const $name: u8 = $value;)*
        pub const $table: &[(&str, u8)] = &[$((stringify!($name), $value)),*];
    };
}
pub(crate) use named;
