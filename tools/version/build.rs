// SPDX-License-Identifier: GPL-2.0

//! Asks `scripts/version`, and asks again after each commit.

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

/// What changes in a repository when its commit does.
const GIT_PATHS: [&str; 3] = ["HEAD", "refs/heads", "reftable"];

fn output(command: &mut Command) -> Option<String> {
    let output = command.stderr(Stdio::inherit()).output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    output.status.success().then(|| text.trim().to_owned())
}

fn git_path(top: &Path, name: &str) -> Option<PathBuf> {
    let mut git = Command::new("git");
    git.arg("--git-dir").arg(top.join(".git"));
    let path = PathBuf::from(output(git.args(["rev-parse", "--git-path", name]))?);
    // Cargo takes a file that does not exist for one that has changed.
    path.exists().then_some(path)
}

fn main() {
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets it"));
    let top = package.ancestors().nth(2).expect("this is tools/version");
    let script = top.join("scripts/version");
    let version = output(&mut Command::new(&script)).expect("scripts/version has failed");
    println!("cargo::rustc-env=C4IW_VERSION={version}");

    let of_git = GIT_PATHS.iter().filter_map(|name| git_path(top, name));
    for path in of_git.chain([script, top.join("VERSION")]) {
        println!("cargo::rerun-if-changed={}", path.display());
    }
}
