// SPDX-License-Identifier: GPL-2.0

//! Seeded property tests of the parsers. `SEED=n` runs them on other inputs.

mod checks;

use iwarp::syn::{Options, Syn, MAX_HEADERS};
use proptest::collection::vec;
use proptest::prelude::{any, prop_oneof, Just, Strategy};
use proptest::sample::Index;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use std::net::{Ipv6Addr, SocketAddr, SocketAddrV4};

fn for_all<S: Strategy>(strategy: S, check: impl Fn(S::Value)) {
    let seed: u64 = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let config = Config {
        cases: 16 * Config::default().cases,
        failure_persistence: None,
        ..Config::default()
    };
    let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let result = TestRunner::new_with_rng(config, rng).run(&strategy, |value| {
        check(value);
        Ok(())
    });
    result.unwrap_or_else(|error| panic!("SEED={seed}: {error}"));
}

/// Changes a few bytes, so that the input stays close to something that parses.
fn damaged(sound: impl Strategy<Value = Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    let changes = vec(any::<(Index, u8)>(), 0..3);
    (sound, changes, any::<Option<Index>>()).prop_map(|(mut bytes, changes, cut)| {
        for (at, value) in changes {
            *at.get_mut(&mut bytes) = value;
        }
        bytes.truncate(cut.map_or(usize::MAX, |at| at.index(bytes.len())));
        bytes
    })
}

fn mpa_stream() -> impl Strategy<Value = Vec<u8>> {
    let key = prop_oneof![Just(b"MPA ID Req Frame"), Just(b"MPA ID Rep Frame")];
    let extra = prop_oneof![4 => Just(0), 1 => 1..300usize];
    (key, any::<u8>(), 0..4u8, vec(any::<u8>(), 0..260), extra).prop_map(
        |(key, flags, revision, body, extra)| {
            let len = u16::try_from(body.len()).unwrap().to_be_bytes();
            [key, &[flags, revision][..], &len, &body, &vec![0; extra]].concat()
        },
    )
}

#[test]
fn mpa_streams() {
    let streams = prop_oneof![mpa_stream(), damaged(mpa_stream())];
    for_all((streams, 1..40usize), |(stream, piece)| {
        checks::mpa(&stream, piece)
    });
}

/// Options in any order among padding and unknown ones, and what they say.
fn options() -> impl Strategy<Value = (Options, Vec<u8>)> {
    any::<(Option<u16>, Option<u8>, bool, bool)>().prop_flat_map(
        |(mss, scale, sack, timestamps)| {
            let all = [
                mss.map(|mss| [[2, 4], mss.to_be_bytes()].concat()),
                scale.map(|scale| vec![3, 3, scale]),
                sack.then(|| vec![4, 2]),
                timestamps.then(|| vec![8, 10, 2, 4, 5, 6, 3, 3, 9, 0]),
                Some(vec![1]),
                Some(vec![30, 6, 2, 4, 0, 1]),
            ];
            let options = Options {
                mss: mss.unwrap_or(0),
                window_scale: scale.unwrap_or(0).min(14),
                timestamps,
                sack,
            };
            let present: Vec<_> = all.into_iter().flatten().collect();
            Just(present)
                .prop_shuffle()
                .prop_map(move |parts| (options, parts.concat()))
        },
    )
}

fn tcp_header(syn: &Syn, options: &[u8]) -> Vec<u8> {
    let words = 5 + options.len().div_ceil(4);
    let mut tcp = [syn.peer.port(), syn.local.port()]
        .map(u16::to_be_bytes)
        .concat();
    tcp.extend(syn.sequence.to_be_bytes());
    tcp.extend([0; 4]);
    tcp.extend([
        u8::try_from(words << 4).unwrap(),
        if syn.ecn { 0xc2 } else { 0x02 },
    ]);
    tcp.extend(syn.window.to_be_bytes());
    tcp.extend([0; 4]);
    tcp.extend(options);
    tcp.resize(words * 4, 0);
    tcp
}

/// A frame that ends with its TCP header, with or without a VLAN tag and IP options.
fn syn_frame() -> impl Strategy<Value = (Syn, Vec<u8>)> {
    let ends = any::<[([u8; 4], u16); 2]>();
    let fields = any::<(u8, u32, u16, bool)>();
    (ends, fields, options(), any::<bool>(), 0..=10u8).prop_map(
        |(ends, (tos, sequence, window, ecn), (options, option_bytes), tagged, ip_options)| {
            let [local, peer] = ends.map(|(ip, port)| SocketAddrV4::new(ip.into(), port));
            let syn = Syn {
                local: local.into(),
                peer: peer.into(),
                tos,
                sequence,
                window,
                ecn,
                options,
            };
            let mut frame = vec![0xaa; 12];
            if tagged {
                frame.extend([0x81, 0, 0, 7]);
            }
            frame.extend([
                8,
                0,
                0x45 + ip_options,
                tos,
                0,
                0,
                0,
                0,
                0x40,
                0,
                64,
                6,
                0,
                0,
            ]);
            frame.extend([peer.ip().octets(), local.ip().octets()].concat());
            frame.extend(vec![1; usize::from(ip_options) * 4]);
            frame.extend(tcp_header(&syn, &option_bytes));
            (syn, frame)
        },
    )
}

#[test]
fn a_syn_is_read_whole_or_not_at_all() {
    for_all(syn_frame(), |(syn, frame)| {
        assert_eq!(Syn::from_frame(&frame), Some(syn));
        checks::syn(&frame);
        for len in 0..frame.len() {
            assert_eq!(Syn::from_frame(&frame[..len]), None);
        }
    });
}

#[test]
fn only_an_unfragmented_ipv4_syn_is_one() {
    for_all(syn_frame(), |(_, frame)| {
        let ip = if frame[12] == 0x81 { 18 } else { 14 };
        let tcp = ip + usize::from(frame[ip] & 0xf) * 4;
        // Ethertype, version, more fragments, fragment offset and protocol; FIN, SYN, RST and ACK.
        let of_ip = [
            (ip - 1, 6),
            (ip, 0x20),
            (ip + 6, 0x20),
            (ip + 7, 1),
            (ip + 9, 0x17),
        ];
        let of_tcp = [1, 2, 4, 0x10].map(|flag| (tcp + 13, flag));
        for (at, bits) in of_ip.into_iter().chain(of_tcp) {
            let mut other = frame.clone();
            other[at] ^= bits;
            assert_eq!(Syn::from_frame(&other), None, "byte {at}, bits {bits:#x}");
        }
    });
}

#[test]
fn ipv6_headers() {
    for_all((syn_frame(), any::<[u128; 2]>()), |((syn, _), ends)| {
        let [local, peer] = ends.map(Ipv6Addr::from);
        let syn = Syn {
            local: SocketAddr::new(local.into(), syn.local.port()),
            peer: SocketAddr::new(peer.into(), syn.peer.port()),
            ..syn
        };
        let start = [
            0x60 | (syn.tos >> 4),
            (syn.tos << 4) | 0xf,
            0,
            0,
            0,
            20,
            6,
            64,
        ];
        let ip = [&start[..], &peer.octets(), &local.octets()].concat();
        assert_eq!(
            Syn::from_headers(&ip, &tcp_header(&syn, &[]), syn.options),
            Some(syn)
        );
    });
}

#[test]
fn the_longest_headers_are_all_looked_at() {
    let ethernet = [&[0; 12][..], &[0x81, 0, 0, 0, 8, 0]].concat();
    let ip = [&[0x4f, 0, 0, 0, 0, 0, 0, 0, 0, 6][..], &[0; 50]].concat();
    let tcp = [&[0; 12][..], &[0xf0, 2], &[1; 44], &[4, 2]].concat();
    let frame = [ethernet, ip, tcp].concat();
    assert_eq!(frame.len(), MAX_HEADERS);
    assert!(Syn::from_frame(&frame).unwrap().options.sack);
}

#[test]
fn damaged_frames_and_options() {
    let frames = damaged(syn_frame().prop_map(|(_, frame)| frame));
    let options = damaged(options().prop_map(|(_, bytes)| bytes));
    for_all(prop_oneof![frames, options, vec(0..11u8, 0..60)], |bytes| {
        checks::syn(&bytes)
    });
}
