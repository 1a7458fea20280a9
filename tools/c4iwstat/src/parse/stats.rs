// SPDX-License-Identifier: GPL-2.0

//! A row of `stats` or `health`. Rows have been added over the years, so any may be missing.

use super::{refuse_repeated, value};
use crate::{
    names::{LEVELS, POOLS},
    report::{Pool, Stats},
};
use anyhow::{Result, bail};
use std::collections::BTreeMap;

/// Where the row's name starts, if the line ends in such a row.
pub fn start(line: &str) -> Option<usize> {
    let (before, rest) = line.rsplit_once(':')?;
    let of_name = |c: char| c.is_ascii_alphabetic() || c.is_whitespace() || c == '_';
    let name = before[before.trim_end_matches(of_name).len()..].trim_start();
    let capitals = name.starts_with(|c: char| c.is_ascii_uppercase())
        && !name.contains(|c: char| c.is_ascii_lowercase());
    let figures = (rest.trim_start()).starts_with(|c: char| c.is_ascii_digit() || c == '-');
    let worded = ["Object", "DB_State"].contains(&joined(name).as_str());
    (capitals && figures || worded).then_some(before.len() - name.len())
}

fn joined(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join("_")
}

fn insert(map: &mut BTreeMap<String, u64>, name: &str, text: &str) -> Result<()> {
    refuse_repeated(map.contains_key(name))?;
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

pub fn add(stats: &mut Stats, row: &str) -> Result<()> {
    let (name, rest) = row.split_once(':').unwrap_or_default();
    let name = &*joined(name);
    let words: Vec<_> = rest.split_whitespace().collect();
    match (name, words.as_slice()) {
        ("Object", ["Total", "Current", "Max", "Fail"]) => {
            Ok(refuse_repeated(!stats.pools.is_empty())?)
        }
        ("Object", _) => bail!("expected the columns Total, Current, Max and Fail"),
        ("DB_State", _) => add_doorbells(stats, &words),
        (_, [total, current, max, fail]) => {
            refuse_repeated(stats.pools.iter().any(|pool| pool.name == name))?;
            stats.pools.push(Pool {
                name: name.to_owned(),
                total: value("Total", total)?,
                current: value("Current", current)?,
                max: Some(value("Max", max)?),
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
