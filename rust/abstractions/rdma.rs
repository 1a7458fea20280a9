// SPDX-License-Identifier: GPL-2.0

//! RDMA device drivers.
//!
//! A driver implements [`Driver`] for its device and one trait for each kind of verbs object, and
//! then holds a [`Registration`] for as long as the device is there.
//!
//! The RDMA core allocates contexts, protection domains and queues itself. The driver's part of
//! each is initialised in place, and dropped exactly when the core is about to free an object
//! whose creation succeeded. What the driver may keep for longer, such as a [`cq::Handle`], turns
//! inert at that point.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

pub mod context;
pub mod cq;
pub mod device;
pub mod iw_cm;
pub mod mmap;
pub mod mr;
pub mod netlink;
mod object;
pub mod pd;
pub mod port;
pub mod qp;
pub mod query;
pub mod srq;
pub mod sysfs;
pub mod udata;
pub mod umem;
pub mod wr;

pub use device::{
    Driver,
    Registration, //
};
