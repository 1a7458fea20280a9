// SPDX-License-Identifier: GPL-2.0

//! Speeds, on one connection at a time and with interrupts. They are for comparing two runs on the
//! same hosts, and are not the most that an adapter can do.

use super::connections::connect_many;
use crate::{
    rdma::{Queue, Request, sys},
    side::{Side, complete, pattern, send, verify},
};
use anyhow::Result;
use std::time::Instant;

const BLOCK: usize = 1 << 16;
const SMALL: usize = 8;
/// How many connections are made together.
const BATCH: u16 = 8;

/// Records the speed that the leader has measured, at both ends.
fn record(side: &mut Side, name: &str, unit: &str, amount: f64, start: Instant) -> Result<String> {
    let ours = amount / start.elapsed().as_secs_f64();
    let theirs = side.control.meet(ours)?;
    let speed = if side.leads { ours } else { theirs };
    side.speeds.insert(format!("{name}, {unit}"), speed);
    Ok(format!("{speed:.1} {unit}"))
}

pub fn connections(side: &mut Side) -> Result<String> {
    let start = Instant::now();
    let mut count = 0.0;
    let batch = BATCH.min(side.terms.connections);
    loop {
        let queues = connect_many(side, batch)?;
        side.close(&queues, side.leads)?;
        count += f64::from(batch);
        let over = start.elapsed() >= side.terms.duration;
        if side.control.meet(over)? || over {
            return record(side, "connecting", "connections/s", count, start);
        }
    }
}

pub fn round_trips(side: &mut Side) -> Result<String> {
    let queue = side.connect(2 * SMALL)?;
    let inbox = [0..SMALL];
    let outbox = [SMALL..2 * SMALL];
    queue.receive(&inbox)?;
    side.meet()?;
    let start = Instant::now();
    let mut count = 0_u64;
    // Each message has its number, and comes back. The last has 0.
    loop {
        count += 1;
        let message = if side.leads {
            let number = if start.elapsed() < side.terms.duration {
                count
            } else {
                0
            };
            queue.put(SMALL, &number.to_be_bytes());
            queue.post(&[send(&outbox)])?;
            // The send's completion and the answer's come in either order.
            (0..2).try_for_each(|_| queue.expect(sys::IBV_WC_SUCCESS).map(drop))?;
            verify("an answer", &queue.get(0..SMALL), &number.to_be_bytes())?;
            queue.receive(&inbox)?;
            queue.get(0..SMALL)
        } else {
            while queue.expect(sys::IBV_WC_SUCCESS)?.opcode != sys::IBV_WC_RECV {}
            let message = queue.get(0..SMALL);
            queue.put(SMALL, &message);
            queue.receive(&inbox)?;
            queue.post(&[Request {
                flags: sys::IBV_SEND_INLINE,
                ..send(&outbox)
            }])?;
            message
        };
        if message == [0; SMALL] {
            break;
        }
    }
    let remark = record(side, "sending", "round trips/s", count as f64, start)?;
    side.close(&[queue], side.leads)?;
    Ok(remark)
}

/// Keeps the send queue full of requests for one block, and checks what the last has left.
fn stream(side: &mut Side, name: &str, opcode: u32, completion: u32) -> Result<String> {
    let queue = side.connect(BLOCK + SMALL)?;
    let block = pattern(4, BLOCK);
    let is_sink = side.leads == (opcode == sys::IBV_WR_RDMA_READ);
    if !is_sink {
        queue.put(0, &block);
    }
    queue.receive(&[BLOCK..BLOCK + SMALL])?;
    let remote = side.control.meet(queue.remote())?;
    let start = Instant::now();
    let mut posted = 0;
    let mut done = 0;
    while side.leads && (done == 0 || done < posted) {
        while posted - done < Queue::DEPTH && (posted == 0 || start.elapsed() < side.terms.duration)
        {
            queue.post(&[Request {
                opcode,
                parts: &[0..BLOCK],
                remote,
                ..Request::default()
            }])?;
            posted += 1;
        }
        complete(&queue, completion)?;
        done += 1;
    }
    // The measurement ends when a send that was posted after the last block has arrived.
    if side.leads {
        queue.post(&[send(&[])])?;
        complete(&queue, sys::IBV_WC_SEND)?;
    } else {
        complete(&queue, sys::IBV_WC_RECV)?;
    }
    side.meet()?;
    let remark = record(
        side,
        name,
        "MB/s",
        f64::from(done) * BLOCK as f64 / 1e6,
        start,
    )?;
    verify("the last block", &queue.get(0..BLOCK), &block)?;
    side.close(&[queue], side.leads)?;
    Ok(remark)
}

pub fn writes(side: &mut Side) -> Result<String> {
    stream(
        side,
        "writing",
        sys::IBV_WR_RDMA_WRITE,
        sys::IBV_WC_RDMA_WRITE,
    )
}

pub fn reads(side: &mut Side) -> Result<String> {
    stream(
        side,
        "reading",
        sys::IBV_WR_RDMA_READ,
        sys::IBV_WC_RDMA_READ,
    )
}
