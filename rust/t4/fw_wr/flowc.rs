// SPDX-License-Identifier: GPL-2.0

//! `FW_FLOWC_WR`: what the firmware must know of a connection before anything else is sent on it.

use crate::{
    field::count,
    header::{
        constants,
        fields,
        structs, //
    },
    work_request::{
        flowid_len16,
        WorkRequest,
        FW_WR_OP, //
    }, //
};
use zerocopy::{
    big_endian::U32,
    IntoBytes, //
};

constants! {
    const FW_FLOWC_WR: u8 = 0x0a;

    const FW_FLOWC_MNEM_PFNVFN: u8 = 0;
    const FW_FLOWC_MNEM_CH: u8 = 1;
    const FW_FLOWC_MNEM_PORT: u8 = 2;
    const FW_FLOWC_MNEM_IQID: u8 = 3;
    const FW_FLOWC_MNEM_SNDNXT: u8 = 4;
    const FW_FLOWC_MNEM_RCVNXT: u8 = 5;
    const FW_FLOWC_MNEM_SNDBUF: u8 = 6;
    const FW_FLOWC_MNEM_MSS: u8 = 7;
    const FW_FLOWC_MNEM_SCHEDCLASS: u8 = 11;
    const FW_FLOWC_MNEM_RCV_SCALE: u8 = 14;
}

fields! {
    const FW_FLOWC_WR_NPARAMS = bits(0, 8);
    /// In the value of `FW_FLOWC_MNEM_PFNVFN`.
    const FW_PFVF_CMD_PFN = bits(8, 3);
}

structs! {
    /// `struct fw_flowc_wr`, which its parameters follow.
    struct FwFlowcWr = fw_flowc_wr {
        op_to_nparams: U32,
        flowid_len16: U32,
    }

    /// `struct fw_flowc_mnemval`: one parameter.
    struct FwFlowcMnemval = fw_flowc_mnemval {
        mnemonic: u8,
        r4: [u8; 3],
        val: U32,
    }
}

/// The parameters that say where in the adapter a connection runs.
#[derive(Clone, Copy, Debug)]
pub struct FlowcChannel {
    /// The PCI function.
    pub pfn: u32,
    /// The channel to send on, which is given as the port too.
    pub ch: u8,
    /// The ingress queue for the connection's CPLs.
    pub iqid: u16,
}

/// The parameters that come from the TCP handshake.
#[derive(Clone, Copy, Debug)]
pub struct FlowcTcp {
    /// The next sequence number to send.
    pub sndnxt: u32,
    /// The next sequence number to receive.
    pub rcvnxt: u32,
    /// The send window in bytes.
    pub sndbuf: u32,
    /// The payload of a full segment.
    pub mss: u16,
    /// The peer's window scale.
    pub rcv_scale: u8,
    /// The priority in the VLAN tag, if there is a tag.
    pub schedclass: Option<u8>,
}

fn mnemval(mnemonic: u8, val: impl Into<u32>) -> FwFlowcMnemval {
    FwFlowcMnemval {
        mnemonic,
        r4: [0; 3],
        val: U32::new(val.into()),
    }
}

/// Makes a request with the parameters of `channel`, and then `others`.
fn with_parameters(tid: u32, channel: &FlowcChannel, others: &[FwFlowcMnemval]) -> WorkRequest {
    let first = [
        mnemval(FW_FLOWC_MNEM_PFNVFN, FW_PFVF_CMD_PFN.put(channel.pfn)),
        mnemval(FW_FLOWC_MNEM_CH, channel.ch),
        mnemval(FW_FLOWC_MNEM_PORT, channel.ch),
        mnemval(FW_FLOWC_MNEM_IQID, channel.iqid),
    ];
    let nparams = first.len().saturating_add(others.len());
    let mnemval_bytes = nparams.saturating_mul(size_of::<FwFlowcMnemval>());
    let wr = FwFlowcWr {
        op_to_nparams: U32::new(
            FW_WR_OP.put(FW_FLOWC_WR) | FW_FLOWC_WR_NPARAMS.put(count(nparams)),
        ),
        flowid_len16: flowid_len16(tid, mnemval_bytes.saturating_add(size_of::<FwFlowcWr>())),
    };
    WorkRequest::new(&[wr.as_bytes(), first.as_bytes(), others.as_bytes()])
}

/// Makes the `FW_FLOWC_WR` for the established connection `tid`.
pub fn fw_flowc_wr(tid: u32, channel: &FlowcChannel, tcp: &FlowcTcp) -> WorkRequest {
    let tagged = [
        mnemval(FW_FLOWC_MNEM_SNDNXT, tcp.sndnxt),
        mnemval(FW_FLOWC_MNEM_RCVNXT, tcp.rcvnxt),
        mnemval(FW_FLOWC_MNEM_SNDBUF, tcp.sndbuf),
        mnemval(FW_FLOWC_MNEM_MSS, tcp.mss),
        mnemval(FW_FLOWC_MNEM_RCV_SCALE, tcp.rcv_scale),
        mnemval(FW_FLOWC_MNEM_SCHEDCLASS, tcp.schedclass.unwrap_or_default()),
    ];
    let [untagged @ .., _] = &tagged;
    match tcp.schedclass {
        Some(_) => with_parameters(tid, channel, &tagged),
        None => with_parameters(tid, channel, untagged),
    }
}

/// Makes the `FW_FLOWC_WR` that precedes an abort in the handshake, when no sequence numbers are
/// known. No data will be sent, so the sizes are placeholders.
pub fn fw_flowc_wr_for_abort(tid: u32, channel: &FlowcChannel) -> WorkRequest {
    const PLACEHOLDER: u32 = 512;

    let sizes = [
        mnemval(FW_FLOWC_MNEM_SNDBUF, PLACEHOLDER),
        mnemval(FW_FLOWC_MNEM_MSS, PLACEHOLDER),
    ];
    with_parameters(tid, channel, &sizes)
}
