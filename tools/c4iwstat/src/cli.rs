// SPDX-License-Identifier: GPL-2.0

//! The command line.

use crate::{filter::Filter, report::View};
use clap::{Args, CommandFactory, Parser, Subcommand, error::ErrorKind, value_parser};
use std::{
    path::{Path, PathBuf},
    time::Duration,
};

/// Shows the endpoints, counters and failed connections of iw_cxgb4.
///
/// With no command: the endpoints and the latest failures, or all that FILE holds.
#[derive(Parser)]
#[command(version)]
pub struct Options {
    #[command(subcommand)]
    command: Option<Command>,

    #[command(flatten)]
    input: Input,

    /// Only the adapter at this PCI address
    #[arg(short, long, global = true, value_name = "PCI")]
    pub device: Option<String>,

    /// Find /sys and /proc under DIR
    #[arg(long, global = true, value_name = "DIR", default_value = "/")]
    pub root: PathBuf,

    /// Print JSON; with --watch, one line for each sample
    #[arg(short, long, global = true)]
    pub json: bool,

    /// Repeat every SECONDS (1 if not given), and show rates
    #[arg(short, long, global = true, value_name = "SECONDS", value_parser = interval)]
    #[arg(num_args = 0..=1, default_missing_value = "1")]
    pub watch: Option<Duration>,

    /// Stop watching after N samples
    #[arg(short = 'n', long, global = true, value_name = "N")]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    pub count: Option<u64>,

    #[command(flatten)]
    pub filter: Filter,
}

#[derive(Subcommand)]
enum Command {
    /// Connections and listeners, with states, flags and history by name
    #[command(visible_alias = "eps")]
    Endpoints(Input),
    /// The use of the adapter's resources, and counts of events
    Stats(Input),
    /// The connections that have failed lately, and why
    Failures(Input),
}

#[derive(Args)]
struct Input {
    /// A saved copy of the debugfs files to read instead; - is standard input
    file: Option<PathBuf>,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok();
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .filter(|interval| !interval.is_zero())
        .ok_or("it takes a number of seconds above 0; a command goes before it")
}

impl Options {
    /// Ends the program if the command line is wrong.
    pub fn from_command_line() -> Self {
        let options = Self::parse();
        if let Some(message) = options.conflict() {
            Self::command()
                .error(ErrorKind::ArgumentConflict, message)
                .exit();
        }
        options
    }

    /// clap cannot relate options that stand on either side of a command.
    fn conflict(&self) -> Option<&'static str> {
        let (view, filter) = (self.view(), &self.filter);
        if self.command.is_some() && self.input.file.is_some() {
            Some("FILE goes after the command")
        } else if self.file().is_some() && (self.watch.is_some() || self.device.is_some()) {
            Some("--watch and --device are for the running driver, not for a FILE")
        } else if self.count.is_some() && self.watch.is_none() {
            Some("--count needs --watch")
        } else if view == View::Stats && !filter.is_empty() {
            Some("stats are the whole adapter's, and cannot be filtered")
        } else if view != View::Failures && !filter.cause.is_empty() {
            Some("--cause needs the command 'failures'")
        } else {
            None
        }
    }

    pub fn view(&self) -> View {
        match self.command {
            None => View::Overview,
            Some(Command::Endpoints(_)) => View::Endpoints,
            Some(Command::Stats(_)) => View::Stats,
            Some(Command::Failures(_)) => View::Failures,
        }
    }

    pub fn file(&self) -> Option<&Path> {
        use Command::{Endpoints, Failures, Stats};
        match &self.command {
            Some(Endpoints(input) | Stats(input) | Failures(input)) => input.file.as_deref(),
            None => self.input.file.as_deref(),
        }
    }
}
