// SPDX-License-Identifier: GPL-2.0

//! `FW_RI_SEND_WR`: a send, which may wake the peer's consumer and invalidate a stag of the peer's.

use super::{
    common::{
        len16,
        WqeError,
        WqeHeader,
        WqeWriter,
        FW_RI_SOLICITED_EVENT_FLAG, //
    },
    payload::Payload, //
};
use crate::{
    cqe::Opcode,
    header::{
        constants,
        fields,
        structs, //
    }, //
};
use zerocopy::{
    big_endian::{
        U32,
        U64, //
    },
    transmute,
    FromZeros, //
};

constants! {
    const FW_RI_SEND_WR: u8 = 0x15;
}

fields! {
    const FW_RI_SEND_WR_SENDOP = masked(0, 0xf);
}

structs! {
    /// `struct fw_ri_send_wr`, which its data follows.
    struct FwRiSendWr = fw_ri_send_wr {
        opcode: u8,
        flags: u8,
        wrid: u16,
        r1: [u8; 3],
        len16: u8,
        sendop_pkd: U32,
        stag_inv: U32,
        plen: U32,
        r3: U32,
        r4: U64,
    }
}

/// Writes a `FW_RI_SEND_WR`, which has the peer invalidate `stag_inv` if there is one.
#[inline(always)]
pub fn fw_ri_send_wr(
    ring: &mut impl WqeWriter,
    header: WqeHeader,
    stag_inv: Option<u32>,
    payload: impl Payload,
) -> Result<(), WqeError> {
    let plen = payload.plen()?;
    let solicited = header.flags & FW_RI_SOLICITED_EVENT_FLAG != 0;
    let sendop = match stag_inv {
        None if solicited => Opcode::SEND_WITH_SE,
        None => Opcode::SEND,
        Some(_) if solicited => Opcode::SEND_WITH_SE_INV,
        Some(_) => Opcode::SEND_WITH_INV,
    };
    let wr = FwRiSendWr {
        opcode: FW_RI_SEND_WR,
        flags: header.flags,
        wrid: header.wrid,
        len16: len16(size_of::<FwRiSendWr>().wrapping_add(payload.wqe_bytes(plen))),
        sendop_pkd: U32::new(FW_RI_SEND_WR_SENDOP.put(sendop.0)),
        stag_inv: U32::new(stag_inv.unwrap_or(0)),
        plen: U32::new(plen),
        ..FromZeros::new_zeroed()
    };
    payload.write(ring, transmute!(wr), plen);
    Ok(())
}
