// SPDX-License-Identifier: GPL-2.0

//! A message cut into fields. Every bit belongs to exactly one field.

use std::borrow::Cow;
use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;

/// The name of the bits that have no meaning. They are shown only when they are not zero.
const RESERVED: &str = "_";

/// A run of bits, counted from the top bit of the first byte.
#[derive(Clone, Debug)]
pub struct Field {
    pub name: &'static str,
    pub bits: Range<usize>,
}

/// A decoded message.
#[derive(Clone, Debug)]
pub struct Message<'a> {
    pub name: &'static str,
    pub fields: Vec<Field>,
    bytes: &'a [u8],
}

impl<'a> Message<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self {
            name: "UNKNOWN",
            fields: Vec::with_capacity(64),
            bytes,
        }
    }

    /// Returns the value of the last field called `name`.
    pub fn get(&self, name: &str) -> Option<u64> {
        let field = self.fields.iter().rfind(|field| field.name == name)?;
        Some(self.value(field))
    }

    /// Returns the value of the first field called `name`.
    pub fn first(&self, name: &str) -> Option<u64> {
        let field = self.fields.iter().find(|field| field.name == name)?;
        Some(self.value(field))
    }

    /// Returns the value of each field called `name`.
    pub(crate) fn all(&self, name: &str) -> impl Iterator<Item = u64> {
        let fields = self.fields.iter().filter(move |field| field.name == name);
        fields.map(|field| self.value(field))
    }

    /// Returns a field's value, or its last 64 bits.
    pub fn value(&self, field: &Field) -> u64 {
        let end = field.bits.end;
        let width = field.bits.len().min(64);
        let bytes = self.bytes[(end - width) / 8..end.div_ceil(8)].iter();
        let around = bytes.fold(0, |sum, &byte| (sum << 8) | u128::from(byte));
        (around >> (end.next_multiple_of(8) - end)) as u64 & (u64::MAX >> (64 - width))
    }

    /// Returns a field's whole value, as the trace shows it.
    pub fn text(&self, field: &Field) -> String {
        let bytes = &self.bytes[field.bits.start / 8..field.bits.end.div_ceil(8)];
        if field.name.ends_with("_ip") {
            if let Ok(octets) = <[u8; 4]>::try_from(bytes) {
                return Ipv4Addr::from(octets).to_string();
            }
            if let Ok(octets) = <[u8; 16]>::try_from(bytes) {
                return Ipv6Addr::from(octets).to_string();
            }
        }
        if field.bits.len() > 64 {
            return hex::encode(bytes);
        }
        match self.value(field) {
            value if field.bits.len() > 24 && value > 9 => format!("{value:#x}"),
            value => value.to_string(),
        }
    }

    /// Cuts off the next fields. `layout` lists them as `name:bits`, most significant first.
    ///
    /// A field that does not fit takes what is left.
    pub(crate) fn take(&mut self, layout: &'static str) -> &mut Self {
        for item in layout.split_ascii_whitespace() {
            let colon = item.bytes().rposition(|byte| byte == b':');
            let (name, bits) = item.split_at(colon.expect("a layout item has a width"));
            self.take_bits(name, bits[1..].parse().expect("a width is a number"));
        }
        self
    }

    pub(crate) fn take_bytes(&mut self, name: &'static str, count: u64) {
        self.take_bits(name, usize::try_from(count * 8).unwrap_or(usize::MAX));
    }

    pub(crate) fn take_rest(&mut self, name: &'static str) {
        self.take_bits(name, usize::MAX);
    }

    /// Returns the whole bytes that no field has taken yet.
    pub(crate) fn rest(&self) -> &'a [u8] {
        &self.bytes[self.position().div_ceil(8)..]
    }

    /// Returns byte `offset` of the message, or zero if it is shorter.
    pub(crate) fn byte(&self, offset: usize) -> u8 {
        self.bytes.get(offset).copied().unwrap_or(0)
    }

    /// Returns the value of a field that was already taken, or zero if the message ended first.
    pub(crate) fn taken(&self, name: &str) -> u64 {
        self.get(name).unwrap_or(0)
    }

    pub(crate) fn named(&mut self, name: &'static str) -> &mut Self {
        self.name = name;
        self
    }

    pub(crate) fn finish(mut self) -> Self {
        self.take_rest(RESERVED);
        self
    }

    fn position(&self) -> usize {
        self.fields.last().map_or(0, |field| field.bits.end)
    }

    fn take_bits(&mut self, name: &'static str, count: usize) {
        let start = self.position();
        let bits = start..start + count.min(self.bytes.len() * 8 - start);
        if !bits.is_empty() {
            self.fields.push(Field { name, bits });
        }
    }
}

impl Field {
    /// Returns the name, or for reserved bits the byte in which they start.
    pub fn label(&self) -> Cow<'static, str> {
        match self.name {
            RESERVED => format!("reserved@{}", self.bits.start / 8).into(),
            name => name.into(),
        }
    }
}

impl fmt::Display for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        for field in &self.fields {
            let text = self.text(field);
            if field.name != RESERVED || text.bytes().any(|digit| digit != b'0') {
                write!(f, " {}={text}", field.label())?;
            }
        }
        Ok(())
    }
}
