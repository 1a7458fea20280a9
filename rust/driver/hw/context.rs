// SPDX-License-Identifier: GPL-2.0

//! A process's use of the device.

use super::{
    resource,
    Hw, //
};
use abstractions::dma::{
    DmaBuffer,
    Payer, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            ordering::Relaxed,
            AtomicFlag, //
        },
        Arc, //
    }, //
};
use rdma::user::{
    Mapping,
    Udata, //
};
use t4::abi;

/// A user context.
pub(crate) struct Context {
    queue_ids: Arc<resource::QueueIds>,
    /// The library knows only CQ entries of 32 bytes.
    short_entries: AtomicFlag,
}

impl Context {
    pub(crate) fn new(hw: &Hw, mut udata: Udata<'_>) -> Result<Self> {
        if udata.output_len() >= abi::STATUS_PAGE_OUTPUT {
            let status = &hw.status;
            let response = abi::AllocUcontextResp {
                status_page_key: udata.offer(Mapping::ReadOnly(status.clone()))?,
                status_page_size: status.len().try_into()?,
                reserved: 0,
            };
            udata.respond(&response)?;
        }
        Ok(Self {
            queue_ids: hw.resources.queue_ids(true)?,
            short_entries: AtomicFlag::new(false),
        })
    }

    /// Tells from a command that creates a CQ, and from all before, whether its entries are long.
    pub(crate) fn wants_long_entries(&self, udata: &Udata<'_>) -> bool {
        if udata.input_len() < size_of::<abi::CreateCq>() {
            self.short_entries.store(true, Relaxed);
        }
        !self.short_entries.load(Relaxed)
    }
}

/// The process on whose behalf a queue is being created.
pub(crate) type User<'a> = rdma::user::User<'a, Context>;

/// Allocates a ring of `bytes`. That of a user is charged to the user's memory cgroup.
pub(crate) fn ring(hw: &Hw, bytes: usize, of_user: bool) -> Result<Arc<DmaBuffer>> {
    let payer = if of_user { Payer::User } else { Payer::Kernel };
    let buffer = hw.adapter.dma_buffer(bytes, payer)?;
    Ok(Arc::new(buffer, GFP_KERNEL)?)
}

/// Returns where the queues of `user`, or of the kernel, get their ids.
pub(crate) fn queue_ids<'a>(hw: &'a Hw, user: Option<&User<'a>>) -> &'a Arc<resource::QueueIds> {
    let own = user.map(|user| &user.context.queue_ids);
    own.unwrap_or(&hw.resources.kernel_queue_ids)
}
