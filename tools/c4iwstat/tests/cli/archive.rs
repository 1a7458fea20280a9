// SPDX-License-Identifier: GPL-2.0

use crate::{
    Outcome,
    machine::{ADAPTER, CXGB4, DIED, DRIVER, Machine},
    run,
};
use std::{fs, os::unix::fs::PermissionsExt, process::Command};

/// One file of the archive `a.tgz`, or all, as tar finds them.
pub fn unpacked(machine: &Machine, name: &str) -> String {
    let mut tar = Command::new("tar");
    tar.arg("-xOf")
        .arg(machine.path("a.tgz"))
        .arg(format!("c4iwstat-report/{name}"));
    Outcome::of(&mut tar, b"").text()
}

pub fn read_back(machine: &Machine, arguments: &str) -> Outcome {
    run(
        &format!("{arguments} -"),
        fs::read(machine.path("a.tgz")).unwrap(),
    )
}

#[test]
fn it_reads_back_as_the_machine_did() {
    for machine in [
        Machine::healthy(),
        Machine::dead(),
        Machine::with_c_driver(),
    ] {
        machine.run("report a.tgz").text();
        for view in [
            "endpoints",
            "stats",
            "failures",
            "health",
            "check",
            "eps --json",
        ] {
            assert_eq!(read_back(&machine, view), machine.run(view), "{view}");
        }
        let all = read_back(&machine, "").text();
        assert!(all.contains(DIED) || all.contains("4 endpoints") && all.contains("TCAM_FULL"));
    }
}

#[test]
fn it_says_what_it_holds() {
    let machine = Machine::healthy();
    machine.write("sys/module/iw_cxgb4/parameters/mpa_rev", "2\n");
    machine.write("notes/test.log", "passed\n");
    machine.write(&format!("{CXGB4}/tids"), "Connections in use: 2\n");
    machine.write(&format!("{CXGB4}/devlog"), "Seq#\n");
    let link = r#"{"ifname":"gre1","linkinfo":{"info_data":{"ikey":"0.0.0.7"},"info_kind":"gre"}}"#;
    machine.write("bin/ip address.output", &format!("[{link}]"));
    let said = machine.run("report a.tgz --add notes/test.log").text();
    assert_eq!(said, unpacked(&machine, "README") + "\nWrote a.tgz\n");
    for words in [
        "parameters",
        "status eps failures stats health",
        "cxgb4's debugfs, devlog tids",
        "3 files  the host's links",
        "whole log",
        "are not masked",
    ] {
        assert!(said.contains(words), "{words} in {said}");
    }
    assert_eq!(unpacked(&machine, "sys/module/iw_cxgb4/parameters"), "2\n");
    assert_eq!(unpacked(&machine, "added/test.log"), "passed\n");
    assert_eq!(unpacked(&machine, CXGB4).lines().count(), 2);
    let kept = link.replace(r#""ikey":"0.0.0.7""#, "");
    assert_eq!(
        unpacked(&machine, "addresses.json"),
        format!("[\n{kept}\n]\n")
    );
    assert_eq!(unpacked(&machine, "dmesg"), "iw_cxgb4: 0000:01:00.4: up\n");
    assert_eq!(
        fs::metadata(machine.path("a.tgz"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );

    machine
        .run("report a.tgz")
        .fails(1, "cannot write a.tgz: File exists");
    machine
        .run("report b.tgz --add absent")
        .fails(1, "cannot add absent");
    let said = machine.run("report").text();
    assert!(
        machine
            .path(said.split_whitespace().last().unwrap())
            .exists()
    );
}

#[test]
fn what_is_missing_is_named_and_the_rest_kept() {
    let machine = Machine::healthy();
    machine.spoil(&format!("{ADAPTER}/eps"));
    fs::remove_file(machine.path("bin/dmesg")).unwrap();
    assert_eq!(machine.run("report a.tgz").status, Some(1));
    let readme = unpacked(&machine, "README");
    assert!(readme.contains("eps: Is a directory") && readme.contains("Missing: cannot run dmesg"));
    let outcome = read_back(&machine, "");
    outcome.fails(1, "the archive has no eps");
    assert!(outcome.out.contains("2 failures"));

    machine.remove(DRIVER);
    machine.remove("sys/module/iw_cxgb4");
    assert!(
        machine
            .run("report b.tgz")
            .out
            .contains("Missing: the module iw_cxgb4 is not loaded")
    );
    machine.run("b.tgz").fails(
        1,
        "when b.tgz was written: the module iw_cxgb4 is not loaded",
    );
}

#[test]
fn a_damaged_or_foreign_archive_is_refused() {
    let machine = Machine::healthy();
    machine.run("report a.tgz").text();
    let mut bytes = fs::read(machine.path("a.tgz")).unwrap();
    run("-", &bytes[..bytes.len() / 2]).fails(1, "cannot read the archive standard input");
    *bytes.iter_mut().nth_back(5).unwrap() ^= 1;
    run("-", bytes).fails(1, "checksum");
    let foreign = Command::new("tar").args(["-cz", "tests/data/eps"]).output();
    run("-", foreign.unwrap().stdout).fails(1, "'c4iwstat report' did not write it");
}

/// Runs `c4iwstat stats` with 400 MiB of memory, on a real archive to which `script` adds files.
fn enlarged(script: &str) -> Outcome {
    let machine = Machine::healthy();
    machine.run("report a.tgz").text();
    let script = format!(
        "tar -xf a.tgz && (cd c4iwstat-report && {script}) && \
         tar -c c4iwstat-report | gzip -1 >b.tgz && ulimit -v 409600 && exec \"$0\" stats b.tgz"
    );
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_c4iwstat")]);
    Outcome::of(shell.current_dir(machine.path("")), b"")
}

#[test]
fn a_huge_attachment_takes_no_memory() {
    let outcome = enlarged("mkdir added && truncate -s 270M added/core");
    assert!(outcome.text().contains("TCAM_FULL"));
}

#[test]
fn an_archive_that_would_fill_the_memory_is_refused() {
    enlarged(&format!("truncate -s 270M {ADAPTER}/stats")).fails(1, "more than 128 MiB");
    enlarged(&format!("yes | head -n 5000000 >{ADAPTER}/stats")).fails(1, "1000000 lines");
    let directory = vec!["d".repeat(200); 3].join("/");
    enlarged(&format!("mkdir -p {directory} && touch {directory}/f")).fails(1, "512 bytes");
}
