// SPDX-License-Identifier: GPL-2.0

//! Joins the pieces of a row that a mail program has wrapped at a space, or a terminal anywhere.

use super::line::Line;
use crate::{parse::Row, report::Report};

/// Enough for the longest row of `failures` in 40 columns.
const MAX_LATER_PIECES: usize = 9;

fn is_whole(row: Row) -> bool {
    // The last value of a failure has spaces, so its start alone would parse too.
    let has_end = match row {
        Row::Failure(text) => text.ends_with("terminate=-") || text.ends_with(')'),
        _ => true,
    };
    has_end && row.add_to(&mut Report::default()).is_ok()
}

/// Returns the whole row that `start` begins on the line `first`, and how many of the `later` lines
/// it takes, if it takes any. A break stood for a space or not, whichever makes a row.
pub fn join(first: &Line, start: Row, later: &[Line]) -> Option<(String, usize)> {
    let later = later.iter().take(MAX_LATER_PIECES);
    let mut pieces = later
        .take_while(|line| line.row(false).is_none())
        .peekable();
    pieces.peek()?;
    let mut is_complete = is_whole(start);
    let mut joined = None;
    let mut candidates = vec![start.text().to_owned()];
    for (line, count) in pieces.zip(1..) {
        // A row can look complete without its last columns, and one of `eps` without the last
        // digits of its port.
        let gaps: &[&str] = match start {
            _ if !is_complete => &[" ", ""],
            _ if !line.is_only_of_row() => break,
            Row::Endpoint(_) if line.index == first.index + count => &[" ", ""],
            _ => &[" "],
        };
        let mut longer = Vec::new();
        for text in &candidates {
            longer.extend(
                gaps.iter()
                    .map(|gap| [text, *gap, line.unquoted()].concat()),
            );
        }
        candidates = longer;
        if let Some(text) = (candidates.iter()).find(|text| is_whole(start.with_text(text))) {
            joined = Some((text.clone(), count));
            candidates = vec![text.clone()];
            is_complete = true;
        }
    }
    joined
}
