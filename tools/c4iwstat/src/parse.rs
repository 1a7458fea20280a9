// SPDX-License-Identifier: GPL-2.0

//! Sorts lines into a report. Each row says by its start which file it is from, so a dump may
//! hold several files, and the shell's prompts between them.

mod endpoint;
mod failure;
mod stats;

use crate::report::{Report, Unreadable};
use anyhow::{Result, anyhow, bail, ensure};
use std::str::FromStr;

fn value<T: FromStr>(name: &str, text: &str) -> Result<T> {
    text.parse()
        .map_err(|_| anyhow!("{name} cannot be {text:?}"))
}

/// Such as `root@host:~# cat eps`, `[root@host ~]#` or `$ sudo cat stats`.
fn is_prompt(line: &str) -> bool {
    let ends_prompt = |word: &str| word != "<->" && word.ends_with(['#', '$', '%', '>', '❯']);
    line.starts_with("[sudo]") || line.split_whitespace().take(3).any(ends_prompt)
}

fn add_line(report: &mut Report, line: &str) -> Result<()> {
    let first = line.split_whitespace().next().unwrap_or_default();
    let is_row = first == "ep" || first.starts_with("time=");
    if line.is_empty() || (!is_row && is_prompt(line)) {
        return Ok(());
    }
    // What is read is printed again, perhaps to a terminal.
    let plain = |c: char| !c.is_control() || c == '\t';
    ensure!(line.chars().all(plain), "it has a control character");

    if first == "ep" {
        let row = endpoint::parse(line)?;
        report.endpoints.get_or_insert_default().push(row);
    } else if is_row {
        let row = failure::parse(line)?;
        report.failures.get_or_insert_default().push(row);
    } else if let Some((name, rest)) = stats::split(line) {
        stats::add(report.stats.get_or_insert_default(), &name, rest)?;
    } else {
        bail!("it is not a row of eps, stats or failures");
    }
    Ok(())
}

/// Adds every line of `file` to `report`, as a row or as unreadable.
pub fn add_lines(report: &mut Report, file: &str, bytes: &[u8]) {
    let padding = |c: char| c.is_whitespace() || matches!(c, '\0' | '\u{feff}');
    for (index, line) in String::from_utf8_lossy(bytes).lines().enumerate() {
        let line = line.trim_matches(padding);
        if let Err(reason) = add_line(report, line) {
            report.unreadable.push(Unreadable {
                file: file.to_owned(),
                line: index + 1,
                reason: reason.to_string(),
                text: line.to_owned(),
            });
        }
    }
}
