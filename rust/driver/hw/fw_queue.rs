// SPDX-License-Identifier: GPL-2.0

//! Telling the firmware about queues, and keeping their memory for as long as it may use it.

use super::{
    firmware,
    Hw, //
};
use abstractions::dma::InUse;
use cxgb4::trace;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use t4::fw_wr::{
    FwRiRes,
    FwRiResWr, //
};

fn allocate_fw_ri_res_wr(resources: usize) -> Result<cxgb4::Request> {
    cxgb4::Request::with_capacity(FwRiResWr::size(resources), GFP_KERNEL)
}

fn send_fw_ri_res_wr(
    hw: &Hw,
    mut request: cxgb4::Request,
    resources: &[FwRiRes],
    cookie: u64,
) -> Result {
    request.push(FwRiResWr::new(resources, cookie).as_bytes())?;
    request.push(resources.as_bytes())?;
    let id = resources.first().map_or(0, FwRiRes::qid);
    trace::request(&hw.adapter, c"resource", id);
    hw.adapter.send(cxgb4::Queue::Control(0), request)
}

/// Creates the queues of a queue pair. They need no undoing: only a connection makes the adapter
/// use them, and it forgets them when that ends.
pub(crate) fn create_qp_queues(
    hw: &Hw,
    queues: &[FwRiRes],
    held: Arc<firmware::IdsAndMemory>,
) -> Result {
    let mut fw_request = hw.firmware.request()?;
    let request = allocate_fw_ri_res_wr(queues.len())?;
    let result = fw_request.call(|cookie| send_fw_ri_res_wr(hw, request, queues, cookie));
    if fw_request.unanswered() {
        fw_request.abandon(held);
    }
    result
}

/// A queue that the adapter knows, with all that it takes to have it forgotten.
pub(crate) struct FwQueue {
    held: InUse<Arc<firmware::IdsAndMemory>>,
    fw_request: firmware::FwRequest,
    request: cxgb4::Request,
    reset: FwRiRes,
}

impl FwQueue {
    /// Creates `queue`, which uses `held` and is undone by `reset`.
    pub(crate) fn new(
        hw: &Hw,
        queue: FwRiRes,
        reset: FwRiRes,
        held: Arc<firmware::IdsAndMemory>,
    ) -> Result<Self> {
        let request = allocate_fw_ri_res_wr(1)?;
        let mut this = Self {
            fw_request: hw.firmware.request()?,
            request: allocate_fw_ri_res_wr(1)?,
            held: InUse::new(held),
            reset,
        };
        let create = |cookie| send_fw_ri_res_wr(hw, request, &[queue], cookie);
        match this.fw_request.call(create) {
            Ok(()) => Ok(this),
            Err(error) => {
                if this.fw_request.unanswered() {
                    this.release(hw)
                } else {
                    drop(this.held.into_inner())
                }
                Err(error)
            }
        }
    }

    /// Returns a hold on the queue's ids and memory, which keeps them beyond [`Self::release`].
    pub(crate) fn hold(&self) -> Arc<firmware::IdsAndMemory> {
        Arc::clone(&self.held)
    }

    /// Destroys the queue. It sleeps for the firmware, but needs no memory.
    pub(crate) fn release(self, hw: &Hw) {
        let reset = |cookie| send_fw_ri_res_wr(hw, self.request, &[self.reset], cookie);
        self.fw_request.release(self.held.into_inner(), reset);
    }
}
