// SPDX-License-Identifier: GPL-2.0

//! The interface that cxgb4, the adapter's NIC driver, gives its upper-layer drivers (ULDs).
//!
//! A driver implements [`Driver`] and holds a [`Registration`]. Each time that an adapter comes
//! up it is given an [`Adapter`], through which everything else is reached. An `Adapter` can be
//! kept for any time: once cxgb4 has taken the hardware away, its methods fail with `ENODEV`.
//!
//! These types cannot check what a request makes the adapter do. As with any device that masters
//! DMA, a driver that names the wrong memory in a request can have it overwritten.
//!
//! C header: `drivers/net/ethernet/chelsio/cxgb4/cxgb4_uld.h`

extern crate cxgb4_sys as sys;

mod adapter;
mod bars;
mod clip;
mod doorbell;
mod info;
#[cfg(CONFIG_INFINIBAND_CXGB4_RUST_KUNIT_TEST)]
mod kunit;
mod l2t;
mod message;
mod onchip;
pub mod params;
mod port;
mod request;
mod server;
mod tables;
mod tid;
pub mod trace;
mod uld;

pub use self::{
    adapter::{
        Adapter,
        TcpCounters,
        TcpStats, //
    },
    clip::{
        Clip,
        ClipTable, //
    },
    doorbell::{
        Doorbell,
        QueueKind,
        USERS_COMBINE_WRITES, //
    },
    info::{
        Chip,
        Info,
        Region, //
    },
    l2t::{
        L2Entry,
        L2Table,
        Unresolved, //
    },
    message::{
        Buffer,
        Ingress,
        Message, //
    },
    port::Port,
    request::{
        Queue,
        Request,
        Reusable, //
    },
    server::{
        Progress,
        Server, //
    },
    tables::{
        Occupancy,
        Tables, //
    },
    tid::{
        Atid,
        Tid, //
    },
    uld::{
        DoorbellEvent,
        Driver,
        Queues,
        Registration,
        Stop, //
    }, //
};

const __LOG_PREFIX: &[u8] = b"iw_cxgb4\0";
