// SPDX-License-Identifier: GPL-2.0

//! Compares what two drivers sent to the adapter.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use t4msg::{Masks, Side, Trace, compare};

/// Compares the requests in two traces of t4emu, or in two marked spans of one.
///
/// Exits with 0 if they are equal, 1 if they differ and 2 if they cannot be compared.
#[derive(Parser)]
struct Args {
    /// The left trace
    #[arg(required_unless_present = "masks")]
    left: Option<PathBuf>,
    /// The right trace, if it is another file
    #[arg(required_unless_present_any = ["masks", "spans"])]
    right: Option<PathBuf>,
    /// Compare only from each of these markers to the marker after it
    #[arg(long, num_args = 2, value_names = ["LEFT", "RIGHT"])]
    spans: Vec<String>,
    /// Show at most this many differences
    #[arg(long, default_value_t = 40)]
    limit: usize,
    /// List the bits that are ignored, and why
    #[arg(long, exclusive = true)]
    masks: bool,
}

fn load(path: &Path) -> Result<Trace> {
    let read = || fs::read_to_string(path)?.parse();
    read().with_context(|| path.display().to_string())
}

fn side(trace: &Trace, marker: Option<&String>) -> Result<Side> {
    let span = marker.map_or(Ok(trace.whole()), |name| trace.span(name))?;
    Ok(Side::new(span, &Masks::default()))
}

fn run(args: &Args) -> Result<bool> {
    let Some(left) = &args.left else {
        print!("{}", Masks::TEXT);
        return Ok(true);
    };
    let left = load(left)?;
    let right = args.right.as_deref().map(load).transpose()?;
    let right = side(right.as_ref().unwrap_or(&left), args.spans.last())?;
    let left = side(&left, args.spans.first())?;
    ensure!(left.requests() > 0, "the left side holds no request");
    let differences = compare(&left, &right);
    for line in differences.iter().take(args.limit) {
        println!("{line}");
    }
    let count = differences.len();
    println!("{} requests, {count} differences", left.requests());
    Ok(count == 0)
}

fn main() -> ExitCode {
    match run(&Args::parse()) {
        Ok(equal) => ExitCode::from(u8::from(!equal)),
        Err(error) => {
            eprintln!("t4diff: {error:#}");
            ExitCode::from(2)
        }
    }
}
