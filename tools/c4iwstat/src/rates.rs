// SPDX-License-Identifier: GPL-2.0

//! What has changed between two samples, per second.

use crate::report::{Endpoint, Failure, Kind, Rates, Report, Stats};
use std::{collections::HashSet, time::Duration};

pub const APPEARED: &str = "endpoints_appeared";
pub const GONE: &str = "endpoints_gone";
pub const FAILURES: &str = "failures";

/// The name of the rate of one column of a pool.
pub fn of_pool(pool: &str, column: &str) -> String {
    format!("{pool}_{column}")
}

pub fn of_cause(cause: &str) -> String {
    format!("cause_{cause}")
}

/// A counter that has fallen has been cleared, and has counted from 0 since.
fn risen(now: u64, before: u64) -> f64 {
    now.checked_sub(before).unwrap_or(now) as f64
}

fn stats_changes(changes: &mut Rates, now: &Stats, before: &Stats) {
    for (name, &count) in &now.counters {
        if let Some(&earlier) = before.counters.get(name) {
            changes.insert(name.clone(), risen(count, earlier));
        }
    }
    for (cause, &count) in &now.causes {
        if let Some(&earlier) = before.causes.get(cause) {
            changes.insert(of_cause(cause), risen(count, earlier));
        }
    }
    for pool in &now.pools {
        if let Some(earlier) = before.pools.iter().find(|other| other.name == pool.name) {
            let current = pool.current as f64 - earlier.current as f64;
            changes.insert(of_pool(&pool.name, "CURRENT"), current);
            changes.insert(of_pool(&pool.name, "FAIL"), risen(pool.fail, earlier.fail));
        }
    }
}

fn endpoint_changes(changes: &mut Rates, now: &[Endpoint], before: &[Endpoint]) {
    // Identify an endpoint by `ep` and its mapped ports: `ep` alone is reused, and the addresses
    // read as zero once the application has destroyed its cm_id.
    let identity = |row: &Endpoint| {
        let peer_port = row.peer().map(|end| end.mapped_port);
        (row.ep.clone(), row.local.mapped_port, peer_port)
    };
    let now: HashSet<_> = now.iter().map(identity).collect();
    let before: HashSet<_> = before.iter().map(identity).collect();
    changes.insert(APPEARED.into(), now.difference(&before).count() as f64);
    changes.insert(GONE.into(), before.difference(&now).count() as f64);
}

fn new_failures(now: &[Failure], before: &[Failure]) -> f64 {
    let seen: HashSet<_> = before.iter().map(|row| (&row.time, row.ep)).collect();
    let is_new = |row: &&Failure| !seen.contains(&(&row.time, row.ep));
    let faults = now.iter().filter(|row| row.kind() == Kind::Fault);
    faults.filter(is_new).count() as f64
}

/// Gives rates to each of `reports` whose adapter was in the sample taken `elapsed` before.
pub fn add(reports: &mut [Report], earlier: &[Report], elapsed: Duration) {
    for report in reports {
        let Some(before) = earlier.iter().find(|other| other.device == report.device) else {
            continue;
        };
        let mut changes = Rates::new();
        if let (Some(now), Some(before)) = (&report.stats, &before.stats) {
            stats_changes(&mut changes, now, before);
        }
        if let (Some(now), Some(before)) = (&report.endpoints, &before.endpoints) {
            endpoint_changes(&mut changes, now, before);
        }
        if let (Some(now), Some(before)) = (&report.failures, &before.failures) {
            changes.insert(FAILURES.into(), new_failures(now, before));
        }
        for change in changes.values_mut() {
            *change /= elapsed.as_secs_f64();
        }
        report.rates = Some(changes);
    }
}
