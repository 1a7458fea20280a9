// SPDX-License-Identifier: GPL-2.0

//! The program and its manual page keep up with each other, and with the driver.

use crate::{FAILURES, run};
use iwarp::endpoint::Cause;

const PAGE: &str = include_str!("../../c4iwstat.8");

#[test]
fn every_option_is_in_the_page() {
    let commands = ["", "check", "metrics", "report"];
    let help = commands
        .map(|name| run(&format!("{name} --help"), "").text())
        .concat();
    let words = help.split(|c: char| c != '-' && !c.is_alphabetic());
    let options: Vec<_> = words.filter_map(|word| word.strip_prefix("--")).collect();
    assert!(options.contains(&"json"));
    for option in options {
        assert!(PAGE.contains(&format!("Fl -{option}")), "--{option}");
    }
}

#[test]
fn every_cause_of_the_driver_is_explained() {
    for (name, _) in Cause::NAMES {
        let name = name.to_str().unwrap();
        let arguments = format!("failures --json --cause {name} -");
        let reports = run(&arguments, FAILURES.replace("retries_spent", name)).json();
        assert!(
            reports[0]["failures"][0]["explanation"].is_string(),
            "{name}"
        );
        assert!(PAGE.contains(&format!(".It Sy {name}\n")), "{name}");
    }
}
