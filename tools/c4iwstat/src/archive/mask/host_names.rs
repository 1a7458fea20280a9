// SPDX-License-Identifier: GPL-2.0

//! The names that the host has or has had, and its domains.

use super::Replacement;
use crate::files::Files;
use std::cmp::Reverse;

const FILES: [&str; 3] = [
    "proc/sys/kernel/hostname",
    "etc/hostname",
    "proc/sys/kernel/domainname",
];
/// What systemd and the kernel's command line put before the name.
const LOG_LABELS: [&str; 3] = ["Hostname set to <", "Set hostname to <", "hostname="];
/// A name of this length is not part of another word by chance.
const DISTINCTIVE: usize = 6;

fn is_of_label(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}

fn first_name(text: &str) -> &str {
    let end = text.find(|c| !is_of_label(c) && c != '.');
    text[..end.unwrap_or(text.len())].trim_end_matches('.')
}

/// The fifth field of `ip=CLIENT:SERVER:GATEWAY:NETMASK:NAME:...`, where IPv6 has brackets.
fn name_in_ip_option(word: &str) -> Option<&str> {
    let mut in_brackets = false;
    let mut fields = word.strip_prefix("ip=")?.split(|c| {
        in_brackets = c == '[' || in_brackets && c != ']';
        c == ':' && !in_brackets
    });
    fields.nth(4)
}

fn in_log(log: &str) -> impl Iterator<Item = &str> {
    let labelled = LOG_LABELS.iter().flat_map(|label| log.split(label).skip(1));
    let command_lines = log.lines().filter(|line| line.contains("ommand line: "));
    let options = command_lines.flat_map(str::split_whitespace);
    labelled.chain(options.filter_map(name_in_ip_option))
}

/// The length of the domain that `text` starts with, from its first dot. One label alone is more
/// likely the extension of a file.
fn domain(text: &str) -> usize {
    let domain = first_name(text);
    if domain.starts_with('.') && domain.matches('.').count() >= 2 {
        domain.len()
    } else {
        0
    }
}

/// Each name and its stand-in, the longest name first.
#[derive(Default)]
pub struct HostNames(Vec<(String, String)>);

impl HostNames {
    pub fn of(machine: &Files, log: &str) -> Self {
        let mut this = Self::default();
        for text in FILES.iter().filter_map(|path| machine.read(path).ok()) {
            text.lines().for_each(|line| this.add(line.trim()));
        }
        in_log(log).for_each(|text| this.add(text));
        for line in machine.read("etc/hosts").unwrap_or_default().lines() {
            let entry = line.split('#').next().unwrap_or_default();
            let names = entry.split_whitespace().skip(1);
            if (names.clone()).any(|name| this.has(name.split('.').next().unwrap_or(name))) {
                names.for_each(|name| this.add(name));
            }
        }
        this.0.sort_by_key(|(name, _)| Reverse(name.len()));
        this
    }

    fn has(&self, name: &str) -> bool {
        (self.0.iter()).any(|(known, _)| known.eq_ignore_ascii_case(name))
    }

    /// Adds the name that `text` starts with, and its two parts if it has a domain.
    fn add(&mut self, text: &str) {
        let whole = first_name(text);
        let (short, domain) = whole.split_once('.').unwrap_or((whole, ""));
        if short.contains("localhost") || !short.contains(char::is_alphabetic) {
            return;
        }
        let domain = Some(domain).filter(|domain| domain.contains('.'));
        for name in [short, whole].into_iter().chain(domain) {
            if !self.has(name) {
                let stand_in = format!("name{}", self.0.len() + 1);
                self.0.push((name.to_owned(), stand_in));
            }
        }
    }

    /// What replaces the start of `rest`, which follows `before` in a line.
    pub fn find(&self, before: &str, rest: &str) -> Option<Replacement> {
        self.0.iter().find_map(|(name, stand_in)| {
            let (start, after) = rest.split_at_checked(name.len())?;
            let is_word = || {
                !before.ends_with(char::is_alphanumeric)
                    && !after.starts_with(char::is_alphanumeric)
            };
            (start.eq_ignore_ascii_case(name) && (name.len() >= DISTINCTIVE || is_word()))
                .then(|| (name.len() + domain(after), stand_in.clone()))
        })
    }
}
