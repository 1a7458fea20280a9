// SPDX-License-Identifier: GPL-2.0

//! Traces the messages between a driver and a Chelsio adapter.

#![forbid(unsafe_code)]

/// The adapter's generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chip {
    T4,
    T5,
    T6,
}

/// The queue that a message travelled on, with the id that the adapter knows it by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Queue {
    /// A control queue. A message is one work request.
    Control(u32),
    /// An offload transmit queue. A message is one work request.
    Offload(u32),
    /// A QP's send queue. A message is one entry.
    Send(u32),
    /// A QP's receive queue, or a shared one. A message is one entry.
    Receive(u32),
    /// An ingress queue. A message is a CPL and its payload, without the RSS header.
    Ingress(u32),
    /// A completion queue. A message is one CQE.
    Completion(u32),
}

/// Returns the trace line of a message, without a newline.
///
/// For a memory write whose data the adapter fetched by DMA, `bytes` is the work request followed
/// by that data.
pub fn record(chip: Chip, queue: Queue, bytes: &[u8]) -> String {
    format!("{chip:?} {queue:?} {bytes:02x?}")
}

/// Returns the trace line of a marker, which starts a span that can be compared.
pub fn marker(text: &str) -> String {
    format!("mark {}", text.replace('\n', " "))
}

/// Returns a trace line that is only for the reader.
pub fn note(text: &str) -> String {
    format!("# {}", text.replace('\n', " "))
}
