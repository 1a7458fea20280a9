// SPDX-License-Identifier: GPL-2.0

//! A paragraph for each failure, oldest first: the faults, then the endings.

use super::{counted, rate};
use crate::{
    rates,
    report::{Failure, Kind, Rates},
};
use std::collections::BTreeMap;

/// How many faults the overview shows.
const LATEST: usize = 10;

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
    let time = &row.time;
    let local = row.local;
    let peer = row.peer;
    let ep = row.ep;
    let explanation = row
        .explanation
        .unwrap_or("this c4iwstat is older than the driver");
    let mut lines = vec![
        format!("{time}  {local} {arrow} {peer}  ep {ep}"),
        format!("{}: {explanation}", row.cause),
        circumstances(row),
    ];
    let details = [
        ("Device", &row.device),
        ("MPA offered", &row.offered),
        ("MPA agreed", &row.agreed),
        ("Terminate", &row.terminate),
    ];
    for (title, text) in details {
        lines.extend(text.as_ref().map(|text| format!("{title}: {text}")));
    }
    lines.join("\n    ") + "\n"
}

fn summary(rows: &[&Failure], noun: &str) -> String {
    let mut causes = BTreeMap::new();
    for row in rows {
        *causes.entry(&row.cause).or_insert(0) += 1;
    }
    let causes = causes.iter().map(|(cause, n)| format!("{n} {cause}"));
    let mut text = counted(rows.len(), noun);
    if !rows.is_empty() {
        text += &format!(" ({})", causes.collect::<Vec<_>>().join(", "));
    }
    text
}

/// Counts all of `failures`. If `brief`, it describes only the latest faults.
pub fn show(failures: &[Failure], brief: bool, rates: Option<&Rates>) -> String {
    let (faults, endings): (Vec<_>, Vec<_>) =
        failures.iter().partition(|row| row.kind() == Kind::Fault);
    let mut text = summary(&faults, "failure");
    if let Some(rate) = rate(rates, rates::FAILURES) {
        text += &format!("; {rate}/s");
    }
    let hidden = if brief {
        faults.len().saturating_sub(LATEST)
    } else {
        0
    };
    if hidden > 0 {
        text += &format!("; the latest {LATEST} follow, and 'c4iwstat failures' shows all");
    }
    text.push('\n');
    text.extend(faults[hidden..].iter().copied().map(paragraph));
    if !endings.is_empty() {
        let summary = summary(&endings, "ending");
        text += &format!("\n{summary} by an application's choice, which is no fault\n");
        if !brief {
            text.extend(endings.into_iter().map(paragraph));
        }
    }
    text
}
