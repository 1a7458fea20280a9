// SPDX-License-Identifier: GPL-2.0

//! Runs the program on small crates.

use std::fs;
use std::process::Command;

/// Returns the status and all output for the crate whose root is `lib.rs`.
fn run(layers: &str, files: &[(&str, &str)]) -> (i32, String) {
    let top = tempfile::tempdir().unwrap();
    for (name, text) in files.iter().chain(&[("layers", layers)]) {
        let path = top.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_layers"));
    let output = (command
        .args(["layers", "lib.rs"])
        .current_dir(&top)
        .output())
    .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

/// Whether `a`, with this body, closes a circle with `b`, which imports it.
fn closes_circle(root: &str, a: &str) -> bool {
    let b = "use crate::a::A; pub struct B; pub fn f() {} fn hidden() {}
             #[macro_export] macro_rules! shout { () => {} }";
    let text = format!("{root} mod a {{ pub struct A; {a} }} mod b {{ {b} }}");
    let (status, output) = run("", &[("lib.rs", &text)]);
    assert_eq!(status, i32::from(output.contains("a circle of a, b")));
    status == 1
}

#[test]
fn a_circle_is_shown_with_its_imports() {
    let files = [
        ("lib.rs", "mod outer;"),
        ("outer.rs", "mod a; mod b; #[path = \"x.rs\"] mod c; mod d;"),
        ("outer/a.rs", "use super::{b::B, d};"),
        ("outer/b/mod.rs", "mod deep;"),
        ("outer/b/deep.rs", "\nuse crate::outer::c;"),
        ("x.rs", "fn f(_: super::a::A) {}"),
        ("outer/d.rs", ""),
    ];
    let expected = "outer.rs: a circle of a, b, c
  outer/a.rs:1: a imports b (super::b::B)
  outer/b/deep.rs:2: b imports c (crate::outer::c)
  x.rs:1: c imports a (super::a::A)
";
    assert_eq!(run("", &files), (1, expected.into()));
}

#[test]
fn an_import_may_only_go_down() {
    let files = [("lib.rs", "mod a { use crate::b::B; } mod b {}")];
    let up = "lib.rs:1: a imports b (crate::b::B), which is above it\n";
    assert_eq!(run("# Order\nlib.rs: b a", &files), (0, String::new()));
    assert_eq!(run("lib.rs: a b", &files), (1, up.into()));
    assert_eq!(run("lib.rs: a\nlib.rs: b", &files), (1, up.into()));
    // What is not listed is on top.
    assert_eq!(run("lib.rs: a", &files), (1, up.into()));
    assert_eq!(run("lib.rs: b", &files), (0, String::new()));
}

#[test]
fn every_way_to_name_a_sibling_counts() {
    for (root, a) in [
        ("", "use crate::{b::{self as c}};"),
        ("", "use super::b::*;"),
        ("", "fn g() { use crate::b::B; }"),
        ("", "fn g() { crate::b::f() }"),
        ("", "type T = Vec<super::b::B>;"),
        ("", "use crate as top; type T = top::b::B;"),
        ("", "fn g() { assert!(matches!(1, crate::b::ONE)); }"),
        ("", "macro_rules! m { () => { use $crate::{b::B}; } }"),
        ("", "fn g() { crate::shout!(); }"),
        ("pub use b::B as C;", "use crate::C;"),
        ("pub use b::*;", "use crate::B;"),
        ("use b::B;", "use super::*; fn g() { B::new(); }"),
        ("", "use super::*; fn g() { b::f() }"),
    ] {
        assert!(closes_circle(root, a), "{root} {a}");
    }
}

#[test]
fn a_name_is_found_among_many_globs() {
    let globs = Vec::from_iter((0..20).map(|n| format!("mod m{n} {{}} pub use m{n}::*;"))).concat();
    let root = format!("use foreign::*; {globs} pub use b::*;");
    assert!(closes_circle(&root, "use super::*; type T = Vec<B>;"));
    assert!(!closes_circle(&root, "use super::*; type T = Vec<u8>;"));
}

#[test]
fn what_only_looks_like_a_sibling_does_not() {
    for (root, a) in [
        ("pub struct Shared(b::B);", "use crate::Shared;"),
        ("", "/// [`crate::b::B`]\nconst S: &str = \"crate::b::B\";"),
        ("", "use other::b; fn g() { b::f() }"),
        ("", "use super::*; fn g(b: u8) -> u8 { b }"),
        ("use b::B;", "use super::*; struct B; fn g(_: B) {}"),
        ("use b::B;", "use super::*; use other::B; fn g(_: B) {}"),
        (
            "pub use b::*;",
            "use super::*; fn g(hidden: u8) -> u8 { hidden }",
        ),
        ("pub use a::*;", "pub use super::*; fn g(_: Unknown) {}"),
    ] {
        assert!(!closes_circle(root, a), "{root} {a}");
    }
}

#[test]
fn stale_layers_and_unreadable_files_fail() {
    for (layers, text, status, message) in [
        ("lib.rs: gone", "", 1, "the layer gone is not one of"),
        ("old.rs: a", "", 1, "old.rs: has layers, but is in no crate"),
        ("lib.rs a", "", 2, "no colon"),
        ("", "mod gone;", 2, "gone.rs: No such file"),
        ("", "\nstruct;", 2, "lib.rs:2: "),
    ] {
        let (found, output) = run(layers, &[("lib.rs", text)]);
        assert!(found == status && output.contains(message), "{output}");
    }
}
