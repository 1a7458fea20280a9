// SPDX-License-Identifier: GPL-2.0

//! Reports as text.

mod endpoints;
mod failures;
mod sharing;
mod stats;
mod table;

use crate::{
    fallback,
    names::HEALTH,
    report::{Link, Rates, Report, Status, View},
};
use std::collections::BTreeMap;

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

fn rate(rates: Option<&Rates>, name: &str) -> Option<String> {
    Some(format!("{:.1}", rates?.get(name)?))
}

fn heading(report: &Report) -> Option<String> {
    let ports = (!report.ports.is_empty()).then(|| report.ports.join(" "));
    let line = report.line.map(|line| line.to_string());
    let parts = [
        ("host", &report.host),
        ("file", &report.file),
        ("adapter", &report.device),
        ("driver", &report.driver),
        ("RDMA device", &report.rdma_device),
        ("ports", &ports),
        ("from line", &line),
    ];
    let parts = parts.map(|(title, name)| Some(format!("{title} {}", name.as_ref()?)));
    let mut text = parts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    text.get_mut(..1)?.make_ascii_uppercase();
    Some(text + "\n")
}

fn status(status: &Status, view: View) -> Option<String> {
    let advice = match status {
        Status::Up if view != View::Health => return None,
        Status::Up => "",
        Status::Dead { .. } => {
            "It has no RDMA device until it recovers, or cxgb4 is bound to it anew.\n\
             First save the evidence with 'c4iwstat report'.\n"
        }
        Status::Missing => "The kernel's log says which.\n",
    };
    Some(format!("The adapter {status}.\n{advice}"))
}

fn without_link(links: &[Link]) -> Option<String> {
    let down = links.iter().filter(|link| !link.up);
    let names: Vec<_> = down.map(ToString::to_string).collect();
    (!names.is_empty()).then(|| format!("There is no link on {}.\n", names.join(", ")))
}

fn health(figures: &BTreeMap<&str, u64>) -> String {
    let row = |(name, meaning): &(&str, &str)| {
        let value = figures.get(name)?.to_string();
        Some(vec![name.to_string(), value, meaning.to_string()])
    };
    table::table(&HEALTH.iter().filter_map(row).collect::<Vec<_>>(), 3)
}

fn report(report: &Report, view: View) -> Vec<String> {
    let rates = report.rates.as_ref();
    let brief = view == View::Overview;
    let parts = [
        heading(report),
        (report.fallback.as_ref()).map(|why| format!("The host {}.\n", fallback::predicate(why))),
        (report.status.as_ref()).and_then(|state| status(state, view)),
        without_link(&report.links).filter(|_| matches!(view, View::Overview | View::Health)),
        (report.endpoints.as_ref()).map(|rows| endpoints::show(rows, report)),
        report.endpoints.as_deref().and_then(sharing::show),
        (report.stats.as_ref()).map(|rows| stats::show(rows, rates)),
        report.health.as_ref().map(health),
        (report.failures.as_ref()).map(|rows| failures::show(rows, brief, rates)),
    ];
    parts.into_iter().flatten().collect()
}

pub fn reports(reports: &[Report], view: View) -> String {
    let parts: Vec<_> = reports.iter().flat_map(|one| report(one, view)).collect();
    parts.join("\n")
}
