// SPDX-License-Identifier: GPL-2.0

//! The rows of the debugfs files. Each says by its start which file it is from.

mod endpoint;
mod failure;
mod stats;

use crate::report::{Report, Status, Unreadable};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::{
    error::Error,
    fmt,
    str::FromStr,
    time::{Duration, UNIX_EPOCH},
};

pub const NO_ROW: &str = "it is not a row of eps, stats or failures";

/// The first second of the year 10000, which RFC 3339 cannot write.
const END_OF_TIME: u64 = 253_402_300_800;

/// The error for a row that an adapter has only once.
#[derive(Debug)]
pub struct Repeated;

impl fmt::Display for Repeated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the row has come before")
    }
}

impl Error for Repeated {}

fn refuse_repeated(is_known: bool) -> Result<(), Repeated> {
    if is_known { Err(Repeated) } else { Ok(()) }
}

fn value<T: FromStr>(name: &str, text: &str) -> Result<T> {
    text.parse()
        .map_err(|_| anyhow!("{name} cannot be {text:?}"))
}

/// From seconds since 1970, with six decimals, to RFC 3339.
fn time(text: &str) -> Result<String> {
    let since = || {
        let (seconds, fraction) = text.split_once('.').filter(|parts| parts.1.len() == 6)?;
        let seconds = seconds.parse().ok().filter(|&s| s < END_OF_TIME)?;
        Some(Duration::from_secs(seconds) + Duration::from_micros(fraction.parse().ok()?))
    };
    let since = since().with_context(|| format!("time cannot be {text:?}"))?;
    Ok(humantime::format_rfc3339_micros(UNIX_EPOCH + since).to_string())
}

fn status(row: &str) -> Result<Status> {
    let field = |key: &str| {
        let mut pairs = row
            .split_whitespace()
            .filter_map(|word| word.split_once('='));
        let text = pairs.find_map(|(name, text)| (name == key).then_some(text));
        text.with_context(|| format!("the row has no {key}"))
    };
    match field("state")? {
        "up" => Ok(Status::Up),
        "dead" => Ok(Status::Dead {
            time: time(field("time")?)?,
            reason: field("reason")?.to_owned(),
        }),
        other => bail!("state cannot be {other:?}"),
    }
}

/// A row, by the file that it is from.
#[derive(Clone, Copy)]
pub enum Row<'a> {
    Endpoint(&'a str),
    Failure(&'a str),
    Status(&'a str),
    Stats(&'a str),
}

impl<'a> Row<'a> {
    /// The row that `line` ends in, and what stands before it.
    pub fn find(line: &'a str) -> Option<(&'a str, Self)> {
        let mut in_word = false;
        for (at, c) in line.char_indices() {
            if !in_word {
                let (before, rest) = line.split_at(at);
                let ends_word = |rest: &str| rest.chars().next().is_none_or(char::is_whitespace);
                if rest.strip_prefix("ep").is_some_and(ends_word) {
                    return Some((before, Self::Endpoint(rest)));
                } else if rest.starts_with("time=") {
                    return Some((before, Self::Failure(rest)));
                } else if rest.starts_with("state=") {
                    return Some((before, Self::Status(rest)));
                }
            }
            in_word = c.is_alphanumeric();
        }
        let (before, rest) = line.split_at(stats::start(line)?);
        Some((before, Self::Stats(rest)))
    }

    pub fn text(self) -> &'a str {
        let (Self::Endpoint(text) | Self::Failure(text) | Self::Status(text) | Self::Stats(text)) =
            self;
        text
    }

    /// Another row of the same file.
    pub fn with_text(self, text: &str) -> Row<'_> {
        match self {
            Self::Endpoint(_) => Row::Endpoint(text),
            Self::Failure(_) => Row::Failure(text),
            Self::Status(_) => Row::Status(text),
            Self::Stats(_) => Row::Stats(text),
        }
    }

    pub fn add_to(self, report: &mut Report) -> Result<()> {
        let text = self.text();
        // What is read is printed again, perhaps to a terminal.
        let plain = |c: char| !c.is_control() || c == '\t';
        ensure!(text.chars().all(plain), "it has a control character");
        match self {
            Self::Endpoint(_) => {
                let row = endpoint::parse(text)?;
                report.endpoints.get_or_insert_default().push(row);
            }
            Self::Failure(_) => {
                let row = failure::parse(text)?;
                report.failures.get_or_insert_default().push(row);
            }
            Self::Status(_) => {
                refuse_repeated(report.status.is_some())?;
                report.status = Some(status(text)?);
            }
            Self::Stats(_) => stats::add(report.stats.get_or_insert_default(), text)?,
        }
        Ok(())
    }
}

/// Adds every line of one of the driver's own files to `report`, as a row or as unreadable.
pub fn add_file(report: &mut Report, file: &str, text: &str) {
    for (index, line) in text.lines().enumerate() {
        let line = line.trim_matches(|c: char| c.is_whitespace() || c == '\0');
        let added = match Row::find(line) {
            Some(("", row)) => row.add_to(report),
            _ if line.is_empty() => Ok(()),
            _ => Err(anyhow!("{NO_ROW}")),
        };
        if let Err(reason) = added {
            (report.unreadable).push(Unreadable::new(file, index, &reason, line));
        }
    }
}
