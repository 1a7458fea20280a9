// SPDX-License-Identifier: GPL-2.0

//! CPLs: the messages that open, run and end an offloaded TCP connection.
//!
//! A CPL to the adapter is made by the function that has its name. A CPL from the adapter is
//! parsed into the variant of [`Cpl`] that has its name.

mod abort;
mod act_open_req;
mod close_con_req;
mod common;
mod establish;
mod fw6_msg;
mod get_tcb;
pub mod opcode;
mod options;
mod parse;
mod pass_accept_req;
mod pass_accept_rpl;
mod rx_data_ack;
mod rx_pkt;
pub mod status;

pub use abort::{
    abort_req,
    abort_rpl, //
};
pub use act_open_req::{
    act_open_req,
    ActiveOpen, //
};
pub use close_con_req::close_con_req;
pub use establish::Establish;
pub use fw6_msg::OfldConnectionWrRpl;
pub use get_tcb::get_tcb;
pub use options::{
    initial_sequence,
    ConnectionOptions,
    MAX_INITIAL_WINDOW, //
};
pub use parse::{
    Cpl,
    MAX_PARSED,
    RX_DATA_OFFSET, //
};
pub use pass_accept_req::Interface;
pub use pass_accept_rpl::pass_accept_rpl;
pub use rx_data_ack::rx_data_ack;

// FW_OFLD_CONNECTION_WR has the same option words, and its reply is a CPL.
pub(crate) use fw6_msg::{
    TCP_SYN_RECV,
    TCP_SYN_SENT, //
};
pub(crate) use options::{
    MSS_IDX,
    PACE,
    RSS_QUEUE,
    TCAM_BYPASS,
    TX_QUEUE, //
};
