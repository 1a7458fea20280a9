// SPDX-License-Identifier: GPL-2.0

//! The adapter that a trace comes from, and its queues.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail};

/// The adapter's generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Chip {
    T4,
    T5,
    T6,
}

/// What a reader must know about the adapter to decode its messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub chip: Chip,
    /// The addresses of the TPT entries in adapter memory.
    pub stags: Range<u32>,
    /// The addresses of the PBLs in adapter memory.
    pub pbls: Range<u32>,
}

impl Profile {
    /// Returns the first line of a trace.
    pub fn header(&self) -> String {
        let Self { chip, stags, pbls } = self;
        format!("adapter {chip:?} stags {stags:#x?} pbls {pbls:#x?}")
    }

    pub(crate) fn from_header(line: &str) -> Result<Self> {
        let words: Vec<_> = line.split(' ').collect();
        let ["adapter", chip, "stags", stags, "pbls", pbls] = words[..] else {
            bail!("this is not the header of a trace");
        };
        let chip = match chip {
            "T4" => Chip::T4,
            "T5" => Chip::T5,
            "T6" => Chip::T6,
            _ => bail!("unknown chip {chip}"),
        };
        let range = |text: &str| -> Result<Range<u32>> {
            let (start, end) = text.split_once("..").context("a range needs two ends")?;
            let number = |text: &str| u32::from_str_radix(text.trim_start_matches("0x"), 16);
            Ok(number(start)?..number(end)?)
        };
        Ok(Self {
            chip,
            stags: range(stags)?,
            pbls: range(pbls)?,
        })
    }
}

/// The queue that a message travelled on, with the id that the adapter knows it by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Queue {
    /// A control queue. A message is one work request.
    Control(u32),
    /// An offload transmit queue. A message is one work request.
    Offload(u32),
    /// A QP's send queue. A message is one WQE.
    Send(u32),
    /// A QP's receive queue, or an SRQ. A message is one WQE.
    Receive(u32),
    /// An ingress queue. A message is a CPL and its payload, without the RSS header.
    Ingress(u32),
    /// A completion queue. A message is one CQE.
    Completion(u32),
    /// The doorbell of a send queue, a receive queue or an SRQ. A message is one write: the BAR in
    /// one byte, the register's offset in three, and in four the queue that a `qid` of 0 names
    /// there. Then comes the word, big-endian, or the WQE that was written in its place.
    Doorbell(u32),
    /// The GTS register of a completion queue. A message is one write, laid out as a doorbell's.
    Gts(u32),
}

impl Queue {
    /// Whether messages on this queue go from the host to the adapter.
    pub fn carries_requests(self) -> bool {
        !matches!(self, Self::Ingress(_) | Self::Completion(_))
    }

    /// Whether messages on this queue are writes to a register.
    pub fn is_register(self) -> bool {
        matches!(self, Self::Doorbell(_) | Self::Gts(_))
    }
}

impl fmt::Display for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Control(id) => write!(f, "ctrl:{id}"),
            Self::Offload(id) => write!(f, "ofld:{id}"),
            Self::Send(id) => write!(f, "sq:{id}"),
            Self::Receive(id) => write!(f, "rq:{id}"),
            Self::Ingress(id) => write!(f, "iq:{id}"),
            Self::Completion(id) => write!(f, "cq:{id}"),
            Self::Doorbell(id) => write!(f, "db:{id}"),
            Self::Gts(id) => write!(f, "gts:{id}"),
        }
    }
}

impl FromStr for Queue {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let queue = match text.split_once(':') {
            Some(("ctrl", id)) => Self::Control(id.parse()?),
            Some(("ofld", id)) => Self::Offload(id.parse()?),
            Some(("sq", id)) => Self::Send(id.parse()?),
            Some(("rq", id)) => Self::Receive(id.parse()?),
            Some(("iq", id)) => Self::Ingress(id.parse()?),
            Some(("cq", id)) => Self::Completion(id.parse()?),
            Some(("db", id)) => Self::Doorbell(id.parse()?),
            Some(("gts", id)) => Self::Gts(id.parse()?),
            _ => bail!("unknown queue {text}"),
        };
        Ok(queue)
    }
}
