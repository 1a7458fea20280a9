// SPDX-License-Identifier: GPL-2.0

//! User contexts, and what differs between allocating a queue for a user and for the kernel.
//!
//! All of this runs in a verb's task.

use super::{
    resource,
    Hw, //
};
use abstractions::dma::{
    DmaBuffer,
    Payer, //
};
use iwarp::qp::Owner;
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            ordering::Relaxed,
            Atomic, //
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
    /// Set once the process's libcxgb4 has shown that it knows only CQEs of 32 bytes.
    only_32b_cqes: Atomic<bool>,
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
        } else {
            let text = "a process has a libcxgb4 that is too old for the device's status page";
            log_ratelimited!(dev_notice, hw.adapter, "{text}");
        }
        Ok(Self {
            queue_ids: hw.resources.user_queue_ids()?,
            only_32b_cqes: Atomic::new(false),
        })
    }

    /// Tells whether a new CQ gets CQEs of 64 bytes. An old libcxgb4 shows itself by a command that
    /// is too short, and from then on all CQs of its context get CQEs of 32 bytes.
    pub(crate) fn wants_64b_cqes(&self, udata: &Udata<'_>) -> bool {
        if udata.input_len() < size_of::<abi::CreateCq>() {
            self.only_32b_cqes.store(true, Relaxed);
        }
        !self.only_32b_cqes.load(Relaxed)
    }
}

/// The process on whose behalf a queue is being created.
pub(crate) type User<'a> = rdma::user::User<'a, Context>;

/// Tells who owns a queue that is created for `user`.
pub(crate) fn owner(user: Option<&User<'_>>) -> Owner {
    match user {
        Some(_) => Owner::User,
        None => Owner::Kernel,
    }
}

/// Allocates `bytes` of DMA memory for a ring. A user's ring is charged to the user's memory
/// cgroup.
pub(crate) fn allocate_ring(hw: &Hw, bytes: usize, owner: Owner) -> Result<Arc<DmaBuffer>> {
    let payer = match owner {
        Owner::User => Payer::User,
        Owner::Kernel => Payer::Kernel,
    };
    let allocate = || hw.adapter.dma_buffer(bytes, payer);
    let buffer = allocate().or_else(|_| {
        hw.releases.flush();
        allocate()
    })?;
    Ok(Arc::new(buffer, GFP_KERNEL)?)
}

/// Returns where the queues of `user`, or of the kernel, get their ids.
pub(crate) fn queue_ids<'a>(hw: &'a Hw, user: Option<&User<'a>>) -> &'a Arc<resource::QueueIds> {
    let own = user.map(|user| &user.context.queue_ids);
    own.unwrap_or(&hw.resources.kernel_queue_ids)
}
