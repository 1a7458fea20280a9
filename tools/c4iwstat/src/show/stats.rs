// SPDX-License-Identifier: GPL-2.0

//! The pools, then the counters.

use super::{
    rate,
    table::{heading, table},
};
use crate::{
    rates::of_pool,
    report::{Rates, Stats},
};

fn pools(stats: &Stats, rates: Option<&Rates>) -> String {
    let mut rows = vec![heading(&[
        "POOL", "TOTAL", "CURRENT", "MAX", "FAIL", "USED",
    ])];
    if rates.is_some() {
        rows[0].extend(heading(&["CURRENT/s", "FAIL/s"]));
    }
    for pool in &stats.pools {
        let mut row = vec![pool.name.clone()];
        row.extend([pool.total, pool.current, pool.max, pool.fail].map(|n| n.to_string()));
        let percent = (u128::from(pool.current) * 100).checked_div(pool.total.into());
        row.push(percent.map_or("-".to_owned(), |percent| format!("{percent}%")));
        let changes = ["CURRENT", "FAIL"].map(|column| rate(rates, &of_pool(&pool.name, column)));
        row.extend(changes.into_iter().flatten());
        rows.push(row);
    }
    table(&rows, 1)
}

fn counters(stats: &Stats, rates: Option<&Rates>) -> String {
    let mut rows = vec![heading(&["COUNTER", "VALUE"])];
    rows[0].extend(rates.map(|_| "PER SECOND".to_owned()));
    for (name, value) in stats.counters.iter().chain(&stats.levels) {
        let mut row = vec![name.clone(), value.to_string()];
        row.extend(rate(rates, name));
        rows.push(row);
    }
    if let Some(state) = &stats.doorbell_state {
        rows.push(vec!["DB_STATE".to_owned(), state.clone()]);
    }
    table(&rows, 1)
}

pub fn show(stats: &Stats, rates: Option<&Rates>) -> String {
    pools(stats, rates) + "\n" + &counters(stats, rates)
}
