// SPDX-License-Identifier: GPL-2.0

//! The work requests that the firmware carries out itself. They go through cxgb4's queues.
//!
//! One that sets `FW_WR_COMPL` is answered by a `CPL_FW6_MSG`, or by a `CPL_FW4_ACK` if it sends
//! data. The firmware only copies a cookie, so cookies stay in the host's byte order.

mod flowc;
mod ofld_connection;
mod ofld_tx_data;
mod ri;
mod ri_res;
pub mod ulp_mem_io;

pub use flowc::{
    fw_flowc_wr,
    fw_flowc_wr_for_abort,
    FlowcChannel,
    FlowcTcp, //
};
pub use ofld_connection::{
    fw_ofld_connection_wr_active,
    fw_ofld_connection_wr_passive,
    PassiveOpen, //
};
pub use ofld_tx_data::{
    fw_ofld_tx_data_wr,
    OfldTxData, //
};
pub use ri::{
    fw_ri_wr_fini,
    fw_ri_wr_init,
    fw_ri_wr_terminate,
    RiInit,
    FW_RI_INIT_RQEQID_SRQ, //
};
pub use ri_res::{
    EgressQueue,
    FwRiRes,
    FwRiResWr,
    IngressQueue,
    SrqAttributes, //
};
