// SPDX-License-Identifier: GPL-2.0

//! `qps`: the queue pairs, by rising number.

use crate::{device::Device, qp::Receives};
use abstractions::debugfs::Rows;
use core::net::{IpAddr, SocketAddr};
use kernel::{prelude::*, seq_file::SeqFile, seq_print};

pub(super) struct Qps;

fn print_end(out: &SeqFile, end: SocketAddr, mapped_port: u16) {
    match end.ip() {
        IpAddr::V4(address) => {
            let [a, b, c, d] = address.octets();
            seq_print!(out, "{a}.{b}.{c}.{d}");
        }
        IpAddr::V6(address) => {
            let [first, rest @ ..] = address.segments();
            seq_print!(out, "{first:04x}");
            for segment in rest {
                seq_print!(out, ":{segment:04x}");
            }
        }
    }
    seq_print!(out, ":{}/{mapped_port}", end.port());
}

#[vtable]
impl Rows for Qps {
    type Data = Device;

    const NAME: &'static CStr = c"qps";

    fn row(device: &Device, from: u64, out: &SeqFile) -> Option<u64> {
        let (number, qp) = device.verbs.qps.next(from.try_into().ok()?)?;
        let (state, connection) = qp.connection();
        let (state, onchip) = (state as u32, u8::from(qp.sends.is_onchip()));
        let ipv4 = connection.as_ref().is_some_and(|link| link.local.is_ipv4());
        let (kind, id) = match &qp.receives {
            Receives::Own(ring, _) => ("rq", ring.id),
            Receives::Shared(srq) if ipv4 => ("srq", srq.index),
            Receives::Shared(_) => ("rq", 0),
        };

        let prefix = if connection.is_some() { "rc " } else { "" };
        seq_print!(
            out,
            "{prefix}qp sq id {number} {kind} id {id} state {state} onchip {onchip}"
        );
        if let Some(link) = connection {
            seq_print!(out, " ep tid {} state {} ", link.tid, link.state);
            print_end(out, link.local, link.mapped_local_port);
            seq_print!(out, "->");
            print_end(out, link.remote, link.mapped_remote_port);
        }
        seq_print!(out, "\n");
        Some(number as u64)
    }
}
