// SPDX-License-Identifier: GPL-2.0

//! `c4iwtest`: the acceptance test of an adapter and its driver.

#![deny(unsafe_code)]
#![expect(
    clippy::single_range_in_vec_init,
    reason = "a list of buffers often has one"
)]

mod cli;
mod control;
mod link;
mod on_chip;
#[expect(unsafe_code, reason = "it calls rdma-core")]
mod rdma;
mod record;
mod run;
mod side;
mod station;
mod steps;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use cli::Options;
use record::{Figures, Record};
use station::Station;
use std::{path::PathBuf, process::ExitCode, time::SystemTime};

/// The test could not begin, or left no archive. clap exits with the same status after a wrong
/// command line.
const NO_VERDICT: u8 = 2;

fn archive_path(options: &Options) -> Result<PathBuf> {
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let usual = || format!("c4iwtest-{}.tar.gz", time.replace(['-', ':'], "")).into();
    let path = options.output.clone().unwrap_or_else(usual);
    ensure!(!path.exists(), "{} exists already", path.display());
    let writable = tempfile::tempfile_in(PathBuf::from(".").join(&path).with_file_name(""));
    writable.with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

/// Returns whether the test has passed.
fn test(options: &Options) -> Result<bool> {
    if let Some(conflict) = options.conflict() {
        bail!("{conflict}");
    }
    let path = archive_path(options)?;
    let earlier = options.compare.as_ref().map(|path| {
        Figures::from_archive(path)
            .with_context(|| format!("cannot compare with {}", path.display()))
    });
    let earlier = earlier.transpose()?;
    let station = Station::at(options.address)?;
    on_chip::refuse_with_c_driver(&station)?;

    let mut record = Record::default();
    record.figures.driver.clone_from(&station.driver);
    record.say(&format!("{}: {station}\n", options.address));
    let ends = run::meet(options, &mut record)?;
    let result = run::all(options, &station, ends, &mut record);
    if let Some(earlier) = earlier.as_ref().filter(|_| result.is_ok()) {
        record.compare(earlier);
    }
    let verdict = match &result {
        Ok(count) => format!("PASSED: {count}"),
        Err(error) => format!("FAILED: {error:#}"),
    };
    record.say(&format!("\n{verdict}\n\n"));
    record
        .archive(&path, options.mask)
        .context("there is no archive")?;
    let verdict = verdict.lines().next().unwrap_or_default();
    record.say(&format!(
        "\n{verdict}. The evidence is in {}\n",
        path.display()
    ));
    Ok(result.is_ok())
}

fn main() -> ExitCode {
    match test(&Options::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("c4iwtest: {error:#}");
            ExitCode::from(NO_VERDICT)
        }
    }
}
