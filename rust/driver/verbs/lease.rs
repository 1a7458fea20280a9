// SPDX-License-Identifier: GPL-2.0

//! Telling the firmware about queues, and keeping their memory for as long as it may use it.

use crate::{
    device::Device,
    firmware::{Held, Ticket},
};
use cxgb4::{trace, Queue, Request};
use kernel::{prelude::*, sync::Arc};
use t4::resource::{Header, Resource};

fn allocate(resources: usize) -> Result<Request> {
    Request::with_capacity(Header::size(resources), GFP_KERNEL)
}

fn send(device: &Device, mut request: Request, resources: &[Resource], cookie: u64) -> Result {
    request.push(Header::new(resources, cookie).as_bytes())?;
    request.push(resources.as_bytes())?;
    let id = resources.first().map_or(0, Resource::id);
    trace::request(&device.adapter, c"resource", id);
    device.adapter.send(Queue::Control(0), request)
}

/// Creates the queues of a queue pair. They need no undoing: only a connection makes the adapter
/// use them, and it forgets them when that ends.
pub(crate) fn create_pair(device: &Device, queues: &[Resource], held: Arc<dyn Held>) -> Result {
    let (mut ticket, request) = (device.firmware.ticket()?, allocate(queues.len())?);
    let result = ticket.call(|cookie| send(device, request, queues, cookie));
    if ticket.unanswered() {
        ticket.abandon(held);
    }
    result
}

/// A queue that the adapter knows, with all that it takes to have it forgotten.
pub(crate) struct Lease {
    held: Arc<dyn Held>,
    ticket: Ticket,
    request: Request,
    reset: Resource,
}

impl Lease {
    /// Creates `queue`, which uses `held` and is undone by `reset`.
    pub(crate) fn new(
        device: &Device,
        queue: Resource,
        reset: Resource,
        held: Arc<dyn Held>,
    ) -> Result<Self> {
        let request = allocate(1)?;
        let mut lease = Self {
            held,
            ticket: device.firmware.ticket()?,
            request: allocate(1)?,
            reset,
        };
        let create = |cookie| send(device, request, &[queue], cookie);
        match lease.ticket.call(create) {
            Ok(()) => Ok(lease),
            Err(error) => {
                if lease.ticket.unanswered() {
                    lease.release(device);
                }
                Err(error)
            }
        }
    }

    /// Destroys the queue. It sleeps for the firmware, but needs no memory.
    pub(crate) fn release(self, device: &Device) {
        let reset = |cookie| send(device, self.request, &[self.reset], cookie);
        self.ticket.release(self.held, reset);
    }
}
