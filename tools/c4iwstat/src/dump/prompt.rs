// SPDX-License-Identifier: GPL-2.0

//! What a shell's prompt, or a path, says of the rows that follow it.

use super::{line::Line, prefix::PCI_LENGTH};
use crate::host::is_pci_address;

#[derive(Clone, Default)]
pub struct Origin {
    pub host: Option<String>,
    pub device: Option<String>,
}

/// Such as `root@host:~# cat eps`, `[root@host ~]#` or `$ sudo cat stats`.
pub fn is_prompt(line: &Line) -> bool {
    let ends_prompt = |word: &str| word != "<->" && word.ends_with(['#', '$', '%', '>', '❯']);
    let words = line.text.trim_start_matches(['>', ' ']).split_whitespace();
    words.take(3).any(ends_prompt)
}

/// The adapter's address, if the line has just one. A shell escapes its colons.
fn device(line: &Line) -> Option<String> {
    let text = line.text.replace('\\', "");
    let pieces = (0..text.len()).filter_map(|at| text.get(at..at + PCI_LENGTH));
    let mut devices = pieces.filter(|piece| is_pci_address(piece));
    let first = devices.next()?;
    devices
        .all(|other| other == first)
        .then(|| first.to_owned())
}

fn host(line: &Line) -> Option<String> {
    // A mail address is in angle brackets, and what `ssh` prints is from another host.
    if line.text.contains('<') || line.text.contains(" ssh ") {
        return None;
    }
    let mut words = line.unquoted().split_whitespace().take(2);
    let (_, rest) = words.find_map(|word| word.split_once('@'))?;
    let of_name = |c: &char| c.is_ascii_alphanumeric() || "-._".contains(*c);
    Some(rest.chars().take_while(of_name).collect()).filter(|name: &String| !name.is_empty())
}

impl Origin {
    /// Takes in a line that is no row, and returns whether it says where the next rows are from.
    pub fn follow(&mut self, line: &Line) -> bool {
        if is_prompt(line) {
            self.host = host(line);
        } else if !line.text.contains("iw_cxgb4/") {
            return false;
        }
        self.device = device(line);
        true
    }
}
