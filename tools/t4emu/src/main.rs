// SPDX-License-Identifier: GPL-2.0

//! The emulator's command line.

use std::error::Error;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};
use std::sync::mpsc;

use lexopt::prelude::*;
use t4emu::adapter::Adapter;
use t4emu::chip::Chip;
use t4emu::log::Log;
use t4emu::net::{Network, Waker};
use t4emu::profile::Config;
use t4emu::{server, wire};

const USAGE: &str = "\
usage: t4emu --socket PATH --control PATH [OPTION...]

Serves an emulated Chelsio adapter to QEMU, and exits when QEMU has gone.
The status is 1 if the driver broke a rule, and 2 after any other failure.

  --socket PATH     where QEMU's vfio-user-pci device connects
  --control PATH    where the serial port of t4ctl connects
  --chip t4|t5|t6   the adapter's generation (t4)
  --profile small|vendor
                    its tables, ports and habits: tidy, or the factory's (small)
  --fw-offload      let the firmware open connections
  --large           have resources for 16,000 endpoints
  --on-chip-queues  give T4 memory for on-chip send queues
  --page-size 4096|16384
                    the size of the guest's pages (4096)
  --station N       the fourth byte of the Ethernet addresses (1)
  --trace FILE      write every message to FILE
  --wire PATH       carry port 0's frames on this socket
  --pcap FILE       capture the wire's frames in FILE";

#[derive(Default)]
struct Options {
    config: Config,
    socket: Option<PathBuf>,
    control: Option<PathBuf>,
    trace: Option<PathBuf>,
    wire: Option<PathBuf>,
    pcap: Option<PathBuf>,
}

fn parse_options() -> Result<Options, lexopt::Error> {
    let mut options = Options::default();
    let mut chip = Chip::T4;
    let mut vendor = false;
    let mut large = false;
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        match argument {
            Long("socket") => options.socket = Some(parser.value()?.into()),
            Long("control") => options.control = Some(parser.value()?.into()),
            Long("chip") => chip = parser.value()?.parse()?,
            Long("profile") => {
                vendor = parser.value()?.parse_with(|name| match name {
                    "small" => Ok(false),
                    "vendor" => Ok(true),
                    _ => Err("the profiles are small and vendor"),
                })?;
            }
            Long("fw-offload") => options.config.fw_offload = true,
            Long("large") => large = true,
            Long("on-chip-queues") => options.config.on_chip_queues = true,
            Long("page-size") => {
                options.config.page_size = parser.value()?.parse_with(|size| match size {
                    "4096" => Ok(4096),
                    "16384" => Ok(16384),
                    _ => Err("the page sizes are 4096 and 16384"),
                })?;
            }
            Long("station") => options.config.station = parser.value()?.parse()?,
            Long("trace") => options.trace = Some(parser.value()?.into()),
            Long("wire") => options.wire = Some(parser.value()?.into()),
            Long("pcap") => options.pcap = Some(parser.value()?.into()),
            Short('h') | Long("help") => {
                println!("{USAGE}");
                process::exit(0);
            }
            _ => return Err(argument.unexpected()),
        }
    }
    options.config = Config {
        fw_offload: options.config.fw_offload,
        on_chip_queues: options.config.on_chip_queues,
        station: options.config.station,
        page_size: options.config.page_size,
        ..Config::new(chip, vendor, large)
    };
    Ok(options)
}

fn at(path: &Path) -> impl Fn(std::io::Error) -> String {
    move |error| format!("{}: {error}", path.display())
}

/// Returns whether the driver kept every rule.
fn run() -> Result<bool, Box<dyn Error>> {
    let options = parse_options()?;
    let (Some(socket), Some(control)) = (&options.socket, &options.control) else {
        return Err(format!("--socket and --control are needed\n{USAGE}").into());
    };
    let trace = options
        .trace
        .as_deref()
        .map(|path| File::create(path).map_err(at(path)));
    let log = Log::new(options.config.chip, trace.transpose()?);

    let (sender, wake_ups) = mpsc::sync_channel(1);
    let waker = Waker::new(sender);
    let wire: Option<Box<dyn Network>> = match (&options.wire, options.pcap.as_deref()) {
        (Some(path), pcap) => Some(Box::new(
            wire::open(path, pcap, waker.clone()).map_err(at(path))?,
        )),
        (None, Some(_)) => return Err("--pcap needs --wire".into()),
        (None, None) => None,
    };
    let adapter = Adapter::new(options.config, log.clone(), wire);
    server::serve(adapter, socket, control, waker, wake_ups)?;
    Ok(log.complaints().is_empty())
}

fn main() -> ExitCode {
    // A device with a dead thread would only hang its guest.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::exit(2);
    }));

    match run() {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(error) => {
            eprintln!("t4emu: {error}");
            ExitCode::from(2)
        }
    }
}
