// SPDX-License-Identifier: GPL-2.0

//! A machine's files and what its programs print, from the machine itself or from an archive.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, ErrorKind},
    path::PathBuf,
    process::{Command, Stdio},
};

/// The name of a program's output in an archive, and its command line.
pub struct Program(pub &'static str, &'static str, &'static [&'static str]);

pub const CM_IDS: Program = Program("cm_ids.json", "rdma", &["-j", "resource", "show", "cm_id"]);
pub const TCP_LISTENERS: Program = Program("tcp_listeners", "ss", &["-Hltnpe"]);
pub const KERNEL_LOG: Program = Program("dmesg", "dmesg", &[]);
pub const ADDRESSES: Program = Program("addresses.json", "ip", &["-j", "-d", "address"]);
pub const ROUTES: Program = Program(
    "routes.json",
    "ip",
    &["-j", "route", "show", "table", "all"],
);
pub const NEIGHBOURS: Program = Program("neighbours.json", "ip", &["-j", "neighbour"]);

/// Paths are relative to the machine's root.
pub enum Files {
    Under(PathBuf),
    Archived(BTreeMap<String, String>),
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn run(&Program(_, program, arguments): &Program) -> io::Result<String> {
    let output = (Command::new(program).args(arguments).stdin(Stdio::null())).output();
    let problem = match output {
        Ok(output) if output.status.success() => return Ok(text(&output.stdout)),
        Ok(output) => format!("{}: {}", output.status, text(&output.stderr).trim()),
        Err(error) => error.to_string(),
    };
    Err(io::Error::other(format!("cannot run {program}: {problem}")))
}

impl Files {
    /// The path as a message gives it.
    pub fn name(&self, path: &str) -> String {
        match self {
            Self::Under(root) => root.join(path).display().to_string(),
            Self::Archived(_) => format!("the archive's {path}"),
        }
    }

    pub fn read(&self, path: &str) -> io::Result<String> {
        match self {
            Self::Under(root) => Ok(text(&fs::read(root.join(path))?)),
            Self::Archived(files) => files.get(path).cloned().ok_or(ErrorKind::NotFound.into()),
        }
    }

    /// Whether there is such a file or directory.
    pub fn has(&self, path: &str) -> bool {
        match self {
            Self::Under(root) => root.join(path).exists(),
            Self::Archived(files) => files.contains_key(path) || self.list(path).is_ok(),
        }
    }

    /// The one word of a file that need not exist.
    pub fn word(&self, path: &str) -> Option<String> {
        Some(self.read(path).ok()?.trim().escape_debug().to_string())
    }

    /// The names in a directory, in order.
    pub fn list(&self, path: &str) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        match self {
            Self::Under(root) => {
                for entry in fs::read_dir(root.join(path))? {
                    names.push(entry?.file_name().to_string_lossy().into_owned());
                }
            }
            Self::Archived(files) => {
                let directory = format!("{path}/");
                let later = files.range(directory.clone()..);
                let below = later.map_while(|(key, _)| key.strip_prefix(&directory));
                names.extend(below.filter_map(|rest| Some(rest.split('/').next()?.to_owned())));
                if names.is_empty() {
                    return Err(ErrorKind::NotFound.into());
                }
            }
        }
        names.sort();
        names.dedup();
        Ok(names)
    }

    pub fn output(&self, program: &Program) -> io::Result<String> {
        match self {
            Self::Under(_) => run(program),
            Self::Archived(_) => (self.read(program.0))
                .map_err(|_| io::Error::other(format!("the archive has no {}", program.0))),
        }
    }
}
