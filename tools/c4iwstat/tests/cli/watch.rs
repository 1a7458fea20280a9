// SPDX-License-Identifier: GPL-2.0

use crate::{
    EPS, FAILURES, Outcome, STATS, lines,
    machine::{ADAPTER, Machine},
};
use serde_json::Value;
use std::{fs, process::Command, thread, time::Instant};

const INTERVAL: f64 = 0.5;

/// Watches while `file` reads as `first` and then as `second`. Also returns the time taken.
fn watch(arguments: &str, file: &str, first: &str, second: &str) -> (String, f64) {
    let machine = Machine::with_first_release();
    // A pipe tells when the first sample has begun, which a file cannot.
    let path = machine.path(&format!("{ADAPTER}/{file}"));
    let next = machine.path("next");
    fs::remove_file(&path).unwrap();
    assert!(
        Command::new("mkfifo")
            .arg(&path)
            .status()
            .unwrap()
            .success()
    );
    fs::write(&next, second).unwrap();
    let first = first.to_owned();
    thread::spawn(move || {
        let mut pipe = fs::File::options().write(true).open(&path).unwrap();
        fs::rename(next, path).unwrap();
        std::io::Write::write_all(&mut pipe, first.as_bytes()).unwrap();
    });
    let start = Instant::now();
    let mut command = machine.command(&format!("{arguments} --watch {INTERVAL} --count 2"));
    let text = Outcome::of(&mut command, b"").text();
    (text, start.elapsed().as_secs_f64())
}

#[track_caller]
fn expect_changes((text, seconds): (String, f64), changes: &[(&str, f64)]) {
    let parse = |line| serde_json::from_str(line).unwrap();
    let samples: Vec<Value> = text.lines().map(parse).collect();
    assert_eq!((samples.len(), &samples[0][0]["rates"]), (2, &Value::Null));
    let rates = samples[1][0]["rates"].as_object().unwrap();
    let rate = |name: &str| rates[name].as_f64().unwrap();

    let elapsed = changes[0].1 / rate(changes[0].0);
    assert!((INTERVAL..seconds).contains(&elapsed), "{elapsed} s");
    for name in rates.keys() {
        let listed = changes.iter().find(|change| change.0 == name);
        let expected = listed.map_or(0.0, |change| change.1);
        assert_eq!((rate(name) * elapsed).round(), expected, "{name}");
    }
    assert!(changes.iter().all(|change| rates.contains_key(change.0)));
}

#[test]
fn rates_of_stats() {
    let later = STATS
        .replace("TCAM_FULL:         60", "TCAM_FULL: 160")
        .replace("512        640          7", "500 640 10")
        .replace("NEG_ADV_RCVD:         10", "NEG_ADV_RCVD: 4");
    let changes = [
        ("TCAM_FULL", 100.0),
        ("QID_CURRENT", -12.0),
        ("QID_FAIL", 3.0),
        // Cleared in between.
        ("NEG_ADV_RCVD", 4.0),
    ];
    expect_changes(watch("stats --json", "stats", STATS, &later), &changes);

    let shown = lines(&watch("stats", "stats", STATS, &later).0);
    let rows = shown
        .iter()
        .filter_map(|row| row.strip_prefix("TCAM_FULL "));
    let rows: Vec<_> = rows.collect();
    assert_eq!(rows[0], "60");
    assert!(
        rows[1]
            .strip_prefix("160 ")
            .unwrap()
            .parse::<f64>()
            .unwrap()
            > 0.0
    );
}

#[test]
fn rates_of_endpoints() {
    let rows: Vec<_> = EPS.split_inclusive('\n').collect();
    let moved_on = rows[1].replace("state 5", "state 7");
    let first = rows[..2].concat();
    let second = moved_on + &rows[2..].concat();
    let changes = [("endpoints_appeared", 2.0), ("endpoints_gone", 1.0)];
    expect_changes(watch("--json", "eps", &first, &second), &changes);
}

#[test]
fn rate_of_failures() {
    let first = FAILURES.lines().next().unwrap();
    let watched = watch("failures --json", "failures", first, FAILURES);
    expect_changes(watched, &[("failures", 1.0)]);
}
