// SPDX-License-Identifier: GPL-2.0

//! Parses the WQEs of send and receive queues.

use super::cqe::opcode;
use super::tpt::{self, Range, Registration};
use crate::bytes::Fields;
use crate::chip::Capability;
use crate::memory::HostMemory;
use crate::rules::{Result, exact_length, require, violation};

const WRITE: u8 = 0x14;
const SEND: u8 = 0x15;
const READ: u8 = 0x16;
const RECEIVE: u8 = 0x17;
const REGISTER: u8 = 0x19;
const INVALIDATE: u8 = 0x1a;
const REGISTER_ENTRY: u8 = 0x20;
const WRITE_AND_SEND: u8 = 0x21;

const SIGNALLED: u8 = 0x01;
const SOLICITED: u8 = 0x04;
const FENCES: u8 = 0x18;
const READ_INVALIDATES: u8 = 0x20;
const WITH_IMMEDIATE: u8 = 0x40;

const INLINE: u8 = 0x81;
const LIST: u8 = 0x83;
const MAX_RECEIVE_RANGES: usize = 4;

/// The bytes of a message.
pub enum Data {
    Inline(Vec<u8>),
    List(Vec<Range>),
}

impl Data {
    /// Reads the data that ends a request, from `at` on.
    fn parse(request: &[u8], at: usize, len: u32) -> Result<Self> {
        let data = if request.byte(at) == INLINE {
            Self::Inline(inline(request, at)?.to_vec())
        } else {
            let list = list(request.tail(at))?;
            exact_length(
                request,
                at + 8 + 16 * list.len(),
                "a request with a scatter list",
            )?;
            Self::List(list)
        };
        let actual = data.len();
        require!(
            actual == u64::from(len),
            Malformed,
            "a request for {len} bytes has {actual}"
        );
        Ok(data)
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::Inline(bytes) => bytes.len() as u64,
            Self::List(list) => tpt::total(list),
        }
    }
}

fn inline(request: &[u8], at: usize) -> Result<&[u8]> {
    let end = at + 8 + request.be32(at + 4) as usize;
    exact_length(request, end, "a request with inline data")?;
    Ok(&request[at + 8..end])
}

fn list(bytes: &[u8]) -> Result<Vec<Range>> {
    require!(
        bytes.byte(0) == LIST,
        Malformed,
        "a scatter list has opcode {:#x}",
        bytes.byte(0)
    );
    let entries = bytes.get(8..8 + 16 * usize::from(bytes.be16(2)));
    let entries =
        entries.ok_or_else(|| violation!(Malformed, "a scatter list overruns its request"))?;
    let range = |entry: &[u8]| Range {
        stag: entry.be32(0),
        len: entry.be32(4),
        to: entry.be64(8),
    };
    Ok(entries.chunks(16).map(range).collect())
}

pub enum Operation {
    Send {
        opcode: u8,
        invalidate: u32,
        data: Data,
    },
    Write {
        stag: u32,
        to: u64,
        data: Data,
        immediate: Option<[u8; 8]>,
    },
    Read {
        sink: Range,
        source: Range,
        invalidate: bool,
    },
    Register {
        new: Registration,
        pages: Vec<u8>,
    },
    RegisterEntry {
        stag: u32,
        entry: [u8; tpt::ENTRY],
        pages: [u8; 16],
    },
    Invalidate {
        stag: u32,
    },
}

/// One operation of a send queue.
pub struct Work {
    /// The WQE's wrid, which the CQE echoes byte for byte.
    pub id: u16,
    flags: u8,
    pub operation: Operation,
}

impl Work {
    pub fn is_signalled(&self) -> bool {
        self.flags & SIGNALLED != 0
    }

    pub fn is_solicited(&self) -> bool {
        self.flags & SOLICITED != 0
    }

    /// Whether the WQE must wait until all earlier reads have finished.
    pub fn is_fenced(&self) -> bool {
        self.flags & FENCES != 0
    }

    /// The operations of a WQE. FW_RI_RDMA_WRITE_CMPL_WR has two, and the others one.
    pub fn parse(request: &[u8], firmware: &[Capability], host: &HostMemory) -> Result<Vec<Self>> {
        let flags = request.byte(1);
        let id = request.be16(2);
        let operation = match request.byte(0) {
            SEND => send(request)?,
            WRITE => {
                let immediate = (flags & WITH_IMMEDIATE != 0).then(|| request.array(8));
                let known = immediate.is_none() || firmware.contains(&Capability::WriteImmediate);
                require!(
                    known,
                    Malformed,
                    "the firmware cannot write with immediate data"
                );
                write(request, 32, immediate)?
            }
            WRITE_AND_SEND if firmware.contains(&Capability::WriteCompletion) => {
                let write = Self {
                    id,
                    flags,
                    operation: write(request, 64, None)?,
                };
                return Ok(vec![write, Self::following_send(request)?]);
            }
            READ => read(request)?,
            REGISTER => register(request, firmware, host)?,
            REGISTER_ENTRY if firmware.contains(&Capability::TpteRequest) => {
                exact_length(request, 64, "a registration with its TPT entry")?;
                let stag = request.be32(12);
                let entry = request.array(16);
                let pages = request.array(48);
                Operation::RegisterEntry { stag, entry, pages }
            }
            INVALIDATE => {
                exact_length(request, 16, "an invalidation")?;
                Operation::Invalidate {
                    stag: request.be32(12),
                }
            }
            other => {
                return Err(violation!(
                    Malformed,
                    "a send queue holds opcode {other:#x}"
                ));
            }
        };
        Ok(vec![Self {
            id,
            flags,
            operation,
        }])
    }

    /// The short send that a write-completion request adds to its write.
    fn following_send(request: &[u8]) -> Result<Self> {
        const LEN: usize = 16;
        let data = if request.byte(32) == INLINE && usize::from(request.byte(39)) == LEN {
            Data::Inline(request.array::<LEN>(40).to_vec())
        } else {
            Data::List(list(&request.array::<24>(32))?)
        };
        require!(
            data.len() == LEN as u64,
            Malformed,
            "a write's completion is not {LEN} bytes"
        );
        let invalidate = request.be32(12);
        let opcode = if invalidate == 0 {
            opcode::SEND
        } else {
            opcode::SEND_WITH_INV
        };
        let operation = Operation::Send {
            opcode,
            invalidate,
            data,
        };
        Ok(Self {
            id: request.be16(10),
            flags: request.byte(9),
            operation,
        })
    }
}

fn send(request: &[u8]) -> Result<Operation> {
    let opcode = request.byte(11) & 0xf;
    let known = (opcode::SEND..=opcode::SEND_WITH_SE_INV).contains(&opcode);
    require!(known, Malformed, "a send has RDMAP opcode {opcode}");
    let data = Data::parse(request, 32, request.be32(16))?;
    Ok(Operation::Send {
        opcode,
        invalidate: request.be32(12),
        data,
    })
}

fn write(request: &[u8], data_at: usize, immediate: Option<[u8; 8]>) -> Result<Operation> {
    let data = Data::parse(request, data_at, request.be32(16))?;
    Ok(Operation::Write {
        stag: request.be32(20),
        to: request.be64(24),
        data,
        immediate,
    })
}

fn read(request: &[u8]) -> Result<Operation> {
    exact_length(request, 48, "a read")?;
    let range = |at| Range {
        stag: request.be32(at),
        to: request.be64(at + 4),
        len: request.be32(28),
    };
    let invalidate = request.byte(1) & READ_INVALIDATES != 0;
    Ok(Operation::Read {
        sink: range(16),
        source: range(32),
        invalidate,
    })
}

fn register(request: &[u8], firmware: &[Capability], host: &HostMemory) -> Result<Operation> {
    let pages = if request.byte(32) == INLINE {
        inline(request, 32)?.to_vec()
    } else {
        require!(
            firmware.contains(&Capability::Dsgl),
            Malformed,
            "the firmware cannot fetch a page list"
        );
        exact_length(request, 48, "a registration with a gather list")?;
        host.gather(&request[32..], request.be32(36) as usize)?
    };
    require!(
        pages.len() % 32 == 0,
        Malformed,
        "a page list has {} bytes",
        pages.len()
    );
    let new = Registration {
        page_size_code: request.byte(9),
        virtual_base: request.byte(10) != 0,
        permissions: request.byte(11),
        stag: request.be32(12),
        len: request.be64(16),
        start: request.be64(24),
    };
    Ok(Operation::Register { new, pages })
}

/// A buffer for one incoming message.
pub struct Buffer {
    pub ranges: Vec<Range>,
    /// Its RQT index, if it comes from an SRQ.
    pub index: u32,
}

impl Buffer {
    pub fn parse(request: &[u8], index: u32) -> Result<Self> {
        let opcode = request.byte(0);
        require!(
            opcode == RECEIVE,
            Malformed,
            "a receive queue holds opcode {opcode:#x}"
        );
        let ranges = list(request.tail(8))?;
        let count = ranges.len();
        require!(
            count <= MAX_RECEIVE_RANGES,
            Malformed,
            "a receive has {count} ranges"
        );
        exact_length(request, 16 + 16 * count, "a receive")?;
        Ok(Self { ranges, index })
    }
}
