// SPDX-License-Identifier: GPL-2.0

//! A paragraph for each failure, oldest first.

use super::{counted, rate};
use crate::{
    rates,
    report::{Failure, Rates},
};
use std::collections::BTreeMap;

fn circumstances(row: &Failure) -> String {
    let mut text = format!("ended by the {} in {}", row.by, row.stage);
    if let Some(status) = &row.status {
        text += &format!(", status {status}");
    }
    if let Some(code) = row.code {
        text += &format!(" ({code})");
    }
    match row.retries {
        0 => {}
        1 => text += ", after 1 retry",
        retries => text += &format!(", after {retries} retries"),
    }
    let errno = row.error.map_or(row.errno.to_string(), str::to_owned);
    format!("{text}, errno {errno}")
}

fn paragraph(row: &Failure) -> String {
    let arrow = if row.side == "active" { "->" } else { "<-" };
    let (time, local, peer, ep) = (&row.time, row.local, row.peer, row.ep);
    let explanation = row
        .explanation
        .unwrap_or("this c4iwstat is older than the driver");
    let mut lines = vec![
        format!("{time}  {local} {arrow} {peer}  ep {ep}"),
        format!("{}: {explanation}", row.cause),
        circumstances(row),
    ];
    let details = [
        ("MPA offered", &row.offered),
        ("MPA agreed", &row.agreed),
        ("Terminate", &row.terminate),
    ];
    for (title, text) in details {
        lines.extend(text.as_ref().map(|text| format!("{title}: {text}")));
    }
    lines.join("\n    ") + "\n"
}

/// Counts all of `failures`, and describes the last `limit`.
pub fn show(failures: &[Failure], limit: usize, rates: Option<&Rates>) -> String {
    let mut causes = BTreeMap::new();
    for row in failures {
        *causes.entry(&row.cause).or_insert(0) += 1;
    }
    let causes = causes.iter().map(|(cause, n)| format!("{n} {cause}"));

    let mut text = counted(failures.len(), "failure");
    if !failures.is_empty() {
        text += &format!(" ({})", causes.collect::<Vec<_>>().join(", "));
    }
    if let Some(rate) = rate(rates, rates::FAILURES) {
        text += &format!("; {rate}/s");
    }
    let hidden = failures.len().saturating_sub(limit);
    if hidden > 0 {
        text += &format!("; the latest {limit} follow, and 'c4iwstat failures' shows all");
    }
    text.push('\n');
    text.extend(failures[hidden..].iter().map(paragraph));
    text
}
