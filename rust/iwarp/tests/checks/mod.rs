// SPDX-License-Identifier: GPL-2.0

//! What the parsers must do with any bytes at all. The property tests and the fuzzers share it.

use iwarp::mpa::{Kind, Policy, Reassembler, Rtr, MAX_FRAME};
use iwarp::syn::{Options, Syn, MAX_HEADERS};

/// Feeds `stream` whole and in pieces of `piece` bytes, and negotiates with what comes out.
pub fn mpa(stream: &[u8], piece: usize) {
    for (kind, revision) in [(Kind::Request, 2), (Kind::Reply, 2), (Kind::Reply, 1)] {
        let mut whole = Reassembler::default();
        whole.push(stream);
        let verdict = whole.frame(kind, revision);

        let mut pieces = Reassembler::default();
        for piece in stream.chunks(piece.max(1)) {
            pieces.push(piece);
            if let Err(malformed) = pieces.frame(kind, revision) {
                assert_eq!(verdict, Err(malformed), "a sound frame had a bad start");
            }
        }
        assert_eq!(pieces.frame(kind, revision), verdict);

        let frame = match verdict {
            Ok(Some(frame)) => frame,
            Ok(None) => {
                assert!(stream.len() < MAX_FRAME, "a full buffer still waits");
                continue;
            }
            Err(_) => continue,
        };
        assert!(frame.revision <= revision && stream.ends_with(frame.private));
        let encoded = frame
            .encode()
            .expect("a frame was taken that cannot be sent");
        assert_eq!(encoded.as_slice().len(), stream.len());
        let mut again = Reassembler::default();
        again.push(encoded.as_slice());
        assert_eq!(again.frame(kind, revision), Ok(Some(frame)));

        let policy = Policy {
            revision,
            crc: false,
            markers: false,
            rtr: Some(Rtr::Read),
            max_depth: 32,
        };
        let wanted = policy.depths(4, 4).unwrap();
        let terms = match kind {
            Kind::Request => policy.offer_from_request(&frame).accept(&policy, wanted),
            Kind::Reply => policy.terms_from_reply(wanted, &frame).0,
        };
        assert!(terms.depths.ird <= 32 && terms.depths.ord <= 4);
        assert_eq!((terms.crc, terms.send_markers), (frame.crc, frame.markers));
    }
}

/// The options again, by indices, as RFC 9293 describes them.
fn reference_options(bytes: &[u8]) -> Options {
    let mut options = Options::default();
    let mut at = 0;
    while at < bytes.len() && bytes[at] != 0 {
        if bytes[at] == 1 {
            at += 1;
            continue;
        }
        let len = bytes.get(at + 1).map_or(0, |len| usize::from(*len));
        if len < 2 || at + len > bytes.len() {
            break;
        }
        match (bytes[at], len) {
            (2, 4) => options.mss = u16::from(bytes[at + 2]) * 256 + u16::from(bytes[at + 3]),
            (3, 3) => options.window_scale = bytes[at + 2].min(14),
            (4, 2) => options.sack = true,
            (8, 10) => options.timestamps = true,
            _ => {}
        }
        at += len;
    }
    options
}

/// Reads `bytes` as options, as a frame, and as a pair of headers.
pub fn syn(bytes: &[u8]) {
    assert_eq!(Options::parse(bytes), reference_options(bytes));

    let tag = match bytes.get(12..16) {
        Some(&[0x81, 0, high, low]) => Some(u16::from_be_bytes([high, low])),
        _ => None,
    };
    assert_eq!(iwarp::syn::vlan_tag(bytes), tag);

    let parsed = Syn::from_frame(bytes);
    assert_eq!(
        parsed,
        Syn::from_frame(&bytes[..bytes.len().min(MAX_HEADERS)])
    );
    if let Some(syn) = parsed {
        assert!(bytes.len() >= 14 + 20 + 20 && syn.local.is_ipv4() && syn.peer.is_ipv4());
    }
    for split in [20, 40] {
        let (ip, tcp) = bytes.split_at(split.min(bytes.len()));
        if let Some(syn) = Syn::from_headers(ip, tcp, Options::default()) {
            assert_eq!(syn.local.is_ipv6(), syn.peer.is_ipv6());
            assert_eq!(syn.peer.port().to_be_bytes(), tcp[..2]);
        }
    }
}
