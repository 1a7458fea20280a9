// SPDX-License-Identifier: GPL-2.0

//! The verbs objects, as a driver sees them.
//!
//! A method may sleep unless its description says otherwise. The layer holds no lock when it calls
//! one.

pub mod context;
pub mod cq;
pub mod mr;
pub(crate) mod owner;
pub mod pd;
pub mod qp;
pub mod software;
pub mod srq;
pub mod wr;
