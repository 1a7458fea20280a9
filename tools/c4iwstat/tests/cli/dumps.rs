// SPDX-License-Identifier: GPL-2.0

use crate::{EPS, FAILURES, STATS, lines, run};
use serde_json::json;

#[test]
fn endpoints_are_spelled_out() {
    let expected = [
        "4 endpoints",
        "STATE LOCAL PEER ID ADVICE FLAGS HISTORY",
        "FPDU_MODE 192.0.2.1:40001 192.0.2.2:7174 tid:291 0/0 NO_TIMER,QP_REFERENCED \
         ACT_OPEN_REQ,ACT_ESTAB,CONN_RPL_UPCALL,QP_REFED,CM_ID_REFED",
        "MPA_REQ_RCVD [2001:db8::1]:4420 [2001:db8::2]:50112 tid:292 0/0 - \
         PASS_ACCEPT_REQ,PASS_ESTAB,CONNREQ_UPCALL,CM_ID_REFED",
        "CONNECTING 192.0.2.1:40002 192.0.2.3:7174 atid:4 0/0 - \
         ACT_OPEN_REQ,ACT_OFLD_CONN,ACT_OPEN_RPL,QP_REFED,CM_ID_REFED",
        "LISTEN 0.0.0.0:4420 * stid:64 - - (backlog 128)",
    ];
    assert_eq!(lines(&run("endpoints -", EPS).text()), expected);
}

#[test]
fn an_endpoint_in_json() {
    let row = "ep 00000000c3a1d2f0 cm_id           (null) qp (____ptrval____) state 12 flags 0x48 \
        history 0x800001 hwtid 5 atid -1 conn_na 2 abort_na 3 0.0.0.0:0/7 <-> 192.0.2.2:8/9";
    let expected = json!([{
        "ep": "00000000c3a1d2f0", "kind": "connection", "state": "STATE_12",
        "flags": ["CLOSE_SENT", "BIT_6"], "history": ["ACT_OPEN_REQ", "BIT_23"],
        "hwtid": 5, "atid": -1, "conn_na": 2, "abort_na": 3,
        "local": {"ip": "0.0.0.0", "port": 0, "mapped_port": 7},
        "peer": {"ip": "192.0.2.2", "port": 8, "mapped_port": 9},
    }]);
    assert_eq!(run("--json eps -", row).json()[0]["endpoints"], expected);
    assert!(
        run("-", row)
            .text()
            .contains(" 192.0.2.2:8/9  atid:-1  2/3 ")
    );
}

#[test]
fn json_keeps_the_drivers_name_for_a_stopped_timer() {
    let flags = &run("--json -", EPS).json()[0]["endpoints"][0]["flags"];
    assert_eq!(*flags, json!(["TIMEOUT", "QP_REFERENCED"]));
}

#[test]
fn endings_are_kept_apart_from_faults() {
    let (fault, ending) = FAILURES.trim().split_once('\n').unwrap();
    let of_kind = |row: &str, kind| row.replace(" offered=", &format!(" kind={kind} offered="));
    let dump = format!(
        "{}\n{}\n",
        of_kind(fault, "fault"),
        of_kind(ending, "ending")
    );
    let brief = run("-", &dump).text();
    let full = run("failures -", &dump).text();
    assert!(
        brief.starts_with("1 failure (1 retries_spent)\n"),
        "{brief}"
    );
    assert!(
        brief
            .ends_with("\n1 ending (1 terminated) by an application's choice, which is no fault\n")
    );
    assert!(
        full.starts_with(&brief) && full.ends_with("type 0, code 0x02)\n"),
        "{full}"
    );
    let faults = &run("failures --kind fault --json -", &dump).json()[0]["failures"];
    let mut expected = run("--json -", fault).json()[0]["failures"].clone();
    expected[0]["kind"] = "fault".into();
    assert_eq!(*faults, expected);
}

#[test]
fn failures_are_explained() {
    let expected = "\
2 failures (1 retries_spent, 1 terminated)
2023-11-14T22:13:20.000042Z  192.0.2.1:40001 -> 192.0.2.2:7174  ep 7
    retries_spent: the open was still refused after its last retry
    ended by the firmware in CONNECTING, status FW_ENOMEM (12), after 2 retries, errno ENOMEM
2023-11-14T22:14:21.500000Z  [2001:db8::1]:4420 <- [2001:db8::2]:50112  ep 9
    terminated: an RDMA error ended the connection with a Terminate message
    ended by the peer in FPDU_MODE, errno ECONNRESET
    MPA offered: rev:2,ird:1,ord:1,crc
    MPA agreed: ird:1,ord:1,crc
    Terminate: MPA error: bad CRC (layer 2, type 0, code 0x02)
";
    assert_eq!(run("failures -", FAILURES).text(), expected);
    let newer = FAILURES.replace(" retries=", " colour=blue retries=");
    assert_eq!(run("failures -", newer).text(), expected);
}

#[test]
fn the_overview_has_the_latest_failures() {
    let (old, new) = FAILURES.split_once('\n').unwrap();
    let many = format!("{old}\n{}", new.repeat(10));
    let text = run("-", &many).text();
    assert!(text.starts_with("11 failures (1 retries_spent, 10 terminated); the latest 10"));
    assert!(!text.contains("FW_ENOMEM"));
    assert!(run("failures -", &many).text().contains("FW_ENOMEM"));
}

#[test]
fn stats_have_every_number() {
    let stats = &run("stats --json -", STATS).json()[0]["stats"];
    let qid = json!({"name": "QID", "total": 1024, "current": 512, "max": 640, "fail": 7});
    assert_eq!(stats["pools"][1], qid);
    let counters = json!({
        "DB_FULL": 1, "DB_EMPTY": 2, "DB_DROP": 3, "DB_TRANSITIONS": 4, "DB_FC_INTERRUPTIONS": 5,
        "TCAM_FULL": 60, "ACT_OFLD_CONN_FAILS": 8, "PAS_OFLD_CONN_FAILS": 9, "NEG_ADV_RCVD": 10,
    });
    assert_eq!(stats["counters"], counters);
    assert_eq!(stats["levels"], json!({"AVAILABLE_IRD": 4094}));

    let shown = lines(&run("stats -", STATS).text());
    for line in [
        "QID 1024 512 640 7 50%",
        "SRQS 0 0 0 0 -",
        "DB_STATE FLOW_CONTROL",
    ] {
        assert!(shown.contains(&line.to_owned()), "no {line} in {shown:?}");
    }
}

#[test]
fn pasting_changes_nothing() {
    let prompts = [
        "root@host:/sys/kernel/debug# cat iw_cxgb4/0000:01:00.4/eps",
        "[root@host 0000:01:00.4]# cat stats",
        "$ sudo cat failures\n[sudo] password for admin:",
        "host% cat eps",
        "(env) admin@host ~> cat eps",
    ];
    for dump in [EPS, STATS, FAILURES] {
        for arguments in ["-", "--json -"] {
            let expected = run(arguments, dump).text();
            for prompt in prompts {
                let pasted = format!("\u{feff}{prompt}\n{dump}\n\0root@host:~# ");
                let pasted = pasted.replace('\n', " \r\n");
                assert_eq!(run(arguments, pasted).text(), expected, "after {prompt}");
            }
        }
    }
}

#[test]
fn older_rows_give_the_same_result() {
    let no_advice = EPS.replace(" conn_na 0 abort_na 0", "");
    let unmap = |word: &str| match word.split_once('/') {
        Some((kept, port)) => format!("{kept}{}", port.trim_start_matches(char::is_numeric)),
        None => word.to_owned(),
    };
    let oldest: String = no_advice.split_inclusive([' ', '\n']).map(unmap).collect();
    assert!(oldest.contains("atid 3 192.0.2.1:40001 <-> 192.0.2.2:7174\n"));
    for arguments in ["-", "--json -"] {
        assert_eq!(run(arguments, &no_advice), run(arguments, EPS));
        assert_eq!(run(arguments, &oldest), run(arguments, EPS));
    }
}

#[test]
fn shorter_stats_lack_only_their_missing_rows() {
    let newer = ["SRQS", "NEG_ADV", "AVAILABLE", "DB_FC"];
    let is_old = |line: &&str| !newer.iter().any(|name| line.contains(name));
    let without = |text: &str| text.lines().filter(is_old).collect::<Vec<_>>().join("\n");
    let older = without(STATS).replace(" FC Interruptions 5", "");
    let expected = without(&run("stats -", STATS).text());
    assert_eq!(lines(&run("stats -", older).text()), lines(&expected));
}

#[test]
fn a_dump_may_hold_several_files() {
    let all = format!("# cat stats\n{STATS}# cat failures eps\n{FAILURES}{EPS}");
    let parts = [("eps -", EPS), ("stats -", STATS), ("failures -", FAILURES)];
    for (arguments, part) in parts {
        assert_eq!(run(arguments, &all), run(arguments, part));
    }
    let each = parts.map(|(arguments, part)| run(arguments, part).text());
    assert_eq!(run("-", &all).text(), each.join("\n"));
}

#[test]
fn a_bad_line_is_named_and_the_rest_shown() {
    let row = EPS.lines().next().unwrap();
    let failure = FAILURES.lines().next().unwrap();
    let cases = [
        (row[..row.len() - 5].to_owned(), "only one address has"),
        (row.replace("state 7", "state x"), "state cannot be \"x\""),
        (row.replace("0x30", "30"), "flags cannot be"),
        (row.replace(":40001", ":65536"), "a port cannot be"),
        (row.replace("hwtid", "tid"), "expected hwtid"),
        (format!("{row} {row}"), "the row goes on"),
        ("001 <-> 192.0.2.2:7174/7174".into(), "it is not a row"),
        ("cat: eps: Permission denied".into(), "it is not a row"),
        ("QID: 1024".into(), "expected four numbers"),
        ("TCAM_FULL: -1".into(), "TCAM_FULL cannot be"),
        (failure.replace("ep=7 ", ""), "the row has no ep"),
        (failure.replace("=17", "=999917"), "time cannot be"),
        (failure.replace("=-", "=\u{9b}2J"), "it has a control"),
        (
            failure.replace(" code=", " kind=luck code="),
            "kind cannot be \"luck\"",
        ),
        ("state=dead reason=pci_error".into(), "the row has no time"),
    ];
    for (line, reason) in cases {
        let outcome = run("eps -", format!("# cat eps\n\n{line}\n{EPS}"));
        outcome.fails(1, &format!("standard input, line 3: {reason}"));
        assert_eq!(outcome.out, run("eps -", EPS).text());
        assert!(!outcome.err.contains('\u{9b}'));
    }
    run("-", b"\xff\xfe\n").fails(1, "line 1:");
}

#[test]
fn a_row_that_is_cut_short_is_named() {
    let row = EPS.lines().next().unwrap();
    let ends = 1..=row.rfind('/').unwrap() + 1;
    let dump: String = ends.clone().flat_map(|end| [&row[..end], "\n"]).collect();
    let outcome = run("eps -", dump);
    assert_eq!(outcome.err.lines().count(), ends.count());
    assert_eq!(outcome.out, "0 endpoints\n");
}

#[test]
fn empty_and_missing_files() {
    assert_eq!(run("-", "").text(), "0 endpoints\n");
    assert_eq!(run("failures -", "").text(), "0 failures\n");
    run("stats -", EPS).fails(1, "no rows of stats");
    run("tests/data/absent", "").fails(1, "cannot read tests/data/absent");
    assert_eq!(run("tests/data/eps", ""), run("-", EPS));
}
