// SPDX-License-Identifier: GPL-2.0

//! A row of `stats` or `health`. Rows have been added over the years, so any may be missing.

use super::value;
use crate::report::{Pool, Stats};
use anyhow::{Result, bail, ensure};
use std::collections::BTreeMap;

const POOLS: [&str; 7] = [
    "PDID", "QID", "SRQS", "TPTMEM", "PBLMEM", "RQTMEM", "OCQPMEM",
];
const LEVELS: [&str; 2] = ["AVAILABLE_IRD", "QUARANTINED"];
const REPEATED: &str = "the row has come before; give one adapter's stats at a time";

/// Returns the row's name, with underscores for spaces, and the rest, if the line is such a row.
pub fn split(line: &str) -> Option<(String, &str)> {
    let (name, rest) = line.split_once(':')?;
    let name = name.split_whitespace().collect::<Vec<_>>().join("_");
    let capitals = name.starts_with(|c: char| c.is_ascii_uppercase())
        && name.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    (capitals || name == "Object" || name == "DB_State").then_some((name, rest))
}

fn insert(map: &mut BTreeMap<String, u64>, name: &str, text: &str) -> Result<()> {
    ensure!(!map.contains_key(name), REPEATED);
    map.insert(name.to_owned(), value(name, text)?);
    Ok(())
}

fn add_doorbells(stats: &mut Stats, words: &[&str]) -> Result<()> {
    let (state, transitions, interruptions) = match *words {
        [state, "Transitions", count] => (state, count, None),
        [state, "Transitions", count, "FC", "Interruptions", more] => (state, count, Some(more)),
        _ => bail!("expected a state and its transitions"),
    };
    insert(&mut stats.counters, "DB_TRANSITIONS", transitions)?;
    stats.doorbell_state = Some(state.to_owned());
    interruptions.map_or(Ok(()), |count| {
        insert(&mut stats.counters, "DB_FC_INTERRUPTIONS", count)
    })
}

pub fn add(stats: &mut Stats, name: &str, rest: &str) -> Result<()> {
    let words: Vec<_> = rest.split_whitespace().collect();
    match (name, words.as_slice()) {
        ("Object", ["Total", "Current", "Max", "Fail"]) => Ok(()),
        ("Object", _) => bail!("expected the columns Total, Current, Max and Fail"),
        ("DB_State", _) => add_doorbells(stats, &words),
        (_, [total, current, max, fail]) => {
            ensure!(stats.pools.iter().all(|pool| pool.name != name), REPEATED);
            stats.pools.push(Pool {
                name: name.to_owned(),
                total: value("Total", total)?,
                current: value("Current", current)?,
                max: value("Max", max)?,
                fail: value("Fail", fail)?,
            });
            Ok(())
        }
        _ if POOLS.contains(&name) => bail!("expected four numbers"),
        (_, [level]) if LEVELS.contains(&name) => insert(&mut stats.levels, name, level),
        (_, [count]) => insert(&mut stats.counters, name, count),
        _ => bail!("expected one number"),
    }
}
