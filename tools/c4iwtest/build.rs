// SPDX-License-Identifier: GPL-2.0

//! Translates rdma-core's headers with the `bindgen` program, which the module needs too.

use std::{env, fs, path::PathBuf, process::Command};

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let header = out.join("rdma.h");
    fs::write(&header, "#include <rdma/rdma_cma.h>\n").expect("cannot write to OUT_DIR");
    let status = Command::new("bindgen")
        .args([
            "--allowlist-function",
            "(rdma|ibv)_.*",
            "--allowlist-type",
            "ibv_.*",
        ])
        .args([
            "--with-derive-default",
            "--no-prepend-enum-name",
            "--no-layout-tests",
        ])
        .args([
            "--no-doc-comments",
            "--formatter",
            "none",
            "--rust-target",
            "1.82",
            "--output",
        ])
        .args([out.join("rdma.rs"), header])
        .status();
    let status = status.expect("cannot run bindgen: install it");
    assert!(
        status.success(),
        "bindgen failed: install the headers of librdmacm and libibverbs"
    );
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-lib=rdmacm");
    println!("cargo::rustc-link-lib=ibverbs");
}
