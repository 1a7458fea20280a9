// SPDX-License-Identifier: GPL-2.0

//! What goes into the archive.

use super::mask::Mask;
use crate::{
    cli::Archive,
    files::{CM_IDS, KERNEL_LOG, Program},
    host::{Adapter, Host, MODULE, USUAL_DEBUGFS},
    names::FILES,
    parse,
    report::Report,
    sharing,
};
use anyhow::{Context, Result, ensure};
use std::{
    collections::BTreeMap,
    fs,
    io::{self, ErrorKind},
    path::Path,
};

const VERSIONS: [&str; 5] = [
    "proc/version",
    "etc/os-release",
    "sys/module/iw_cxgb4/version",
    "sys/module/iw_cxgb4/srcversion",
    "sys/module/iw_cxgb4/refcnt",
];
#[rustfmt::skip]
const BOARD: [&str; 8] = [
    "vendor", "device", "subsystem_vendor", "subsystem_device", "revision", "numa_node",
    "current_link_speed", "current_link_width",
];
const FIRMWARE: [&str; 3] = ["fw_ver", "hw_rev", "board_id"];
const PORT: [&str; 4] = ["dev_port", "flags", "operstate", "mtu"];

#[derive(Default)]
pub struct Found {
    pub files: BTreeMap<String, String>,
    /// A line for each kind of file.
    pub contents: Vec<String>,
    /// Why something is not there.
    pub missing: Vec<String>,
}

struct Collector<'a> {
    host: &'a Host,
    mask: Option<Mask>,
    found: Found,
    /// How many files `contents` accounts for.
    described: usize,
}

impl Collector<'_> {
    /// Not every driver, kernel or distribution has every file, so an absent one is no error.
    fn read(&mut self, path: &str) -> Option<String> {
        match self.host.files.read(path) {
            Ok(text) => return Some(text),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => {
                (self.found.missing).push(self.host.cannot_read(path, &error).to_string())
            }
        }
        None
    }

    /// Adds a file that has no addresses, unmasked: a firmware's version would be taken for one.
    fn copy(&mut self, path: String) {
        if let Some(text) = self.read(&path) {
            self.found.files.insert(path, text);
        }
    }

    fn copy_each(&mut self, directory: &str, names: &[impl AsRef<str>]) {
        for name in names {
            self.copy(format!("{directory}/{}", name.as_ref()));
        }
    }

    fn copy_all(&mut self, directory: &str) {
        self.copy_each(
            directory,
            &self.host.files.list(directory).unwrap_or_default(),
        );
    }

    fn add_masked(&mut self, path: String, text: String) {
        let masked = self.mask.as_mut().map(|mask| mask.apply(&text));
        self.found.files.insert(path, masked.unwrap_or(text));
    }

    fn add_output(&mut self, program: &Program, output: io::Result<String>) {
        match output {
            Ok(text) => self.add_masked(program.0.to_owned(), text),
            Err(error) => self.found.missing.push(error.to_string()),
        }
    }

    /// Accounts for the files that have come since the last call.
    fn describe(&mut self, what: &str) {
        let count = self.found.files.len() - self.described;
        if count > 0 {
            let noun = if count == 1 { "file " } else { "files" };
            self.found
                .contents
                .push(format!("{count:5} {noun}  {what}\n"));
        }
        self.described += count;
    }

    fn adapter(&mut self, adapter: &Adapter) {
        let pci = &adapter.pci;
        let sysfs = adapter.sysfs();
        self.copy_each(&sysfs, &BOARD);
        for port in &adapter.ports {
            self.copy_each(&format!("{sysfs}/net/{}", port.name), &PORT);
        }
        self.describe(&format!("{pci}: the board and its ports"));
        if let Some(device) = adapter.rdma_sysfs() {
            self.copy_each(&device, &FIRMWARE);
            self.copy_all(&format!("{device}/hw_counters"));
            self.describe(&format!("{pci}: the firmware's version, and the counters"));
        }
        if let Some(directory) = &adapter.debugfs {
            let mut names = Vec::new();
            for name in FILES {
                if let Some(text) = self.read(&format!("{directory}/{name}")) {
                    self.add_masked(format!("{USUAL_DEBUGFS}/{pci}/{name}"), text);
                    names.push(name);
                }
            }
            self.describe(&format!("{pci}: from debugfs, {}", names.join(" ")));
        }
    }

    /// Of the host's TCP sockets, only those that share a port go into the archive.
    fn shared_ports(&mut self, adapters: &[Adapter]) -> Result<()> {
        let mut report = Report::default();
        for directory in adapters.iter().filter_map(|one| one.debugfs.as_ref()) {
            // If the file cannot be read, that has been said already.
            let text = self.host.files.read(&format!("{directory}/eps"));
            parse::add_file(&mut report, "eps", &text.unwrap_or_default());
        }
        let mut rows = report.endpoints.unwrap_or_default();
        sharing::add(&self.host.files, &mut rows)?;
        let mut sockets = Vec::new();
        for socket in rows.into_iter().flat_map(|row| row.shared_with) {
            if !sockets.contains(&socket) {
                sockets.push(socket);
            }
        }
        if !sockets.is_empty() {
            self.add_masked(sharing::ARCHIVED.into(), serde_json::to_string(&sockets)?);
            self.describe("the TCP sockets that share a port with an RDMA listener");
        }
        Ok(())
    }

    fn attach(&mut self, path: &Path) -> Result<()> {
        let text = fs::read_to_string(path)?;
        let name = format!(
            "added/{}",
            path.file_name()
                .context("it has no name")?
                .to_string_lossy()
        );
        ensure!(
            !self.found.files.contains_key(&name),
            "another file has that name"
        );
        self.add_masked(name.clone(), text);
        self.describe(&name);
        Ok(())
    }
}

/// A machine without the module or an adapter gets a report too.
pub fn all(host: &Host, wanted: Option<&str>, options: &Archive) -> Result<Found> {
    let mut adapters = host.all_adapters();
    if let Some(wanted) = wanted {
        host.choose(&mut adapters, wanted)?;
    }
    let mut collector = Collector {
        host,
        mask: options.mask.then(Mask::default),
        found: Found::default(),
        described: 0,
    };
    let obstacle = host.adapters(wanted).and_then(|_| host.debugfs()).err();
    (collector.found.missing).extend(obstacle.map(|error| error.to_string()));

    VERSIONS
        .iter()
        .for_each(|&path| collector.copy(path.into()));
    collector.describe("the versions of the kernel, the distribution and the driver");
    collector.copy_all(&format!("{MODULE}/parameters"));
    collector.copy_all("sys/module/cxgb4/parameters");
    collector.describe("the parameters of iw_cxgb4 and cxgb4");
    adapters
        .iter()
        .for_each(|adapter| collector.adapter(adapter));
    if adapters.iter().any(|adapter| adapter.rdma_device.is_some()) {
        if let Some(output) = host.cm_ids() {
            collector.add_output(&CM_IDS, output);
        }
        collector.describe("the processes that have RDMA connections");
        if let Err(error) = collector.shared_ports(&adapters) {
            collector.found.missing.push(error.to_string());
        }
    }
    collector.add_output(&KERNEL_LOG, host.files.output(&KERNEL_LOG));
    collector.describe("the kernel's whole log");
    for path in &options.add {
        (collector.attach(path)).with_context(|| format!("cannot add {}", path.display()))?;
    }
    Ok(collector.found)
}
