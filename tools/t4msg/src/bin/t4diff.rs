// SPDX-License-Identifier: GPL-2.0

//! Compares what two drivers sent to the adapter.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use t4msg::{Allowance, Masks, Side, Span, Trace, compare, compare_forms};

/// Compares the requests in two traces of t4emu, or in two marked spans of one.
///
/// Exits with 0 if they are equal, 1 if they differ and 2 if they cannot be compared.
#[derive(Parser)]
struct Args {
    /// The left trace
    #[arg(required_unless_present = "masks")]
    left: Option<PathBuf>,
    /// The right trace, if it is another file
    #[arg(required_unless_present_any = ["masks", "spans", "cases"])]
    right: Option<PathBuf>,
    /// Compare only from each of these markers to the marker after it
    #[arg(long, num_args = 2, value_names = ["LEFT", "RIGHT"])]
    spans: Vec<String>,
    /// Compare each span whose marker is "LEFT NAME" with that of "RIGHT NAME"
    #[arg(long, num_args = 2, value_names = ["LEFT", "RIGHT"], conflicts_with = "spans")]
    cases: Vec<String>,
    /// Compare only which forms of request occur, and not their order or number
    #[arg(long)]
    forms: bool,
    /// Expect a difference: "MESSAGE [FIELD=NUMBER...] -> OUTCOME", where OUTCOME is "nothing",
    /// "ignored", or some of FIELD=NUMBER and FIELD=*
    #[arg(long, value_name = "RULE")]
    allow: Vec<Allowance>,
    /// Show at most this many differences of two spans
    #[arg(long, default_value_t = 40)]
    limit: usize,
    /// List the bits that are ignored, and why
    #[arg(long, exclusive = true)]
    masks: bool,
}

/// Returns NAME if the marker is "PREFIX NAME".
fn case_name<'a>(marker: &'a str, prefix: &str) -> Option<&'a str> {
    marker.strip_prefix(prefix)?.strip_prefix(' ')
}

fn span<'a>(trace: &'a Trace, marker: Option<&String>) -> Result<Span<'a>> {
    marker.map_or(Ok(trace.whole()), |name| trace.span(name))
}

impl Args {
    fn load(&self, path: &Path) -> Result<Trace> {
        let wanted = |marker: &str| {
            self.spans.is_empty() && self.cases.is_empty()
                || self.spans.iter().any(|span| span == marker)
                || self
                    .cases
                    .iter()
                    .any(|prefix| case_name(marker, prefix).is_some())
        };
        let read = || Trace::parse(&fs::read_to_string(path)?, wanted);
        read().with_context(|| path.display().to_string())
    }

    /// Prints how two spans differ, and returns whether they are equal.
    fn report(&mut self, title: &str, spans: [Span<'_>; 2]) -> Result<bool> {
        let [left, right] = Side::both(spans, &Masks::default(), &mut self.allow);
        ensure!(left.requests() > 0, "{title}the left side holds no request");
        let differences = if self.forms {
            compare_forms(&left, &right)
        } else {
            compare(&left, &right)
        };
        for line in differences.iter().take(self.limit) {
            println!("{line}");
        }
        let count = differences.len();
        println!("{title}{} requests, {count} differences", left.requests());
        Ok(count == 0)
    }

    fn report_cases(&mut self, left: &Trace, right: &Trace) -> Result<bool> {
        let prefixes = self.cases.clone();
        let names = left
            .markers()
            .filter_map(|marker| case_name(marker, &prefixes[0]));
        let names: Vec<_> = names.collect();
        ensure!(!names.is_empty(), "no marker begins with {}", prefixes[0]);
        let mut equal = true;
        for name in names {
            let left = left.span(&format!("{} {name}", prefixes[0]))?;
            let right = right.span(&format!("{} {name}", prefixes[1]))?;
            equal &= self.report(&format!("{name}: "), [left, right])?;
        }
        Ok(equal)
    }

    fn run(mut self) -> Result<bool> {
        let Some(left) = &self.left else {
            print!("{}", Masks::TEXT);
            return Ok(true);
        };
        let left = self.load(left)?;
        let right = self
            .right
            .as_ref()
            .map(|path| self.load(path))
            .transpose()?;
        let right = right.as_ref().unwrap_or(&left);
        let equal = if self.cases.is_empty() {
            let spans = [
                span(&left, self.spans.first())?,
                span(right, self.spans.last())?,
            ];
            self.report("", spans)?
        } else {
            self.report_cases(&left, right)?
        };
        for allowance in &self.allow {
            println!("allowed {} times: {allowance}", allowance.uses());
        }
        Ok(equal)
    }
}

fn main() -> ExitCode {
    match Args::parse().run() {
        Ok(equal) => ExitCode::from(u8::from(!equal)),
        Err(error) => {
            eprintln!("t4diff: {error:#}");
            ExitCode::from(2)
        }
    }
}
