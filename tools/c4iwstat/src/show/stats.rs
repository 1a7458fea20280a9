// SPDX-License-Identifier: GPL-2.0

//! The pools, the counters, and the failures by cause.

use super::{
    or_dash, rate,
    table::{heading, table},
};
use crate::{
    rates::{of_cause, of_pool},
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
        let figures = [
            Some(pool.total),
            Some(pool.current),
            pool.max,
            Some(pool.fail),
        ];
        row.extend(figures.map(or_dash));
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

fn causes(stats: &Stats, rates: Option<&Rates>) -> String {
    let mut rows = vec![heading(&["CAUSE", "CONNECTIONS"])];
    rows[0].extend(rates.map(|_| "PER SECOND".to_owned()));
    for (cause, count) in &stats.causes {
        let mut row = vec![cause.clone(), count.to_string()];
        row.extend(rate(rates, &of_cause(cause)));
        rows.push(row);
    }
    table(&rows, 1)
}

pub fn show(stats: &Stats, rates: Option<&Rates>) -> String {
    let tables = [
        (!stats.pools.is_empty()).then(|| pools(stats, rates)),
        Some(counters(stats, rates)),
        (!stats.causes.is_empty()).then(|| causes(stats, rates)),
    ];
    tables.into_iter().flatten().collect::<Vec<_>>().join("\n")
}
