// SPDX-License-Identifier: GPL-2.0

//! Dumps in a mail: wrapped, among sentences, and of several adapters.

use crate::{EPS, FAILURES, STATS, run};
use serde_json::{Value, json};

/// As a mail program does it: at the last space that fits.
fn wrapped(text: &str, width: usize) -> String {
    let mut lines: Vec<String> = Vec::new();
    for line in text.lines() {
        lines.push(String::new());
        for word in line.split_inclusive(' ') {
            match lines.last_mut() {
                Some(last) if last.len() + word.trim_end().len() <= width => *last += word,
                _ => lines.push(word.to_owned()),
            }
        }
    }
    lines.join("\n") + "\n"
}

fn quoted(text: &str) -> String {
    text.lines().flat_map(|line| ["> ", line, "\n"]).collect()
}

/// The host, adapter, count of endpoints and `TCAM_FULL` of each report.
fn summary(mail: &str) -> Value {
    let reports = run("--json -", mail).json();
    let one = |report: &Value| {
        let endpoints = report["endpoints"].as_array().map(Vec::len);
        let collisions = &report["stats"]["counters"]["TCAM_FULL"];
        json!([report["host"], report["device"], endpoints, collisions])
    };
    reports.as_array().unwrap().iter().map(one).collect()
}

#[test]
fn rows_that_a_mail_program_has_wrapped_are_joined() {
    let all = format!("{EPS}{STATS}{FAILURES}");
    let expected = run("--json -", &all);
    for width in 50..=100 {
        let once = wrapped(&all, width);
        // A reply wraps the quoted lines again, and does not quote the new ones.
        let twice = wrapped(&quoted(&once), width);
        for mail in [quoted(&once), once.replace('\n', "\r\n\r\n"), twice, once] {
            assert_eq!(run("--json -", &mail), expected, "{mail}");
        }
    }
}

#[test]
fn a_row_that_a_terminal_has_broken_anywhere_is_joined() {
    let listener = "ep ffff8800db0ab200 cm_id ffff880188a9e400 state 1 flags 0x0 stid 9 backlog 8 192.0.2.5:62000";
    for row in EPS
        .lines()
        .chain(FAILURES.lines().take(1))
        .chain([listener])
    {
        // A line that starts with the end of `<->` looks quoted.
        let cuts = (40..row.len()).filter(|&at| !row[at..].starts_with('>'));
        let broken: String = cuts
            .clone()
            .flat_map(|at| [&row[..at], "\n", &row[at..], "\n"])
            .collect();
        let whole = format!("{row}\n").repeat(cuts.count());
        assert_eq!(run("--json -", broken), run("--json -", whole), "{row}");
    }
}

#[test]
fn half_of_a_wrapped_row_is_an_error() {
    let mail = wrapped(&format!("{EPS}{FAILURES}"), 72);
    let lines: Vec<_> = mail.lines().collect();
    // The last piece has only words of the Terminate message.
    for lost in 0..lines.len() - 1 {
        let rest = [&lines[..lost], &lines[lost + 1..]].concat().join("\n");
        assert_eq!(run("-", &rest).status, Some(1), "without {}", lines[lost]);
    }
}

#[test]
fn sentences_are_no_error_and_no_row() {
    let prose = "From: Ann <ann@example.org>\nSubject: iw_cxgb4: ep stuck, state 7?\nX-UID: 1234\n\n\
        Hi,\nep 3 hangs with flags 0x30 and history 0xa080009, 50% of the time.\n\
        host <-> switch <-> target, and ping says time=0.04 ms\nNOTE: 2 cards\n\
        TCAM_FULL: 60 on the first, it said.\nThanks (again)\n-- \nTEL: 5551234\n";
    let all = format!("{STATS}{EPS}");
    for mail in [format!("{prose}{all}{prose}"), quoted(prose) + &all] {
        assert_eq!(run("--json -", mail), run("--json -", &all));
    }
    let counted = format!("{EPS}\n4\n");
    assert_eq!(run("--json -", counted), run("--json -", EPS));
    run("-", prose).fails(1, "line 2: it is not a row");
}

#[test]
fn each_card_of_a_mail_is_read() {
    let other = STATS.replace(" 60\n", " 61\n");
    let listener = format!("{}\n", EPS.lines().last().unwrap());
    let cat = |host: &str, card: &str, file: &str| {
        format!("[root@{host} ~]# cat /sys/kernel/debug/iw_cxgb4/0000\\:{card}\\:00.4/{file}\n")
    };
    let (first, second) = (cat("a", "01", "eps"), cat("a", "82", "eps"));
    let earlier = format!(
        "Two cards:\n{first}{EPS}{second}{listener}{}{STATS}",
        cat("a", "01", "stats")
    );
    let mail = format!(
        "On Monday, Ann wrote:\n{}The other host:\n{}{other}and its spare:\n{STATS}",
        quoted(&wrapped(&earlier, 60)),
        cat("b", "01", "stats"),
    );
    let expected = json!([
        ["a", "0000:01:00.4", 4, 60],
        ["a", "0000:82:00.4", 1, null],
        ["b", "0000:01:00.4", null, 61],
        [null, null, null, 60],
    ]);
    assert_eq!(summary(&mail), expected);

    let unnamed = format!("{EPS}{STATS}The second card:\n{listener}{other}");
    assert_eq!(
        summary(&unnamed),
        json!([[null, null, 4, 60], [null, null, 1, 61]])
    );
    assert!(run("-", &unnamed).text().contains("\nFrom line 23\n"));
    let verdict = run("check -", "UNANSWERED: 0\nUNANSWERED: 2\n").out;
    assert!(
        verdict.starts_with("WARNING: the adapter from line 2 has"),
        "{verdict}"
    );

    let (start, end) = EPS.split_once('\n').unwrap();
    let answered_between = format!("> {start}\nThat one is fine.\n{}", quoted(end));
    assert_eq!(summary(&answered_between), json!([[null, null, 4, null]]));
}
