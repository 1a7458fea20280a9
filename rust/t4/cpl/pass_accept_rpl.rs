// SPDX-License-Identifier: GPL-2.0

//! `CPL_PASS_ACCEPT_RPL`: has the adapter answer a SYN. `CPL_PASS_ESTABLISH` follows.

use super::{
    common::{
        fw_tp_wr,
        opcode_tid, //
    },
    opcode::CPL_PASS_ACCEPT_RPL,
    options::ConnectionOptions, //
};
use crate::{
    chip::Chip,
    header::structs,
    work_request::{
        WorkRequest,
        WorkRequestHdr, //
    }, //
};
use zerocopy::big_endian::{
    U32,
    U64, //
};

structs! {
    /// `struct cpl_pass_accept_rpl`.
    struct CplPassAcceptRpl = cpl_pass_accept_rpl {
        wr: WorkRequestHdr,
        ot: U32,
        opt2: U32,
        opt0: U64,
    }

    /// `struct cpl_t5_pass_accept_rpl`, which T6 takes too.
    struct CplT5PassAcceptRpl = cpl_t5_pass_accept_rpl {
        wr: WorkRequestHdr,
        ot: U32,
        opt2: U32,
        opt0: U64,
        iss: U32,
        rsvd: U32,
    }
}

/// Makes the `CPL_PASS_ACCEPT_RPL` for the SYN that was given `tid`. T4 chooses its own `iss`.
pub fn pass_accept_rpl(chip: Chip, tid: u32, options: &ConnectionOptions, iss: u32) -> WorkRequest {
    let ot = opcode_tid(CPL_PASS_ACCEPT_RPL, tid);
    let opt0 = U64::new(options.opt0());
    match chip {
        Chip::T4 => WorkRequest::of(&CplPassAcceptRpl {
            wr: fw_tp_wr::<CplPassAcceptRpl>(tid),
            ot,
            opt2: U32::new(options.opt2()),
            opt0,
        }),
        Chip::T5 | Chip::T6 => WorkRequest::of(&CplT5PassAcceptRpl {
            wr: fw_tp_wr::<CplT5PassAcceptRpl>(tid),
            ot,
            opt2: U32::new(options.t5_opt2()),
            opt0,
            iss: U32::new(iss),
            rsvd: U32::ZERO,
        }),
    }
}
