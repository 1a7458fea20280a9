// SPDX-License-Identifier: GPL-2.0

//! The table of endpoints: one line each, so that it suits grep.

use super::{
    counted, or_dash, rate,
    table::{heading, table},
};
use crate::{
    names::Bits,
    rates,
    report::{Endpoint, Report, Role},
};
use std::borrow::Cow;

fn list(bits: Bits) -> String {
    // The drivers set this flag whenever they stop a timer, so every healthy connection has it.
    let calm = |name| {
        if name == "TIMEOUT" {
            Cow::from("NO_TIMER")
        } else {
            name
        }
    };
    let names: Vec<_> = bits.names().map(calm).collect();
    or_dash((!names.is_empty()).then(|| names.join(",")))
}

/// A process chooses its own name, which can be any text.
pub fn process(name: Option<&str>, pid: Option<u32>) -> Option<String> {
    let name = name?.escape_debug();
    Some(match pid {
        Some(pid) => format!("{name}[{pid}]"),
        None => format!("[{name}]"),
    })
}

fn cells(row: &Endpoint, report: &Report) -> Vec<String> {
    let (id, advice, history) = match &row.role {
        Role::Connection {
            history,
            hwtid,
            atid,
            conn_na,
            abort_na,
            ..
        } => {
            // An active open has no TID of the hardware's until its handshake is over.
            let has = |name| history.names().any(|bit| bit == name);
            let id = if has("ACT_OPEN_REQ") && !has("ACT_ESTAB") {
                format!("atid:{atid}")
            } else {
                format!("tid:{hwtid}")
            };
            (id, format!("{conn_na}/{abort_na}"), list(*history))
        }
        Role::Listener { stid, backlog } => {
            let backlog = format!("(backlog {backlog})");
            (format!("stid:{stid}"), "-".to_owned(), backlog)
        }
    };
    let peer = row.peer().map_or("*".to_owned(), |peer| peer.to_string());
    let state = row.state.clone();
    let local = row.local.to_string();
    let flags = list(row.flags);
    let mut cells = vec![state, local, peer, id, advice, flags, history];
    if let Some(device) = &report.rdma_device {
        let owner = row.owner.as_deref();
        let port = or_dash(owner.and_then(|owner| owner.interface.as_ref()));
        let holder = owner.and_then(|owner| process(owner.process.as_deref(), owner.pid));
        cells.extend([device.clone(), port, or_dash(holder)]);
    }
    cells.extend(report.host.clone());
    cells
}

pub fn show(endpoints: &[Endpoint], report: &Report) -> String {
    let rates = report.rates.as_ref();
    let mut text = counted(endpoints.len(), "endpoint");
    if let (Some(appeared), Some(gone)) = (rate(rates, rates::APPEARED), rate(rates, rates::GONE)) {
        text += &format!("; {appeared}/s appeared, {gone}/s gone");
    }
    text.push('\n');
    if !endpoints.is_empty() {
        let mut columns = vec!["STATE", "LOCAL", "PEER", "ID", "ADVICE", "FLAGS", "HISTORY"];
        if report.rdma_device.is_some() {
            columns.extend(["DEVICE", "PORT", "PROCESS"]);
        }
        columns.extend(report.host.as_ref().map(|_| "HOST"));
        let mut rows = vec![heading(&columns)];
        rows.extend(endpoints.iter().map(|row| cells(row, report)));
        text += &table(&rows, columns.len());
    }
    text
}
