// SPDX-License-Identifier: GPL-2.0

//! The table of endpoints: one line each, so that it suits grep.

use super::{
    counted, rate,
    table::{heading, table},
};
use crate::{
    rates,
    report::{Endpoint, Rates, Role},
};

fn list(names: &[String]) -> String {
    if names.is_empty() {
        return "-".to_owned();
    }
    names.join(",")
}

fn cells(row: &Endpoint) -> Vec<String> {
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
            let has = |name| history.iter().any(|bit| bit == name);
            let id = if has("ACT_OPEN_REQ") && !has("ACT_ESTAB") {
                format!("atid:{atid}")
            } else {
                format!("tid:{hwtid}")
            };
            (id, format!("{conn_na}/{abort_na}"), list(history))
        }
        Role::Listener { stid, backlog } => {
            let backlog = format!("(backlog {backlog})");
            (format!("stid:{stid}"), "-".to_owned(), backlog)
        }
    };
    let peer = row.peer().map_or("*".to_owned(), |peer| peer.to_string());
    let (state, local, flags) = (row.state.clone(), row.local.to_string(), list(&row.flags));
    vec![state, local, peer, id, advice, flags, history]
}

pub fn show(endpoints: &[Endpoint], rates: Option<&Rates>) -> String {
    let mut text = counted(endpoints.len(), "endpoint");
    if let (Some(appeared), Some(gone)) = (rate(rates, rates::APPEARED), rate(rates, rates::GONE)) {
        text += &format!("; {appeared}/s appeared, {gone}/s gone");
    }
    text.push('\n');
    if !endpoints.is_empty() {
        let columns = ["STATE", "LOCAL", "PEER", "ID", "ADVICE", "FLAGS", "HISTORY"];
        let mut rows = vec![heading(&columns)];
        rows.extend(endpoints.iter().map(cells));
        text += &table(&rows, columns.len());
    }
    text
}
