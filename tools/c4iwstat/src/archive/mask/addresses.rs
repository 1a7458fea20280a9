// SPDX-License-Identifier: GPL-2.0

//! Finds IP and MAC addresses in text of no known format.
//!
//! Each function takes the text `before` a place in a line and the `rest` of that line, and says
//! what replaces the start of `rest`.

use super::{
    Replacement,
    numbers::{groups, hex_digits, last_word, span},
    stand_ins::{Mac, StandIns},
};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

pub const IPV6_IN_FULL: usize = "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff".len();
const LONGEST_IPV6: usize = "ffff:ffff:ffff:ffff:ffff:ffff:255.255.255.255".len();
/// Four numbers with dots are a version after one of these words.
const VERSION_WORDS: [&str; 6] = ["bios", "firmware", "fw", "linux", "rev", "version"];
/// udev names an interface by one of these and its MAC address.
const NAME_PREFIXES: [&str; 3] = ["enx", "wlx", "wwx"];
/// The digits of an IPv6 address, an EUI-64, a MAC address, and an IPv4 address in decimal or hex.
const UNSEPARATED_LENGTHS: [usize; 6] = [32, 16, 12, 10, 9, 8];

fn is_version(before: &str) -> bool {
    let word = last_word(before.trim_end_matches([' ', ':', '=']));
    // cxgb4 compares several versions in one sentence.
    let is_cxgb4_on_firmware = before.contains("cxgb4 0") && before.contains("firmware");
    VERSION_WORDS.contains(&word.to_ascii_lowercase().as_str()) || is_cxgb4_on_firmware
}

fn ipv4(stand_ins: &mut StandIns, before: &str, rest: &str) -> Option<Replacement> {
    let digits = |text: &str| text.bytes().take(4).take_while(u8::is_ascii_digit).count();
    let separator = rest[digits(rest)..].chars().next()?;
    if !".-_".contains(separator) {
        return None;
    }
    let mut octets = [0; 4];
    let mut tail = rest;
    for (index, octet) in octets.iter_mut().enumerate() {
        if index > 0 {
            tail = tail.strip_prefix(separator)?;
        }
        let (number, after) = tail.split_at(digits(tail));
        *octet = number.parse().ok().filter(|_| number.len() <= 3)?;
        tail = after;
    }
    let ip = IpAddr::from(Ipv4Addr::from(octets));
    let is_usual = separator == '.' && !before.ends_with(char::is_alphanumeric);
    (stand_ins.knows(ip) || is_usual && !is_version(before)).then(|| {
        let stand_in = stand_ins.ip(ip).to_string();
        let spelled = stand_in.replace('.', &separator.to_string());
        (rest.len() - tail.len(), spelled)
    })
}

fn ipv6(stand_ins: &mut StandIns, rest: &str) -> Option<Replacement> {
    let fits = |byte: &u8| byte.is_ascii_hexdigit() || b":.".contains(byte);
    let most = rest.bytes().take(LONGEST_IPV6).take_while(fits).count();
    if rest[..most].matches(':').count() < 2 {
        return None;
    }
    let parse = |text: &str| Some((text.len(), IpAddr::from(text.parse::<Ipv6Addr>().ok()?)));
    let ends = (1..=most).rev();
    let mut ends = ends.filter(|&end| !rest[end..].starts_with(char::is_alphanumeric));
    let longest = ends.find_map(|end| parse(&rest[..end]))?;
    // Without brackets, a port looks like the last group. What is known of the host decides.
    let (head, port) = rest[..longest.0].rsplit_once(':')?;
    let shorter = parse(head).filter(|&(_, ip)| {
        port.parse::<u16>().is_ok() && stand_ins.knows(ip) && !stand_ins.knows(longest.1)
    });
    let (length, ip) = shorter.unwrap_or(longest);
    Some((length, stand_ins.ip(ip).to_string()))
}

/// The stand-in of twelve hex digits, with `separator` between groups of `width`.
fn spell_mac(
    stand_ins: &mut StandIns,
    digits: &str,
    width: usize,
    separator: &str,
) -> Option<String> {
    let [_, _, mac @ ..] = u64::from_str_radix(digits, 16).ok()?.to_be_bytes();
    let stand_in: Mac = stand_ins.mac(mac);
    let bytes = stand_in.map(|byte| format!("{byte:02x}"));
    let groups: Vec<_> = bytes.chunks(width / 2).map(<[_]>::concat).collect();
    Some(groups.join(separator))
}

fn mac(stand_ins: &mut StandIns, rest: &str) -> Option<Replacement> {
    let (width, separator) = match rest[hex_digits(rest)..].chars().next()? {
        ':' => (2, ":"),
        '-' => (2, "-"),
        '.' => (4, "."),
        _ => return None,
    };
    // The id of a bridge leaves out the zero that a byte starts with.
    let fits = |group: &&str| group.len() == width || group.len() == 1 && separator == ":";
    let found: Vec<_> = groups(rest, separator).take(8).take_while(fits).collect();
    // `BOOTIF=` has the type of the link first.
    let (link_type, own) = match found.split_first()? {
        (&"01", own) if own.len() == 6 && separator == "-" => ("01-", own),
        _ => ("", &found[..]),
    };
    if own.len() * width != 12 {
        return None;
    }
    let padded: Vec<_> = own
        .iter()
        .map(|group| format!("{group:0>width$}"))
        .collect();
    let stand_in = spell_mac(stand_ins, &padded.concat(), width, separator)?;
    Some((span(&found), format!("{link_type}{stand_in}")))
}

pub fn find(stand_ins: &mut StandIns, before: &str, rest: &str) -> Option<Replacement> {
    if before.ends_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    if before.ends_with(char::is_alphanumeric) {
        return ipv4(stand_ins, before, rest);
    }
    // Eight of a long run of bytes would pass for an IPv6 address.
    let bytes = groups(rest, ":").take_while(|group| group.len() == 2);
    if bytes.take(7).count() == 7 {
        return None;
    }
    (ipv6(stand_ins, rest))
        .or_else(|| mac(stand_ins, rest))
        .or_else(|| ipv4(stand_ins, before, rest))
}

/// An address as a run of digits, even within a longer one.
pub fn find_unseparated(stand_ins: &mut StandIns, before: &str, rest: &str) -> Option<Replacement> {
    let most = hex_digits(rest);
    if most == 12 && NAME_PREFIXES.iter().any(|prefix| before.ends_with(prefix)) {
        return Some((most, spell_mac(stand_ins, &rest[..most], most, "")?));
    }
    let mut lengths = UNSEPARATED_LENGTHS
        .into_iter()
        .filter(|&length| length <= most);
    lengths.find_map(|length| Some((length, stand_ins.unseparated(&rest[..length])?.to_owned())))
}
