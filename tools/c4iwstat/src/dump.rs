// SPDX-License-Identifier: GPL-2.0

//! Saved rows, as people paste them: from several files and hosts, quoted, wrapped, coloured, and
//! with the shell's prompts and their own sentences between them.

mod line;
mod prefix;
mod prompt;
mod sorter;
mod wrapped;

use crate::{
    parse::{NO_ROW, Row},
    report::{Report, Unreadable, View},
};
use anyhow::{Error, anyhow};
use line::Line;
use prefix::Prefix;
use sorter::Sorter;

fn lines(text: &str) -> Vec<Line<'_>> {
    let pieces = (text.lines().enumerate())
        .flat_map(|(index, line)| line.split('\r').map(move |raw| Line::new(index, raw)));
    // The question for the password comes between a command and its output.
    let matters = |line: &Line| !line.is_blank() && !line.unquoted().starts_with("[sudo]");
    pieces.filter(matters).collect()
}

/// Returns a report for each adapter, and the lines that could not be read.
fn sort(name: &str, lines: &[Line]) -> (Vec<Report>, Vec<Unreadable>) {
    let record = |line: &Line, why: Error| Unreadable::new(name, line.index, &why, line.raw.trim());
    let mut sorter = Sorter::default();
    let mut unreadable = Vec::new();
    let mut sentences = Vec::new();
    let mut follows_stats = false;
    let mut rest = lines;
    while let Some((line, later)) = rest.split_first() {
        rest = later;
        let found = line.row(follows_stats);
        follows_stats = matches!(found, Some((_, Row::Stats(_))));
        let problem = match found.map(|(before, row)| (before, Prefix::of(before), row)) {
            Some((_, Some(prefix), row)) => match wrapped::join(line, row, later) {
                Some((text, count)) => {
                    rest = &later[count..];
                    sorter.add(line, prefix, row.with_text(&text)).err()
                }
                None => sorter.add(line, prefix, row).err(),
            },
            Some((before, None, row)) if matches!(row, Row::Stats(_)) || line.tells_of_loss() => {
                Some(anyhow!(
                    "the row follows {before:?}, which is no quotation mark, host or file"
                ))
            }
            _ if line.tells_of_loss() => Some(anyhow!("{NO_ROW}")),
            _ => {
                sorter.pause(line);
                sentences.extend(Some(line).filter(|line| !prompt::is_prompt(line)));
                None
            }
        };
        unreadable.extend(problem.map(|why| record(line, why)));
    }
    let reports = sorter.into_reports();
    // Sentences alone are more likely the wrong file than an adapter with no endpoints.
    if reports.is_empty() {
        unreadable.extend((sentences.iter()).map(|line| record(line, anyhow!("{NO_ROW}"))));
        unreadable.sort_by_key(|one| one.line);
    }
    (reports, unreadable)
}

/// Drops the parts that `view` does not show, and returns whether any is left.
fn keep(report: &mut Report, view: View) -> bool {
    let shows = |part| view == part || view == View::Overview;
    if view == View::Health {
        report.narrow_to_health();
    }
    report.endpoints.take_if(|_| !shows(View::Endpoints));
    report.failures.take_if(|_| !shows(View::Failures));
    (report.stats).take_if(|_| !shows(View::Stats) && view != View::Check);
    report.endpoints.is_some()
        || report.failures.is_some()
        || report.stats.is_some()
        || report.health.is_some()
        || report.status.is_some()
}

/// Returns at least one report. The first has the lines that could not be read.
pub fn read(name: &str, bytes: &[u8], view: View) -> Vec<Report> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let (mut reports, unreadable) = sort(name, &lines(&text));
    reports.retain_mut(|report| keep(report, view));
    let has_rows = !reports.is_empty();
    if !has_rows {
        reports.push(Report::default());
    }
    for report in &mut reports {
        // An empty `eps` or `failures` is a valid one.
        match view {
            View::Overview if has_rows => {}
            View::Overview | View::Endpoints => _ = report.endpoints.get_or_insert_default(),
            View::Failures => _ = report.failures.get_or_insert_default(),
            _ if has_rows => {}
            View::Health => report
                .errors
                .push("there are no rows of health in the input".into()),
            _ => report
                .errors
                .push("there are no rows of stats in the input".into()),
        }
    }
    reports[0].unreadable = unreadable;
    reports
}
