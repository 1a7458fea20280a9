// SPDX-License-Identifier: GPL-2.0

//! Making and ending connections.

use crate::{
    rdma::{Queue, sys},
    side::{Side, complete, expect_message, pattern, send, verify},
};
use anyhow::{Result, ensure};

const MESSAGE: usize = 64;
/// MPA has room for 252 bytes, but the C driver hangs on a frame that is too long for one request.
const MOST_PRIVATE_DATA: usize = 200;
/// How many receives are posted when a connection ends.
const WAITING: usize = 3;

/// A connection that has carried a message each way.
fn used_connection(side: &mut Side) -> Result<Queue> {
    let queue = side.connect(MESSAGE)?;
    side.pass(&queue, side.leads, &pattern(1, MESSAGE))?;
    side.pass(&queue, !side.leads, &pattern(2, MESSAGE))?;
    Ok(queue)
}

pub fn connect(side: &mut Side) -> Result<String> {
    let queue = used_connection(side)?;
    side.close(&[queue], side.leads)?;
    Ok("a message each way".into())
}

pub fn private_data(side: &mut Side) -> Result<String> {
    for length in [1, 57, MOST_PRIVATE_DATA] {
        let queue = side.connect_with(MESSAGE, &pattern(1, length), &pattern(2, length))?;
        side.close(&[queue], side.leads)?;
    }
    Ok(format!("up to {MOST_PRIVATE_DATA} bytes each way"))
}

pub fn reject(side: &mut Side) -> Result<String> {
    let reason = pattern(3, MESSAGE);
    side.listen()?;
    if side.leads {
        let queue = side.aim(MESSAGE)?;
        queue.id.connect(&[])?;
        let event = queue.id.expect(sys::RDMA_CM_EVENT_REJECTED)?;
        verify("the rejection's private data", &event.data, &reason)?;
    } else {
        side.request()?.0.reject(&reason)?;
    }
    Ok("with private data".into())
}

/// Ends a connection from each end in turn. Receives that are still posted must come back.
fn ending(side: &mut Side, end: fn(&mut Side, &[Queue; 1], bool) -> Result<()>) -> Result<String> {
    for first in [side.leads, !side.leads] {
        let queues = [used_connection(side)?];
        (0..WAITING).try_for_each(|_| queues[0].receive(&[0..MESSAGE]))?;
        end(side, &queues, first)?;
        (0..WAITING).try_for_each(|_| queues[0].expect(sys::IBV_WC_WR_FLUSH_ERR).map(drop))?;
    }
    Ok("posted receives come back".into())
}

pub fn close(side: &mut Side) -> Result<String> {
    ending(side, |side, queues, first| side.close(queues, first))
}

pub fn abort(side: &mut Side) -> Result<String> {
    ending(side, |side, [queue], first| {
        side.meet()?;
        if first {
            queue.abort()?;
        }
        queue.id.expect(sys::RDMA_CM_EVENT_DISCONNECTED)?;
        side.meet()
    })
}

/// Asks for `count` connections at once. Both ends have them in the same order.
pub fn connect_many(side: &mut Side, count: u16) -> Result<Vec<Queue>> {
    side.listen()?;
    let mut queues = Vec::new();
    if side.leads {
        queues = (0..count)
            .map(|_| side.aim(MESSAGE))
            .collect::<Result<_>>()?;
        side.meet()?;
        for (number, queue) in (0..count).zip(&queues) {
            queue.id.connect(&number.to_be_bytes())?;
        }
    } else {
        side.meet()?;
        let mut numbered = Vec::new();
        for _ in 0..count {
            let (id, number) = side.request()?;
            let queue = Queue::new(id, MESSAGE)?;
            queue.id.accept(&[])?;
            numbered.push((number, queue));
        }
        numbered.sort_by(|a, b| a.0.cmp(&b.0));
        for (expected, (number, queue)) in (0..count).zip(numbered) {
            ensure!(
                number == expected.to_be_bytes(),
                "no request has the number {expected}"
            );
            queues.push(queue);
        }
    }
    for queue in &queues {
        queue.id.expect(sys::RDMA_CM_EVENT_ESTABLISHED)?;
    }
    Ok(queues)
}

pub fn burst(side: &mut Side) -> Result<String> {
    let queues = connect_many(side, side.terms.connections)?;
    if side.leads {
        side.meet()?;
        for (number, queue) in queues.iter().enumerate() {
            queue.put(0, &pattern(number, MESSAGE));
            queue.post(&[send(&[0..MESSAGE])])?;
        }
        queues
            .iter()
            .try_for_each(|queue| complete(queue, sys::IBV_WC_SEND).map(drop))?;
    } else {
        queues
            .iter()
            .try_for_each(|queue| queue.receive(&[0..MESSAGE]))?;
        side.meet()?;
        for (number, queue) in queues.iter().enumerate() {
            expect_message(queue, &pattern(number, MESSAGE))?;
        }
    }
    side.close(&queues, side.leads)?;
    Ok(format!(
        "{} at once, each with its own message",
        queues.len()
    ))
}
