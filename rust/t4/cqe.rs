// SPDX-License-Identifier: GPL-2.0

//! Entries of completion queues, which also report asynchronous errors.

use crate::field;
use kernel::{
    c_str,
    fmt,
    prelude::*, //
};

/// The bytes of an entry. Old libraries use half of that.
pub const SIZE: usize = 64;

/// Where in an entry the word with its generation and time is.
pub const STAMP: usize = 56;

/// The bits of that word that are the time, in cycles of the adapter's clock.
pub const TIME: u64 = (1 << 60) - 1;

const QP_SHIFT: u32 = 12;
const SOFTWARE: u32 = 1 << 11;
const STATUS_SHIFT: u32 = 5;
const SEND_SIDE: u32 = 1 << 4;

/// The key that the ready-to-receive read of a new connection names.
const READY_TO_RECEIVE_KEY: u32 = 1;

macro_rules! codes {
    ($(#[$doc:meta])* $type:ident { $($name:ident = $value:expr,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub struct $type(pub u8);

        #[expect(missing_docs)]
        impl $type {
            $(pub const $name: Self = Self(field::byte($value));)*

            pub fn name(self) -> &'static CStr {
                match self {
                    $(Self::$name => c_str!(stringify!($name)),)*
                    _ => c"unknown",
                }
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_fmt(fmt!("{} ({:#x})", self.name(), self.0))
            }
        }
    };
}

codes! {
    /// What an entry is about. The first eight are RDMAP's opcodes.
    Opcode {
        WRITE = sys::FW_RI_RDMA_WRITE,
        READ_REQUEST = sys::FW_RI_READ_REQ,
        READ_RESPONSE = sys::FW_RI_READ_RESP,
        SEND = sys::FW_RI_SEND,
        SEND_INVALIDATE = sys::FW_RI_SEND_WITH_INV,
        SEND_SOLICITED = sys::FW_RI_SEND_WITH_SE,
        SEND_SOLICITED_INVALIDATE = sys::FW_RI_SEND_WITH_SE_INV,
        TERMINATE = sys::FW_RI_TERMINATE,
        WRITE_IMMEDIATE = sys::FW_RI_WRITE_IMMEDIATE,
        FAST_REGISTER = sys::FW_RI_FAST_REGISTER,
        LOCAL_INVALIDATE = sys::FW_RI_LOCAL_INV,
        RECEIVE = sys::FW_RI_RECEIVE,
    }
}

codes! {
    /// How it went.
    Status {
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
        SWFLUSH = 0x0c,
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

/// What an entry completes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    /// The request of the send queue at [`Cqe::send_index`].
    Sent,
    /// The oldest read that has had no response.
    Read,
    /// A receive.
    Received,
    /// Nothing: it is about a read or write of the peer's, which has failed.
    PeerAccess,
    /// Nothing: it is about the connection.
    Connection,
}

/// The first 24 bytes of an entry, as they are in memory.
#[derive(Clone, Copy)]
pub struct Cqe(pub [u32; 6]);

impl Cqe {
    /// Reads the start of an entry in a message of the firmware's.
    pub fn from_bytes(bytes: &[u8; 32]) -> Self {
        Self(zerocopy::FromBytes::read_from_prefix(bytes).map_or([0; 6], |(words, _)| words))
    }

    /// The first word of an entry that the driver has made up.
    pub fn software_header(qp: u32, send_side: bool, opcode: Opcode, status: Status) -> u32 {
        let side = if send_side { SEND_SIDE } else { 0 };
        let codes = (u32::from(status.0) << STATUS_SHIFT) | u32::from(opcode.0);
        (qp << QP_SHIFT) | SOFTWARE | side | codes
    }

    /// The first word: the queue pair, status, side and opcode.
    #[inline]
    pub fn header(&self) -> u32 {
        u32::from_be(self.0[0])
    }

    /// The queue pair's number.
    #[inline]
    pub fn qp(&self) -> u32 {
        self.header() >> QP_SHIFT
    }

    /// How it went.
    #[inline]
    pub fn status(&self) -> Status {
        Status(((self.header() >> STATUS_SHIFT) & 0x1f) as u8)
    }

    /// Whether it is about something that was going out, and not coming in.
    #[inline]
    pub fn is_send_side(&self) -> bool {
        self.header() & SEND_SIDE != 0
    }

    /// What it is about.
    #[inline]
    pub fn opcode(&self) -> Opcode {
        Opcode((self.header() & 0xf) as u8)
    }

    /// The bytes that were received.
    #[inline]
    pub fn length(&self) -> u32 {
        u32::from_be(self.0[1])
    }

    /// The key that was invalidated, written to or refused.
    #[inline]
    pub fn key(&self) -> u32 {
        u32::from_be(self.0[2])
    }

    /// The sequence number of a received message. The adapter checks only its low four bits.
    #[inline]
    pub fn sequence(&self) -> u32 {
        u32::from_be(self.0[3])
    }

    /// The index of a request in the send queue, which the adapter copies without looking at it.
    #[inline]
    pub fn send_index(&self) -> u16 {
        let [_, _, first, second] = self.0[3].to_ne_bytes();
        u16::from_ne_bytes([first, second])
    }

    /// The data of a write with immediate data.
    #[inline]
    pub fn immediate(&self) -> [u8; 4] {
        self.0[4].to_ne_bytes()
    }

    /// Where a shared receive is, counted in entries from the start of the memory for tables.
    #[inline]
    pub fn table_index(&self) -> u32 {
        u32::from_be(self.0[5])
    }

    /// Whether it says that a plain send has succeeded, on the side that sent it or on the other.
    #[inline]
    pub fn is_good_send(&self, send_side: bool) -> bool {
        const CODES: u32 = (0x1f << STATUS_SHIFT) | SEND_SIDE | 0xf;
        let side = if send_side { SEND_SIDE } else { 0 };
        self.header() & CODES == side | u32::from(Opcode::SEND.0)
    }

    /// What the entry completes.
    #[inline]
    pub fn subject(&self) -> Subject {
        match (self.is_send_side(), self.opcode()) {
            (_, Opcode::TERMINATE) => Subject::Connection,
            (true, Opcode::READ_RESPONSE) => Subject::PeerAccess,
            (true, _) => Subject::Sent,
            (false, Opcode::WRITE | Opcode::READ_REQUEST) => Subject::PeerAccess,
            (false, Opcode::READ_RESPONSE) if self.key() != READY_TO_RECEIVE_KEY => Subject::Read,
            (false, Opcode(3..=6) | Opcode::WRITE_IMMEDIATE) => Subject::Received,
            (false, _) => Subject::Connection,
        }
    }

    /// The layer and error type, and the error code, of the Terminate that tells the peer of this
    /// error (RFC 5040, section 7.2; RFC 5041, section 7.2; RFC 5044, section 8).
    pub fn terminate_code(&self) -> (u8, u8) {
        const LOCAL: (u8, u8) = (0x00, 0x00);
        const PROTECTION: u8 = 0x01;
        const OPERATION: u8 = 0x02;
        const DDP_LOCAL: u8 = 0x10;
        const TAGGED: u8 = 0x11;
        const UNTAGGED: u8 = 0x12;
        const MPA: u8 = 0x20;
        const CANNOT_INVALIDATE: u8 = 0x09;

        let opcode = self.opcode();
        let invalidates =
            opcode == Opcode::SEND_INVALIDATE || opcode == Opcode::SEND_SOLICITED_INVALIDATE;
        let written = opcode == Opcode::WRITE || opcode == Opcode::WRITE_IMMEDIATE;
        let tagged = !self.is_send_side() && (written || opcode == Opcode::READ_RESPONSE);

        match self.status() {
            // The peer has no part in what is wrong with a request of ours.
            _ if self.subject() == Subject::Sent => LOCAL,
            Status::STAG if invalidates => (OPERATION, CANNOT_INVALIDATE),
            Status::PDID if invalidates => (PROTECTION, CANNOT_INVALIDATE),
            Status::INVALIDATE_SHARED_MR | Status::INVALIDATE_MR_WITH_MW_BOUND => {
                (OPERATION, CANNOT_INVALIDATE)
            }
            Status::STAG => (PROTECTION, 0x00),
            Status::BOUND if tagged => (TAGGED, 0x01),
            Status::BOUND if self.subject() == Subject::Received => (UNTAGGED, 0x05),
            Status::PBL_ADDR_BOUND => (TAGGED, 0x01),
            Status::BOUND => (PROTECTION, 0x01),
            Status::ACCESS => (PROTECTION, 0x02),
            Status::PDID | Status::QPID => (PROTECTION, 0x03),
            Status::WRAP => (PROTECTION, 0x04),
            Status::RDMA_VERSION => (OPERATION, 0x05),
            Status::OPCODE => (OPERATION, 0x06),
            Status::TBIT => (DDP_LOCAL, 0x00),
            Status::DDP_VERSION if tagged => (TAGGED, 0x04),
            Status::DDP_QUEUE_NUM => (UNTAGGED, 0x01),
            Status::OUT_OF_RQE => (UNTAGGED, 0x02),
            Status::MSN | Status::MSN_GAP | Status::MSN_RANGE | Status::IRD_OVERFLOW => {
                (UNTAGGED, 0x03)
            }
            Status::MO => (UNTAGGED, 0x04),
            Status::PDU_LEN_ERR => (UNTAGGED, 0x05),
            Status::DDP_VERSION => (UNTAGGED, 0x06),
            Status::CRC => (MPA, 0x02),
            Status::MARKER => (MPA, 0x03),
            _ => LOCAL,
        }
    }
}
