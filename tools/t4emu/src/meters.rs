// SPDX-License-Identifier: GPL-2.0

//! What benchmarks read.

use std::time::{Duration, Instant};

/// The unit of the times in `/proc`.
const TICK: Duration = Duration::from_millis(10);

pub struct Meters {
    pub reads: u64,
    pub writes: u64,
    pub messages: u64,
    pub replies: u64,
    started: Instant,
}

impl Meters {
    pub fn new() -> Self {
        Self {
            reads: 0,
            writes: 0,
            messages: 0,
            replies: 0,
            started: Instant::now(),
        }
    }

    /// The processor time of all threads, system calls included, and the time since the start.
    pub fn times(&self) -> Option<(Duration, Duration)> {
        let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
        // The user time is the twelfth field after the program's name, and the system time next.
        let fields = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        let ticks: Option<u32> = fields.map(|field| field.parse::<u32>().ok()).sum();
        Some((TICK * ticks?, self.started.elapsed()))
    }
}
