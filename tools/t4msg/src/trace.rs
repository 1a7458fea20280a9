// SPDX-License-Identifier: GPL-2.0

//! The trace file: a header, then one line for each message, marker or note.

use std::ops::Range;
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};

use crate::{Profile, Queue, decode};

/// Returns the trace line of a message, without a newline.
///
/// For a memory write whose data the adapter fetched by DMA, `bytes` is the work request followed
/// by that data.
pub fn record(profile: &Profile, queue: Queue, bytes: &[u8]) -> String {
    let message = decode(profile, queue, bytes);
    format!("{queue} {message} raw={}", hex::encode(bytes))
}

/// Returns the trace line of a marker, which ends one span and starts the next.
pub fn marker(text: &str) -> String {
    format!("mark {}", text.replace('\n', " "))
}

/// Returns a trace line that is only for the reader.
pub fn note(text: &str) -> String {
    format!("# {}", text.replace('\n', " "))
}

/// A message that was read from a trace.
#[derive(Clone, Debug)]
pub struct Record {
    pub line: usize,
    pub queue: Queue,
    pub bytes: Vec<u8>,
}

impl Record {
    fn parse(line: usize, text: &str) -> Result<Self> {
        let (queue, _) = text.split_once(' ').context("this is not a message")?;
        let (_, raw) = text.rsplit_once(" raw=").context("the bytes are missing")?;
        Ok(Self {
            line,
            queue: queue.parse()?,
            bytes: hex::decode(raw)?,
        })
    }
}

/// A whole trace.
#[derive(Clone, Debug)]
pub struct Trace {
    pub profile: Profile,
    pub records: Vec<Record>,
    /// Each marker's text, and the number of records before it.
    markers: Vec<(String, usize)>,
}

impl FromStr for Trace {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text, |_| true)
    }
}

/// A run of records in a trace.
#[derive(Clone, Copy, Debug)]
pub struct Span<'a> {
    pub(crate) profile: &'a Profile,
    /// What came earlier. The span inherits the L2 table from it.
    pub(crate) before: &'a [Record],
    pub(crate) records: &'a [Record],
}

impl Trace {
    /// Reads only the spans whose marker is `wanted`, and of the others the writes to the L2 table.
    /// That is much quicker in a long trace.
    pub fn parse(text: &str, wanted: impl Fn(&str) -> bool) -> Result<Self> {
        // The emulator may be in the middle of the last line.
        let whole_lines = text.rsplit_once('\n').map_or("", |(whole, _)| whole);
        let mut lines = (1..).zip(whole_lines.lines());
        let (_, header) = lines.next().context("the trace is empty")?;
        let mut trace = Self {
            profile: Profile::from_header(header).context("line 1")?,
            records: Vec::new(),
            markers: Vec::new(),
        };
        let mut reading = wanted("");
        for (number, line) in lines.filter(|(_, line)| !line.starts_with('#')) {
            if let Some(text) = line.strip_prefix("mark ") {
                trace.markers.push((text.into(), trace.records.len()));
                reading = wanted(text);
            } else if reading || line.split(' ').nth(1) == Some("L2T_WRITE_REQ") {
                let record = Record::parse(number, line);
                trace
                    .records
                    .push(record.with_context(|| format!("line {number}"))?);
            }
        }
        Ok(trace)
    }

    /// Returns the text of each marker, in order.
    pub fn markers(&self) -> impl Iterator<Item = &str> {
        self.markers.iter().map(|(text, _)| text.as_str())
    }

    /// Returns every record.
    pub fn whole(&self) -> Span<'_> {
        self.range(0..self.records.len())
    }

    /// Returns the records from the only marker called `name` up to the next marker.
    pub fn span(&self, name: &str) -> Result<Span<'_>> {
        let mut found = (0..self.markers.len()).filter(|&i| self.markers[i].0 == name);
        let index = found.next().with_context(|| format!("no marker {name}"))?;
        ensure!(found.next().is_none(), "more than one marker {name}");
        let next = self.markers.get(index + 1);
        Ok(self.range(self.markers[index].1..next.map_or(self.records.len(), |next| next.1)))
    }

    fn range(&self, range: Range<usize>) -> Span<'_> {
        Span {
            profile: &self.profile,
            before: &self.records[..range.start],
            records: &self.records[range],
        }
    }
}
