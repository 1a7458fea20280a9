// SPDX-License-Identifier: GPL-2.0

//! What mail programs, `pdsh` and `grep` put before a row, in any combination.

use crate::{host::is_pci_address, names::FILES};
use std::net::IpAddr;

const QUOTATION_MARKS: [char; 4] = ['>', '#', '|', '`'];
/// How the names of saved files end, and those of hosts do not.
const EXTENSIONS: [&str; 3] = [".txt", ".log", ".out"];
pub const PCI_LENGTH: usize = "0000:01:00.4".len();

/// What tells one adapter's rows from another's.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct Source {
    /// Hosts, files and directories.
    pub names: Vec<String>,
    pub device: Option<String>,
}

#[derive(Default)]
pub struct Prefix {
    pub source: Source,
    /// The one of the names that looks like a host's.
    pub host: Option<String>,
}

fn is_mark(c: char) -> bool {
    c.is_whitespace() || QUOTATION_MARKS.contains(&c)
}

/// `grep` ends a line's number with a dash if the line is only context.
fn without_context(word: &str) -> Option<&str> {
    let word = word.strip_suffix('-')?;
    let unnumbered = word.trim_end_matches(|c: char| c.is_ascii_digit());
    Some(match unnumbered.strip_suffix('-') {
        Some(file) => file,
        None if unnumbered.is_empty() => unnumbered,
        None => word,
    })
}

impl Prefix {
    pub fn without_marks(line: &str) -> &str {
        line.trim_start_matches(is_mark)
    }

    /// `None` if `text` holds anything else.
    pub fn of(text: &str) -> Option<Self> {
        let mut prefix = Self::default();
        for piece in text.split_inclusive(char::is_whitespace) {
            let word = piece.trim_matches(is_mark);
            if word.contains(char::is_control) {
                return None;
            } else if let Some(labels) = word.strip_suffix(':') {
                // `pdsh` has a space after its colon, and `grep` has none.
                prefix.add(
                    labels,
                    piece.trim_end().ends_with(':') && !piece.ends_with(':'),
                );
            } else if !word.is_empty() {
                prefix.add(without_context(word)?, false);
            }
        }
        Some(prefix)
    }

    /// `labels` are names and line numbers, with colons between them and perhaps within them.
    fn add(&mut self, labels: &str, spaced: bool) {
        let is_pci = |&at: &usize| labels.get(at..at + PCI_LENGTH).is_some_and(is_pci_address);
        if let Some(at) = (0..labels.len()).find(is_pci) {
            let (before, rest) = labels.split_at(at);
            let (device, after) = rest.split_at(PCI_LENGTH);
            self.source.device = Some(device.to_owned());
            self.add(before, false);
            self.add(after, spaced);
        } else if labels.parse::<IpAddr>().is_ok() {
            self.add_name(labels, spaced);
        } else {
            let mut names = labels.split(':').peekable();
            while let Some(name) = names.next() {
                self.add_name(name, spaced && names.peek().is_none());
            }
        }
    }

    fn add_name(&mut self, name: &str, spaced: bool) {
        // The files of one directory are of one adapter.
        let (directory, file) = name.rsplit_once('/').unwrap_or(("", name));
        let kept = if FILES.contains(&file) {
            directory
        } else {
            name
        };
        if kept.chars().all(|c| c.is_ascii_digit()) {
            return;
        }
        let is_file = name.contains('/') || EXTENSIONS.iter().any(|end| name.ends_with(end));
        if spaced && !is_file {
            self.host = Some(name.to_owned());
        }
        if !kept.ends_with("iw_cxgb4/") {
            self.source.names.push(kept.to_owned());
        }
    }
}
