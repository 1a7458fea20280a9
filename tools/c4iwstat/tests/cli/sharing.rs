// SPDX-License-Identifier: GPL-2.0

//! Ports that an RDMA listener shares with the host's TCP.

use crate::{
    lines,
    machine::{ADAPTER, Machine},
};
use serde_json::json;
use std::fs;

const ANY6: &str = "0000:0000:0000:0000:0000:0000:0000:0000";
const ONE6: &str = "2001:0db8:0000:0000:0000:0000:0000:0001";

/// A row as `ss` prints it.
fn socket(local: &str, owner: &str) -> String {
    format!("LISTEN 0      128    {local} 0.0.0.0:* {owner} ino:223 sk:1 cgroup:/ <->\n")
}

#[test]
fn both_are_named_live_and_in_a_report() {
    let machine = Machine::healthy();
    let users = "users:((\"web\n\x1bd\",pid=77,fd=3),(\"worker\",pid=78,fd=3)) uid:33";
    let rows = [
        socket("0.0.0.0:22", "users:((\"unrelated\",pid=5,fd=3))"),
        socket("192.0.2.1:4420", users),
        socket("*%eth0:4420", ""),
    ];
    machine.prints("ss", &rows.concat());
    for view in ["", "endpoints"] {
        let shown = lines(&machine.run(view).text());
        let start = shown.iter().position(|line| line.starts_with("1 shared"));
        assert_eq!(
            shown[start.unwrap() + 1..][..3],
            [
                "RDMA PROCESS TCP PROCESS UID",
                r"0.0.0.0:4420 [nvmet_rdma] 192.0.2.1:4420 web\n\u{1b}d[77] 33",
                "0.0.0.0:4420 [nvmet_rdma] *%eth0:4420 - 0",
            ]
        );
    }
    let listener = &machine.run("--json -s listen").json()[0]["endpoints"][0];
    let expected = json!({
        "ip": "192.0.2.1", "port": 4420, "dual_stack": false, "interface": null,
        "uid": 33, "pid": 77, "process": "web\n\x1bd",
    });
    assert_eq!(listener["shared_with"][0], expected);
    assert!(!machine.run("--port 7174").text().contains("shared"));

    let live = machine.run("endpoints").text();
    machine.run("report a.tgz").text();
    machine.run("report --mask b.tgz").text();
    machine.prints("ss", "");
    assert!(!machine.run("endpoints").text().contains("shared"));
    assert_eq!(machine.run("endpoints a.tgz").text(), live);
    let masked = machine.run("endpoints b.tgz").text();
    assert!(masked.contains("240.0.0.1:4420") && !masked.contains("192.0.2.1"));
}

#[test]
fn only_sockets_that_lose_clients_are_shown() {
    let machine = Machine::healthy();
    for (ip, ports, tcp, shared) in [
        ("192.0.2.1", "80/80", "192.0.2.1:80", true),
        ("192.0.2.1", "80/80", "0.0.0.0:80", true),
        ("192.0.2.1", "80/80", "*:80", true),
        ("192.0.2.1", "80/80", "[::ffff:192.0.2.1]:80", true),
        ("192.0.2.1", "80/80", "[::]:80", false),
        ("192.0.2.1", "80/80", "192.0.2.9:80", false),
        ("192.0.2.1", "80/80", "0.0.0.0%lo:80", false),
        ("192.0.2.1", "80/40000", "0.0.0.0:80", false),
        ("192.0.2.1", "80/40000", "0.0.0.0:40000", true),
        ("0.0.0.0", "80/80", "127.0.0.1:80", false),
        (ONE6, "80/80", "[::]:80", true),
        (ONE6, "80/80", "*:80", true),
        (ANY6, "80/80", "[fe80::1]%eth0:80", true),
        (ANY6, "80/80", "0.0.0.0:80", false),
    ] {
        let row = format!("ep 1 cm_id 2 state 1 flags 0x0 stid 64 backlog 8 {ip}:{ports}\n");
        machine.write(&format!("{ADAPTER}/eps"), &row);
        machine.prints("ss", &socket(tcp, ""));
        let text = machine.run("endpoints").text();
        assert_eq!(text.contains("1 shared port"), shared, "{row}{tcp}");
    }
}

#[test]
fn a_missing_ss_is_named_and_hides_nothing_else() {
    let machine = Machine::healthy();
    fs::remove_file(machine.path("bin/ss")).unwrap();
    let outcome = machine.run("endpoints");
    outcome.fails(0, "shared ports are not shown: cannot run ss");
    assert!(outcome.out.contains("4 endpoints"));
    let said = machine.run("report a.tgz").out;
    assert!(said.contains("Missing: cannot run ss"), "{said}");
}
