// SPDX-License-Identifier: GPL-2.0

//! What all parts of the driver are built from. None of it is the driver's own.

pub(crate) use abstractions::{
    debugfs::Dir,
    dma::*,
    latch::Latch,
    new_lock,
    pages::*,
    prelude::*,
    random,
    rcu::*,
    sync::*,
    timer::*,
    workqueue,
    xarray::*, //
};
pub(crate) use cxgb4::{
    params,
    trace,
    Adapter,
    Info,
    Stop, //
};
pub(crate) use kernel::{
    alloc::Flags,
    fmt,
    impl_has_work,
    new_work,
    seq_file::SeqFile,
    seq_print,
    sync::{
        ArcBorrow,
        SetOnce, //
    },
    time::{
        delay::fsleep,
        ClockSource,
        Instant,
        Monotonic,
        RealTime, //
    },
    workqueue::{
        Work,
        WorkItem, //
    }, //
};
pub(crate) use rdma::{
    user::{
        Mapping,
        Udata, //
    },
    wr::*,
    DriverDetails,
    Objects, //
};
pub(crate) use t4::{
    abi,
    names,
    wqe, //
};
