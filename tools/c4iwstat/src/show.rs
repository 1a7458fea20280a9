// SPDX-License-Identifier: GPL-2.0

//! Reports as text.

mod endpoints;
mod failures;
mod stats;
mod table;

use crate::report::{Rates, Report, View};

/// How many failures the overview shows.
const LATEST: usize = 10;

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn rate(rates: Option<&Rates>, name: &str) -> Option<String> {
    Some(format!("{:.1}", rates?.get(name)?))
}

fn report(report: &Report, view: View) -> Vec<String> {
    let rates = report.rates.as_ref();
    let limit = if view == View::Overview {
        LATEST
    } else {
        usize::MAX
    };
    let names = report.device.as_ref().zip(report.driver.as_ref());
    let parts = [
        names.map(|(device, driver)| format!("Adapter {device}, driver {driver}\n")),
        (report.endpoints.as_ref()).map(|rows| endpoints::show(rows, rates)),
        (report.stats.as_ref()).map(|rows| stats::show(rows, rates)),
        (report.failures.as_ref()).map(|rows| failures::show(rows, limit, rates)),
    ];
    parts.into_iter().flatten().collect()
}

pub fn reports(reports: &[Report], view: View) -> String {
    let parts: Vec<_> = reports.iter().flat_map(|one| report(one, view)).collect();
    parts.join("\n")
}
