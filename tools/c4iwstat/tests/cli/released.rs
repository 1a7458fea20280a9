// SPDX-License-Identifier: GPL-2.0

//! Files that each version has saved. Each JSON file is what that version read in them.

use crate::run;
use serde_json::Value;
use std::fs;

const SAVED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data");

fn saved(name: &str) -> Vec<u8> {
    fs::read(format!("{SAVED}/{name}")).unwrap()
}

fn as_read_then(name: &str) -> Value {
    serde_json::from_slice(&saved(&format!("{name}.json"))).unwrap()
}

/// Later versions may add keys, and nothing else.
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            for (key, value) in fields {
                assert_holds(&now[key], value, &format!("{place}.{key}"));
            }
        }
        (Value::Array(items), Value::Array(former)) => {
            assert_eq!(items.len(), former.len(), "{place}");
            for (item, value) in items.iter().zip(former) {
                assert_holds(item, value, place);
            }
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

#[test]
fn archives_read_as_they_did() {
    for name in ["0.1.0/report", "0.1.0/c4iwtest", "0.2.0/masked"] {
        let now = run("--json -", saved(&format!("{name}.tar.gz"))).json();
        assert_holds(&now, &as_read_then(name), name);
    }
}

#[test]
fn debugfs_files_read_as_they_did() {
    let now = run(
        "--json -",
        ["0.1.0/status", "0.1.0/health", "0.1.0/failures"]
            .map(saved)
            .concat(),
    )
    .json();
    assert_holds(&now, &as_read_then("0.1.0/files"), "files");
}
