// SPDX-License-Identifier: GPL-2.0

//! The RDMA device's `hw_counters`, which anyone may read. Each port repeats the device's, so only
//! those of the device are taken.

use crate::{
    host::{Adapter, Host},
    names::{LEVELS, MORE_POOLS, POOLS},
    report::{Pool, Stats},
};
use anyhow::{Context, Result};
use heck::ToShoutySnakeCase;
use std::{collections::BTreeMap, io::ErrorKind, time::Duration};

/// By the names that debugfs has for them: `tcamFull` is `TCAM_FULL`.
#[derive(Default)]
pub struct Counters(BTreeMap<String, u64>);

fn value(host: &Host, path: &str) -> Result<u64> {
    let text = host.files.read(path);
    let text = text.map_err(|error| host.cannot_read(path, &error))?;
    let number = text.trim().parse().ok();
    number.with_context(|| format!("{} cannot be {text:?}", host.files.name(path)))
}

pub fn read(host: &Host, adapter: &Adapter, errors: &mut Vec<String>) -> Counters {
    let mut counters = Counters::default();
    let Some(directory) = adapter.rdma_sysfs().map(|path| path + "/hw_counters") else {
        return counters;
    };
    let names = host.files.list(&directory).unwrap_or_else(|error| {
        if error.kind() != ErrorKind::NotFound {
            errors.push(host.cannot_read(&directory, &error).to_string());
        }
        Vec::new()
    });
    // The others are TCP's, and a setting of the RDMA core.
    for name in names
        .iter()
        .filter(|name| !name.starts_with("ip") && *name != "lifespan")
    {
        match value(host, &format!("{directory}/{name}")) {
            Ok(value) => _ = counters.0.insert(name.to_shouty_snake_case(), value),
            Err(error) => errors.push(error.to_string()),
        }
    }
    counters
}

impl Counters {
    /// The C driver has none, nor has version 0.1 of ours.
    pub fn has_pools(&self) -> bool {
        self.0.keys().any(|name| name.ends_with("_TOTAL"))
    }

    fn take<const N: usize>(&mut self, pool: &str, columns: [&str; N]) -> [Option<u64>; N] {
        columns.map(|column| self.0.remove(&format!("{pool}_{column}")))
    }

    /// Adds what debugfs has not given already.
    pub fn add_to(mut self, stats: &mut Option<Stats>) {
        if self.0.is_empty() {
            return;
        }
        let stats = stats.get_or_insert_default();
        stats.fault_age = self.0.remove("FAULT_AGE").map(Duration::from_secs);
        stats.refusal_age = self.0.remove("REFUSAL_AGE").map(Duration::from_secs);
        if let (Some(&total), Some(&current)) = (self.0.get("IRD_TOTAL"), self.0.get("IRD_CURRENT"))
        {
            stats.levels.insert("TOTAL_IRD".into(), total);
            (stats.levels).insert("AVAILABLE_IRD".into(), total.saturating_sub(current));
        }
        for name in POOLS.into_iter().chain(MORE_POOLS) {
            let figures = self.take(name, ["TOTAL", "CURRENT", "FAIL"]);
            let known = stats.pools.iter().any(|pool| pool.name == name);
            if known {
                continue;
            }
            if let [Some(total), Some(current), Some(fail)] = figures {
                stats.pools.push(Pool {
                    name: name.to_owned(),
                    total,
                    current,
                    max: None,
                    fail,
                });
            }
        }
        for (name, value) in self.0 {
            let entry = match name.strip_prefix("FAIL_") {
                Some(cause) => stats.causes.entry(cause.to_lowercase()),
                None if LEVELS.contains(&name.as_str()) => stats.levels.entry(name),
                None => stats.counters.entry(name),
            };
            entry.or_insert(value);
        }
    }
}
