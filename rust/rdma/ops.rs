// SPDX-License-Identifier: GPL-2.0

//! The functions that the RDMA core calls, which turn its pointers into the driver's objects.
//!
//! They take no lock. Posting, polling and arming may be called in any context, and so may
//! `map_mr_sg`. The rest run in process context.

mod context;
mod cq;
mod mr;
pub(crate) mod object;
mod pd;
pub(crate) mod qp;
mod query;
mod srq;
pub(crate) mod sysfs;

use crate::{
    driver::Driver,
    verbs::{
        context::UserContext,
        mr::MemoryRegion,
        srq::SharedReceiveQueue, //
    }, //
};

/// All operations of a device.
pub(crate) struct Ops {
    /// The operations that the core calls directly.
    pub(crate) core: sys::ib_device_ops,
    /// The operations that take an enum. They are called through C, for the sake of CFI.
    pub(crate) with_enums: sys::c4_enum_ops,
}

impl Ops {
    pub(crate) const fn new<D: Driver>() -> Self {
        // SAFETY: The structure holds only integers, and pointers that may be null.
        let mut ops: sys::ib_device_ops = unsafe { core::mem::zeroed() };
        // SAFETY: The structure holds only pointers that may be null.
        let mut with_enums: sys::c4_enum_ops = unsafe { core::mem::zeroed() };
        ops.driver_id = D::ID;
        ops.uverbs_abi_ver = D::ABI_VERSION;
        query::fill_ops::<D>(&mut ops);
        pd::fill_ops::<D>(&mut ops);
        mr::fill_ops::<D>(&mut ops);
        cq::fill_ops::<D>(&mut ops);
        qp::fill_ops::<D>(&mut ops);
        with_enums.req_notify_cq = Some(cq::arm::<D>);
        if D::Mr::HAS_FOR_FAST_REGISTRATION {
            with_enums.alloc_mr = Some(mr::alloc_mr::<D>);
        }
        if D::Context::SUPPORTED {
            context::fill_ops::<D>(&mut ops);
        }
        if D::Srq::SUPPORTED {
            srq::fill_ops::<D>(&mut ops);
            with_enums.modify_srq = Some(srq::modify::<D>);
        }
        Self {
            core: ops,
            with_enums,
        }
    }
}
