// SPDX-License-Identifier: GPL-2.0

//! `eps`: the endpoints by hwtid, then those by atid, then the listeners by stid.

use super::Mapped;
use crate::{
    cm::{
        Endpoint,
        Listener,
        Server,
        TcpInfo, //
    },
    device::Device, //
};
use abstractions::{
    compat::Hashed,
    xarray::{
        Reference,
        XArray, //
    }, //
};
use core::{
    net::SocketAddr,
    ptr, //
};
use iwarp::endpoint::{
    Phase,
    Summary, //
};
use kernel::{
    seq_file::SeqFile,
    seq_print,
    sync::Arc, //
};

/// The table in which an endpoint was found.
#[derive(Clone, Copy, PartialEq)]
enum IdTable {
    Hwtids,
    Atids,
}

/// Prints `endpoint` and returns `true`, unless it is idle or belongs under its other id. While a
/// connection is being established, it is briefly in both tables.
fn print_endpoint(endpoint: &Endpoint, table: IdTable, out: &SeqFile) -> bool {
    let view = endpoint.view();
    let summary = &view.summary;
    if view.has_hwtid != (table == IdTable::Hwtids) || summary.phase == Phase::Idle {
        return false;
    }
    seq_print!(
        out,
        "ep {} cm_id {} qp {} ",
        Hashed(ptr::from_ref(endpoint).addr()),
        Hashed(view.cm_id),
        Hashed(view.qp)
    );
    print_progress(summary, &view.info, out);
    seq_print!(
        out,
        " {} <-> {}\n",
        Mapped(view.local, endpoint.ends.local.port()),
        Mapped(view.peer, endpoint.ends.peer.port())
    );
    true
}

/// Prints the middle of an endpoint's row. This is a function of its own because all of the row's
/// arguments would take too much stack in one frame.
#[inline(never)]
fn print_progress(summary: &Summary, info: &TcpInfo, out: &SeqFile) {
    seq_print!(
        out,
        "state {} flags {:#x} history {:#x} hwtid {} atid {} conn_na {} abort_na {}",
        summary.phase as u32,
        summary.flags,
        summary.history,
        info.hwtid,
        info.atid,
        info.connect_neg_adv,
        info.abort_neg_adv
    );
}

/// Prints a row for each listener of `server`, and tells whether it has any.
fn print_server(server: &Server, out: &SeqFile) -> bool {
    let mut printed = false;
    server.for_each(|listener, phase| {
        print_listener(listener, server, phase, out);
        printed = true;
    });
    printed
}

fn print_listener(listener: &Listener, server: &Server, phase: Phase, out: &SeqFile) {
    let id = &listener.identity;
    let address = server.address;
    let asked_for = SocketAddr::new(address.ip(), id.local.unwrap_or(address).port());
    let cm_id = (phase == Phase::Listen).then_some(id.address);
    seq_print!(
        out,
        "ep {} cm_id {} state {} flags 0x0 stid {} backlog {} {}\n",
        Hashed(ptr::from_ref(listener).addr()),
        Hashed(cm_id.unwrap_or(0)),
        phase as u32,
        server.stid,
        listener.backlog,
        Mapped(asked_for, address.port())
    );
}

/// The positions that each table takes. A row's position is its id plus its table's base.
const TABLE_SPAN: u64 = 1 << 32;

/// Prints the first row of `table`, which starts at position `base`, that is not before `from`.
fn first_row<R: Reference>(
    table: &XArray<R>,
    base: u64,
    from: u64,
    print: impl Fn(&R::Value) -> bool,
) -> Option<u64> {
    let first = usize::try_from(from.abs_diff(from.min(base))).ok()?;
    let mut rows = table.map_from(first, Arc::clone);
    let (id, _) = rows.find(|(_, value)| print(value))?;
    base.checked_add(id.try_into().ok()?)
}

pub(super) fn row(device: &Device, from: u64, out: &SeqFile) -> Option<u64> {
    let endpoints = &device.cm.endpoints;
    let stids = &device.cm.stids;
    let by_hwtid = |endpoint: &Endpoint| print_endpoint(endpoint, IdTable::Hwtids, out);
    let by_atid = |endpoint: &Endpoint| print_endpoint(endpoint, IdTable::Atids, out);
    let by_stid = |server: &Server| print_server(server, out);
    first_row(&endpoints.hwtids, 0, from, by_hwtid)
        .or_else(|| first_row(&endpoints.atids, TABLE_SPAN, from, by_atid))
        .or_else(|| first_row(stids, 2 * TABLE_SPAN, from, by_stid))
}
