// SPDX-License-Identifier: GPL-2.0

use crate::{
    Outcome,
    machine::{DRIVER, Machine},
};
use std::{fs, os::unix::fs::PermissionsExt, process::Command};

const RULES: &str = include_str!("../../prometheus/iw_cxgb4.rules.yml");

fn promtool(arguments: &str, input: &str) {
    let mut command = Command::new("promtool");
    command
        .args(arguments.split(' '))
        .current_dir(env!("CARGO_MANIFEST_DIR"));
    let outcome = Outcome::of(&mut command, input.as_bytes());
    assert_eq!(outcome.status, Some(0), "{outcome:?}");
}

/// `A` stands for the adapter's label.
#[track_caller]
fn expect(text: &str, samples: &[&str]) {
    promtool("check metrics", text);
    for sample in samples {
        let sample = format!(
            "iw_cxgb4_{}",
            sample.replace('A', "adapter=\"0000:01:00.4\"")
        );
        assert_eq!(
            text.lines().filter(|line| *line == sample).count(),
            1,
            "{sample} in {text}"
        );
    }
}

const WITHOUT_DEBUGFS: [&str; 17] = [
    "read_errors 0",
    "up{A} 1",
    r#"port_link{A,port="1",interface="eth0"} 1"#,
    r#"port_link{A,port="2",interface="eth1"} 0"#,
    r#"port_enabled{A,port="2",interface="eth1"} 0"#,
    r#"info{A,device="cxgb4_0",driver="1.2.3-rust"} 1"#,
    r#"pool_size{A,pool="qid"} 1024"#,
    r#"pool_used{A,pool="qid"} 512"#,
    r#"pool_used{A,pool="ird"} 2"#,
    r#"pool_refusals_total{A,pool="qid"} 7"#,
    r#"failures_total{A,cause="backlog_full"} 5"#,
    "faults_total{A} 7",
    "stray_messages_total{A} 6",
    "quarantined_objects{A} 0",
    "unstopped_qps{A} 0",
    "collisions_total{A} 60",
    "firmware_refused_syns_total{A} 9",
];

#[test]
fn every_figure_once() {
    let machine = Machine::healthy();
    machine.write(&format!("{DRIVER}/0000:82:00.4/eps"), "");
    machine.write(&format!("{DRIVER}/0000:82:00.4/stats"), crate::STATS);
    let text = machine.run("metrics").text();
    expect(&text, &WITHOUT_DEBUGFS);
    expect(
        &text,
        &[
            r#"endpoints{A,state="listen"} 1"#,
            r#"endpoints{A,state="dead"} 0"#,
        ],
    );

    machine.remove(DRIVER);
    let outcome = machine.run("metrics");
    outcome.fails(0, "endpoints are not counted");
    expect(&outcome.out, &WITHOUT_DEBUGFS);
    assert!(!outcome.out.contains("iw_cxgb4_endpoints"));
}

#[test]
fn a_dead_adapter() {
    let died = r#"death_timestamp_seconds{A,reason="fatal_error"} 1700000100"#;
    expect(&Machine::dead().run("metrics").text(), &["up{A} 0", died]);
}

#[test]
fn a_devices_name_stays_a_label() {
    let machine = Machine::healthy();
    let devices = machine.path(&format!("{}/infiniband", crate::machine::FUNCTION));
    fs::rename(devices.join("cxgb4_0"), devices.join("a\"} 1\nb\\")).unwrap();
    let info = r#"info{A,device="a\"} 1\nb\\",driver="1.2.3-rust"} 1"#;
    expect(&machine.run("metrics").text(), &[info]);
}

#[test]
fn the_file_is_replaced_even_after_a_failure() {
    let machine = Machine::healthy();
    let written = || fs::read_to_string(machine.path("iw.prom")).unwrap();
    assert_eq!(machine.run("metrics --output iw.prom").text(), "");
    assert_eq!(written(), machine.run("metrics").text());
    let mode = fs::metadata(machine.path("iw.prom"))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o644);
    machine
        .run("metrics -o absent/iw.prom")
        .fails(1, "cannot write absent/iw.prom");

    machine.remove(DRIVER);
    machine.remove("sys/module/iw_cxgb4");
    machine.run("metrics -o iw.prom").fails(1, "not loaded");
    expect(&written(), &["read_errors 1"]);
    assert!(!written().contains("iw_cxgb4_up"));
}

#[test]
fn the_alert_rules_fire_on_figures_that_exist() {
    promtool("check rules prometheus/iw_cxgb4.rules.yml", "");
    promtool("test rules tests/data/alerts.yml", "");
    let text = Machine::healthy().run("metrics").text() + &Machine::dead().run("metrics").text();
    let words = RULES.split(|c: char| c != '_' && !c.is_alphanumeric());
    let names: Vec<_> = words.filter(|word| word.starts_with("iw_cxgb4_")).collect();
    assert!(names.contains(&"iw_cxgb4_up"));
    for name in names {
        assert!(text.contains(&format!("# TYPE {name} ")), "{name}");
    }
}
