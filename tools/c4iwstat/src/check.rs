// SPDX-License-Identifier: GPL-2.0

//! A verdict in one line, as monitoring plugins give it.

use crate::{
    cli::Marks,
    fallback,
    names::HEALTH,
    report::{Link, Report, Stats, Status},
};
use anyhow::Result;
use std::{process::ExitCode, time::Duration};

/// Running out of this pool is harmless: the send queue is put in the host's memory instead.
const MAY_FILL: &str = "OCQPMEM";

/// From the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Ok,
    Unknown,
    Warning,
    Critical,
}

type Finding = (Level, String);

fn is_recent(age: Option<Duration>, marks: Marks) -> bool {
    age.is_some_and(|age| age < Duration::from_secs(marks.recent))
}

/// The driver knows when the latest refusal was, but counts those of each pool since its start.
fn refusals(stats: &Stats, marks: Marks) -> Option<String> {
    let pools = (stats.pools.iter()).filter(|pool| pool.fail > 0 && pool.name != MAY_FILL);
    let counts: Vec<_> = pools.map(|it| format!("{} {}", it.name, it.fail)).collect();
    (!counts.is_empty() && is_recent(stats.refusal_age, marks)).then(|| {
        format!(
            "has refused requests for lack of room in the last {} s (so far: {})",
            marks.recent,
            counts.join(", ")
        )
    })
}

/// A port that the administrator has left down is no fault, unless all are.
fn links(links: &[Link]) -> Option<Finding> {
    if !links.is_empty() && links.iter().all(|link| !link.up) {
        return Some((Level::Critical, "has no port with a link".into()));
    }
    let lost = (links.iter()).filter(|link| link.enabled == Some(true) && !link.up);
    let names: Vec<_> = lost.map(ToString::to_string).collect();
    let text = format!("has no link on {}", names.join(", "));
    (!names.is_empty()).then_some((Level::Warning, text))
}

fn warnings(stats: &Stats, marks: Marks) -> Vec<String> {
    let mut found = Vec::new();
    for (name, words) in [
        ("QUARANTINED", "quarantined objects"),
        ("UNANSWERED", "unanswered requests"),
    ] {
        let count = stats.figure(name).filter(|&count| count > 0);
        found.extend(count.map(|count| format!("has {words} ({count})")));
    }
    for (name, used, total) in stats.usage().filter(|&(name, ..)| name != MAY_FILL) {
        let percent = (u128::from(used) * 100).checked_div(total.into());
        let percent = percent.filter(|&percent| percent >= marks.full.into());
        found.extend(percent.map(|percent| format!("has used {percent}% of its pool {name}")));
    }
    found.extend(refusals(stats, marks));
    found
}

/// The applications of such QPs wait for a flush, and only the administrator can end that wait.
fn unstopped(stats: &Stats) -> Option<String> {
    let count = stats.figure("UNSTOPPED").filter(|&count| count > 0)?;
    Some(format!(
        "has QPs that it has not stopped ({count}): to stop its DMA and release them, \
         unbind cxgb4 from the adapter and bind it again, or reboot"
    ))
}

fn name(report: &Report) -> String {
    let names = [
        &report.host,
        &report.file,
        &report.device,
        &report.rdma_device,
    ];
    let names: Vec<_> = names.into_iter().flatten().map(String::as_str).collect();
    let name = if names.is_empty() {
        "the adapter".into()
    } else {
        names.join(" ")
    };
    match report.line {
        Some(line) => format!("{name} from line {line}"),
        None => name,
    }
}

fn findings(report: &Report, marks: Marks) -> Vec<Finding> {
    let name = name(report);
    let mut found = Vec::new();
    if let Some(status @ (Status::Dead { .. } | Status::Missing)) = &report.status {
        found.push((Level::Critical, format!("{name} {status}")));
        found.extend(
            report
                .notes
                .iter()
                .map(|note| (Level::Critical, note.clone())),
        );
    } else if let Some(stats) = &report.stats {
        found.extend(unstopped(stats).map(|text| (Level::Critical, format!("{name} {text}"))));
        let warnings = warnings(stats, marks).into_iter();
        found.extend(warnings.map(|text| (Level::Warning, format!("{name} {text}"))));
    }
    found.extend(links(&report.links).map(|(level, text)| (level, format!("{name} {text}"))));
    found.extend(report.problems().next().map(|text| (Level::Unknown, text)));
    if found.is_empty() {
        let health = (report.stats.as_ref()).and_then(|stats| stats.figure("UNANSWERED"));
        let words = health.map_or("is up, with no figures of health", |_| "is healthy");
        found.push((Level::Ok, format!("{name} {words}")));
    }
    // Any peer can cause a fault, so one raises no alarm. But it must not go unsaid.
    let has_faults = |stats: &&Stats| stats.figure("FAULTS").is_some_and(|count| count > 0);
    let fault_age = (report.stats.as_ref().filter(has_faults)).and_then(|stats| stats.fault_age);
    if is_recent(fault_age, marks) {
        let seconds = marks.recent;
        let text =
            format!("connections have failed in the last {seconds} s: see 'c4iwstat failures'");
        found.push((Level::Ok, text));
    }
    found
}

/// Every adapter of a host has the same driver, so this is said once.
fn fallback_warning(reports: &[Report]) -> Option<Finding> {
    let reason = reports.first()?.fallback.as_ref()?;
    Some((
        Level::Warning,
        format!("the host {}", fallback::predicate(reason)),
    ))
}

/// The figures that a monitoring system can draw.
fn performance(report: &Report) -> Vec<String> {
    if report.host.is_some() || report.line.is_some() {
        return Vec::new();
    }
    let Some(device) = &report.device else {
        return Vec::new();
    };
    let Some(stats) = &report.stats else {
        return Vec::new();
    };
    let health = HEALTH.iter().filter_map(|&(name, _)| {
        let unit = if stats.counters.contains_key(name) {
            "c"
        } else {
            ""
        };
        Some(format!("'{device} {name}'={}{unit}", stats.figure(name)?))
    });
    let pools = stats.usage().filter(|&(.., total)| total > 0);
    let pools = pools.map(|(name, used, total)| format!("'{device} {name}'={used};;;0;{total}"));
    health.chain(pools).collect()
}

fn conclude(mut findings: Vec<Finding>, figures: &[String]) -> ExitCode {
    findings.sort_by(|a, b| b.0.cmp(&a.0));
    let (word, status) = match findings.first().map(|finding| finding.0) {
        Some(Level::Ok) => ("OK", 0),
        Some(Level::Warning) => ("WARNING", 1),
        Some(Level::Critical) => ("CRITICAL", 2),
        Some(Level::Unknown) | None => ("UNKNOWN", 3),
    };
    let texts: Vec<_> = findings.into_iter().map(|finding| finding.1).collect();
    // In a plugin's output, `|` starts the performance data.
    let text = texts
        .join("; ")
        .replace(|c: char| c == '|' || c.is_control(), " ");
    let bar = if figures.is_empty() { "" } else { " | " };
    println!("{word}: {text}{bar}{}", figures.join(" "));
    ExitCode::from(status)
}

pub fn unknown(reason: String) -> ExitCode {
    conclude(vec![(Level::Unknown, reason)], &[])
}

/// Prints the line.
pub fn judge(reports: Result<Vec<Report>>, marks: Marks) -> ExitCode {
    match reports {
        Ok(reports) => {
            let of_adapters = reports.iter().flat_map(|one| findings(one, marks));
            conclude(
                of_adapters.chain(fallback_warning(&reports)).collect(),
                &reports.iter().flat_map(performance).collect::<Vec<_>>(),
            )
        }
        Err(error) => unknown(format!("{error:#}")),
    }
}
