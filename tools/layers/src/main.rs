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
use clap::Parser;
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

/// Checks that the modules of Rust crates import each other one way.
///
/// Exits with 1 if they do not, and with 2 if they cannot be checked.
#[derive(Parser)]
struct Args {
    /// The file of layers, with lines of the form "FILE: LOWEST ... HIGHEST"
    layers: PathBuf,
    /// The root file of each crate
    #[arg(required = true, value_name = "CRATE-ROOT")]
    roots: Vec<PathBuf>,
}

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

fn run(args: &Args) -> Result<Vec<String>> {
    let name = || args.layers.display().to_string();
    let text = fs::read_to_string(&args.layers).with_context(name)?;
    let mut layers = read_layers(&text).with_context(name)?;
    let mut findings = Vec::new();
    for root in &args.roots {
        findings.extend(check::check(&parse::read_crate(root)?, &mut layers));
    }
    let unused = layers.keys().map(|file| file.display());
    findings.extend(unused.map(|file| format!("{file}: has layers, but is in no crate")));
    Ok(findings)
}

fn main() -> ExitCode {
    match run(&Args::parse()) {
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
