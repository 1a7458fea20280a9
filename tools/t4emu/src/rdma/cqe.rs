// SPDX-License-Identifier: GPL-2.0

//! Completion queue entries, which also report asynchronous errors.

use crate::bytes::Builder;

/// The first eight are also the opcodes of RDMAP.
pub mod opcode {
    crate::bytes::named! { NAMES:
        WRITE = 0x0,
        READ_REQ = 0x1,
        READ_RESP = 0x2,
        SEND = 0x3,
        SEND_WITH_INV = 0x4,
        SEND_WITH_SE = 0x5,
        SEND_WITH_SE_INV = 0x6,
        TERMINATE = 0x7,
        WRITE_IMMEDIATE = 0x8,
        FAST_REGISTER = 0xa,
        LOCAL_INV = 0xb,
    }
}

pub mod status {
    crate::bytes::named! { NAMES:
        SUCCESS = 0x00,
        STAG = 0x01,
        PDID = 0x02,
        QPID = 0x03,
        ACCESS = 0x04,
        WRAP = 0x05,
        BOUND = 0x06,
        INVALIDATE_SHARED_MR = 0x07,
        INVALIDATE_MR_WITH_MW_BOUND = 0x08,
        ECC = 0x09,
        ECC_PSTAG = 0x0a,
        PBL_ADDR_BOUND = 0x0b,
        CRC = 0x10,
        MARKER = 0x11,
        PDU_LEN_ERR = 0x12,
        OUT_OF_RQE = 0x13,
        DDP_VERSION = 0x14,
        RDMA_VERSION = 0x15,
        OPCODE = 0x16,
        DDP_QUEUE_NUM = 0x17,
        MSN = 0x18,
        TBIT = 0x19,
        MO = 0x1a,
        MSN_GAP = 0x1b,
        MSN_RANGE = 0x1c,
        IRD_OVERFLOW = 0x1d,
        RQE_ADDR_BOUND = 0x1e,
        INTERNAL_ERR = 0x1f,
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Cqe {
    /// CQE_TYPE: true for the send queue, and false for the receive queue.
    pub outbound: bool,
    pub opcode: u8,
    pub status: u8,
    pub len: u32,
    pub stag: u32,
    /// The id of a send request, or the sequence number of a received message.
    pub id: u32,
    pub immediate: u32,
    /// The RQT index of an SRQ's buffer.
    pub buffer_index: u32,
}

impl Cqe {
    pub fn outbound(opcode: u8, id: u16) -> Self {
        Self {
            outbound: true,
            opcode,
            id: id.into(),
            ..Self::default()
        }
    }

    pub fn inbound(opcode: u8) -> Self {
        Self {
            opcode,
            ..Self::default()
        }
    }

    /// The 24 bytes that both 32-byte and 64-byte CQEs start with.
    pub fn encode(&self, qpid: u32) -> Vec<u8> {
        let header = (qpid << 12)
            | (u32::from(self.status & 0x1f) << 5)
            | (u32::from(self.outbound) << 4)
            | u32::from(self.opcode & 0xf);
        let entry = Builder::new()
            .be32(header)
            .be32(self.len)
            .be32(self.stag)
            .be32(self.id);
        entry.be32(self.immediate).be32(self.buffer_index).finish()
    }
}
