// SPDX-License-Identifier: GPL-2.0

//! Replaces each IP and MAC address in text with a stand-in, always the same one.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

/// Reserved, for documentation, and locally administered: no host has one of these.
const FIRST_IPV4: u32 = 240 << 24;
const FIRST_IPV6: u128 = 0x3fff << 112;
const FIRST_MAC: u64 = 2 << 40;
const LONGEST: usize = "ffff:ffff:ffff:ffff:ffff:ffff:255.255.255.255".len();

#[derive(PartialEq, Eq, Hash)]
enum Address {
    Ip(IpAddr),
    Mac(String),
}

impl Address {
    fn of(text: &str) -> Option<Self> {
        let is_byte = |part: &str| part.len() == 2 && u8::from_str_radix(part, 16).is_ok();
        if text.split(':').count() == 6 && text.split(':').all(is_byte) {
            return Some(Self::Mac(text.to_lowercase()));
        }
        text.parse().ok().map(Self::Ip)
    }

    /// The longest address that `text` starts with, and its length. It may not end within a word.
    fn starting(text: &str) -> Option<(Self, usize)> {
        let fits = |byte: &u8| byte.is_ascii_hexdigit() || b":.".contains(byte);
        let length = text.bytes().take(LONGEST).take_while(fits).count();
        let ends = (1..=length).rev();
        ends.filter(|&end| !text[end..].starts_with(char::is_alphanumeric))
            .find_map(|end| Some((Self::of(&text[..end])?, end)))
    }

    fn stand_in(&self, number: u32) -> String {
        match self {
            Self::Ip(ip) if ip.is_unspecified() => ip.to_string(),
            Self::Ip(IpAddr::V4(_)) => Ipv4Addr::from(FIRST_IPV4 | number).to_string(),
            Self::Ip(IpAddr::V6(_)) => Ipv6Addr::from(FIRST_IPV6 | u128::from(number)).to_string(),
            Self::Mac(_) => {
                let [_, _, bytes @ ..] = (FIRST_MAC | u64::from(number)).to_be_bytes();
                bytes.map(|byte| format!("{byte:02x}")).join(":")
            }
        }
    }
}

#[derive(Default)]
pub struct Mask {
    stand_ins: HashMap<Address, String>,
    count: u32,
}

impl Mask {
    fn stand_in(&mut self, address: Address) -> &str {
        self.stand_ins.entry(address).or_insert_with_key(|address| {
            self.count += 1;
            address.stand_in(self.count)
        })
    }

    pub fn apply(&mut self, mut text: &str) -> String {
        let mut masked = String::new();
        let mut in_word = false;
        while let Some(c) = text.chars().next() {
            let found = (!in_word).then(|| Address::starting(text)).flatten();
            in_word = found.is_some() || c.is_alphanumeric();
            let length = match found {
                Some((address, length)) => {
                    masked += self.stand_in(address);
                    length
                }
                None => {
                    masked.push(c);
                    c.len_utf8()
                }
            };
            text = &text[length..];
        }
        masked
    }
}
