// SPDX-License-Identifier: GPL-2.0

//! What allowances and the comparison of forms let pass and what they do not, in recorded runs
//! that are altered on purpose.

mod allowances;
mod forms;

use t4msg::{Allowance, Masks, Side, Trace, decode};

const RPING: &str = include_str!("../data/t6-hardware-path.trace");
const FAILED_SEND: &str = include_str!("../data/t6-doorbells.trace");

/// A trace whose span `first` stays as it is, and whose span `second` is altered.
struct Altered {
    original: Trace,
    changed: Trace,
    /// The line of the marker `second`.
    start: usize,
}

impl Altered {
    fn new(text: &str) -> Self {
        let original: Trace = text.parse().unwrap();
        Self {
            changed: original.clone(),
            original,
            start: text.lines().position(|line| line == "mark second").unwrap() + 1,
        }
    }

    /// Returns the indices of the second span's messages that have this name.
    fn find(&self, name: &str) -> Vec<usize> {
        let Trace {
            profile, records, ..
        } = &self.changed;
        let found = records.iter().enumerate().filter(|(_, record)| {
            record.line > self.start && decode(profile, record.queue, &record.bytes).name == name
        });
        let found: Vec<_> = found.map(|(index, _)| index).collect();
        assert!(!found.is_empty(), "there is no {name}");
        found
    }

    /// Sets the first field called `field` in some messages.
    fn set(mut self, indices: &[usize], field: &str, value: u64) -> Self {
        for &index in indices {
            let record = &mut self.changed.records[index];
            let fields = decode(&self.changed.profile, record.queue, &record.bytes).fields;
            let field = fields.into_iter().find(|each| each.name == field).unwrap();
            for (weight, bit) in field.bits.rev().enumerate() {
                let mask = 0x80 >> (bit % 8);
                record.bytes[bit / 8] &= !mask;
                if (value >> weight) & 1 == 1 {
                    record.bytes[bit / 8] |= mask;
                }
            }
        }
        self
    }

    fn set_all(self, name: &str, field: &str, value: u64) -> Self {
        let indices = self.find(name);
        self.set(&indices, field, value)
    }

    fn set_first(self, name: &str, field: &str, value: u64) -> Self {
        let indices = self.find(name);
        self.set(&indices[..1], field, value)
    }

    fn without(mut self, name: &str) -> Self {
        for index in self.find(name).into_iter().rev() {
            self.changed.records.remove(index);
        }
        self
    }

    fn passes(&self, compare: fn(&Side, &Side) -> Vec<String>, rules: &[&str]) -> bool {
        let mut allowances: Vec<Allowance> = rules.iter().map(|r| r.parse().unwrap()).collect();
        let spans = [
            self.original.span("first").unwrap(),
            self.changed.span("second").unwrap(),
        ];
        let [left, right] = Side::both(spans, &Masks::default(), &mut allowances);
        compare(&left, &right).is_empty()
    }
}
