// SPDX-License-Identifier: GPL-2.0

//! `qps`: the queue pairs, by rising number.

use super::Mapped;
use crate::{
    device::Device,
    qp::Receives, //
};
use kernel::{
    seq_file::SeqFile,
    seq_print,
    sync::Arc, //
};

pub(super) fn row(device: &Device, from: u64, out: &SeqFile) -> Option<u64> {
    let from = from.try_into().ok()?;
    let (number, qp) = device.qps.map_from(from, Arc::clone).next()?;
    let (state, connection) = qp.state_and_connection();
    let state = state as u32;
    let onchip = u8::from(qp.sq_ring.is_onchip());
    let ipv4 = matches!(&connection, Some(info) if info.local.address.is_ipv4());
    let (kind, id) = match &qp.receives {
        Receives::Own(ring, _) => ("rq", ring.id),
        Receives::Shared(srq) if ipv4 => ("srq", srq.index),
        Receives::Shared(_) => ("rq", 0),
    };

    let prefix = if connection.is_some() { "rc " } else { "" };
    seq_print!(out, "{prefix}qp sq id {number} {kind} id {id}");
    seq_print!(out, " state {state} onchip {onchip}");
    if let Some(info) = connection {
        let local = Mapped(info.local.address, info.local.wire_port);
        let remote = Mapped(info.remote.address, info.remote.wire_port);
        let tid = info.hwtid;
        let state = info.phase as u32;
        seq_print!(out, " ep tid {tid} state {state} {local}->{remote}");
    }
    seq_print!(out, "\n");
    Some(number as u64)
}
