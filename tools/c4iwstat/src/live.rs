// SPDX-License-Identifier: GPL-2.0

//! Reads what a view needs of each adapter of a machine. If one file cannot be read, the others are
//! still shown.

mod counters;
mod links;
mod owners;

use crate::{
    fallback,
    files::Files,
    host::{Adapter, Host},
    parse,
    report::{Report, Status, View},
    sharing,
};
use anyhow::{Result, bail};
use std::io::ErrorKind;

struct Reader<'a> {
    host: &'a Host,
    adapter: &'a Adapter,
    report: Report,
}

impl Reader<'_> {
    /// Returns whether the driver has that file of debugfs.
    fn try_file(&mut self, name: &str) -> Result<bool> {
        let Some(directory) = &self.adapter.debugfs else {
            self.host.debugfs()?;
            return Ok(false);
        };
        let path = format!("{directory}/{name}");
        let files = &self.host.files;
        match files.read(&path) {
            Ok(text) => parse::add_file(&mut self.report, &files.name(&path), &text),
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            Err(error) => return Err(self.host.cannot_read(&path, &error)),
        }
        Ok(true)
    }

    /// Reads a file that either driver has.
    fn file(&mut self, name: &str) -> Result<()> {
        match (self.try_file(name)?, &self.host.files) {
            (true, _) => Ok(()),
            (false, Files::Archived(_)) => bail!("the archive has no {name}: see its README"),
            (false, Files::Under(_)) => bail!("the adapter {} has gone", self.adapter.pci),
        }
    }

    fn attempt(&mut self, part: impl FnOnce(&mut Self) -> Result<()>) {
        if let Err(error) = part(self) {
            // If debugfs as a whole cannot be read, report that once, and not for each file.
            let text = format!("{error:#}");
            if !self.report.errors.contains(&text) {
                self.report.errors.push(text);
            }
        }
    }

    fn is_up(&self) -> bool {
        matches!(self.report.status, Some(Status::Up))
    }

    fn is_c_driver(&self) -> bool {
        self.report.driver.as_deref() == Some("C")
    }

    fn status(&mut self) {
        if self.adapter.debugfs.is_some() {
            self.attempt(|this| this.try_file("status").map(drop));
        }
        let known = self.adapter.debugfs.is_some() || self.adapter.rdma_device.is_some();
        (self.report.status).get_or_insert(if known { Status::Up } else { Status::Missing });
        if let Some(error) = self.host.debugfs().err().filter(|_| !known) {
            (self.report.notes).push(format!("the cause is in debugfs, but {error}"));
        }
    }

    fn links(&mut self) -> Result<()> {
        self.report.links = links::read(self.host, self.adapter)?;
        Ok(())
    }

    fn endpoints(&mut self) -> Result<()> {
        if self.is_up() {
            self.file("eps")?;
            self.report.endpoints.get_or_insert_default();
        }
        Ok(())
    }

    fn owners(&mut self) {
        let rows = self.report.endpoints.as_deref_mut().unwrap_or_default();
        if let Err(error) = owners::add(self.host, self.adapter, rows) {
            (self.report.notes).push(format!("ports and processes are not shown: {error:#}"));
        }
    }

    fn shared_ports(&mut self) {
        if self.adapter.rdma_device.is_none() {
            return;
        }
        let Some(rows) = &mut self.report.endpoints else {
            return;
        };
        if let Err(error) = sharing::add(&self.host.files, rows) {
            let note = format!("shared ports are not shown: {error:#}");
            self.report.notes.push(note);
        }
    }

    fn failures(&mut self, needed: bool) -> Result<()> {
        if needed && self.is_c_driver() {
            bail!(
                "the C driver is loaded, and keeps no record of failures: \
                 see 'c4iwstat stats' and dmesg, or install the Rust driver"
            );
        }
        if self.try_file("failures")? {
            self.report.failures.get_or_insert_default();
        }
        Ok(())
    }

    /// The counters of sysfs need no root, so debugfs is read only for what they lack.
    fn stats(&mut self, view: View) {
        let counters = counters::read(self.host, self.adapter, &mut self.report.errors);
        let enough = counters.has_pools();
        let in_full = matches!(view, View::Overview | View::Stats);
        match self.host.debugfs() {
            Ok(_) if in_full || !enough => {
                if self.is_up() && view != View::Health {
                    self.attempt(|this| this.file("stats"));
                }
                self.attempt(|this| this.try_file("health").map(drop));
            }
            Err(error) if !enough && self.is_up() => self.attempt(|_| Err(error)),
            Err(error) if in_full && self.is_up() => {
                (self.report.notes).push(format!("MAX and the doorbells are not shown: {error}"));
            }
            _ => {}
        }
        counters.add_to(&mut self.report.stats);
    }

    fn read(&mut self, view: View) {
        self.status();
        self.attempt(Self::links);
        match view {
            View::Overview => {
                self.attempt(Self::endpoints);
                self.owners();
                self.shared_ports();
                if matches!(self.host.files, Files::Archived(_)) {
                    self.stats(view);
                }
                self.attempt(|this| this.failures(false));
            }
            View::Endpoints => {
                self.attempt(Self::endpoints);
                self.owners();
                self.shared_ports();
            }
            View::Failures => self.attempt(|this| this.failures(true)),
            View::Health if self.is_c_driver() && self.is_up() => self.attempt(|_| {
                bail!(
                    "the C driver is loaded, and keeps no figures of health: see 'c4iwstat stats'"
                )
            }),
            View::Health => {
                self.stats(view);
                self.report.narrow_to_health();
            }
            View::Stats | View::Check => self.stats(view),
            View::Metrics => {
                self.stats(view);
                match self.host.debugfs() {
                    Ok(_) => self.attempt(Self::endpoints),
                    Err(error) => {
                        (self.report.notes).push(format!("endpoints are not counted: {error}"));
                    }
                }
            }
        }
    }
}

pub fn read(host: &Host, wanted: Option<&str>, view: View) -> Result<Vec<Report>> {
    let fallback = fallback::reason(host);
    let report = |adapter: &Adapter| {
        let report = Report {
            device: Some(adapter.pci.clone()),
            driver: Some(host.driver()),
            fallback: fallback.clone(),
            rdma_device: adapter.rdma_device.clone(),
            ports: adapter.ports.iter().map(|port| port.name.clone()).collect(),
            ..Report::default()
        };
        let mut reader = Reader {
            host,
            adapter,
            report,
        };
        reader.read(view);
        reader.report
    };
    Ok(host.adapters(wanted)?.iter().map(report).collect())
}
