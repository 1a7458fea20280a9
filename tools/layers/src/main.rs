// SPDX-License-Identifier: GPL-2.0

//! Checks that the modules of Rust crates import each other one way.
//!
//! A module imports whatever a path in it, or in a module inside it, leads through or to. Siblings
//! may not import each other in a circle, and none may import one that the file of layers puts
//! above it. A module and those inside it may use each other freely. A call of a method names no
//! module, and is not seen.

#![forbid(unsafe_code)]

mod check;
mod parse;
mod resolve;
mod tree;

use anyhow::{Context, Result, bail};
use check::Layers;
use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs};

/// Reads lines of the form `FILE: LOWEST ... HIGHEST`.
fn read_layers(text: &str) -> Result<Layers> {
    let mut layers = Layers::new();
    for line in text.lines().map(str::trim) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let Some((file, names)) = line.split_once(':') else {
            bail!("no colon in \"{line}\"");
        };
        let order = layers.entry(file.into()).or_default();
        order.extend(names.split_whitespace().map(String::from));
    }
    Ok(layers)
}

fn run() -> Result<Vec<String>> {
    let arguments: Vec<PathBuf> = env::args_os().skip(1).map(PathBuf::from).collect();
    let Some((file, roots @ [_, ..])) = arguments.split_first() else {
        bail!("usage: layers FILE-OF-LAYERS CRATE-ROOT...");
    };
    let name = || file.display().to_string();
    let text = fs::read_to_string(file).with_context(name)?;
    let mut layers = read_layers(&text).with_context(name)?;
    let mut findings = Vec::new();
    for root in roots {
        findings.extend(check::check(&parse::read_crate(root)?, &mut layers));
    }
    let unused = layers.keys().map(|file| file.display());
    findings.extend(unused.map(|file| format!("{file}: has layers, but is in no crate")));
    Ok(findings)
}

fn main() -> ExitCode {
    match run() {
        Ok(findings) => {
            findings.iter().for_each(|finding| println!("{finding}"));
            ExitCode::from(u8::from(!findings.is_empty()))
        }
        Err(error) => {
            eprintln!("layers: {error:#}");
            ExitCode::from(2)
        }
    }
}
