// SPDX-License-Identifier: GPL-2.0

//! One end's view of a step. Both ends run the same code: one leads, and the other follows.

use crate::{
    control::Control,
    rdma::{Id, Queue, Request, sys},
};
use anyhow::{Result, bail, ensure};
use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
    ops::Range,
    time::Duration,
};

/// Speeds, by name and unit. More is better.
pub type Speeds = BTreeMap<String, f64>;

/// What both ends must agree on.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Terms {
    pub connections: u16,
    pub patience: Duration,
    /// How long each speed is measured for.
    pub duration: Duration,
}

pub struct Side<'a> {
    pub control: &'a mut Control,
    pub terms: Terms,
    /// This end connects, and posts the requests.
    pub leads: bool,
    /// Both ends have the step's port.
    pub local: SocketAddr,
    pub peer: IpAddr,
    /// Whether the two adapters are of one generation.
    pub alike: bool,
    pub speeds: &'a mut Speeds,
    /// The follower's listener, once the step has needed a connection.
    pub listener: Option<Id>,
}

/// Bytes that both ends can make, and that differ for each seed.
pub fn pattern(seed: usize, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

pub fn verify(what: &str, found: &[u8], expected: &[u8]) -> Result<()> {
    let length = found.len();
    let wanted = expected.len();
    ensure!(
        length == wanted,
        "{what} has {length} bytes, and not {wanted}"
    );
    let mut wrong = (0..length).filter(|&at| found[at] != expected[at]);
    match wrong.next() {
        None => Ok(()),
        Some(at) => bail!(
            "corrupt data in {what}: byte {at} is {:#04x}, and not {:#04x} ({} of {length} differ)",
            found[at],
            expected[at],
            1 + wrong.count()
        ),
    }
}

pub fn send(parts: &[Range<usize>]) -> Request<'_> {
    Request {
        opcode: sys::IBV_WR_SEND,
        parts,
        ..Request::default()
    }
}

/// Waits for the next completion, which must be a success of this kind.
pub fn complete(queue: &Queue, opcode: sys::ibv_wc_opcode) -> Result<sys::ibv_wc> {
    let completion = queue.expect(sys::IBV_WC_SUCCESS)?;
    let found = completion.opcode;
    ensure!(
        found == opcode,
        "a completion has the opcode {found}, and not {opcode}"
    );
    Ok(completion)
}

/// Waits for a message at the start of the region, and checks it.
pub fn expect_message(queue: &Queue, expected: &[u8]) -> Result<()> {
    let length = complete(queue, sys::IBV_WC_RECV)?.byte_len as usize;
    ensure!(
        length == expected.len(),
        "a message has {length} bytes, and not {}",
        expected.len()
    );
    verify("a message", &queue.get(0..length), expected)
}

impl Side<'_> {
    pub fn meet(&mut self) -> Result<()> {
        self.control.meet(())
    }

    /// Returns at both ends once the follower listens.
    pub fn listen(&mut self) -> Result<()> {
        if !self.leads && self.listener.is_none() {
            let listener = Id::new(self.terms.patience)?;
            listener.bind(self.local)?;
            listener.listen(self.terms.connections)?;
            self.listener = Some(listener);
        }
        self.meet()
    }

    /// The leader's end of a connection that has yet to be asked for.
    pub fn aim(&self, size: usize) -> Result<Queue> {
        let id = Id::new(self.terms.patience)?;
        id.resolve(
            self.local.ip(),
            SocketAddr::new(self.peer, self.local.port()),
        )?;
        Queue::new(id, size)
    }

    /// The follower's next request, and its private data.
    pub fn request(&self) -> Result<(Id, Vec<u8>)> {
        let Some(listener) = &self.listener else {
            bail!("nothing listens")
        };
        listener.request(self.peer)
    }

    /// A connection whose request and reply have this private data. Its region has `size` bytes.
    pub fn connect_with(&mut self, size: usize, request: &[u8], reply: &[u8]) -> Result<Queue> {
        self.listen()?;
        if self.leads {
            let queue = self.aim(size)?;
            queue.id.connect(request)?;
            let event = queue.id.expect(sys::RDMA_CM_EVENT_ESTABLISHED)?;
            verify("the reply's private data", &event.data, reply)?;
            return Ok(queue);
        }
        let (id, data) = self.request()?;
        verify("the request's private data", &data, request)?;
        let queue = Queue::new(id, size)?;
        queue.id.accept(reply)?;
        queue.id.expect(sys::RDMA_CM_EVENT_ESTABLISHED)?;
        Ok(queue)
    }

    pub fn connect(&mut self, size: usize) -> Result<Queue> {
        self.connect_with(size, &[], &[])
    }

    /// Moves one verified message, from this end if it `sends`.
    pub fn pass(&mut self, queue: &Queue, sends: bool, message: &[u8]) -> Result<()> {
        let part = [0..message.len()];
        if !sends {
            queue.receive(&part)?;
            self.meet()?;
            return expect_message(queue, message);
        }
        queue.put(0, message);
        self.meet()?;
        queue.post(&[send(&part)])?;
        complete(queue, sys::IBV_WC_SEND).map(drop)
    }

    /// Closes connections in order, from this end if it is the `first`.
    pub fn close(&mut self, queues: &[Queue], first: bool) -> Result<()> {
        self.meet()?;
        if first {
            queues.iter().try_for_each(|queue| queue.id.disconnect())?;
        }
        for queue in queues {
            queue.id.expect(sys::RDMA_CM_EVENT_DISCONNECTED)?;
        }
        // To destroy a connection sooner would cut the other end's close short.
        self.meet()
    }
}
