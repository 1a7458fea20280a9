// SPDX-License-Identifier: GPL-2.0

use crate::{EPS, FAILURES, Outcome, STATS, command, run};
use std::{fs, path::PathBuf, process::Command};
use tempfile::TempDir;

const DRIVER: &str = "sys/kernel/debug/iw_cxgb4";
pub const ADAPTER: &str = "sys/kernel/debug/iw_cxgb4/0000:01:00.4";

pub struct Machine(TempDir);

impl Machine {
    pub fn with_c_driver() -> Self {
        let machine = Self(TempDir::new().unwrap());
        machine.write("proc/mounts", "none /sys/kernel/debug debugfs rw 0 0\n");
        machine.write("sys/module/iw_cxgb4/refcnt", "0\n");
        machine.write(&format!("{ADAPTER}/eps"), EPS);
        machine.write(&format!("{ADAPTER}/stats"), STATS);
        machine
    }

    pub fn with_rust_driver() -> Self {
        let machine = Self::with_c_driver();
        machine.write("sys/module/iw_cxgb4/version", "1.2.3-rust\n");
        machine.write(&format!("{ADAPTER}/failures"), FAILURES);
        machine.write(&format!("{ADAPTER}/health"), " STRAY: 6\nQUARANTINED: 1\n");
        machine
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn remove(&self, name: &str) {
        fs::remove_dir_all(self.path(name)).unwrap();
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = command(arguments);
        command.arg("--root").arg(self.0.path());
        command
    }

    fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments), b"")
    }
}

#[test]
fn the_rust_driver() {
    let machine = Machine::with_rust_driver();
    let rows = run("-", format!("{EPS}{FAILURES}")).text();
    let expected = format!("Adapter 0000:01:00.4, driver 1.2.3-rust\n\n{rows}");
    assert_eq!(machine.run("").text(), expected);
    let stats = &machine.run("stats --json").json()[0]["stats"];
    assert_eq!(stats["counters"]["STRAY"], 6);
    assert_eq!(stats["levels"]["QUARANTINED"], 1);
}

#[test]
fn the_c_driver() {
    let machine = Machine::with_c_driver();
    for (view, dump) in [("", EPS), ("stats", STATS)] {
        let expected = format!(
            "Adapter 0000:01:00.4, driver C\n\n{}",
            run("-", dump).text()
        );
        assert_eq!(machine.run(view).text(), expected);
    }
    machine.run("failures").fails(1, "the C driver is loaded");
}

#[test]
fn two_adapters() {
    let machine = Machine::with_c_driver();
    machine.write(&format!("{DRIVER}/0000:82:00.4/eps"), "");
    assert_eq!(machine.run("--json").json()[1]["device"], "0000:82:00.4");
    let second = "Adapter 0000:82:00.4, driver C\n\n0 endpoints\n";
    assert_eq!(machine.run("--device 82:00.4").text(), second);
    let unknown = machine.run("--device 03:00.4");
    unknown.fails(1, "there are: 0000:01:00.4, 0000:82:00.4");
}

#[test]
fn debugfs_elsewhere() {
    let machine = Machine::with_c_driver();
    let expected = machine.run("").text();
    fs::rename(machine.path("sys/kernel/debug"), machine.path("de bug")).unwrap();
    let mounts = "proc /proc proc rw 0 0\nnone /de\\040bug debugfs rw 0 0\n";
    machine.write("proc/mounts", mounts);
    assert_eq!(machine.run("").text(), expected);
}

#[test]
fn each_obstacle_is_named_with_its_cure() {
    let machine = Machine::with_rust_driver();
    machine.remove(ADAPTER);
    machine.run("").fails(1, "no adapter: bring a port");
    machine.remove(DRIVER);
    machine.run("").fails(1, "debugfs=off");
    machine.write("proc/mounts", "proc /proc proc rw 0 0\n");
    machine
        .run("")
        .fails(1, "not mounted: run 'mount -t debugfs");
    machine.remove("sys/module/iw_cxgb4");
    machine
        .run("")
        .fails(1, "not loaded: run 'modprobe iw_cxgb4'");
}
