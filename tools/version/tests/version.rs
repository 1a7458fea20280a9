// SPDX-License-Identifier: GPL-2.0

//! The files that name the version agree, and `scripts/version` adds the commit of a clone.

use c4iw_version::{VERSION, release};
use std::{fs, path::Path, process::Command};

const TOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn shell(directory: impl AsRef<Path>, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).env("TOP", TOP);
    let output = shell.current_dir(directory).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

#[test]
fn the_changelog_starts_with_this_release() {
    let changelog = fs::read_to_string(format!("{TOP}/CHANGELOG.md")).unwrap();
    let newest = changelog.split("\n## ").nth(1).unwrap();
    let (heading, text) = newest.split_once('\n').unwrap();
    assert_eq!(heading, release(VERSION));
    assert!(!text.trim().is_empty(), "its entry is empty");
}

#[test]
fn cargo_and_the_script_agree_with_this_build() {
    assert_eq!(env!("CARGO_PKG_VERSION"), release(VERSION));
    assert_eq!(shell(TOP, "scripts/version"), VERSION);
}

#[test]
fn only_a_clone_adds_its_commit() {
    let tree = tempfile::tempdir().unwrap();
    let copy = "mkdir scripts; cp \"$TOP/scripts/version\" scripts/; echo 1.2.3 >VERSION";
    assert_eq!(shell(&tree, &format!("{copy}; scripts/version")), "1.2.3");
    assert_eq!(shell(&tree, "git init -q; scripts/version"), "1.2.3");

    let commit = "git -c user.name=test -c user.email=test@localhost commit -q --allow-empty -m x";
    for count in 1..=2 {
        let hash = shell(&tree, &format!("{commit}; git rev-parse HEAD"));
        let expected = format!("1.2.3+{count}.g{}", &hash[..7]);
        assert_eq!(shell(&tree, "scripts/version"), expected);
    }
    let within_another = format!("mkdir inner; cd inner; {copy}; scripts/version");
    assert_eq!(shell(&tree, &within_another), "1.2.3");
}
