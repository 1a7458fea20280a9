// SPDX-License-Identifier: GPL-2.0

//! Saved rows, as people paste them: from several files and hosts, quoted, coloured, and with the
//! shell's prompts between them.

mod prefix;

use crate::{
    parse::{NO_ROW, Row},
    report::{Report, Unreadable, View},
};
use anyhow::{Result, bail};
use prefix::{Prefix, Source};
use std::collections::HashMap;

/// Such as `root@host:~# cat eps`, `[root@host ~]#` or `$ sudo cat stats`.
fn is_prompt(line: &str) -> bool {
    let ends_prompt = |word: &str| word != "<->" && word.ends_with(['#', '$', '%', '>', '❯']);
    line.starts_with("[sudo]") || line.split_whitespace().take(3).any(ends_prompt)
}

/// Whether the line has a piece of a row, which a command that looks for rows does not.
fn has_piece_of_row(line: &str) -> bool {
    let pieces = [
        "cm_id 0",
        "cm_id f",
        "history 0x",
        "flags 0x",
        " <-> ",
        " errno=",
        " reason=",
    ];
    pieces.iter().any(|piece| line.contains(piece))
        || matches!(Row::find(line), Some((_, Row::Stats(_))))
}

/// A report for each source, in the order of their first rows.
#[derive(Default)]
struct Dump {
    reports: Vec<Report>,
    places: HashMap<Source, usize>,
}

impl Dump {
    fn report(&mut self, Prefix { source, host }: Prefix) -> &mut Report {
        let place = *self.places.entry(source).or_insert_with_key(|source| {
            self.reports.push(Report {
                host: host.clone(),
                file: source.names.first().cloned(),
                device: source.device.clone(),
                ..Report::default()
            });
            self.reports.len() - 1
        });
        let report = &mut self.reports[place];
        // Before an indented row, a file's name looks like a host's. Other rows show which it is.
        report.host.take_if(|known| Some(&*known) != host.as_ref());
        report
    }

    fn add_line(&mut self, raw: &str) -> Result<()> {
        // Web pages and mail programs keep runs of spaces by making them unbreakable.
        let line = anstream::adapter::strip_str(raw)
            .to_string()
            .replace('\u{a0}', " ");
        let line = line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        let found = Row::find(line);
        if let Some((prefix, row)) = found.and_then(|(text, row)| Some((Prefix::of(text)?, row))) {
            return row.add_to(self.report(prefix));
        }
        // An escape sequence that never ends takes the rest of its line along.
        let has_piece = has_piece_of_row(line) || has_piece_of_row(raw);
        match found {
            Some((before, _)) if has_piece => {
                bail!("the row follows {before:?}, which is no quotation mark, host or file")
            }
            _ if !has_piece && (is_prompt(line) || Prefix::is_only_marks(line)) => Ok(()),
            _ => bail!("{NO_ROW}"),
        }
    }

    fn into_reports(mut self) -> Vec<Report> {
        let alone = self.reports.len() == 1;
        for report in &mut self.reports {
            let host = &report.host;
            report
                .file
                .take_if(|file| alone || Some(&*file) == host.as_ref());
            (report.endpoints.iter_mut().flatten()).for_each(|row| row.host.clone_from(host));
            (report.failures.iter_mut().flatten()).for_each(|row| row.host.clone_from(host));
        }
        self.reports
    }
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
    let mut dump = Dump::default();
    let mut unreadable = Vec::new();
    for (index, line) in text.lines().enumerate() {
        for line in line.split('\r') {
            if let Err(reason) = dump.add_line(line) {
                unreadable.push(Unreadable::new(name, index, &reason, line.trim()));
            }
        }
    }
    let mut reports = dump.into_reports();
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
