// SPDX-License-Identifier: GPL-2.0

//! What goes into the archive.

use super::network;
use crate::{
    cli::Archive,
    fallback,
    files::{CM_IDS, KERNEL_LOG, Program},
    host::{Adapter, Host, MODULE, USUAL_CXGB4_DEBUGFS, USUAL_DEBUGFS},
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
/// The firmware's log, and the use of the adapter's ids.
const OF_CXGB4: [&str; 2] = ["devlog", "tids"];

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
            // cxgb4 has a `devlog` even if the firmware keeps none.
            Err(error) if error.raw_os_error() == Some(libc::ENXIO) => {}
            Err(error) => {
                (self.found.missing).push(self.host.cannot_read(path, &error).to_string())
            }
        }
        None
    }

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

    fn add(&mut self, path: String, text: String) {
        self.found.files.insert(path, text);
    }

    fn add_output(&mut self, program: &Program, output: io::Result<String>) {
        match output {
            Ok(text) => self.add(program.0.to_owned(), text),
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

    /// Copies those of `names` that are in `directory` to `usual`, and returns them.
    fn copy_debugfs(&mut self, directory: &str, usual: &str, names: &[&str]) -> String {
        let mut copied = Vec::new();
        for name in names {
            if let Some(text) = self.read(&format!("{directory}/{name}")) {
                self.add(format!("{usual}/{name}"), text);
                copied.push(*name);
            }
        }
        copied.join(" ")
    }

    fn adapter(&mut self, adapter: &Adapter) {
        let pci = &adapter.pci;
        let sysfs = adapter.sysfs();
        self.copy_each(&sysfs, &BOARD);
        for port in &adapter.ports {
            self.copy_each(&format!("{sysfs}/net/{}", port.name), &PORT);
        }
        for (_, path) in self.host.port_states(adapter) {
            self.copy(path);
        }
        self.describe(&format!("{pci}: the board and its ports"));
        if let Some(device) = adapter.rdma_sysfs() {
            self.copy_each(&device, &FIRMWARE);
            self.copy_all(&format!("{device}/hw_counters"));
            self.describe(&format!("{pci}: the firmware's version, and the counters"));
        }
        if let Some(directory) = &adapter.debugfs {
            let names = self.copy_debugfs(directory, &format!("{USUAL_DEBUGFS}/{pci}"), &FILES);
            self.describe(&format!("{pci}: from debugfs, {names}"));
        }
        if let Some(directory) = self.host.cxgb4_debugfs(pci) {
            let usual = format!("{USUAL_CXGB4_DEBUGFS}/{pci}");
            let names = self.copy_debugfs(&directory, &usual, &OF_CXGB4);
            self.describe(&format!("{pci}: from cxgb4's debugfs, {names}"));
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
            self.add(sharing::ARCHIVED.into(), serde_json::to_string(&sockets)?);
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
        self.add(name.clone(), text);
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
        found: Found::default(),
        described: 0,
    };
    let obstacle = host.adapters(wanted).and_then(|_| host.debugfs()).err();
    (collector.found.missing).extend(obstacle.map(|error| error.to_string()));

    VERSIONS
        .iter()
        .for_each(|&path| collector.copy(path.into()));
    collector.describe("the versions of the kernel, the distribution and the driver");
    if let Some(reason) = fallback::reason(host) {
        collector.add(fallback::ARCHIVED.into(), reason + "\n");
        collector.describe("why the C driver is loaded, though the Rust driver is installed");
    }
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
    for list in &network::LISTS {
        let output = host.files.output(list);
        collector.add_output(list, output.and_then(|text| network::keep(&text)));
    }
    collector.describe("the host's links and addresses, routes, and neighbours");
    collector.add_output(&KERNEL_LOG, host.files.output(&KERNEL_LOG));
    collector.describe("the kernel's whole log");
    for path in &options.add {
        (collector.attach(path)).with_context(|| format!("cannot add {}", path.display()))?;
    }
    // If `ip` cannot be run, that is said once.
    collector.found.missing.dedup();
    Ok(collector.found)
}
