// SPDX-License-Identifier: GPL-2.0

//! Sorts the rows of a dump into a report for each adapter.
//!
//! A row's prefix says best whose it is, and next the prompt before it. Where neither tells two
//! adapters apart, the second begins where a file comes that the first has already.

use super::{
    line::Line,
    prefix::{Prefix, Source},
    prompt::Origin,
};
use crate::{
    parse::{Repeated, Row},
    report::Report,
};
use anyhow::Result;
use std::collections::HashMap;

/// What one writer of a mail has said so far. Each depth of quotation is another writer.
#[derive(Default)]
struct Writer {
    origin: Origin,
    /// No row has come since `origin` was given.
    is_origin_fresh: bool,
    /// A prompt or a sentence has come since the last row.
    has_paused: bool,
}

struct Part {
    report: Report,
    /// Only a prompt, if anything, names it.
    is_unprefixed: bool,
    /// No name tells it from an earlier part.
    is_repetition: bool,
    first_line: usize,
}

#[derive(Default)]
pub struct Sorter {
    parts: Vec<Part>,
    /// The latest part of each source, at each depth of quotation.
    places: HashMap<(usize, Source), usize>,
    writers: HashMap<usize, Writer>,
}

fn source(origin: &Origin) -> Source {
    Source {
        names: origin.host.iter().cloned().collect(),
        device: origin.device.clone(),
    }
}

fn has_file_of(report: &Report, row: Row) -> bool {
    match row {
        Row::Endpoint(_) => report.endpoints.is_some(),
        Row::Failure(_) => report.failures.is_some(),
        // These have each row once, so adding one shows whether it has come before.
        Row::Status(_) | Row::Stats(_) => false,
    }
}

impl Sorter {
    /// Takes in a prompt or a sentence.
    pub fn pause(&mut self, line: &Line) {
        let writer = self.writers.entry(line.depth()).or_default();
        writer.has_paused = true;
        writer.is_origin_fresh |= writer.origin.follow(line);
    }

    pub fn add(&mut self, line: &Line, mut prefix: Prefix, row: Row) -> Result<()> {
        let depth = line.depth();
        let writer = self.writers.entry(depth).or_default();
        let is_unprefixed = prefix.source == Source::default();
        let starts_file = is_unprefixed && writer.has_paused;
        let is_origin_fresh = writer.is_origin_fresh;
        writer.has_paused = false;
        writer.is_origin_fresh = false;
        if is_unprefixed {
            prefix.source = source(&writer.origin);
            prefix.host.clone_from(&writer.origin.host);
        }

        let mut key = (depth, prefix.source);
        let latest = self.places.get(&key).copied();
        if let Some(place) = latest {
            let report = &mut self.parts[place].report;
            // Before an indented row, a file's name looks like a host's. Other rows show which it is.
            (report.host).take_if(|known| Some(&*known) != prefix.host.as_ref());
            if !(starts_file && has_file_of(report, row)) {
                match row.add_to(report) {
                    Err(error) if error.is::<Repeated>() => {}
                    added => return added,
                }
            }
            // The last prompt was that of the earlier file.
            if starts_file && !is_origin_fresh {
                writer.origin = Origin::default();
                (key.1, prefix.host) = Default::default();
            }
        }

        let mut report = Report {
            host: prefix.host,
            file: key.1.names.first().cloned(),
            device: key.1.device.clone(),
            ..Report::default()
        };
        row.add_to(&mut report)?;
        self.places.insert(key, self.parts.len());
        self.parts.push(Part {
            report,
            is_unprefixed,
            is_repetition: latest.is_some(),
            first_line: line.index + 1,
        });
        Ok(())
    }

    /// In the order of their first rows. Only a prefix names a report that is alone.
    pub fn into_reports(self) -> Vec<Report> {
        let alone = self.parts.len() == 1;
        let finish = |part: Part| {
            let mut report = part.report;
            if alone && part.is_unprefixed {
                (report.host, report.device) = (None, None);
            } else if part.is_unprefixed || part.is_repetition {
                report.line = Some(part.first_line);
            }
            let host = &report.host;
            (report.file).take_if(|file| alone || Some(&*file) == host.as_ref());
            (report.endpoints.iter_mut().flatten()).for_each(|row| row.host.clone_from(host));
            (report.failures.iter_mut().flatten()).for_each(|row| row.host.clone_from(host));
            report
        };
        self.parts.into_iter().map(finish).collect()
    }
}
