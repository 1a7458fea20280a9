// SPDX-License-Identifier: GPL-2.0

//! The command line.

use crate::{filter::Filter, report::View};
use c4iw_version::VERSION;
use clap::{Args, CommandFactory, Parser, Subcommand, error::ErrorKind, value_parser};
use std::{
    path::{Path, PathBuf},
    time::Duration,
};

/// Shows the endpoints, counters and failed connections of iw_cxgb4.
///
/// With no command: the endpoints and the latest failures, or all that FILE holds.
#[derive(Parser)]
#[command(version = VERSION)]
pub struct Options {
    #[command(subcommand)]
    pub command: Option<Command>,

    #[command(flatten)]
    input: Input,

    /// Only the adapter with this PCI address, RDMA device or port
    #[arg(short, long, global = true, value_name = "NAME")]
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
pub enum Command {
    /// Connections and listeners, with states, flags and history by name
    #[command(visible_alias = "eps")]
    Endpoints(Input),
    /// The use of the adapter's resources, and counts of events
    Stats(Input),
    /// The connections that have failed lately, and why
    Failures(Input),
    /// Whether the adapter is alive, and the signs that it misbehaves
    Health(Input),
    /// A verdict in one line, and the status 0 to 3 of a monitoring plugin
    Check {
        #[command(flatten)]
        marks: Marks,
        #[command(flatten)]
        input: Input,
    },
    /// Every figure, in Prometheus's text format
    Metrics {
        /// Replace this file, in one step, instead of printing
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Write an archive for a bug report
    Report(Archive),
}

/// Where `check` draws its lines.
#[derive(Args, Clone, Copy)]
pub struct Marks {
    /// Warn of a pool that is at least so full
    #[arg(long, value_name = "PERCENT", default_value_t = 90)]
    #[arg(value_parser = value_parser!(u8).range(1..=100))]
    pub full: u8,
    /// Warn of a refusal, and mention a fault, for so long
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    pub recent: u64,
}

#[derive(Args)]
pub struct Input {
    /// Saved debugfs files or a report's archive, to read instead; - is standard input
    file: Option<PathBuf>,
}

#[derive(Args)]
pub struct Archive {
    /// The new archive [default: c4iwstat-TIME.tar.gz]
    #[arg(value_name = "ARCHIVE")]
    pub output: Option<PathBuf>,

    /// Hide IP and MAC addresses, the host's name and memory keys
    #[arg(short, long)]
    pub mask: bool,

    /// Put this text file in too; may be repeated
    #[arg(long, value_name = "FILE")]
    pub add: Vec<PathBuf>,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok();
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .filter(|interval| !interval.is_zero())
        .ok_or("it takes a number of seconds above 0; a command goes before it")
}

impl Options {
    pub fn from_command_line() -> Result<Self, clap::Error> {
        let options = Self::try_parse()?;
        match options.conflict() {
            Some(message) => Err(Self::command().error(ErrorKind::ArgumentConflict, message)),
            None => Ok(options),
        }
    }

    /// clap cannot relate options that stand on either side of a command.
    fn conflict(&self) -> Option<&'static str> {
        let view = self.view();
        let filter = &self.filter;
        let own_format = matches!(view, View::Check | View::Metrics)
            || matches!(self.command, Some(Command::Report(_)));
        if self.command.is_some() && self.input.file.is_some() {
            Some("FILE goes after the command")
        } else if self.file().is_some() && (self.watch.is_some() || self.device.is_some()) {
            Some("--watch and --device are for the running driver, not for a FILE")
        } else if self.count.is_some() && self.watch.is_none() {
            Some("--count needs --watch")
        } else if own_format && (self.json || self.watch.is_some()) {
            Some("--json and --watch do not go with check, metrics or report")
        } else if (own_format || matches!(view, View::Stats | View::Health)) && !filter.is_empty() {
            Some("this command is of the whole adapter, and cannot be filtered")
        } else if view != View::Failures && filter.is_for_failures() {
            Some("--cause needs the command 'failures', and so does --kind")
        } else {
            None
        }
    }

    pub fn view(&self) -> View {
        match self.command {
            None | Some(Command::Report(_)) => View::Overview,
            Some(Command::Endpoints(_)) => View::Endpoints,
            Some(Command::Stats(_)) => View::Stats,
            Some(Command::Failures(_)) => View::Failures,
            Some(Command::Health(_)) => View::Health,
            Some(Command::Check { .. }) => View::Check,
            Some(Command::Metrics { .. }) => View::Metrics,
        }
    }

    pub fn file(&self) -> Option<&Path> {
        use Command::{Check, Endpoints, Failures, Health, Metrics, Report, Stats};
        let input = match &self.command {
            Some(Endpoints(input) | Stats(input) | Failures(input) | Health(input)) => input,
            Some(Check { input, .. }) => input,
            None | Some(Metrics { .. } | Report(_)) => &self.input,
        };
        input.file.as_deref()
    }
}
