// SPDX-License-Identifier: GPL-2.0

//! MSI-X vectors. QEMU keeps the table, and lends an eventfd for each vector in use.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Write;

#[derive(Default)]
pub struct Vectors {
    events: HashMap<u32, File>,
    /// Vectors that were raised while they had no eventfd.
    pending: HashSet<u32>,
}

impl Vectors {
    pub fn connect(&mut self, vector: u32, event: File) {
        self.events.insert(vector, event);
        if self.pending.remove(&vector) {
            self.raise(vector);
        }
    }

    pub fn disconnect(&mut self, vector: u32) {
        self.events.remove(&vector);
    }

    pub fn raise(&mut self, vector: u32) {
        let event = self.events.get_mut(&vector);
        if event.is_none_or(|event| event.write_all(&1u64.to_ne_bytes()).is_err()) {
            self.pending.insert(vector);
        }
    }
}
