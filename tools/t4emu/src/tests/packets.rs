// SPDX-License-Identifier: GPL-2.0

//! The frames that the adapter makes, and those that it segments.

use smoltcp::wire::{Ipv4Packet, TcpPacket};

use crate::net::packet::{Headers, Syn};
use crate::net::{Route, Tuple};

const ROUTE: Route = Route {
    port: 0,
    source: [2, 0, 0, 0, 0, 1],
    next_hop: [2, 0, 0, 0, 0, 2],
    vlan: Some(0x6005),
    tos: 0x2b,
    mtu: 1500,
};

fn tuple(local: &str, peer: &str) -> Tuple {
    Tuple {
        local: local.parse().unwrap(),
        peer: peer.parse().unwrap(),
    }
}

#[test]
fn a_syn_is_read_back_only_when_it_is_whole() {
    for (tuple, mss) in [
        (tuple("192.0.2.1:5000", "192.0.2.2:7174"), 1460),
        (tuple("[2001:db8::1]:5000", "[2001:db8::2]:7174"), 1440),
    ] {
        let frame = Syn::build(tuple, &ROUTE, 0xfedc_ba98, &[1; 8]);
        let syn = Syn::parse(&frame).unwrap();
        assert_eq!((syn.tuple, syn.sequence), (tuple.reversed(), 0xfedc_ba98));
        assert_eq!((syn.mss, syn.scale), (mss, Some(3)));
        assert_eq!((syn.headers.vlan, syn.headers.tos), (ROUTE.vlan, ROUTE.tos));
        assert!((0..frame.len()).all(|len| Syn::parse(&frame[..len]).is_none()));
    }
}

#[test]
fn segments_have_their_own_numbers_and_checksums() {
    let tuple = tuple("192.0.2.1:5000", "192.0.2.2:7174");
    let mut frame = Syn::build(tuple, &ROUTE, u32::MAX, &[]);
    frame.extend([7; 25]);
    let headers = Headers::parse(&frame).unwrap();
    Ipv4Packet::new_unchecked(&mut frame[headers.network..]).set_total_len(0);
    TcpPacket::new_unchecked(&mut frame[headers.transport..]).set_fin(true);

    let describe = |frame: &Vec<u8>| {
        let ip = Ipv4Packet::new_checked(&frame[headers.network..]).unwrap();
        let tcp = TcpPacket::new_checked(ip.payload()).unwrap();
        assert!(ip.verify_checksum());
        assert!(tcp.verify_checksum(&ip.src_addr().into(), &ip.dst_addr().into()));
        (
            ip.ident(),
            tcp.seq_number().0,
            tcp.payload().len(),
            tcp.fin(),
        )
    };
    let segments = Headers::parse(&frame).unwrap().segment(&frame, 10);
    assert_eq!(
        Vec::from_iter(segments.iter().map(describe)),
        [(0, -1, 10, false), (1, 9, 10, false), (2, 19, 5, true)]
    );
}
