// SPDX-License-Identifier: GPL-2.0

//! Blanks the numbers in text that are memory keys, or that may be any part of an address.
//!
//! Each finder takes the text `before` a place in a line and the `rest` of that line, and says
//! what replaces the start of `rest`.

use super::Replacement;
use std::iter;

/// What `stags` and the drivers' messages put before a key, its index or its region's address.
/// The high half of a CQE's `wrid` is a key.
#[rustfmt::skip]
const KEY_LABELS: [&str; 9] = [
    "idx", "key", "lkey", "mkey", "rkey", "stag", "va", "wrid", "wrid.hi",
];
/// More than any address has, so that a long run of digits is not counted again from each of them.
const MAX_DIGITS: usize = 33;

/// How many hex digits `text` starts with.
pub fn hex_digits(text: &str) -> usize {
    let bytes = text.bytes().take(MAX_DIGITS);
    bytes.take_while(u8::is_ascii_hexdigit).count()
}

/// The words of hex digits that `text` starts with, as long as `separator` joins them.
pub fn groups<'a>(mut text: &'a str, separator: &'a str) -> impl Iterator<Item = &'a str> {
    iter::from_fn(move || {
        let (group, rest) = text.split_at(hex_digits(text));
        text = rest.strip_prefix(separator).unwrap_or_default();
        (!group.is_empty() && !rest.starts_with(char::is_alphanumeric)).then_some(group)
    })
}

/// The length of `groups`, with a character between each two.
pub fn span(groups: &[&str]) -> usize {
    let with_separators: usize = groups.iter().map(|group| group.len() + 1).sum();
    with_separators.saturating_sub(1)
}

pub fn last_word(text: &str) -> &str {
    let of_word = |c: char| c.is_ascii_alphanumeric() || c == '.';
    &text[text.trim_end_matches(of_word).len()..]
}

/// The length of the number that starts a word here, in hex or decimal, and how many digits it has.
fn number(before: &str, rest: &str) -> Option<(usize, usize)> {
    if before.ends_with(char::is_alphanumeric) {
        return None;
    }
    let bare = rest.strip_prefix("0x").unwrap_or(rest);
    let digits = groups(bare, " ").next()?;
    let length = rest.len() - bare.len() + digits.len();
    let is_word = length < 8 && rest[..length].chars().all(char::is_alphabetic);
    (!is_word).then_some((length, digits.len()))
}

fn blank(text: &str) -> Replacement {
    (text.len(), text.replace(char::is_alphanumeric, "x"))
}

pub fn key(before: &str, rest: &str) -> Option<Replacement> {
    let (length, _) = number(before, rest)?;
    let labelled = before.strip_suffix(": ");
    let label = last_word(labelled.or_else(|| before.strip_suffix([' ', '=', ':']))?);
    let is_key = KEY_LABELS.iter().any(|key| label.eq_ignore_ascii_case(key));
    is_key.then(|| (length, "masked".into()))
}

/// A dump's rows cut addresses anywhere, so all of its bytes go.
pub fn dump(before: &str, rest: &str) -> Option<Replacement> {
    if before.ends_with(char::is_alphanumeric) {
        return None;
    }
    let width = hex_digits(rest);
    let fewest = match width {
        2 => 6,
        4 => 3,
        8 | 16 => 2,
        _ => return None,
    };
    let run = |separator| -> Vec<_> {
        let groups = groups(rest, separator);
        groups.take_while(|group| group.len() == width).collect()
    };
    let offset = last_word(before.strip_suffix(": ").unwrap_or_default());
    if offset.len() >= 8 && hex_digits(offset) == offset.len() && !run(" ").is_empty() {
        // The row may be the last and short, and may end in the same bytes as characters.
        let row = rest.trim_end();
        return Some((row.len(), row.replace(|c| c != ' ', "x")));
    }
    let mut runs = [" ", ":", "-"].into_iter().map(run);
    let found = runs.find(|found| found.len() >= fewest)?;
    // The instructions of an oops are nobody's address, and its reader needs them.
    (!before.contains("Code: ")).then(|| blank(&rest[..span(&found)]))
}

/// The firmware's messages have formats of its own, in which any long number may be an address.
pub fn of_firmware(before: &str, rest: &str) -> Option<Replacement> {
    /// The sequence number and the time stamp.
    const OWN_COLUMNS: usize = 2;
    const SHORTEST_ADDRESS: usize = "1000001".len();
    let (length, digits) = number(before, rest)?;
    let is_message = before.split_whitespace().nth(OWN_COLUMNS).is_some();
    (is_message && digits >= SHORTEST_ADDRESS).then(|| blank(&rest[..length]))
}
