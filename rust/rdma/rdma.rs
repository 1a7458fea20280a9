// SPDX-License-Identifier: GPL-2.0

//! RDMA device drivers.
//!
//! A driver names its [`Objects`], implements one trait for each of them and [`Driver`] for its
//! device, and then holds a [`Registration`] for as long as the device is there.
//! `samples/rust_rdma.rs` is a whole driver.
//!
//! The RDMA core allocates contexts, protection domains and queues itself. The driver's part of
//! each lies in that allocation, and is dropped exactly when the core is about to free an object
//! whose creation succeeded. What the driver may keep for longer, such as a [`cq::Handle`], does
//! nothing from then on.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

pub mod driver;
pub mod iwarp;
mod ops;
mod registration;
mod types;
pub mod user;
mod verbs;

pub use self::{
    driver::Driver,
    registration::{
        Description,
        Registration, //
    },
    types::{
        Access,
        DriverDetails,
        Objects,
        Unsupported, //
    },
    verbs::{
        context,
        cq,
        mr,
        pd,
        qp,
        software,
        srq,
        wr, //
    }, //
};
