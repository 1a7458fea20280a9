// SPDX-License-Identifier: GPL-2.0

//! The C driver is loaded, though ours is installed.

use crate::{archive::read_back, machine::Machine};

type File = (&'static str, &'static str);

const PACKAGE: File = ("usr/src/iw-cxgb4-1.2.3+4.gabcdef0/dkms.conf", "");
const HEADERS: File = ("lib/modules/7.3.8/build/Makefile", "");
const OF_DKMS: File = ("lib/modules/7.3.8/updates/dkms/iw_cxgb4.ko.xz", "");
const LOG: &str = "var/lib/dkms/iw-cxgb4/1.2.3+4.gabcdef0/build/make.log";
const OURS: &str = "\x7fELF\0version=1.2.3-rust\0";

fn with(machine: Machine, files: &[File]) -> Machine {
    machine.write("proc/sys/kernel/osrelease", "7.3.8\n");
    for (path, text) in files {
        machine.write(path, text);
    }
    machine
}

fn metric(machine: &Machine) -> String {
    let text = machine.run("metrics").text();
    let mut samples = text
        .lines()
        .filter(|line| line.starts_with("iw_cxgb4_fallback{"));
    samples
        .next()
        .unwrap()
        .split(' ')
        .next_back()
        .unwrap()
        .to_owned()
}

#[test]
fn each_reason_is_a_warning_live_and_in_a_report() {
    let excluded = (
        "var/cache/iw_cxgb4/excluded/7.3.8",
        "==> Preparing\nIt cannot:\n  - CONFIG_RUST is not set\n",
    );
    let failed = (LOG, "make.log for iw-cxgb4/1.2.3 for kernel 7.3.8 (x86_64)");
    let another_failed = (
        LOG,
        "make.log for iw-cxgb4/1.2.3 for kernel 7.3.80 (x86_64)",
    );
    let cases: [(&[File], &str); 7] = [
        (&[PACKAGE, OF_DKMS], "rmmod iw_cxgb4 && modprobe"),
        (
            &[("lib/modules/7.3.8/updates/iw_cxgb4.ko", OURS)],
            "initramfs",
        ),
        (
            &[("lib/modules/7.2.1/updates/iw_cxgb4.ko", OURS)],
            "for Linux 7.2.1, but not for 7.3.8",
        ),
        (&[PACKAGE], "install linux-headers-7.3.8"),
        (
            &[PACKAGE, HEADERS, excluded, failed],
            "(It cannot: - CONFIG_RUST is not set)",
        ),
        (&[PACKAGE, HEADERS, failed], LOG),
        (
            &[PACKAGE, HEADERS, another_failed],
            "not built it for Linux 7.3.8: run 'dkms autoinstall",
        ),
    ];
    for (files, reason) in cases {
        let machine = with(Machine::with_c_driver(), files);
        let verdict = machine.run("check");
        let start = "WARNING: the host runs the C driver, though the Rust driver is installed; ";
        assert!(
            verdict.out.starts_with(start) && verdict.out.contains(reason),
            "{verdict:?}"
        );
        assert_eq!((verdict.status, metric(&machine)), (Some(1), "1".into()));
        assert!(machine.run("").text().contains(reason));
        machine.run("report --mask a.tgz").text();
        assert_eq!(read_back(&machine, "check"), verdict);
    }
}

#[test]
fn neither_our_driver_nor_a_host_without_it_is_warned_of() {
    let foreign = ("lib/modules/7.3.8/updates/iw_cxgb4.ko", "\0version=3.19\0");
    let leftover = ("usr/src/iw-cxgb4-1.2.3/Kbuild.orig", "");
    for machine in [
        with(
            Machine::with_c_driver(),
            &[HEADERS, OF_DKMS, foreign, leftover],
        ),
        with(Machine::healthy(), &[PACKAGE]),
    ] {
        assert!(machine.run("check").text().starts_with("OK: "));
        assert_eq!(metric(&machine), "0");
    }
}
