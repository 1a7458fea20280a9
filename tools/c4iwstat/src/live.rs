// SPDX-License-Identifier: GPL-2.0

//! Reads the running driver's files, or says what keeps it from that and what to do.

use crate::{
    cli::Options,
    parse,
    report::{Report, View},
};
use anyhow::{Error, Result, anyhow, bail, ensure};
use std::{
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

const MODULE: &str = "sys/module/iw_cxgb4";
const USUAL_MOUNT: &str = "sys/kernel/debug";

/// The machine whose `/sys` and `/proc` are under `root`.
struct Host<'a> {
    root: &'a Path,
}

impl Host<'_> {
    fn text(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap_or_default()
    }

    fn debugfs_mount(&self) -> Option<PathBuf> {
        self.text("proc/mounts").lines().find_map(|line| {
            let mut words = line.split(' ').skip(1);
            let path = words.next()?.trim_start_matches('/').replace("\\040", " ");
            (words.next()? == "debugfs").then(|| self.root.join(path))
        })
    }

    fn locked_down(&self) -> bool {
        let modes = self.text("sys/kernel/security/lockdown");
        modes.contains("[integrity]") || modes.contains("[confidentiality]")
    }

    fn cannot_read(&self, path: &Path, error: &io::Error) -> Error {
        let path = path.display();
        match error.raw_os_error() {
            Some(libc::EPERM) if self.locked_down() => anyhow!(
                "no permission to read {path}: the kernel is locked down, as under Secure Boot; \
                 use 'rdma statistic show' and the tracepoints instead"
            ),
            Some(libc::EPERM | libc::EACCES) => {
                anyhow!("no permission to read {path}: run this as root")
            }
            _ => anyhow!("cannot read {path}: {error}"),
        }
    }

    fn why_no_directory(&self) -> Error {
        let loaded = self.root.join(MODULE).exists();
        anyhow!(match (loaded, self.debugfs_mount()) {
            (false, _) => "the module iw_cxgb4 is not loaded: run 'modprobe iw_cxgb4'",
            (true, None) => "debugfs is not mounted: run 'mount -t debugfs none /sys/kernel/debug'",
            (true, Some(_)) => "debugfs has no directory iw_cxgb4: boot without debugfs=off",
        })
    }

    /// The driver's directory, and the adapters' names in it.
    fn adapters(&self) -> Result<(PathBuf, Vec<String>)> {
        let mount = self.debugfs_mount();
        let top = mount
            .unwrap_or(self.root.join(USUAL_MOUNT))
            .join("iw_cxgb4");
        let entries = fs::read_dir(&top).map_err(|error| match error.kind() {
            ErrorKind::NotFound => self.why_no_directory(),
            _ if self.root.join("sys/module").exists() && !self.root.join(MODULE).exists() => {
                self.why_no_directory()
            }
            _ => self.cannot_read(&top, &error),
        })?;
        let mut names: Vec<_> = entries
            .flatten()
            .map(|entry| entry.file_name().to_string_lossy().into_owned())
            .collect();
        names.sort();
        ensure!(
            !names.is_empty(),
            "iw_cxgb4 has no adapter: bring a port of one up, with 'ip link set PORT up'"
        );
        Ok((top, names))
    }

    /// Returns whether the file exists.
    fn add_file(&self, report: &mut Report, path: &Path) -> Result<bool> {
        match fs::read(path) {
            Ok(bytes) => parse::add_lines(report, &path.display().to_string(), &bytes),
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            Err(error) => return Err(self.cannot_read(path, &error)),
        }
        Ok(true)
    }

    fn report(&self, top: &Path, device: &str, view: View) -> Result<Report> {
        let version = self.text(&format!("{MODULE}/version")).trim().to_owned();
        let driver = Some(version).filter(|version| version.ends_with("-rust"));
        let mut report = Report {
            device: Some(device.to_owned()),
            driver: driver.or(Some("C".to_owned())),
            ..Report::default()
        };
        let (needed, optional) = match view {
            View::Overview => ("eps", Some("failures")),
            View::Endpoints => ("eps", None),
            View::Stats => ("stats", Some("health")),
            View::Failures => ("failures", None),
        };
        let directory = top.join(device);
        if !self.add_file(&mut report, &directory.join(needed))? {
            ensure!(
                view != View::Failures || !directory.exists(),
                "the C driver is loaded, and keeps no record of failures: \
                 see 'c4iwstat stats' and dmesg, or install the Rust driver"
            );
            bail!("the adapter {device} has gone");
        }
        if view == View::Overview {
            report.endpoints.get_or_insert_default();
        }
        if let Some(name) = optional {
            if self.add_file(&mut report, &directory.join(name))? && name == "failures" {
                report.failures.get_or_insert_default();
            }
        }
        Ok(report)
    }
}

pub fn read(options: &Options) -> Result<Vec<Report>> {
    let host = Host {
        root: &options.root,
    };
    let (top, mut names) = host.adapters()?;
    if let Some(wanted) = &options.device {
        let all = names.join(", ");
        // lspci leaves out the domain.
        names.retain(|name| name == wanted || *name == format!("0000:{wanted}"));
        ensure!(!names.is_empty(), "no adapter {wanted}; there are: {all}");
    }
    let report = |name: &String| host.report(&top, name, options.view());
    names.iter().map(report).collect()
}
