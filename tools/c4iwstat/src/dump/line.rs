// SPDX-License-Identifier: GPL-2.0

//! A line of a dump, and whether it is a row, a damaged row, or something that a person wrote.

use super::prefix::Prefix;
use crate::{
    names::{COUNTERS, LEVELS, POOLS},
    parse::Row,
};

/// The words of rows that have no digit and no `=`.
#[rustfmt::skip]
const ROW_WORDS: [&str; 17] = [
    "ep", "cm_id", "qp", "state", "flags", "history", "hwtid", "atid", "conn_na", "abort_na", "<->",
    "stid", "backlog", "(null)", "(____ptrval____)", "FC", "Interruptions",
];
/// How `cat`, `grep` and `pdsh` say that a file is not in their output.
const COMPLAINTS: [&str; 4] = [
    ": Permission denied",
    ": Operation not permitted",
    ": No such file or directory",
    ": ssh exited with ",
];

pub struct Line<'a> {
    /// From 0.
    pub index: usize,
    pub raw: &'a str,
    /// Without colours, and without the space around it.
    pub text: String,
}

/// Whether `row` starts as only a row does, and not as a sentence or a signature might.
fn is_meant(row: Row, follows_stats: bool) -> bool {
    match row {
        Row::Endpoint(text) => {
            let is_pointer = |word: &str| {
                word.starts_with('(') || word.len() >= 8 && u64::from_str_radix(word, 16).is_ok()
            };
            text.contains(" cm_id ") || text.split_whitespace().nth(1).is_none_or(is_pointer)
        }
        Row::Failure(_) | Row::Status(_) => true,
        Row::Stats(text) => {
            let (name, figures) = text.split_once(':').unwrap_or_default();
            let name = name.split_whitespace().collect::<Vec<_>>().join("_");
            let mut known = POOLS.iter().chain(&LEVELS).chain(&COUNTERS);
            // A later driver may have more rows, among those that are known.
            let may_be_row = known.any(|known| *known == name) || follows_stats;
            let mut figures = figures.split_whitespace();
            let has_no_sentence = figures.all(|word| word.contains(|c: char| c.is_ascii_digit()));
            ["Object", "DB_State"].contains(&name.as_str()) || may_be_row && has_no_sentence
        }
    }
}

impl<'a> Line<'a> {
    pub fn new(index: usize, raw: &'a str) -> Self {
        // Web pages and mail programs keep runs of spaces by making them unbreakable.
        let text = anstream::adapter::strip_str(raw)
            .to_string()
            .replace('\u{a0}', " ");
        let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        Self {
            index,
            raw,
            text: text.to_owned(),
        }
    }

    /// The row that the line has or begins, and the text before it.
    pub fn row(&self, follows_stats: bool) -> Option<(&str, Row<'_>)> {
        Row::find(&self.text).filter(|&(_, row)| is_meant(row, follows_stats))
    }

    pub fn unquoted(&self) -> &str {
        Prefix::without_marks(&self.text)
    }

    /// How many times mail programs have quoted it.
    pub fn depth(&self) -> usize {
        let marks = &self.text[..self.text.len() - self.unquoted().len()];
        marks.matches('>').count()
    }

    pub fn is_blank(&self) -> bool {
        // `grep` puts `--` between groups of lines.
        matches!(self.unquoted(), "" | "--") && !self.has_start_of_row()
    }

    /// An escape sequence that never ends takes the rest of its line along, so this looks in `raw`.
    fn has_start_of_row(&self) -> bool {
        let has = |piece| self.raw.contains(piece) || self.text.contains(piece);
        has(" cm_id 0") || has(" cm_id f") || has(" side=") && has(" local=")
    }

    /// Whether it has nothing but words of a row. The first may have lost its start.
    pub fn is_only_of_row(&self) -> bool {
        let is_of_row = |word: &str| {
            word.contains(|c: char| c.is_ascii_digit() || c == '=') || ROW_WORDS.contains(&word)
        };
        let mut words = self.unquoted().split_whitespace();
        let is_first = |word| is_of_row(word) || ROW_WORDS.iter().any(|own| own.ends_with(word));
        words.next().is_some_and(is_first) && words.all(is_of_row)
    }

    /// Whether passing over it would hide that a row or a file is missing.
    pub fn tells_of_loss(&self) -> bool {
        let has = |piece: &&str| self.text.contains(piece);
        let pieces = ["<-> ", "hwtid ", "backlog ", " errno=", " reason="];
        let is_end_of_row = pieces.iter().any(has) && self.is_only_of_row();
        let is_end_of_failure = self.text.contains("terminate=");
        self.has_start_of_row() || is_end_of_row || is_end_of_failure || COMPLAINTS.iter().any(has)
    }
}
