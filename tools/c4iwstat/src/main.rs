// SPDX-License-Identifier: GPL-2.0

//! `c4iwstat`: reads iw_cxgb4's debugfs files, live or saved, and spells them out.

#![forbid(unsafe_code)]

mod cli;
mod filter;
mod live;
mod names;
mod parse;
mod rates;
mod report;
mod show;

use anyhow::{Context, Result};
use cli::Options;
use report::Report;
use std::{
    fs,
    io::{self, IsTerminal, Read, Write},
    path::Path,
    process::ExitCode,
    thread,
    time::{Duration, Instant, SystemTime},
};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

fn read_dump(path: &Path) -> Result<Report> {
    let (name, bytes) = if path == Path::new("-") {
        let mut bytes = Vec::new();
        let read = io::stdin().read_to_end(&mut bytes);
        ("standard input".to_owned(), read.map(|_| bytes))
    } else {
        (path.display().to_string(), fs::read(path))
    };
    let bytes = bytes.with_context(|| format!("cannot read {name}"))?;
    let mut report = Report::default();
    parse::add_lines(&mut report, &name, &bytes);
    Ok(report)
}

/// One report for each adapter, with the unreadable lines named on standard error.
fn sample(options: &Options) -> Result<Vec<Report>> {
    let mut reports = match options.file() {
        Some(path) => vec![read_dump(path)?],
        None => live::read(options)?,
    };
    for report in &mut reports {
        for line in &report.unreadable {
            eprintln!("c4iwstat: {line}");
        }
        report.keep(options.view())?;
        options.filter.apply(report);
    }
    Ok(reports)
}

/// Returns whether every line could be read.
fn print(options: &Options, reports: &[Report]) -> Result<bool> {
    let text = match (options.json, options.watch) {
        (true, None) => serde_json::to_string_pretty(reports)? + "\n",
        (true, Some(_)) => serde_json::to_string(reports)? + "\n",
        (false, _) => show::reports(reports, options.view()),
    };
    io::stdout().write_all(text.as_bytes())?;
    Ok(reports.iter().all(|report| report.unreadable.is_empty()))
}

fn print_time() -> io::Result<()> {
    let mut out = io::stdout();
    let start = if out.is_terminal() {
        CLEAR_SCREEN
    } else {
        "\n"
    };
    let now = humantime::format_rfc3339_seconds(SystemTime::now());
    writeln!(out, "{start}{now}")
}

fn watch(options: &Options, interval: Duration) -> Result<bool> {
    let mut last: Option<(Instant, Vec<Report>)> = None;
    let mut all_read = true;
    for _ in 0..options.count.unwrap_or(u64::MAX) {
        if let Some((then, _)) = &last {
            thread::sleep(interval.saturating_sub(then.elapsed()));
        }
        let now = Instant::now();
        let mut reports = sample(options)?;
        if let Some((then, before)) = &last {
            rates::add(&mut reports, before, now - *then);
        }
        if !options.json {
            print_time()?;
        }
        all_read &= print(options, &reports)?;
        last = Some((now, reports));
    }
    Ok(all_read)
}

fn reader_left(error: &anyhow::Error) -> bool {
    let kind = error.downcast_ref().map(io::Error::kind);
    kind == Some(io::ErrorKind::BrokenPipe)
}

fn main() -> ExitCode {
    let options = Options::from_command_line();
    let outcome = match options.watch {
        Some(interval) => watch(&options, interval),
        None => sample(&options).and_then(|reports| print(&options, &reports)),
    };
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) if reader_left(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("c4iwstat: {error:#}");
            ExitCode::FAILURE
        }
    }
}
