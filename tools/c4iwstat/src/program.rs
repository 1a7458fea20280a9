// SPDX-License-Identifier: GPL-2.0

//! Carries out each command, and gives the exit status.

use crate::{
    archive, check,
    cli::{Command, Options},
    files::Files,
    host::Host,
    live, metrics, rates,
    report::{Report, View},
    saved, show,
};
use anyhow::{Context, Result};
use std::{
    env,
    fs::{self, Permissions},
    io::{self, BufWriter, IsTerminal, Read, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::ExitCode,
    thread,
    time::{Duration, Instant, SystemTime},
};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

fn read_saved(path: &Path, view: View) -> Result<Vec<Report>> {
    let (name, bytes) = if path == Path::new("-") {
        let mut bytes = Vec::new();
        let read = io::stdin().read_to_end(&mut bytes);
        ("standard input".to_owned(), read.map(|_| bytes))
    } else {
        (path.display().to_string(), fs::read(path))
    };
    let bytes = bytes.with_context(|| format!("cannot read {name}"))?;
    saved::read(&name, &bytes, view)
}

fn this_host(options: &Options) -> Host {
    let files = Files::Under(options.root.clone());
    Host { files }
}

/// One report for each adapter.
fn sample(options: &Options) -> Result<Vec<Report>> {
    let mut reports = match options.file() {
        Some(path) => read_saved(path, options.view())?,
        None => live::read(
            &this_host(options),
            options.device.as_deref(),
            options.view(),
        )?,
    };
    (reports.iter_mut()).for_each(|report| options.filter.apply(report));
    Ok(reports)
}

/// Says on standard error what is missing, and returns whether everything could be read.
fn complain(reports: &[Report]) -> Result<bool> {
    let mut err = BufWriter::new(io::stderr());
    for report in reports {
        for text in report.problems().chain(report.notes.iter().cloned()) {
            writeln!(err, "c4iwstat: {text}")?;
        }
    }
    err.flush()?;
    Ok(reports.iter().flat_map(Report::problems).next().is_none())
}

fn print(options: &Options, reports: &[Report]) -> Result<bool> {
    let all_read = complain(reports)?;
    let text = match (options.json, options.watch) {
        (true, None) => serde_json::to_string_pretty(reports)? + "\n",
        (true, Some(_)) => serde_json::to_string(reports)? + "\n",
        (false, _) => show::reports(reports, options.view()),
    };
    io::stdout().write_all(text.as_bytes())?;
    Ok(all_read)
}

/// Replaces the file in one step, so that a collector never reads half of it.
fn replace(path: &Path, text: &str) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(text.as_bytes())?;
    (file.as_file()).set_permissions(Permissions::from_mode(0o644))?;
    file.persist(path)?;
    Ok(())
}

/// Even a failure is written, so that older figures do not stand in for it.
fn export(options: &Options, output: Option<&Path>) -> Result<bool> {
    let reports = sample(options);
    let text = metrics::text(reports.as_deref().unwrap_or_default());
    match output {
        Some(path) => {
            replace(path, &text).with_context(|| format!("cannot write {}", path.display()))?;
        }
        None => io::stdout().write_all(text.as_bytes())?,
    }
    complain(&reports?)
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

/// Does what the command line asks for.
pub fn run() -> ExitCode {
    let options = match Options::from_command_line() {
        Ok(options) => options,
        // From a plugin, the usual status for a wrong command line would mean "critical".
        Err(error) if error.use_stderr() && env::args_os().any(|word| word == "check") => {
            return check::unknown(error.to_string().lines().take(1).collect());
        }
        Err(error) => error.exit(),
    };
    let outcome = match (&options.command, options.watch) {
        (Some(Command::Check { marks, .. }), _) => return check::judge(sample(&options), *marks),
        (Some(Command::Metrics { output }), _) => export(&options, output.as_deref()),
        (Some(Command::Report(archive)), _) => {
            archive::write(&this_host(&options), options.device.as_deref(), archive)
        }
        (_, Some(interval)) => watch(&options, interval),
        (_, None) => sample(&options).and_then(|reports| print(&options, &reports)),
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
