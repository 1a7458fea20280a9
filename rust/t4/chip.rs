// SPDX-License-Identifier: GPL-2.0

//! The generations of the adapter, between which some formats differ.

/// An adapter's generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chip {
    /// Terminator 4.
    T4,
    /// Terminator 5.
    T5,
    /// Terminator 6.
    T6,
}
