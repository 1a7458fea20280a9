// SPDX-License-Identifier: GPL-2.0

//! Finds the driver and its adapters, or says why they cannot be found and what to do.

use crate::files::{CM_IDS, Files};
use anyhow::{Error, Result, anyhow, bail, ensure};
use std::{
    io::{self, ErrorKind},
    path::PathBuf,
};

pub const MODULE: &str = "sys/module/iw_cxgb4";
pub const USUAL_DEBUGFS: &str = "sys/kernel/debug/iw_cxgb4";
pub const USUAL_CXGB4_DEBUGFS: &str = "sys/kernel/debug/cxgb4";
const FUNCTIONS: &str = "sys/bus/pci/drivers/cxgb4";
const NOT_LOADED: &str = "the module iw_cxgb4 is not loaded: run 'modprobe iw_cxgb4'";

pub fn is_pci_address(text: &str) -> bool {
    // A domain can have more than four digits.
    let shape = text.replace(|c: char| c.is_ascii_hexdigit(), "0");
    shape.starts_with("0000") && shape.trim_start_matches('0') == ":00:00.0"
}

pub struct Port {
    pub name: String,
    /// From 0.
    pub number: Option<u32>,
    /// Whether the administrator has brought it up.
    pub up: bool,
}

pub struct Adapter {
    pub pci: String,
    pub rdma_device: Option<String>,
    pub ports: Vec<Port>,
    /// Its directory, if it has one that can be seen.
    pub debugfs: Option<String>,
}

impl Adapter {
    pub fn sysfs(&self) -> String {
        format!("{FUNCTIONS}/{}", self.pci)
    }

    pub fn rdma_sysfs(&self) -> Option<String> {
        let device = self.rdma_device.as_ref()?;
        Some(format!("{}/infiniband/{device}", self.sysfs()))
    }

    /// The driver is given an adapter when its first port comes up.
    fn is_in_use(&self) -> bool {
        self.rdma_device.is_some() || self.debugfs.is_some() || self.ports.iter().any(|p| p.up)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        let ports = self.ports.iter().map(|port| port.name.as_str());
        let names = [Some(self.pci.as_str()), self.rdma_device.as_deref()];
        names.into_iter().flatten().chain(ports)
    }

    fn describe(&self) -> String {
        let others: Vec<_> = self.names().skip(1).collect();
        match others.as_slice() {
            [] => self.pci.clone(),
            _ => format!("{} ({})", self.pci, others.join(" ")),
        }
    }
}

fn our_version(files: &Files) -> Option<String> {
    let version = files.word(&format!("{MODULE}/version"));
    version.filter(|version| version.ends_with("-rust"))
}

/// Netlink reaches the running kernel, whichever machine's files `--root` names.
fn kernel_has_another_driver() -> bool {
    let files = Files::Under(PathBuf::from("/"));
    files.list(MODULE).is_ok() && our_version(&files).is_none()
}

pub struct Host {
    pub files: Files,
}

impl Host {
    /// The module's version, or `C`.
    pub fn driver(&self) -> String {
        our_version(&self.files).unwrap_or("C".to_owned())
    }

    /// The RDMA core's list of connection ids. No driver but ours may be asked for it.
    pub fn cm_ids(&self) -> Option<io::Result<String>> {
        let available = match self.files {
            Files::Archived(_) => {
                our_version(&self.files).is_some() || self.files.read(CM_IDS.0).is_ok()
            }
            Files::Under(_) => our_version(&self.files).is_some() && !kernel_has_another_driver(),
        };
        available.then(|| self.files.output(&CM_IDS))
    }

    fn debugfs_mount(&self) -> Option<String> {
        self.files
            .read("proc/mounts")
            .ok()?
            .lines()
            .find_map(|line| {
                let mut words = line.split(' ').skip(1);
                let path = words.next()?.trim_start_matches('/').replace("\\040", " ");
                (words.next()? == "debugfs").then_some(path)
            })
    }

    /// The directory of cxgb4's own files on an adapter.
    pub fn cxgb4_debugfs(&self, pci: &str) -> Option<String> {
        Some(format!("{}/cxgb4/{pci}", self.debugfs_mount()?))
    }

    fn locked_down(&self) -> bool {
        let modes = self.files.word("sys/kernel/security/lockdown");
        modes.is_some_and(|modes| !modes.contains("[none]"))
    }

    pub fn cannot_read(&self, path: &str, error: &io::Error) -> Error {
        let path = self.files.name(path);
        match error.raw_os_error() {
            Some(libc::EPERM) if self.locked_down() => anyhow!(
                "no permission to read {path}: the kernel is locked down, as under Secure Boot, \
                 and this driver's file is not read-only"
            ),
            Some(libc::EPERM | libc::EACCES) => {
                anyhow!("no permission to read {path}: run this as root")
            }
            _ => anyhow!("cannot read {path}: {error}"),
        }
    }

    /// The driver's directory, and the adapters' names in it.
    pub fn debugfs(&self) -> Result<(String, Vec<String>)> {
        let mount = self.debugfs_mount();
        let top = (mount.as_ref()).map_or(USUAL_DEBUGFS.into(), |path| format!("{path}/iw_cxgb4"));
        match (self.files.list(&top), &self.files, mount) {
            (Ok(names), ..) => Ok((top, names)),
            (_, Files::Archived(_), _) => {
                bail!("the archive has nothing from debugfs: see its README")
            }
            (Err(error), ..) if error.kind() != ErrorKind::NotFound => {
                Err(self.cannot_read(&top, &error))
            }
            (.., None) => {
                bail!("debugfs is not mounted: run 'mount -t debugfs none /sys/kernel/debug'")
            }
            (.., Some(_)) => bail!("debugfs has no directory iw_cxgb4: boot without debugfs=off"),
        }
    }

    fn names_in(&self, path: &str) -> Vec<String> {
        self.files.list(path).unwrap_or_default()
    }

    fn ports(&self, pci: &str) -> Vec<Port> {
        let net = format!("{FUNCTIONS}/{pci}/net");
        let port = |name: String| {
            let word = |file| self.files.word(&format!("{net}/{name}/{file}"));
            let flags = word("flags").and_then(|text| i32::from_str_radix(text.get(2..)?, 16).ok());
            Port {
                number: word("dev_port").and_then(|text| text.parse().ok()),
                up: flags.is_some_and(|flags| flags & libc::IFF_UP != 0),
                name,
            }
        };
        // A PCI function that only manages virtual functions has an interface, but no port.
        let names = self.names_in(&net).into_iter();
        let mut ports: Vec<_> = names
            .filter(|name| !name.starts_with("mgmtpf"))
            .map(port)
            .collect();
        ports.sort_by_key(|port| port.number);
        ports
    }

    /// The number of each port of the adapter's RDMA device, from 1, and the file of its state.
    pub fn port_states(&self, adapter: &Adapter) -> Vec<(u32, String)> {
        let Some(device) = adapter.rdma_sysfs() else {
            return Vec::new();
        };
        let files = (1..).map(|port| (port, format!("{device}/ports/{port}/state")));
        files.take_while(|(_, path)| self.files.has(path)).collect()
    }

    /// Every adapter, whether it is in use or not.
    pub fn all_adapters(&self) -> Vec<Adapter> {
        let (top, known) = self.debugfs().unwrap_or_default();
        let mut names = [self.names_in(FUNCTIONS), known.clone()].concat();
        names.retain(|name| is_pci_address(name));
        names.sort();
        names.dedup();
        let adapter = |pci: String| Adapter {
            rdma_device: self
                .names_in(&format!("{FUNCTIONS}/{pci}/infiniband"))
                .pop(),
            ports: self.ports(&pci),
            debugfs: known.contains(&pci).then(|| format!("{top}/{pci}")),
            pci,
        };
        let adapters = names.into_iter().map(adapter);
        adapters
            .filter(|one| one.is_in_use() || !one.ports.is_empty())
            .collect()
    }

    /// Keeps the adapter that has the name `wanted`, or a port below the interface of that name.
    pub fn choose(&self, adapters: &mut Vec<Adapter>, wanted: &str) -> Result<()> {
        let all: Vec<_> = adapters.iter().map(Adapter::describe).collect();
        let links = self.names_in(&format!("sys/class/net/{wanted}"));
        // lspci leaves out the domain.
        let mut names = vec![wanted.to_owned(), format!("0000:{wanted}")];
        names.extend(
            links
                .iter()
                .filter_map(|link| Some(link.strip_prefix("lower_")?.to_owned())),
        );
        adapters.retain(|one| {
            one.names()
                .any(|name| names.iter().any(|other| other == name))
        });
        ensure!(
            !adapters.is_empty(),
            "no adapter {wanted}; there are: {}",
            all.join(", ")
        );
        Ok(())
    }

    /// The adapters that are in use, or the one of them that is `wanted`. There is at least one.
    pub fn adapters(&self, wanted: Option<&str>) -> Result<Vec<Adapter>> {
        let debugfs = self.debugfs();
        ensure!(
            debugfs.is_ok() || self.files.list(MODULE).is_ok(),
            "{NOT_LOADED}"
        );
        let mut adapters = self.all_adapters();
        if adapters.is_empty() {
            debugfs?;
        } else if let Some(wanted) = wanted {
            self.choose(&mut adapters, wanted)?;
        }
        adapters.retain(Adapter::is_in_use);
        ensure!(
            !adapters.is_empty(),
            "iw_cxgb4 has no adapter{}: bring a port of one up, with 'ip link set PORT up'",
            wanted.map(|name| format!(" {name}")).unwrap_or_default()
        );
        Ok(adapters)
    }
}
