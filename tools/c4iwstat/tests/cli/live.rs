// SPDX-License-Identifier: GPL-2.0

use crate::{
    EPS, FAILURES, STATS, lines,
    machine::{ADAPTER, DIED, DRIVER, FUNCTION, Machine},
    run,
};
use serde_json::json;
use std::fs;

#[test]
fn the_rust_driver() {
    let machine = Machine::with_first_release();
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
    let machine = Machine::with_first_release();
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

#[test]
fn an_adapter_by_any_of_its_names() {
    let machine = Machine::healthy();
    machine.write(&format!("{DRIVER}/0000:82:00.4/eps"), "");
    machine.write("sys/class/net/storage/lower_eth1", "");
    for name in ["01:00.4", "cxgb4_0", "eth1", "storage"] {
        let reports = machine.run(&format!("--json -d {name}")).json();
        assert_eq!(
            (&reports[0]["device"], &reports[1]),
            (&json!("0000:01:00.4"), &json!(null))
        );
    }
    let names = "there are: 0000:01:00.4 (cxgb4_0 eth0 eth1), 0000:82:00.4";
    machine.run("-d eth7").fails(1, names);
}

#[test]
fn an_endpoint_has_its_device_port_and_process() {
    let machine = Machine::healthy();
    let shown = lines(&machine.run("endpoints").text());
    let heading = "Adapter 0000:01:00.4, driver 1.2.3-rust, RDMA device cxgb4_0, ports eth0 eth1";
    assert_eq!(shown[0], heading);
    let ends = [
        "HISTORY DEVICE PORT PROCESS",
        r"cxgb4_0 eth1 r\np?ing[321]",
        "cxgb4_0 eth0 [nvmet_rdma]",
        "cxgb4_0 - -",
        "(backlog 128) cxgb4_0 - [nvmet_rdma]",
    ];
    assert_eq!(shown.len(), 3 + ends.len());
    for (line, end) in shown[3..].iter().zip(ends) {
        assert!(line.ends_with(end), "{line}");
    }
    let row = &machine.run("--json").json()[0]["endpoints"][0];
    let owner = json!([row["interface"], row["pid"], row["process"]]);
    assert_eq!(owner, json!(["eth1", 321, "r\np?ing"]));

    fs::remove_file(machine.path("bin/rdma")).unwrap();
    let outcome = machine.run("endpoints");
    outcome.fails(0, "processes are not shown: cannot run rdma");
    assert!(outcome.out.contains("4 endpoints"));
}

#[test]
fn stats_have_the_counters_by_cause() {
    let machine = Machine::healthy();
    let stats = &machine.run("stats --json").json()[0]["stats"];
    assert_eq!(stats["causes"], json!({"backlog_full": 5, "tcam_full": 2}));
    assert_eq!(
        (&stats["pools"][1]["max"], &stats["counters"]["FAULTS"]),
        (&json!(640), &json!(7))
    );
    assert!(lines(&machine.run("stats").text()).contains(&"backlog_full 5".to_owned()));
}

#[test]
fn health_and_pools_need_no_debugfs() {
    let machine = Machine::healthy();
    machine.remove(DRIVER);
    machine.count("quarantined", 3);
    let health =
        json!({"FAULTS": 7, "STRAY": 6, "UNANSWERED": 0, "QUARANTINED": 3, "UNSTOPPED": 0});
    assert_eq!(machine.run("health --json").json()[0]["health"], health);
    let outcome = machine.run("stats");
    outcome.fails(0, "MAX and the doorbells are not shown");
    for line in ["QID 1024 512 - 7 50%", "AVAILABLE_IRD 4094", "TCAM_FULL 60"] {
        assert!(
            lines(&outcome.out).contains(&line.to_owned()),
            "{outcome:?}"
        );
    }
}

#[test]
fn health_of_other_drivers() {
    let health = &Machine::with_first_release().run("health --json").json()[0]["health"];
    assert_eq!(*health, json!({"STRAY": 6, "QUARANTINED": 1}));
    assert_eq!(
        run("health --json -", "STRAY: 6\nQUARANTINED: 1").json()[0]["health"],
        *health
    );
    Machine::with_c_driver()
        .run("health")
        .fails(1, "keeps no figures of health");
}

#[test]
fn an_unreadable_file_hides_no_other() {
    for (file, view, other) in [
        ("eps", "", "2 failures"),
        ("failures", "", "4 endpoints"),
        ("stats", "stats", "STRAY"),
        ("status", "", "4 endpoints"),
    ] {
        let machine = Machine::healthy();
        machine.spoil(&format!("{ADAPTER}/{file}"));
        let outcome = machine.run(view);
        outcome.fails(1, &format!("{file}: Is a directory"));
        assert!(outcome.out.contains(other), "{outcome:?}");
    }
}

#[test]
fn a_dead_adapter_says_when_and_why() {
    let machine = Machine::dead();
    for view in ["", "endpoints", "stats", "health", "failures"] {
        let text = machine.run(view).text();
        assert!(text.contains(&format!("The adapter {DIED}.")), "{text}");
        assert_eq!(text.contains("FW_ENOMEM"), ["", "failures"].contains(&view));
    }
    let status =
        json!({"state": "dead", "time": "2023-11-14T22:15:00.250000Z", "reason": "fatal_error"});
    assert_eq!(machine.run("--json -d eth0").json()[0]["status"], status);

    // The C driver leaves no word.
    machine.remove(ADAPTER);
    assert!(
        machine
            .run("")
            .text()
            .contains("a port up but no RDMA device")
    );
    machine.write(&format!("{FUNCTION}/net/eth0/flags"), "0x1002\n");
    machine.run("").fails(1, "no adapter: bring a port");
}

#[test]
fn only_our_driver_is_asked_for_its_cm_ids() {
    let version = "sys/module/iw_cxgb4/version";
    // The C driver has no version, and the vendor's has one of its own.
    for other in [None, Some("3.14.0.3\n")] {
        let machine = Machine::healthy();
        match other {
            Some(text) => machine.write(version, text),
            None => fs::remove_file(machine.path(version)).unwrap(),
        }
        for view in ["", "endpoints", "stats", "check", "metrics", "report a.tgz"] {
            machine.run(view).text();
            assert!(!machine.has_run("rdma"), "{view}");
        }
        let live = machine.run("endpoints").text();
        assert!(live.contains("4 endpoints"));
        assert_eq!(machine.run("endpoints a.tgz").text(), live);

        machine.write(version, "1.2.3-rust\n");
        machine.run("endpoints").text();
        assert!(machine.has_run("rdma"));
    }
}

#[test]
fn displaced_connections_are_explained_and_counted() {
    let machine = Machine::healthy();
    machine.count("failDisplaced", 4);
    let rows = FAILURES.replace("retries_spent", "displaced");
    machine.write(&format!("{ADAPTER}/failures"), &rows);
    let text = machine.run("failures --cause displaced").text();
    assert!(text.contains("displaced: the peer had sent no MPA request"));
    assert!(lines(&machine.run("stats").text()).contains(&"displaced 4".to_owned()));
    let metrics = machine.run("metrics").text();
    assert!(metrics.contains("cause=\"displaced\"} 4\n"));
}
