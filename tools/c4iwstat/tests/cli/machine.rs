// SPDX-License-Identifier: GPL-2.0

//! A made-up machine: its `/sys`, its `/proc`, and the programs that are run on it.

use crate::{EPS, FAILURES, Outcome, STATS, command};
use std::{fs, os::unix::fs::symlink, path::PathBuf, process::Command};
use tempfile::TempDir;

pub const DRIVER: &str = "sys/kernel/debug/iw_cxgb4";
pub const ADAPTER: &str = "sys/kernel/debug/iw_cxgb4/0000:01:00.4";
pub const CXGB4: &str = "sys/kernel/debug/cxgb4/0000:01:00.4";
pub const FUNCTION: &str = "sys/bus/pci/drivers/cxgb4/0000:01:00.4";
pub const DIED: &str = "died at 2023-11-14T22:15:00.250000Z of a fatal error (fatal_error)";

const COUNTERS: &str = "lifespan=10 ip4InSegs=52 failTcamFull=2 failBacklogFull=5 faults=7 stray=6 \
    unanswered=0 quarantined=0 unstopped=0 tcamFull=60 actOfldConnFails=8 pasOfldConnFails=9 \
    negAdvRcvd=10 qidTotal=1024 qidCurrent=512 qidFail=7 ocqpmemTotal=0 ocqpmemCurrent=0 ocqpmemFail=0 \
    irdTotal=4096 irdCurrent=2";

const CM_IDS: &str = "[\
    {'ifname':'cxgb4_0','port':2,'pid':321,'comm':'r\\np\x1bing',\
        'src-addr':'192.0.2.1:40001','dst-addr':'192.0.2.2:7174'}\n,\
    {'ifname':'cxgb4_0','port':1,'comm':'nvmet_rdma',\
        'src-addr':'[2001:db8::1]:4420','dst-addr':'[2001:db8::2]:50112'},\
    {'ifname':'cxgb4_0','comm':'nvmet_rdma','src-addr':'0.0.0.0:4420'},\
    {'ifname':'siw0','port':1,'pid':9,'comm':'other',\
        'src-addr':'192.0.2.1:40002','dst-addr':'192.0.2.3:7174'}]\n";

pub struct Machine(TempDir);

impl Machine {
    pub fn with_c_driver() -> Self {
        let machine = Self(TempDir::new().unwrap());
        machine.write("proc/mounts", "none /sys/kernel/debug debugfs rw 0 0\n");
        machine.write("sys/module/iw_cxgb4/refcnt", "0\n");
        machine.write(&format!("{ADAPTER}/eps"), EPS);
        machine.write(&format!("{ADAPTER}/stats"), STATS);
        machine.prints("dmesg", "iw_cxgb4: 0000:01:00.4: up\n");
        machine.prints("ip", "[]\n");
        machine
    }

    /// It has no `status`, and no figures in sysfs.
    pub fn with_first_release() -> Self {
        let machine = Self::with_c_driver();
        machine.write("sys/module/iw_cxgb4/version", "1.2.3-rust\n");
        machine.write(&format!("{ADAPTER}/failures"), FAILURES);
        machine.write(&format!("{ADAPTER}/health"), " STRAY: 6\nQUARANTINED: 1\n");
        machine
    }

    pub fn healthy() -> Self {
        let machine = Self::with_first_release();
        machine.write(&format!("{ADAPTER}/status"), "state=up\n");
        for (port, flags) in [(0, "0x1003\n"), (1, "0x1002\n")] {
            machine.write(
                &format!("{FUNCTION}/net/eth{port}/dev_port"),
                &format!("{port}\n"),
            );
            machine.write(&format!("{FUNCTION}/net/eth{port}/flags"), flags);
        }
        machine.port_state(1, "4: ACTIVE");
        machine.port_state(2, "1: DOWN");
        for (name, value) in COUNTERS.split(' ').filter_map(|pair| pair.split_once('=')) {
            machine.count(name, value.parse().unwrap());
            let of_port = format!("{FUNCTION}/infiniband/cxgb4_0/ports/1/hw_counters/{name}");
            machine.write(&of_port, value);
        }
        machine.write(
            &format!("{FUNCTION}/infiniband/cxgb4_0/fw_ver"),
            "1.23.3.0\n",
        );
        // cxgb4 has the other functions too.
        machine.write(
            "sys/bus/pci/drivers/cxgb4/0000:01:00.0/net/mgmtpf1,0/flags",
            "0x1003\n",
        );
        machine.prints("ss", "");
        machine.prints("rdma", &CM_IDS.replace('\'', "\""));
        machine
    }

    pub fn dead() -> Self {
        let machine = Self::healthy();
        machine.remove(&format!("{FUNCTION}/infiniband"));
        for name in ["eps", "stats"] {
            fs::remove_file(machine.path(&format!("{ADAPTER}/{name}"))).unwrap();
        }
        let status = "state=dead time=1700000100.250000 reason=fatal_error\n";
        machine.write(&format!("{ADAPTER}/status"), status);
        machine
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn count(&self, name: &str, value: u64) {
        let path = format!("{FUNCTION}/infiniband/cxgb4_0/hw_counters/{name}");
        self.write(&path, &format!("{value}\n"));
    }

    pub fn port_state(&self, port: u32, state: &str) {
        let path = format!("{FUNCTION}/infiniband/cxgb4_0/ports/{port}/state");
        self.write(&path, &format!("{state}\n"));
    }

    pub fn prints(&self, program: &str, text: &str) {
        self.write(&format!("bin/{program}.output"), text);
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/program");
        _ = symlink(script, self.path(&format!("bin/{program}")));
    }

    pub fn has_run(&self, program: &str) -> bool {
        self.path(&format!("bin/{program}.ran")).exists()
    }

    pub fn remove(&self, name: &str) {
        fs::remove_dir_all(self.path(name)).unwrap();
    }

    /// Makes a file unreadable, for root too.
    pub fn spoil(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
        fs::create_dir(self.path(name)).unwrap();
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = command(arguments);
        command.arg("--root").arg(self.0.path());
        command
            .env("PATH", self.path("bin"))
            .current_dir(self.0.path());
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments), b"")
    }
}
