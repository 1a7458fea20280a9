// SPDX-License-Identifier: GPL-2.0

//! Each opcode that a process can post, with every byte checked, and those around it too.

use super::NOT_TRIED;
use crate::{
    rdma::{self, Queue, Request, sys},
    side::{Side, complete, pattern, send, verify},
};
use anyhow::{Result, ensure};
use std::{io, ops::Range};

/// Lengths around the size of a packet and of a page, and much longer than both.
const LENGTHS: [usize; 7] = [1, 17, 1459, 4097, 9001, 65_536, (1 << 20) + 3];
/// Where the data goes, which is aligned to nothing, and how much follows it.
const MARGIN: usize = 61;
/// The size of the send that some firmware joins with the write before it.
const NOTE: Range<usize> = 0..16;
const IMMEDIATE: u32 = 0x0102_0304;

/// One transfer, between the same places of the two regions.
struct Transfer<'a> {
    queue: &'a Queue,
    part: [Range<usize>; 1],
    /// The transfer's place in the other end's region.
    remote: (u64, u32),
}

impl Transfer<'_> {
    fn request(&self, opcode: sys::ibv_wr_opcode) -> Request<'_> {
        Request {
            opcode,
            parts: &self.part,
            remote: self.remote,
            ..Request::default()
        }
    }

    /// `count` pieces of about one size.
    fn pieces(&self, count: usize) -> Vec<Range<usize>> {
        let edge = |index| MARGIN + self.part[0].len() * index / count;
        (0..count)
            .map(|index| edge(index)..edge(index + 1))
            .collect()
    }

    fn expect_whole_message(&self) -> Result<()> {
        let found = complete(self.queue, sys::IBV_WC_RECV)?.byte_len;
        let length = self.part[0].len();
        ensure!(
            found as usize == length,
            "a message has {found} bytes, and not {length}"
        );
        Ok(())
    }
}

/// What each end does for one transfer.
struct Roles {
    /// What the follower does before the leader starts.
    prepare: fn(&Transfer) -> Result<()>,
    lead: fn(&Transfer) -> Result<()>,
    /// It returns once the data must be there.
    follow: fn(&Transfer) -> Result<()>,
}

/// The data goes to the follower, or to the leader if that `reads`.
fn transfer(side: &mut Side, lengths: &[usize], reads: bool, roles: &Roles) -> Result<String> {
    let longest = lengths.iter().copied().max().unwrap_or(0);
    let queue = side.connect(longest + 2 * MARGIN)?;
    let (address, key) = side.control.meet(queue.remote())?;
    for &length in lengths {
        let whole = length + 2 * MARGIN;
        let part = MARGIN..MARGIN + length;
        let source = pattern(length, whole);
        let mut expected = pattern(!length, whole);
        let is_sink = side.leads == reads;
        queue.put(0, if is_sink { &expected } else { &source });
        expected[part.clone()].copy_from_slice(&source[part.clone()]);

        let remote = (address.wrapping_add(MARGIN as u64), key);
        let transfer = Transfer {
            queue: &queue,
            part: [part.clone()],
            remote,
        };
        if !side.leads {
            (roles.prepare)(&transfer)?;
        }
        side.meet()?;
        (if side.leads { roles.lead } else { roles.follow })(&transfer)?;
        if is_sink {
            verify(
                &format!("{length} bytes"),
                &queue.get(part.clone()),
                &source[part],
            )?;
            let around =
                |bytes: &[u8]| [&bytes[NOTE.end..MARGIN], &bytes[whole - MARGIN..]].concat();
            verify(
                "the memory around them",
                &around(&queue.get(0..whole)),
                &around(&expected),
            )?;
        }
        side.meet()?;
    }
    side.close(&[queue], side.leads)?;
    Ok(format!("{} to {longest} bytes", lengths[0]))
}

fn run(queue: &Queue, request: Request, opcode: sys::ibv_wc_opcode) -> Result<()> {
    queue.post(&[request])?;
    complete(queue, opcode).map(drop)
}

const SEND: Roles = Roles {
    prepare: |t| t.queue.receive(&t.part),
    lead: |t| run(t.queue, send(&t.part), sys::IBV_WC_SEND),
    follow: |t| t.expect_whole_message(),
};

/// An RDMA write makes no completion at its target, so a send follows it.
const WRITE: Roles = Roles {
    prepare: |t| t.queue.receive(&[NOTE]),
    lead: |t| {
        run(
            t.queue,
            t.request(sys::IBV_WR_RDMA_WRITE),
            sys::IBV_WC_RDMA_WRITE,
        )?;
        run(t.queue, send(&[]), sys::IBV_WC_SEND)
    },
    follow: |t| complete(t.queue, sys::IBV_WC_RECV).map(drop),
};

pub fn sends(side: &mut Side) -> Result<String> {
    transfer(side, &LENGTHS, false, &SEND)
}

pub fn inline_sends(side: &mut Side) -> Result<String> {
    let lead = |t: &Transfer| {
        let flags = sys::IBV_SEND_INLINE | sys::IBV_SEND_SOLICITED;
        run(
            t.queue,
            Request {
                flags,
                ..send(&t.part)
            },
            sys::IBV_WC_SEND,
        )
    };
    transfer(
        side,
        &[1, 17, Queue::INLINE as usize],
        false,
        &Roles { lead, ..SEND },
    )
}

pub fn lists(side: &mut Side) -> Result<String> {
    let roles = Roles {
        prepare: |t| t.queue.receive(&t.pieces(Queue::PARTS as usize - 1)),
        lead: |t| {
            run(
                t.queue,
                send(&t.pieces(Queue::PARTS as usize)),
                sys::IBV_WC_SEND,
            )
        },
        ..SEND
    };
    transfer(side, &LENGTHS[1..6], false, &roles)
}

pub fn writes(side: &mut Side) -> Result<String> {
    transfer(side, &LENGTHS, false, &WRITE)
}

pub fn chained_writes(side: &mut Side) -> Result<String> {
    let lead = |t: &Transfer| {
        t.queue
            .post(&[t.request(sys::IBV_WR_RDMA_WRITE), send(&[NOTE])])?;
        complete(t.queue, sys::IBV_WC_RDMA_WRITE)?;
        complete(t.queue, sys::IBV_WC_SEND).map(drop)
    };
    let follow = |t: &Transfer| {
        let length = complete(t.queue, sys::IBV_WC_RECV)?.byte_len as usize;
        // The source is the same pattern from its first byte on.
        let expected = pattern(t.part[0].len(), NOTE.end);
        verify("the send", &t.queue.get(0..length.min(MARGIN)), &expected)
    };
    transfer(
        side,
        &LENGTHS[..6],
        false,
        &Roles {
            lead,
            follow,
            ..WRITE
        },
    )
}

/// No device attribute reports a write with immediate data, but libcxgb4 refuses the request unless
/// the firmware supports it.
fn offers_immediate(side: &mut Side) -> Result<bool> {
    let queue = side.connect(MARGIN)?;
    queue.receive(&[])?;
    let remote = side.control.meet(queue.remote())?;
    let mut offered = true;
    if side.leads {
        let opcode = sys::IBV_WR_RDMA_WRITE_WITH_IMM;
        let request = Request {
            opcode,
            parts: &[NOTE],
            remote,
            ..Request::default()
        };
        let errno = |error: &anyhow::Error| error.downcast_ref::<io::Error>()?.raw_os_error();
        match run(&queue, request, sys::IBV_WC_RDMA_WRITE) {
            Err(error) if errno(&error) == Some(libc::EINVAL) => offered = false,
            result => result?,
        }
    }
    offered &= side.control.meet(offered)?;
    if offered && !side.leads {
        complete(&queue, sys::IBV_WC_RECV_RDMA_WITH_IMM)?;
    }
    side.close(&[queue], side.leads)?;
    Ok(offered)
}

pub fn writes_with_immediate(side: &mut Side) -> Result<String> {
    if !side.alike {
        return Ok(format!(
            "{NOT_TRIED}: the adapters are of different generations"
        ));
    } else if !offers_immediate(side)? {
        return Ok(format!("{NOT_TRIED}: the firmware does not offer it"));
    }
    let lead = |t: &Transfer| {
        let request = Request {
            immediate: IMMEDIATE,
            ..t.request(sys::IBV_WR_RDMA_WRITE_WITH_IMM)
        };
        run(t.queue, request, sys::IBV_WC_RDMA_WRITE)
    };
    let follow = |t: &Transfer| {
        let found = rdma::immediate(&complete(t.queue, sys::IBV_WC_RECV_RDMA_WITH_IMM)?);
        let found = found.map(u32::to_ne_bytes);
        verify(
            "the immediate data",
            found.as_slice().as_flattened(),
            &IMMEDIATE.to_ne_bytes(),
        )
    };
    transfer(
        side,
        &LENGTHS[..6],
        false,
        &Roles {
            lead,
            follow,
            ..WRITE
        },
    )
}

pub fn reads(side: &mut Side) -> Result<String> {
    let roles = Roles {
        prepare: |_| Ok(()),
        lead: |t| {
            run(
                t.queue,
                t.request(sys::IBV_WR_RDMA_READ),
                sys::IBV_WC_RDMA_READ,
            )
        },
        follow: |_| Ok(()),
    };
    transfer(side, &LENGTHS, true, &roles)
}
