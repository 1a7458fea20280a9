// SPDX-License-Identifier: GPL-2.0

//! Chooses the Terminate that tells the peer of the error in a CQE.
//!
//! The codes are those of RFC 5040, section 7.2; RFC 5041, section 7.2; and RFC 5044, section 8.

use super::{
    codes::{
        Opcode,
        Status, //
    },
    entry::{
        Cqe,
        CqeKind,
        CqeType, //
    }, //
};
use iwarp::mpa::Terminate;

// The layer, and the type of error within it.
const RDMAP_LOCAL: u8 = 0x00;
const RDMAP_PROTECTION: u8 = 0x01;
const RDMAP_OPERATION: u8 = 0x02;
const DDP_LOCAL: u8 = 0x10;
const DDP_TAGGED: u8 = 0x11;
const DDP_UNTAGGED: u8 = 0x12;
const MPA: u8 = 0x20;

/// RDMAP's code for a stag that cannot be invalidated.
const CANNOT_INVALIDATE: u8 = 0x09;

/// The layer, error type and error code for the error that `cqe` reports.
pub fn terminate_cause(cqe: &Cqe) -> Terminate {
    let cause = |layer_etype, ecode| Terminate { layer_etype, ecode };
    let opcode = cqe.opcode();
    let invalidates = matches!(opcode, Opcode::SEND_WITH_INV | Opcode::SEND_WITH_SE_INV);
    let tagged = cqe.cqe_type() == CqeType::Rq
        && matches!(
            opcode,
            Opcode::RDMA_WRITE | Opcode::WRITE_IMMEDIATE | Opcode::READ_RESP
        );

    match cqe.status() {
        // The peer has no part in what is wrong with a WQE of our SQ.
        _ if cqe.kind() == CqeKind::SqWqe => cause(RDMAP_LOCAL, 0x00),
        Status::STAG if invalidates => cause(RDMAP_OPERATION, CANNOT_INVALIDATE),
        Status::PDID if invalidates => cause(RDMAP_PROTECTION, CANNOT_INVALIDATE),
        Status::INVALIDATE_SHARED_MR | Status::INVALIDATE_MR_WITH_MW_BOUND => {
            cause(RDMAP_OPERATION, CANNOT_INVALIDATE)
        }
        Status::STAG => cause(RDMAP_PROTECTION, 0x00),
        Status::BOUND if tagged => cause(DDP_TAGGED, 0x01),
        Status::BOUND if cqe.kind() == CqeKind::RqWqe => cause(DDP_UNTAGGED, 0x05),
        Status::PBL_ADDR_BOUND => cause(DDP_TAGGED, 0x01),
        Status::BOUND => cause(RDMAP_PROTECTION, 0x01),
        Status::ACCESS => cause(RDMAP_PROTECTION, 0x02),
        Status::PDID | Status::QPID => cause(RDMAP_PROTECTION, 0x03),
        Status::WRAP => cause(RDMAP_PROTECTION, 0x04),
        Status::RDMA_VERSION => cause(RDMAP_OPERATION, 0x05),
        Status::OPCODE => cause(RDMAP_OPERATION, 0x06),
        Status::TBIT => cause(DDP_LOCAL, 0x00),
        Status::DDP_VERSION if tagged => cause(DDP_TAGGED, 0x04),
        Status::DDP_QUEUE_NUM => cause(DDP_UNTAGGED, 0x01),
        Status::OUT_OF_RQE => cause(DDP_UNTAGGED, 0x02),
        Status::MSN | Status::MSN_GAP | Status::MSN_RANGE | Status::IRD_OVERFLOW => {
            cause(DDP_UNTAGGED, 0x03)
        }
        Status::MO => cause(DDP_UNTAGGED, 0x04),
        Status::PDU_LEN_ERR => cause(DDP_UNTAGGED, 0x05),
        Status::DDP_VERSION => cause(DDP_UNTAGGED, 0x06),
        Status::CRC => cause(MPA, 0x02),
        Status::MARKER => cause(MPA, 0x03),
        _ => cause(RDMAP_LOCAL, 0x00),
    }
}
