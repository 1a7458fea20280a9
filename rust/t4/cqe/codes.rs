// SPDX-License-Identifier: GPL-2.0

//! The opcodes and statuses of CQEs, and their names in the log and in tracepoints.

use crate::header::assert_constant;
use core::{
    ffi::CStr,
    fmt, //
};

/// Declares a type of codes, each as `OURS = THE_HEADERS = value, the name that is shown`.
macro_rules! codes {
    (
        $(#[$doc:meta])*
        $type:ident { $($name:ident = $c_name:ident = $value:expr, $shown:expr;)* }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $type(pub u8);

        impl $type {
            $(
                #[doc = concat!("`", stringify!($c_name), "`.")]
                pub const $name: Self = Self($value);
            )*

            /// The name that the log and the tracepoints show.
            pub fn name(self) -> &'static CStr {
                match self {
                    $(Self::$name => $shown,)*
                    _ => c"unknown",
                }
            }
        }
        $(assert_constant!($type::$name.0, $c_name);)*

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{} ({:#x})", self.name().to_str().unwrap_or_default(), self.0)
            }
        }
    };
}

codes! {
    /// `enum fw_ri_wr_opcode`: the operation that a CQE is about. The first eight are RDMAP's.
    Opcode {
        RDMA_WRITE = FW_RI_RDMA_WRITE = 0x0, c"WRITE";
        READ_REQ = FW_RI_READ_REQ = 0x1, c"READ_REQUEST";
        READ_RESP = FW_RI_READ_RESP = 0x2, c"READ_RESPONSE";
        SEND = FW_RI_SEND = 0x3, c"SEND";
        SEND_WITH_INV = FW_RI_SEND_WITH_INV = 0x4, c"SEND_INVALIDATE";
        SEND_WITH_SE = FW_RI_SEND_WITH_SE = 0x5, c"SEND_SOLICITED";
        SEND_WITH_SE_INV = FW_RI_SEND_WITH_SE_INV = 0x6, c"SEND_SOLICITED_INVALIDATE";
        TERMINATE = FW_RI_TERMINATE = 0x7, c"TERMINATE";
        WRITE_IMMEDIATE = FW_RI_WRITE_IMMEDIATE = 0x8, c"WRITE_IMMEDIATE";
        FAST_REGISTER = FW_RI_FAST_REGISTER = 0xa, c"FAST_REGISTER";
        LOCAL_INV = FW_RI_LOCAL_INV = 0xb, c"LOCAL_INVALIDATE";
        RECEIVE = FW_RI_RECEIVE = 0xe, c"RECEIVE";
    }
}

codes! {
    /// `T4_ERR_*`: how the operation went.
    Status {
        SUCCESS = T4_ERR_SUCCESS = 0x00, c"SUCCESS";
        STAG = T4_ERR_STAG = 0x01, c"STAG";
        PDID = T4_ERR_PDID = 0x02, c"PDID";
        QPID = T4_ERR_QPID = 0x03, c"QPID";
        ACCESS = T4_ERR_ACCESS = 0x04, c"ACCESS";
        WRAP = T4_ERR_WRAP = 0x05, c"WRAP";
        BOUND = T4_ERR_BOUND = 0x06, c"BOUND";
        INVALIDATE_SHARED_MR = T4_ERR_INVALIDATE_SHARED_MR = 0x07, c"INVALIDATE_SHARED_MR";
        INVALIDATE_MR_WITH_MW_BOUND = T4_ERR_INVALIDATE_MR_WITH_MW_BOUND = 0x08,
            c"INVALIDATE_MR_WITH_MW_BOUND";
        ECC = T4_ERR_ECC = 0x09, c"ECC";
        ECC_PSTAG = T4_ERR_ECC_PSTAG = 0x0a, c"ECC_PSTAG";
        PBL_ADDR_BOUND = T4_ERR_PBL_ADDR_BOUND = 0x0b, c"PBL_ADDR_BOUND";
        SWFLUSH = T4_ERR_SWFLUSH = 0x0c, c"SWFLUSH";
        CRC = T4_ERR_CRC = 0x10, c"CRC";
        MARKER = T4_ERR_MARKER = 0x11, c"MARKER";
        PDU_LEN_ERR = T4_ERR_PDU_LEN_ERR = 0x12, c"PDU_LEN_ERR";
        OUT_OF_RQE = T4_ERR_OUT_OF_RQE = 0x13, c"OUT_OF_RQE";
        DDP_VERSION = T4_ERR_DDP_VERSION = 0x14, c"DDP_VERSION";
        RDMA_VERSION = T4_ERR_RDMA_VERSION = 0x15, c"RDMA_VERSION";
        OPCODE = T4_ERR_OPCODE = 0x16, c"OPCODE";
        DDP_QUEUE_NUM = T4_ERR_DDP_QUEUE_NUM = 0x17, c"DDP_QUEUE_NUM";
        MSN = T4_ERR_MSN = 0x18, c"MSN";
        TBIT = T4_ERR_TBIT = 0x19, c"TBIT";
        MO = T4_ERR_MO = 0x1a, c"MO";
        MSN_GAP = T4_ERR_MSN_GAP = 0x1b, c"MSN_GAP";
        MSN_RANGE = T4_ERR_MSN_RANGE = 0x1c, c"MSN_RANGE";
        IRD_OVERFLOW = T4_ERR_IRD_OVERFLOW = 0x1d, c"IRD_OVERFLOW";
        RQE_ADDR_BOUND = T4_ERR_RQE_ADDR_BOUND = 0x1e, c"RQE_ADDR_BOUND";
        INTERNAL_ERR = T4_ERR_INTERNAL_ERR = 0x1f, c"INTERNAL_ERR";
    }
}
