// SPDX-License-Identifier: GPL-2.0

use crate::{EPS, FAILURES, run};

/// The local ports of the rows that are left.
fn ports(arguments: &str, part: &str, dump: &str) -> Vec<u64> {
    let reports = run(&format!("--json {arguments} -"), dump).json();
    let rows = reports[0][part].as_array().unwrap().iter();
    rows.map(|row| row["local"]["port"].as_u64().unwrap())
        .collect()
}

#[test]
fn endpoints_by_state_address_and_port() {
    let left = |arguments| ports(arguments, "endpoints", EPS);
    assert_eq!(left("--state connecting"), [40002]);
    assert_eq!(left("eps --state 2,FPDU_MODE"), [40001, 40002]);
    assert_eq!(left("--address 192.0.2.3 eps"), [40002]);
    assert_eq!(left("--address 2001:db8::1"), [4420]);
    assert_eq!(left("--port 4420"), [4420, 4420]);
    assert_eq!(left("--port 7174 eps --state 7"), [40001]);
    assert!(left("--port 4420 --address 192.0.2.1").is_empty());
}

#[test]
fn a_port_matches_mapped_or_not() {
    let mapped = EPS.replace("40001/40001", "40001/555");
    assert_eq!(ports("--port 555", "endpoints", &mapped), [40001]);
    assert_eq!(ports("--port 40001", "endpoints", &mapped), [40001]);
}

#[test]
fn failures_by_stage_address_port_and_cause() {
    let left = |filter| ports(&format!("failures {filter}"), "failures", FAILURES);
    assert_eq!(left("--state fpdu_mode"), [4420]);
    assert_eq!(left("--address 192.0.2.2"), [40001]);
    assert_eq!(left("--port 50112"), [4420]);
    assert_eq!(left("--cause refused,retries_spent"), [40001]);
}

#[test]
fn wrong_command_lines_are_refused() {
    for (arguments, message) in [
        ("--state open -", "the states are IDLE, LISTEN"),
        ("--state 12 -", "the states are"),
        ("--port 65536 -", "65536"),
        ("--address host -", "invalid IP address"),
        ("failures --cause luck -", "tcam_full"),
        ("eps --cause refused -", "--cause needs"),
        ("eps --kind fault -", "so does --kind"),
        ("--port 1 health -", "cannot be filtered"),
        ("metrics --json", "do not go with"),
        ("--port 1 stats -", "cannot be filtered"),
        ("--watch=1 eps -", "not for a FILE"),
        ("--watch=0 -", "above 0"),
        ("--watch=inf -", "above 0"),
        ("--count 2 -", "--count needs --watch"),
        ("- eps", "FILE goes after"),
    ] {
        run(arguments, EPS).fails(2, message);
    }
}
