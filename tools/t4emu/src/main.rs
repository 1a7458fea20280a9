// SPDX-License-Identifier: GPL-2.0

//! The emulator's command line.

use std::error::Error;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};
use std::sync::mpsc;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, ValueEnum};
use t4emu::adapter::Adapter;
use t4emu::chip::{Capability, Chip};
use t4emu::log::Log;
use t4emu::net::{Network, Waker};
use t4emu::profile::{Card, Config};
use t4emu::{server, wire};

/// Serves an emulated Chelsio adapter to QEMU, and exits when QEMU has gone.
///
/// The status is 1 if the driver broke a rule, and 2 after any other failure.
#[derive(Parser)]
// The last of a repeated option counts, so that `scripts/guest --emulator-arg` can override any.
#[command(args_override_self = true)]
struct Options {
    /// Where QEMU's vfio-user-pci device connects
    #[arg(long, value_name = "PATH")]
    socket: PathBuf,

    /// Where the serial port of t4ctl connects
    #[arg(long, value_name = "PATH")]
    control: PathBuf,

    /// The adapter's generation
    #[arg(long, default_value = "t4")]
    chip: Chip,

    /// The adapter's tables, ports and forms of message
    #[arg(long, default_value = "small")]
    profile: Profile,

    /// Let the firmware open connections
    #[arg(long)]
    fw_offload: bool,

    /// Have resources for 16,000 endpoints
    #[arg(long)]
    large: bool,

    /// Have the memory, queue ids and IRD of a real card
    #[arg(long, conflicts_with = "large")]
    card: Option<Card>,

    /// What the firmware can do, in place of what is usual for the chip: "none", or some of dsgl,
    /// tpte-request, write-completion, write-immediate and srq, with commas between them
    #[arg(long, value_name = "LIST", value_parser = capabilities)]
    capabilities: Option<&'static [Capability]>,

    /// The size of an egress queue's status page
    #[arg(long, value_name = "BYTES", default_value_t = 64, value_parser = status_pages())]
    status_page: usize,

    /// How many queues share a doorbell page, in place of what is usual for the chip
    #[arg(long, value_name = "N", value_parser = queue_densities())]
    queues_per_page: Option<u32>,

    /// Make a choice of "t4ctl set", which "t4ctl reset" then returns to
    #[arg(long, value_name = "NAME=VALUE", value_delimiter = ',')]
    set: Vec<String>,

    /// Give T4 memory for on-chip send queues
    #[arg(long)]
    on_chip_queues: bool,

    /// The size of the guest's pages
    #[arg(long, value_name = "BYTES", default_value_t = 4096, value_parser = page_sizes())]
    page_size: usize,

    /// The fourth byte of the Ethernet addresses
    #[arg(long, value_name = "N", default_value_t = 1)]
    station: u8,

    /// Write every message to FILE
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,

    /// Carry port 0's frames on this socket
    #[arg(long, value_name = "PATH")]
    wire: Option<PathBuf>,

    /// Capture the wire's frames in FILE
    #[arg(long, value_name = "FILE", requires = "wire")]
    pcap: Option<PathBuf>,
}

#[derive(Clone, Copy, Eq, PartialEq, ValueEnum)]
enum Profile {
    /// Small tables, and one form of each message
    Small,
    /// As the adapter leaves the factory
    Vendor,
}

fn page_sizes() -> impl TypedValueParser<Value = usize> {
    PossibleValuesParser::new(["4096", "16384"]).try_map(|size| size.parse::<usize>())
}

fn status_pages() -> impl TypedValueParser<Value = usize> {
    PossibleValuesParser::new(["64", "128"]).try_map(|size| size.parse::<usize>())
}

/// With fewer than these, BAR2 would not have a page for every queue.
fn queue_densities() -> impl TypedValueParser<Value = u32> {
    PossibleValuesParser::new(["32", "64", "128", "256"]).try_map(|count| count.parse::<u32>())
}

/// The list lasts as long as the process, as the chips' own lists do.
fn capabilities(list: &str) -> Result<&'static [Capability], String> {
    if list == "none" {
        return Ok(&[]);
    }
    let chosen = list
        .split(',')
        .map(|name| Capability::from_str(name, false));
    Ok(chosen.collect::<Result<Vec<_>, _>>()?.leak())
}

impl Options {
    fn config(&self) -> Config {
        let usual = Config::new(self.chip, self.profile == Profile::Vendor, self.large);
        let config = Config {
            fw_offload: self.fw_offload,
            on_chip_queues: self.on_chip_queues,
            station: self.station,
            page_size: self.page_size,
            status_page: self.status_page,
            queues_per_page: self.queues_per_page,
            capabilities: self.capabilities.unwrap_or(usual.capabilities),
            ..usual
        };
        self.card.map_or(config, |card| config.with_card(card))
    }
}

fn at(path: &Path) -> impl Fn(std::io::Error) -> String {
    move |error| format!("{}: {error}", path.display())
}

/// Returns whether the driver kept every rule.
fn run(options: &Options) -> Result<bool, Box<dyn Error>> {
    let trace = options
        .trace
        .as_deref()
        .map(|path| File::create(path).map_err(at(path)));
    let config = options.config();
    // Only T6's abort messages have room for the index of a cached SRQ buffer.
    if config.capabilities.contains(&Capability::Srq) && config.chip != Chip::T6 {
        return Err("only T6 can have the capability srq".into());
    }
    let log = Log::new(&config, trace.transpose()?);

    let (sender, wake_ups) = mpsc::sync_channel(1);
    let waker = Waker::new(sender);
    let wire: Option<Box<dyn Network>> = match &options.wire {
        Some(path) => {
            let wire = wire::open(path, options.pcap.as_deref(), waker.clone());
            Some(Box::new(wire.map_err(at(path))?))
        }
        None => None,
    };
    let mut adapter = Adapter::new(config, log.clone(), wire);
    for choice in &options.set {
        let (name, value) = choice.split_once('=').ok_or("--set takes NAME=VALUE")?;
        adapter.preset(name, value)?;
    }
    server::serve(adapter, &options.socket, &options.control, waker, wake_ups)?;
    Ok(log.complaints().is_empty())
}

fn main() -> ExitCode {
    // A device with a dead thread would only hang its guest.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::exit(2);
    }));

    match run(&Options::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(error) => {
            eprintln!("t4emu: {error}");
            ExitCode::from(2)
        }
    }
}
