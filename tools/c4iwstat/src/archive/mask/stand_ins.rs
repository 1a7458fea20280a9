// SPDX-License-Identifier: GPL-2.0

//! Gives each IP and MAC address a stand-in, always the same one.
//!
//! The stand-ins are reserved, for documentation, or locally administered. Each subnet of the host
//! has a block of them, so that a reader still sees which route and which link an address is of.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

pub type Mac = [u8; 6];

/// 240.0.0.0 and 3fff:: are for the addresses in no subnet that is known.
const FIRST_IPV4: u32 = 240 << 24;
const FIRST_IPV6: u128 = 0x3fff << 112;
const LINK_LOCAL: u128 = 0xfe80 << 112;
const FIRST_MAC: u64 = 2 << 40;
/// The blocks of IPv4 go from 241.0.0.0/16 to 254.255.0.0/16.
const MAX_SUBNETS: usize = 14 << 8;

fn bits(ip: IpAddr) -> (u128, u32) {
    match ip {
        IpAddr::V4(ip) => (ip.to_bits().into(), Ipv4Addr::BITS),
        IpAddr::V6(ip) => (ip.to_bits(), Ipv6Addr::BITS),
    }
}

fn is_link_local(ip: IpAddr) -> bool {
    matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local())
}

/// Whether it is the same on every host, as a netmask or a well-known group is.
fn is_common(ip: IpAddr) -> bool {
    let of_its_version = match ip {
        IpAddr::V4(ip) => matches!(ip.octets(), [255, ..] | [224, 0, 0, _]),
        IpAddr::V6(ip) => matches!(
            ip.segments(),
            [0xff00..=0xffff, 0, 0, 0, 0, 0, 0, _] | [0xfe80, 0, 0, 0, 0, 0, 0, 0]
        ),
    };
    of_its_version || ip.is_unspecified() || ip.is_loopback()
}

fn hex(bytes: impl IntoIterator<Item = u8>) -> String {
    let digits: Vec<_> = bytes
        .into_iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    digits.concat()
}

struct Subnet {
    ip: IpAddr,
    length: u32,
    /// How many of its addresses have a stand-in.
    count: u16,
}

impl Subnet {
    fn contains(&self, ip: IpAddr) -> bool {
        let ((ours, width), (theirs, other_width)) = (bits(self.ip), bits(ip));
        width == other_width && (ours ^ theirs) >> (width - self.length) == 0
    }

    fn is(&self, ip: IpAddr, length: u32) -> bool {
        self.length == length && self.contains(ip)
    }

    fn stand_in(&self, place: usize, number: u16) -> IpAddr {
        let place = place as u16;
        if self.ip.is_ipv4() {
            let block = FIRST_IPV4 + (1 << 24) + (u32::from(place) << 16);
            Ipv4Addr::from(block + u32::from(number)).into()
        } else {
            Ipv6Addr::new(0x3fff, 0, place + 1, 0, 0, 0, 0, number).into()
        }
    }
}

#[derive(Default)]
pub struct StandIns {
    subnets: Vec<Subnet>,
    ips: HashMap<IpAddr, IpAddr>,
    macs: HashMap<Mac, Mac>,
    /// How many of `ips` are in none of `subnets`.
    outside: u32,
    /// Each known address as a run of lower-case digits, and its stand-in spelled alike.
    unseparated: HashMap<String, String>,
}

impl StandIns {
    pub fn new(subnets: &[(IpAddr, u32)]) -> Self {
        let mut this = Self::default();
        for &(ip, length) in subnets {
            if this.subnets.len() < MAX_SUBNETS
                && (1..bits(ip).1).contains(&length)
                && !(is_common(ip) || is_link_local(ip))
                && !this.subnets.iter().any(|known| known.is(ip, length))
            {
                this.subnets.push(Subnet {
                    ip,
                    length,
                    count: 0,
                });
            }
        }
        this
    }

    pub fn knows(&self, ip: IpAddr) -> bool {
        self.ips.contains_key(&ip.to_canonical())
    }

    pub fn unseparated(&self, digits: &str) -> Option<&str> {
        let stand_in = self.unseparated.get(&digits.to_ascii_lowercase());
        stand_in.map(String::as_str)
    }

    /// A register shows an address in either order of its bytes.
    fn add_spellings(&mut self, bytes: &[u8], stand_in: &[u8]) {
        let spell = |bytes: &[u8]| [hex(bytes.iter().copied()), hex(bytes.iter().rev().copied())];
        let pairs = spell(bytes).into_iter().zip(spell(stand_in));
        self.unseparated.extend(pairs);
    }

    fn next_in_subnet(&mut self, ip: IpAddr) -> Option<IpAddr> {
        let subnets = self.subnets.iter_mut().enumerate();
        let containing = subnets.filter(|(_, subnet)| subnet.contains(ip));
        let (place, subnet) = containing.max_by_key(|(_, subnet)| subnet.length)?;
        subnet.count = subnet.count.checked_add(1)?;
        Some(subnet.stand_in(place, subnet.count))
    }

    fn next_outside(&mut self, ip: IpAddr) -> IpAddr {
        self.outside += 1;
        if ip.is_ipv4() {
            Ipv4Addr::from(FIRST_IPV4 + self.outside).into()
        } else if is_link_local(ip) {
            Ipv6Addr::from(LINK_LOCAL + u128::from(self.outside)).into()
        } else {
            Ipv6Addr::from(FIRST_IPV6 + u128::from(self.outside)).into()
        }
    }

    fn add_ip(&mut self, ip: IpAddr) -> IpAddr {
        let stand_in = (self.next_in_subnet(ip)).unwrap_or_else(|| self.next_outside(ip));
        match (ip, stand_in) {
            // As digits, such an address would be found in many a round number.
            (IpAddr::V4(ip), _) if matches!(ip.octets(), [0, ..] | [.., 0]) => {}
            (IpAddr::V4(ip), IpAddr::V4(stand_in)) => {
                self.add_spellings(&ip.octets(), &stand_in.octets());
                (self.unseparated).insert(ip.to_bits().to_string(), stand_in.to_bits().to_string());
            }
            (IpAddr::V6(ip), IpAddr::V6(stand_in)) => {
                self.add_spellings(&ip.octets(), &stand_in.octets());
            }
            _ => unreachable!("a stand-in has the version of its address"),
        }
        self.ips.insert(ip, stand_in);
        stand_in
    }

    pub fn ip(&mut self, ip: IpAddr) -> IpAddr {
        let canonical = ip.to_canonical();
        if is_common(canonical) {
            return ip;
        }
        let known = self.ips.get(&canonical).copied();
        match known.unwrap_or_else(|| self.add_ip(canonical)) {
            IpAddr::V4(stand_in) if ip.is_ipv6() => stand_in.to_ipv6_mapped().into(),
            stand_in => stand_in,
        }
    }

    /// The first address of the subnet's block.
    pub fn subnet(&mut self, ip: IpAddr, length: u32) -> IpAddr {
        match self.subnets.iter().position(|known| known.is(ip, length)) {
            Some(place) => self.subnets[place].stand_in(place, 0),
            None => self.ip(ip),
        }
    }

    pub fn mac(&mut self, mac: Mac) -> Mac {
        if mac == [0; 6] || mac == [0xff; 6] {
            return mac;
        }
        if let Some(&stand_in) = self.macs.get(&mac) {
            return stand_in;
        }
        let [_, _, stand_in @ ..] = (FIRST_MAC + 1 + self.macs.len() as u64).to_be_bytes();
        let eui64 = |[a, b, c, d, e, f]: Mac| [a ^ 2, b, c, 0xff, 0xfe, d, e, f];
        self.add_spellings(&mac, &stand_in);
        self.add_spellings(&eui64(mac), &eui64(stand_in));
        self.macs.insert(mac, stand_in);
        stand_in
    }
}
