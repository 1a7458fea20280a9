// SPDX-License-Identifier: GPL-2.0

//! The MPA start-up exchange of RFC 5044, with the enhancements of RFC 6581.
//!
//! These are pure functions and values. The endpoint's state machine calls them under its lock.

mod frame;
mod terminate;
mod terms;

pub use frame::{
    Bytes,
    Depths,
    Encoded,
    Enhanced,
    Frame,
    Kind,
    Malformed,
    PrivateData,
    Proposal,
    Reassembler,
    MAX_FRAME, //
};
pub use terminate::Terminate;
pub use terms::{
    Offer,
    Policy,
    Rtr,
    Terms, //
};
