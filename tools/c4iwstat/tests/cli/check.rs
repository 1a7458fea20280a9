// SPDX-License-Identifier: GPL-2.0

use crate::{
    EPS, Outcome, STATS,
    machine::{ADAPTER, DIED, DRIVER, FUNCTION, Machine},
    run,
};

#[track_caller]
fn expect(outcome: Outcome, status: i32, words: &str) {
    let level = ["OK: ", "WARNING: ", "CRITICAL: ", "UNKNOWN: "][status as usize];
    let line = outcome.out.strip_suffix('\n').unwrap();
    assert!(
        line.starts_with(level) && line.contains(words),
        "{outcome:?}"
    );
    assert!(
        !line.contains('\n') && line.matches('|').count() <= 1,
        "{outcome:?}"
    );
    assert_eq!((outcome.status, outcome.err.as_str()), (Some(status), ""));
}

#[test]
fn faults_and_strays_are_no_alarm() {
    let machine = Machine::healthy();
    machine.remove(DRIVER);
    let line = "OK: 0000:01:00.4 cxgb4_0 is healthy | '0000:01:00.4 FAULTS'=7c \
        '0000:01:00.4 STRAY'=6c '0000:01:00.4 UNANSWERED'=0c '0000:01:00.4 QUARANTINED'=0 \
        '0000:01:00.4 UNSTOPPED'=0 '0000:01:00.4 QID'=512;;;0;1024 '0000:01:00.4 IRD'=2;;;0;4096\n";
    assert_eq!(machine.run("check").text(), line);
}

#[test]
fn each_warning() {
    for (counter, quiet, loud, words) in [
        ("quarantined", 0, 1, "has quarantined objects (1)"),
        ("unanswered", 0, 2, "has unanswered requests (2)"),
        ("qidCurrent", 921, 922, "has used 90% of its pool QID"),
        ("irdCurrent", 3000, 4096, "has used 100% of its pool IRD"),
    ] {
        let machine = Machine::healthy();
        machine.count(counter, quiet);
        expect(machine.run("check"), 0, "is healthy");
        machine.count(counter, loud);
        expect(machine.run("check"), 1, words);
    }
    expect(
        Machine::healthy().run("check --full 50"),
        1,
        "50% of its pool QID",
    );
}

#[test]
fn unstopped_qps_are_critical_and_the_cure_is_named() {
    let machine = Machine::healthy();
    machine.count("quarantined", 1);
    machine.count("unstopped", 2);
    for words in [
        "CRITICAL: 0000:01:00.4 cxgb4_0 has QPs that it has not stopped (2)",
        "unbind cxgb4 from the adapter and bind it again, or reboot",
        "has quarantined objects (1)",
        "UNSTOPPED'=2 ",
    ] {
        expect(machine.run("check"), 2, words);
    }

    let older = " UNANSWERED:          0\nQUARANTINED:          0\n";
    expect(run("check -", older), 0, "is healthy");
    let health = |count: u32| format!("{older}  UNSTOPPED: {count:10}\n");
    expect(run("check -", health(0)), 0, "is healthy");
    expect(run("check -", health(1)), 2, "has not stopped (1)");
    let stats = &run("stats --json -", health(1)).json()[0]["stats"];
    assert_eq!(stats["levels"]["UNSTOPPED"], 1);
}

#[test]
fn the_on_chip_queues_may_run_out() {
    let machine = Machine::healthy();
    machine.count("ocqpmemTotal", 8);
    machine.count("ocqpmemCurrent", 8);
    expect(machine.run("check"), 0, "OCQPMEM'=8;;;0;8");
}

#[test]
fn a_dead_adapter_is_critical_whatever_the_others_are() {
    let machine = Machine::dead();
    machine.write(&format!("{DRIVER}/0000:00:01.4/stats"), STATS);
    expect(
        machine.run("check"),
        2,
        &format!("CRITICAL: 0000:01:00.4 {DIED}; 0000:00:01.4 is up"),
    );
    expect(
        machine.run("check -d 00:01.4"),
        0,
        "with no figures of health",
    );
    machine.remove(DRIVER);
    expect(machine.run("check"), 2, "no RDMA device: it has died");
    expect(machine.run("check"), 2, "the cause is in debugfs, but");
}

#[test]
fn what_cannot_be_judged_is_unknown() {
    let machine = Machine::healthy();
    expect(machine.run("check --full 0"), 3, "--full");
    expect(machine.run("check --json"), 3, "--json");
    expect(machine.run("check -d a|b"), 3, "no adapter a b;");
    machine.spoil(&format!(
        "{FUNCTION}/infiniband/cxgb4_0/hw_counters/unanswered"
    ));
    expect(machine.run("check"), 3, "unanswered: Is a directory");
    machine.remove(DRIVER);
    machine.remove("sys/module/iw_cxgb4");
    expect(machine.run("check"), 3, "not loaded");

    let machine = Machine::with_c_driver();
    machine.spoil(&format!("{ADAPTER}/stats"));
    expect(machine.run("check"), 3, "stats: Is a directory");
}

#[test]
fn a_dump_is_judged_too() {
    expect(
        run("check -", "a: UNANSWERED: 0\nb: UNANSWERED: 3"),
        1,
        "b has unanswered requests (3); a is healthy",
    );
    expect(
        run("check -", "state=dead time=1.000000 reason=pci_error"),
        2,
        "of a PCI error",
    );
    expect(run("check -", EPS), 3, "no rows of stats");
}
