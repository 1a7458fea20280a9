// SPDX-License-Identifier: GPL-2.0

//! The list of bits that the comparison ignores.

/// The masks in `masks.txt`.
#[derive(Debug)]
pub struct Masks(Vec<Mask>);

#[derive(Debug)]
struct Mask {
    message: &'static str,
    field: &'static str,
    bits: u64,
}

impl Masks {
    /// The list as it is checked in, with its reasons.
    pub const TEXT: &'static str = include_str!("../masks.txt");

    /// Returns the ignored bits of a field. All ones cover a field of any width.
    pub fn of(&self, message: &str, field: &str) -> u64 {
        self.0
            .iter()
            .find(|mask| mask.field == field && ["*", message].contains(&mask.message))
            .map_or(0, |mask| mask.bits)
    }
}

impl Default for Masks {
    fn default() -> Self {
        let lines = Self::TEXT.lines();
        let masks = lines
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(|line| parse(line).unwrap_or_else(|| panic!("masks.txt: bad line: {line}")));
        Self(masks.collect())
    }
}

fn parse(line: &'static str) -> Option<Mask> {
    let mut words = line.split_ascii_whitespace();
    let message = words.next()?;
    let field = words.next()?;
    let bits = words.next()?;
    let _reason = words.next()?;
    let bits = match bits {
        "all" => u64::MAX,
        range => {
            let (high, low) = range.split_once(':')?;
            let high: u32 = high.parse().ok()?;
            let low: u32 = low.parse().ok()?;
            (u64::MAX >> (63 - high)) & (u64::MAX << low)
        }
    };
    Some(Mask {
        message,
        field,
        bits,
    })
}
