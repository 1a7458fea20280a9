// SPDX-License-Identifier: GPL-2.0

//! The functions that the RDMA core calls, which turn its pointers into the driver's objects.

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

/// All operations of a device. Those that take an enum go through C, for the sake of CFI.
pub(crate) struct Ops(pub(crate) sys::ib_device_ops, pub(crate) sys::c4_enum_ops);

impl Ops {
    pub(crate) const fn new<D: Driver>() -> Self {
        // SAFETY: The structures hold integers and pointers that may be null.
        let Self(mut ops, mut through_c) = unsafe { core::mem::zeroed() };
        ops.driver_id = D::ID;
        ops.uverbs_abi_ver = D::ABI_VERSION;
        query::fill_ops::<D>(&mut ops);
        pd::fill_ops::<D>(&mut ops);
        mr::fill_ops::<D>(&mut ops);
        cq::fill_ops::<D>(&mut ops);
        qp::fill_ops::<D>(&mut ops);
        through_c.req_notify_cq = Some(cq::arm::<D>);
        if D::Mr::HAS_FOR_FAST_REGISTRATION {
            through_c.alloc_mr = Some(mr::alloc_mr::<D>);
        }
        if D::Context::SUPPORTED {
            context::fill_ops::<D>(&mut ops);
        }
        if D::Srq::SUPPORTED {
            srq::fill_ops::<D>(&mut ops);
            through_c.modify_srq = Some(srq::modify::<D>);
        }
        Self(ops, through_c)
    }
}
