// SPDX-License-Identifier: GPL-2.0

//! Creates and resets queues with `FW_RI_RES_WR`, and keeps their ids and memory for as long as the
//! adapter may use them.
//!
//! All of this runs in a verb's task. Creating sleeps for the firmware's reply, and resetting leaves
//! that to [`super::releases`].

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
use zerocopy::IntoBytes;

/// Allocates the skb for a `FW_RI_RES_WR` with this many `fw_ri_res` entries.
fn allocate_fw_ri_res_wr(resources: usize) -> Result<cxgb4::Request> {
    cxgb4::Request::with_capacity(FwRiResWr::size(resources), GFP_KERNEL)
}

/// Sends a `FW_RI_RES_WR`. The firmware answers with a `FW6_TYPE_WR_RPL` that carries `cookie`.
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

/// Creates the SQ and the RQ of a QP. They are never reset: the adapter uses them only during a
/// connection, and forgets them when that ends. If the firmware does not answer, `held` goes into
/// quarantine.
pub(crate) fn create_qp_queues(
    hw: &Hw,
    queues: &[FwRiRes],
    held: Arc<firmware::IdsAndMemory>,
) -> Result {
    let mut fw_request = hw.firmware.request("the queues of a QP")?;
    let request = allocate_fw_ri_res_wr(queues.len())?;
    let result = fw_request.call(|cookie| send_fw_ri_res_wr(hw, request, queues, cookie));
    if fw_request.unanswered() {
        fw_request.abandon(held);
    }
    result
}

/// A CQ or an SRQ that exists in the adapter, with all that is needed to reset it.
pub(crate) struct FwQueue {
    held: InUse<Arc<firmware::IdsAndMemory>>,
    fw_request: firmware::FwRequest,
    /// The skb for the reset, which must not fail for lack of memory.
    request: cxgb4::Request,
    reset: FwRiRes,
}

impl FwQueue {
    /// Sends `queue` to create a queue that uses `held`. [`Self::release`] will send `reset`.
    pub(crate) fn new(
        hw: &Hw,
        queue: FwRiRes,
        reset: FwRiRes,
        held: Arc<firmware::IdsAndMemory>,
    ) -> Result<Self> {
        let request = allocate_fw_ri_res_wr(1)?;
        let mut this = Self {
            fw_request: hw.firmware.request("a CQ or an SRQ")?,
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

    /// Returns a reference to the queue's ids and memory, which keeps them beyond
    /// [`Self::release`].
    pub(crate) fn hold(&self) -> Arc<firmware::IdsAndMemory> {
        Arc::clone(&self.held)
    }

    /// Resets the queue in the adapter. It may sleep, but cannot fail.
    pub(crate) fn release(self, hw: &Hw) {
        let reset = |cookie| send_fw_ri_res_wr(hw, self.request, &[self.reset], cookie);
        let release = self.fw_request.release(self.held.into_inner(), reset);
        hw.releases.finish_later(|| release.finish());
    }
}
