// SPDX-License-Identifier: GPL-2.0

//! CQEs: the entries of completion queues, which also report asynchronous errors.

mod codes;
mod entry;
mod terminate;

pub use codes::{
    Opcode,
    Status, //
};
pub use entry::{
    Cqe,
    CqeKind,
    CqeType,
    T4Cqe,
    BITS_TYPE_TS_FLIT,
    CQE_FLITS,
    CQE_TS_M, //
};
pub use terminate::terminate_cause;
