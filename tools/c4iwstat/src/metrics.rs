// SPDX-License-Identifier: GPL-2.0

//! Reports in Prometheus's text format.

use crate::{
    names::STATES,
    report::{Report, Stats, Status},
};
use std::{collections::BTreeMap, fmt::Display, time::UNIX_EPOCH};

/// A name and its help. Those that end in `_total` are counters, and the others gauges.
type Family = (&'static str, &'static str);

const READ_ERRORS: Family = (
    "read_errors",
    "Files and lines that c4iwstat could not read.",
);
const INFO: Family = (
    "info",
    "The adapter's RDMA device, and the driver's version or C.",
);
const FALLBACK: Family = (
    "fallback",
    "Whether the C driver is loaded, though the Rust driver is installed.",
);
const UP: Family = ("up", "Whether the adapter is alive and serves RDMA.");
const DIED: Family = ("death_timestamp_seconds", "When the adapter died, and why.");
const PORT_LINK: Family = ("port_link", "Whether the port has a link.");
const PORT_ENABLED: Family = ("port_enabled", "Whether the port has been brought up.");
const ENDPOINTS: Family = ("endpoints", "Connections and listeners, by state.");
const POOL_SIZE: Family = (
    "pool_size",
    "The size of a pool, in bytes if its name ends in mem.",
);
const POOL_USED: Family = ("pool_used", "How much of a pool is in use.");
const POOL_REFUSALS: Family = (
    "pool_refusals_total",
    "Allocations that found a pool empty.",
);
const FAILURES: Family = (
    "failures_total",
    "Connections that failed or were cut short, by cause.",
);

/// By their names in `stats` and `health`.
#[rustfmt::skip]
const FIGURES: [(&str, Family); 9] = [
    ("FAULTS", ("faults_total", "Connections that failed, other than by an application's choice.")),
    ("STRAY", ("stray_messages_total", "Messages from the adapter that the driver dropped.")),
    ("UNANSWERED", ("unanswered_requests_total", "Requests that the adapter left unanswered.")),
    ("QUARANTINED", ("quarantined_objects", "Objects that the adapter has not let go of yet.")),
    ("UNSTOPPED", ("unstopped_qps", "QPs whose stop the adapter has not confirmed in time.")),
    ("TCAM_FULL", ("collisions_total", "Active opens that the lookup engine could not place.")),
    ("ACT_OFLD_CONN_FAILS", ("firmware_refused_opens_total", "Opens that the firmware refused.")),
    ("PAS_OFLD_CONN_FAILS", ("firmware_refused_syns_total", "SYNs that the firmware refused.")),
    ("NEG_ADV_RCVD", ("negative_advice_total", "Reports of retransmission trouble.")),
];

/// The format wants the samples of a family together.
#[derive(Default)]
struct Samples(BTreeMap<Family, String>);

impl Samples {
    fn add(&mut self, family: Family, labels: &[(&str, &str)], value: impl Display) {
        let label = |(name, text): &(&str, &str)| {
            let text = text
                .replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('\n', r"\n");
            format!("{name}=\"{text}\"")
        };
        let labels = match labels {
            [] => String::new(),
            _ => format!(
                "{{{}}}",
                labels.iter().map(label).collect::<Vec<_>>().join(",")
            ),
        };
        *self.0.entry(family).or_default() += &format!("iw_cxgb4_{}{labels} {value}\n", family.0);
    }

    fn add_stats(&mut self, adapter: (&str, &str), stats: &Stats) {
        for (name, family) in FIGURES {
            if let Some(value) = stats.figure(name) {
                self.add(family, &[adapter], value);
            }
        }
        for (name, used, total) in stats.usage() {
            let labels = [adapter, ("pool", &name.to_lowercase())];
            self.add(POOL_SIZE, &labels, total);
            self.add(POOL_USED, &labels, used);
        }
        for pool in &stats.pools {
            self.add(
                POOL_REFUSALS,
                &[adapter, ("pool", &pool.name.to_lowercase())],
                pool.fail,
            );
        }
        for (cause, count) in &stats.causes {
            self.add(FAILURES, &[adapter, ("cause", cause)], count);
        }
    }

    fn add_report(&mut self, report: &Report) {
        let pci = report.device.as_deref().unwrap_or_default();
        let device = report.rdma_device.as_deref().unwrap_or_default();
        let driver = report.driver.as_deref().unwrap_or_default();
        let adapter = ("adapter", pci);
        self.add(INFO, &[adapter, ("device", device), ("driver", driver)], 1);
        self.add(FALLBACK, &[adapter], u8::from(report.fallback.is_some()));
        self.add(
            UP,
            &[adapter],
            u8::from(matches!(report.status, Some(Status::Up))),
        );
        if let Some(Status::Dead { time, reason }) = &report.status {
            let time = humantime::parse_rfc3339(time).unwrap_or(UNIX_EPOCH);
            let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
            self.add(DIED, &[adapter, ("reason", reason)], since.as_secs());
        }
        for link in &report.links {
            let port = link.port.to_string();
            let interface = link.interface.as_deref().unwrap_or_default();
            let labels = [adapter, ("port", &port), ("interface", interface)];
            self.add(PORT_LINK, &labels, u8::from(link.up));
            if let Some(enabled) = link.enabled {
                self.add(PORT_ENABLED, &labels, u8::from(enabled));
            }
        }
        if let Some(rows) = &report.endpoints {
            let mut counts = BTreeMap::from(STATES.map(|state| (state, 0)));
            for row in rows {
                *counts.entry(&row.state).or_default() += 1;
            }
            for (state, count) in counts {
                self.add(
                    ENDPOINTS,
                    &[adapter, ("state", &state.to_lowercase())],
                    count,
                );
            }
        }
        if let Some(stats) = &report.stats {
            self.add_stats(adapter, stats);
        }
    }
}

/// No reports means that the driver could not be read at all.
pub fn text(reports: &[Report]) -> String {
    let mut samples = Samples::default();
    let problems = reports.iter().flat_map(Report::problems).count();
    samples.add(READ_ERRORS, &[], problems + usize::from(reports.is_empty()));
    reports.iter().for_each(|report| samples.add_report(report));
    let family = |((name, help), lines): (Family, String)| {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        format!("# HELP iw_cxgb4_{name} {help}\n# TYPE iw_cxgb4_{name} {kind}\n{lines}")
    };
    samples.0.into_iter().map(family).collect()
}
