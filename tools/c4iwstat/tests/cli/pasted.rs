// SPDX-License-Identifier: GPL-2.0

//! Dumps that have been through a mail program, a terminal, `pdsh` or `grep`.

use crate::{EPS, FAILURES, STATS, lines, run};
use serde_json::{Value, json};

fn all() -> String {
    format!("state=up\n{EPS}{STATS}{FAILURES}")
}

/// `{N}` in `prefix` is the line's number.
fn prefixed(prefix: &str, dump: &str) -> String {
    let line = |(index, line): (usize, &str)| {
        format!("{}{line}\n", prefix.replace("{N}", &index.to_string()))
    };
    dump.lines().enumerate().map(line).collect()
}

/// The reports of the clean dump, as if from that host and adapter.
fn expected(host: Option<&str>, device: Option<&str>) -> Value {
    let mut reports = run("--json -", all()).json();
    reports[0]["device"] = json!(device);
    if let Some(host) = host {
        reports[0]["host"] = host.into();
        for part in ["endpoints", "failures"] {
            for row in reports[0][part].as_array_mut().unwrap() {
                row["host"] = host.into();
            }
        }
    }
    reports
}

#[test]
fn prefixes_change_no_row() {
    let pci = Some("0000:01:00.4");
    for (prefix, host, device) in [
        ("> ", None, None),
        (">", None, None),
        ("> >> ", None, None),
        ("# ", None, None),
        ("\t| ", None, None),
        ("{N}:", None, None),
        ("{N}-", None, None),
        ("eps:", None, None),
        ("saved:", None, None),
        ("dump.txt:{N}:", None, None),
        ("dump.txt-{N}-", None, None),
        (
            "\x1b[35m\x1b[Kdump.txt\x1b[m\x1b[K\x1b[36m\x1b[K:\x1b[m\x1b[K",
            None,
            None,
        ),
        ("/sys/kernel/debug/iw_cxgb4/0000:01:00.4/eps:", None, pci),
        ("node1: ", Some("node1"), None),
        ("NODE-1.example: ", Some("NODE-1.example"), None),
        ("192.0.2.9: ", Some("192.0.2.9"), None),
        ("2001:db8::9: ", Some("2001:db8::9"), None),
        ("> dump.txt:{N}:node1: ", Some("node1"), None),
        (
            "node1: iw_cxgb4/0000:01:00.4/stats:{N}:",
            Some("node1"),
            pci,
        ),
    ] {
        let outcome = run("--json -", prefixed(prefix, &all()));
        assert_eq!(outcome.err, "", "after {prefix:?}");
        assert_eq!(outcome.json(), expected(host, device), "after {prefix:?}");
    }
}

#[test]
fn colours_and_encodings_change_no_row() {
    let marked = format!("\u{feff}{}", all().replace('\n', "\r\n"));
    for dump in [
        all().replace(' ', "\u{a0}").into_bytes(),
        all().replace('\n', "\r").into_bytes(),
        all()
            .replace("192.0.2", "\x1b[01;31m\x1b[K192.0.2\x1b[m\x1b[K")
            .into_bytes(),
        format!(
            "\x1b]0;root@host\x07\x1b[?2004hroot@host:~# cat eps\n{}",
            all()
        )
        .into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ] {
        assert_eq!(run("--json -", dump).json(), expected(None, None));
    }
}

#[test]
fn hosts_that_take_turns_are_told_apart() {
    let dump: String = all()
        .lines()
        .flat_map(|line| ["a: ", line, "\nb: ", line, "\n"])
        .collect();
    let both = ["a", "b"].map(|host| expected(Some(host), None)[0].clone());
    assert_eq!(run("--json -", &dump).json(), json!(both));
    let shown = lines(&run("eps --state listen -", &dump).text());
    assert_eq!([&shown[0], &shown[6]], ["Host a", "Host b"]);
    assert!(
        shown[4].ends_with("128) a") && shown[10].ends_with("128) b"),
        "{shown:?}"
    );
}

#[test]
fn the_files_of_two_adapters_make_two_reports() {
    let files =
        |pci| prefixed(&format!("{pci}/eps:"), EPS) + &prefixed(&format!("{pci}/stats:"), STATS);
    let reports = run("--json -", files("0000:01:00.4") + &files("0000:82:00.4")).json();
    let mut expected = run("--json -", format!("{EPS}{STATS}")).json()[0].clone();
    expected["device"] = "0000:82:00.4".into();
    assert_eq!((&reports[1], &reports[2]), (&expected, &Value::Null));
}

#[test]
fn a_line_with_a_row_is_never_passed_over() {
    for prefix in [
        "> he wrote ",
        "$ ",
        "root@host:~# ",
        "\x1b]0;",
        "Dec 29 08:00:01 ",
    ] {
        let dump = prefixed(prefix, &format!("{EPS}{FAILURES}"));
        let outcome = run("-", &dump);
        outcome.fails(1, "line 1:");
        assert_eq!(
            outcome.err.lines().count(),
            dump.lines().count(),
            "after {prefix:?}"
        );
    }
    let row = EPS.lines().next().unwrap();
    for line in [
        format!("> {}", &row[30..]),
        "> see this: TCAM_FULL: 60".into(),
    ] {
        run("-", line).fails(1, "line 1:");
    }
    let chat = "> Here it is.\n>\n```\n# NOTE: later\n# grep 'ep ' eps\n$ grep time=17 failures\n";
    assert_eq!(run("-", format!("{chat}{EPS}")), run("-", EPS));
}

/// The processor time and the memory that the program takes for so many rows, from many hosts.
fn cost(rows: usize) -> [f64; 2] {
    let mut dump = tempfile::NamedTempFile::new().unwrap();
    let text = prefixed("node{N}: ", &EPS.repeat(rows / 8)) + &EPS.repeat(rows / 8);
    std::io::Write::write_all(&mut dump, text.as_bytes()).unwrap();
    // Only a process of its own can tell what its one child has used.
    let script = "import resource, subprocess, sys
lines = subprocess.run(sys.argv[1:], capture_output=True, check=True).stdout.count(b':4420 ')
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print([lines, used.ru_utime + used.ru_stime, used.ru_maxrss])";
    let mut command = std::process::Command::new("python3");
    command
        .args(["-c", script, env!("CARGO_BIN_EXE_c4iwstat")])
        .arg(dump.path());
    let [shown, seconds, kibibytes]: [f64; 3] =
        serde_json::from_value(crate::Outcome::of(&mut command, b"").json()).unwrap();
    assert_eq!(shown, (rows / 2) as f64);
    [seconds, kibibytes]
}

#[test]
fn ten_times_the_rows_cost_about_ten_times_as_much() {
    let few = cost(10_000);
    let many = cost(100_000);
    assert!(
        many[0] < 30.0 * few[0] && many[1] < 12.0 * few[1],
        "{few:?}, then {many:?}"
    );
}
