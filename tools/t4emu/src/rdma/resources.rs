// SPDX-License-Identifier: GPL-2.0

//! Requests that create queues, and that write the TPT and the PBLs.

use std::collections::VecDeque;

use t4msg::Queue;

use super::wqe::Buffer;
use super::{Rdma, tpt};
use crate::bytes::{Fields, bit, bits, put};
use crate::chip::{Capability, Traits};
use crate::memory::HostMemory;
use crate::profile::{Sizes, holds};
use crate::rules::{Result, exact_length, require, violation};
use crate::sge::{Egress, Ingress, Kind, Location, Role, Sge, Target};

const HEADER: usize = 16;
const RESOURCE: usize = 48;

const SEND_QUEUE: u8 = 0;
const RECEIVE_QUEUE: u8 = 1;
const COMPLETION_QUEUE: u8 = 2;
const SHARED_QUEUE: u8 = 3;
const CREATE: u8 = 0;
const RESET: u8 = 1;

/// The size of an RQT entry.
const TABLE_ENTRY: u32 = 64;
/// The unit of addresses and lengths in a memory write.
const MEMORY_UNIT: usize = 32;

pub struct SharedQueue {
    pub(super) pdid: u32,
    pub(super) buffers: VecDeque<Buffer>,
    ring: u32,
    first_index: u32,
    size: u32,
    /// Where the next buffer goes in the SRQ's part of the RQT.
    next: u32,
}

/// Checks a receive queue's part of the RQT.
pub(super) fn check_table(sizes: &Sizes, offset: u32, entries: u32) -> Result {
    let start = u64::from(sizes.rq_memory.start) + u64::from(offset);
    let fits = holds(
        &sizes.rq_memory,
        start,
        u64::from(entries) * u64::from(TABLE_ENTRY),
    );
    require!(
        fits,
        Dma,
        "{entries} RQT entries at {offset:#x} do not fit in the RQT"
    );
    require!(
        entries.is_power_of_two(),
        Malformed,
        "a queue has {entries} RQT entries, which is not a power of two"
    );
    Ok(())
}

impl Rdma {
    /// Carries out FW_RI_RES_WR.
    pub fn change_resources(&mut self, sge: &mut Sge, chip: &Traits, request: &[u8]) -> Result {
        let count = usize::from(request.byte(3));
        let fits = count > 0 && HEADER + count * RESOURCE <= request.len();
        require!(
            fits,
            Malformed,
            "{count} resources come in {} bytes",
            request.len()
        );

        for resource in request[HEADER..].chunks(RESOURCE).take(count) {
            let id = resource.be32(4);
            require!(
                self.sizes.rdma_queues.contains(&id),
                Queue,
                "{id} is not the id of an RDMA queue"
            );
            match (resource[0], resource[1]) {
                (SEND_QUEUE, CREATE) => create_ring(sge, chip, Kind::Send, resource)?,
                (RECEIVE_QUEUE, CREATE) => create_ring(sge, chip, Kind::Receive, resource)?,
                (COMPLETION_QUEUE, CREATE) => create_cq(sge, resource)?,
                (COMPLETION_QUEUE, RESET) => {
                    require!(
                        sge.ingress.remove(&id).is_some(),
                        Queue,
                        "there is no CQ {id}"
                    );
                }
                (SHARED_QUEUE, CREATE) if self.capabilities.contains(&Capability::Srq) => {
                    self.create_shared(sge, chip, resource)?;
                }
                (SHARED_QUEUE, RESET) => {
                    let index = resource.be32(32);
                    let ring = self.shared_queues.remove(&index).map(|queue| queue.ring);
                    require!(
                        ring == Some(id),
                        Queue,
                        "there is no SRQ {index} on queue {id}"
                    );
                    sge.egress.remove(&id);
                }
                (kind, op) => return Err(violation!(Malformed, "resource {kind} has op {op}")),
            }
        }
        Ok(())
    }

    fn create_shared(&mut self, sge: &mut Sge, chip: &Traits, resource: &[u8]) -> Result {
        let index = resource.be32(32);
        let size = resource.be32(40);
        let offset = resource.be32(44);
        let free = index < self.shared_queue_limit && !self.shared_queues.contains_key(&index);
        require!(free, Queue, "SRQ {index} is in use, or out of range");
        check_table(self.sizes, offset, size)?;
        create_ring(sge, chip, Kind::Shared(index), resource)?;
        let queue = SharedQueue {
            pdid: resource.be32(36),
            buffers: VecDeque::new(),
            ring: resource.be32(4),
            first_index: offset / TABLE_ENTRY,
            size,
            next: 0,
        };
        self.shared_queues.insert(index, queue);
        Ok(())
    }

    /// Takes the buffers that have been posted to a shared receive queue.
    pub fn fill_shared(&mut self, sge: &mut Sge, index: u32) -> Result {
        let Some(queue) = self.shared_queues.get_mut(&index) else {
            return Ok(());
        };
        while let Some(request) = sge.fetch(queue.ring)? {
            sge.log.record(Queue::Receive(queue.ring), &request);
            require!(
                queue.buffers.len() < queue.size as usize,
                Credits,
                "SRQ {index} is full"
            );
            queue
                .buffers
                .push_back(Buffer::parse(&request, queue.first_index + queue.next)?);
            queue.next = (queue.next + 1) % queue.size;
        }
        Ok(())
    }

    /// The data of a memory write, if the adapter has to fetch it.
    pub fn fetch_memory_write(host: &HostMemory, request: &[u8]) -> Result<Option<Vec<u8>>> {
        const INLINE: u8 = 0x81;
        let len = bits(request.be32(24), 0, 8) as usize * MEMORY_UNIT;
        (request.byte(32) != INLINE)
            .then(|| host.gather(request.tail(32), len))
            .transpose()
    }

    /// Carries out ULP_TX_MEM_WRITE.
    pub fn write_memory(
        &mut self,
        sge: &mut Sge,
        chip: &Traits,
        request: &[u8],
        fetched: Option<&[u8]>,
    ) -> Result {
        const MEMORY_WRITE: u8 = 3;
        let command = request.byte(16);
        require!(
            command == MEMORY_WRITE,
            Malformed,
            "ULP_TX has command {command}"
        );
        let inner = HEADER + usize::from(request.byte(23)) * 16;
        exact_length(request, inner, "a memory write, by its own length,")?;

        let len = bits(request.be32(24), 0, 8) as usize * MEMORY_UNIT;
        let data = match fetched {
            Some(data) => {
                require!(
                    self.capabilities.contains(&Capability::Dsgl),
                    Malformed,
                    "the firmware cannot fetch a memory write"
                );
                data
            }
            None => {
                exact_length(request, 40 + len, "a memory write")?;
                require!(
                    request.be32(36) as usize == len,
                    Malformed,
                    "a memory write's lengths differ"
                );
                &request[40..40 + len]
            }
        };
        let flagged = !chip.immediate_flag || bit(request.be32(16), 23) == fetched.is_none();
        require!(
            flagged,
            Malformed,
            "a memory write's immediate flag is wrong"
        );

        let address = bits(request.be32(28), 0, 27) as usize * MEMORY_UNIT;
        let within = |region| holds(region, address as u64, len as u64);
        let Sizes {
            stag_memory,
            pbl_memory,
            ..
        } = self.sizes;
        let fits = within(stag_memory) || within(pbl_memory);
        require!(
            fits,
            Dma,
            "{len} bytes at {address:#x} are in neither the TPT nor the PBL region"
        );
        put(&mut sge.memory.card, address, data);
        if within(stag_memory) {
            self.note_stags(
                (address as u32 - stag_memory.start) / tpt::ENTRY as u32,
                data,
            );
        }
        Ok(())
    }

    fn note_stags(&mut self, first: u32, entries: &[u8]) {
        for (index, entry) in (first..).zip(entries.chunks(tpt::ENTRY)) {
            if bit(entry.be32(0), tpt::VALID) {
                self.stags.insert(index);
            } else {
                self.stags.remove(&index);
            }
        }
    }
}

/// No request destroys a QP's rings: the next one with the same id replaces them.
fn create_ring(sge: &mut Sge, chip: &Traits, kind: Kind, resource: &[u8]) -> Result {
    let id = resource.be32(4);
    let flags = resource.be32(16);
    let address = resource.be64(24);
    let busy = |old: &Egress| old.tid.is_some() || matches!(old.kind, Kind::Shared(_));
    require!(
        !sge.egress.get(&id).is_some_and(busy),
        Queue,
        "egress queue {id} is in use"
    );

    let base = if bit(flags, 18) {
        require!(
            chip.on_chip_queues && kind == Kind::Send,
            Malformed,
            "{id} cannot be on chip"
        );
        Location::Card(address)
    } else {
        Location::Host(address)
    };
    let ring = sge.new_egress(kind, base, resource.be16(22), bits(flags, 0, 16))?;
    sge.egress.insert(id, ring);
    Ok(())
}

fn create_cq(sge: &mut Sge, resource: &[u8]) -> Result {
    let id = resource.be32(4);
    let parent = bits(resource.be32(16), 0, 12);
    require!(
        !sge.ingress.contains_key(&id),
        Queue,
        "CQ {id} exists already"
    );
    let forwards = bit(resource.be32(16), 15) && sge.ingress_mut(parent)?.role == Role::Offload;
    require!(
        forwards,
        Queue,
        "CQ {id} cannot notify ingress queue {parent}"
    );

    let size_code = bits(resource.be16(20), 0, 2);
    let size = resource.be16(22);
    let base = resource.be64(24);
    let queue = Ingress::new(
        Role::Completion,
        base,
        size,
        size_code,
        Target::Queue(parent),
    )?;
    sge.ingress.insert(id, queue);
    Ok(())
}
