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
fn links_are_judged_by_what_the_administrator_has_brought_up() {
    let machine = Machine::healthy();
    machine.port_state(1, "2: INIT");
    expect(machine.run("check"), 0, "is healthy");
    machine.write(&format!("{FUNCTION}/net/eth1/flags"), "0x1003\n");
    expect(machine.run("check"), 1, "cxgb4_0 has no link on eth1 |");
    machine.port_state(1, "1: DOWN");
    expect(machine.run("check"), 2, "has no port with a link");
    let text = machine.run("health").text();
    assert!(text.contains("no link on eth0, eth1."), "{text}");
    machine.run("report saved.tar.gz").text();
    expect(machine.run("check saved.tar.gz"), 2, "no port with a link");

    // This port is in another namespace.
    machine.port_state(3, "4: ACTIVE");
    expect(machine.run("check"), 1, "has no link on eth0, eth1 |");
}

#[test]
fn the_pools_that_only_sysfs_has_are_watched_too() {
    for pool in ["ird", "atid", "tid", "stid", "sftid", "clip", "l2t"] {
        let machine = Machine::healthy();
        for (column, value) in [("Total", 10), ("Current", 9), ("Fail", 0)] {
            machine.count(&format!("{pool}{column}"), value);
        }
        let name = pool.to_uppercase();
        let words = format!("cxgb4_0 has used 90% of its pool {name} |");
        expect(machine.run("check"), 1, &words);
        let line = machine.run("check").out;
        assert_eq!(line.matches(&format!(" {name}'=9;")).count(), 1, "{line}");
    }
}

#[test]
fn a_refusal_is_a_warning_while_it_is_recent() {
    let machine = Machine::healthy();
    machine.remove(DRIVER);
    machine.count("ocqpmemFail", 3);
    machine.count("refusalAge", 299);
    let words = "for lack of room in the last 300 s (so far: QID 7)";
    expect(machine.run("check"), 1, words);
    expect(machine.run("check --recent 299"), 0, "is healthy");
    machine.count("qidFail", 0);
    expect(machine.run("check"), 0, "is healthy");
}

#[test]
fn a_recent_fault_is_mentioned() {
    let machine = Machine::healthy();
    machine.count("faultAge", 299);
    expect(
        machine.run("check"),
        0,
        "is healthy; connections have failed",
    );
    expect(machine.run("check --recent 299"), 0, "is healthy |");
    machine.count("faults", 0);
    expect(machine.run("check"), 0, "is healthy |");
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
