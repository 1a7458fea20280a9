// SPDX-License-Identifier: GPL-2.0

//! MPA frames, against bytes that are laid out here from RFC 5044 and RFC 6581.

use iwarp::mpa::{
    Depths, Enhanced, Frame, Kind, Malformed, Policy, Reassembler, Rtr, Terminate, Terms, MAX_FRAME,
};
use iwarp::Error;
use std::collections::HashSet;

/// Each revision, with whether the frame has the enhanced header.
const FORMS: [(u8, bool); 4] = [(0, false), (1, false), (2, false), (2, true)];

fn wire(kind: Kind, flags: u8, revision: u8, body: &[u8]) -> Vec<u8> {
    let key = match kind {
        Kind::Request => b"MPA ID Req Frame",
        Kind::Reply => b"MPA ID Rep Frame",
    };
    let len = u16::try_from(body.len()).unwrap().to_be_bytes();
    [key, &[flags, revision][..], &len, body].concat()
}

fn private(len: usize) -> Vec<u8> {
    (1..=u8::MAX).rev().cycle().take(len).collect()
}

/// A frame, and what it must look like on the wire.
fn sample(kind: Kind, (revision, enhanced): (u8, bool), private: &[u8]) -> (Frame<'_>, Vec<u8>) {
    let frame = Frame {
        kind,
        revision,
        markers: false,
        crc: true,
        reject: false,
        enhanced: enhanced.then_some(Enhanced {
            depths: Depths { ird: 0x123, ord: 7 },
            peer_to_peer: true,
            write_rtr: false,
            read_rtr: true,
        }),
        private,
    };
    let (flags, header): (u8, &[u8]) = if enhanced {
        (0x50, &[0x81, 0x23, 0x40, 0x07])
    } else {
        (0x40, &[])
    };
    (
        frame,
        wire(kind, flags, revision, &[header, private].concat()),
    )
}

fn assert_arrives(frame: &Frame<'_>, pieces: &[&[u8]]) {
    let mut reassembler = Reassembler::default();
    for piece in pieces {
        assert_eq!(reassembler.frame(frame.kind, 2), Ok(None));
        reassembler.push(piece);
    }
    assert_eq!(reassembler.frame(frame.kind, 2), Ok(Some(*frame)));
}

fn longest(enhanced: bool) -> usize {
    if enhanced {
        252
    } else {
        255
    }
}

#[test]
fn every_length_arrives_in_two_pieces_and_byte_by_byte_exhaustively() {
    for kind in [Kind::Request, Kind::Reply] {
        for form in FORMS {
            for len in 0..=longest(form.1) {
                let private = private(len);
                let (frame, bytes) = sample(kind, form, &private);
                assert_eq!(frame.encode().unwrap().as_slice(), bytes);
                for cut in 0..bytes.len() {
                    assert_arrives(&frame, &[&bytes[..cut], &bytes[cut..]]);
                }
                assert_arrives(&frame, &bytes.chunks(1).collect::<Vec<_>>());
            }
        }
    }
}

#[test]
fn the_boundary_lengths_arrive_in_three_pieces_exhaustively() {
    for form in FORMS {
        for len in [0, 1, longest(form.1)] {
            let private = private(len);
            let (frame, bytes) = sample(Kind::Request, form, &private);
            for second in 0..bytes.len() {
                for first in 0..second {
                    let pieces = [&bytes[..first], &bytes[first..second], &bytes[second..]];
                    assert_arrives(&frame, &pieces);
                }
            }
        }
    }
}

fn verdict(bytes: &[u8], max_revision: u8) -> Result<bool, Malformed> {
    let mut reassembler = Reassembler::default();
    reassembler.push(bytes);
    let frame = reassembler.frame(Kind::Request, max_revision);
    frame.map(|frame| frame.is_some())
}

#[test]
fn more_than_fits_is_refused_in_both_directions() {
    for form in FORMS {
        let private = private(longest(form.1) + 1);
        let (frame, bytes) = sample(Kind::Request, form, &private);
        assert_eq!(frame.encode().err(), Some(Error::Invalid));
        assert_eq!(verdict(&bytes[..20], 2), Err(Malformed::TooLong));
    }
}

#[test]
fn bad_frames_are_told_apart() {
    let request = |flags, revision, body: &[u8]| wire(Kind::Request, flags, revision, body);
    assert_eq!(
        verdict(&wire(Kind::Reply, 0, 1, b""), 2),
        Err(Malformed::Key)
    );
    assert_eq!(verdict(&request(0, 3, b""), 2), Err(Malformed::Revision));
    assert_eq!(verdict(&request(0, 2, b""), 1), Err(Malformed::Revision));
    assert_eq!(
        verdict(&request(0x10, 2, b"abc"), 2),
        Err(Malformed::TooShort)
    );
    // Revision 1 reserves the flag.
    assert_eq!(verdict(&request(0x10, 1, b"abc"), 2), Ok(true));
    for len in [4, 256] {
        let bytes = [request(0x10, 2, &private(len)), vec![0]].concat();
        assert_eq!(verdict(&bytes, 2), Err(Malformed::Trailing));
    }
}

fn policies() -> Vec<Policy> {
    let mut all = Vec::new();
    for revision in 0..=2 {
        for rtr in [None, Some(Rtr::Write), Some(Rtr::Read)] {
            for (crc, markers) in [(false, false), (true, false), (false, true)] {
                all.push(Policy {
                    revision,
                    crc,
                    markers,
                    rtr,
                    max_depth: 8,
                });
            }
        }
    }
    all
}

fn negotiate(
    (initiator, asked): (&Policy, Depths),
    (responder, wanted): (&Policy, Depths),
) -> (Terms, Terms, Option<Terminate>) {
    let asked = initiator.initiator_depths(asked);
    let offer = responder.offer_from_request(&initiator.request(asked, b""));
    let passive = offer.accept(responder, wanted);
    let (active, objection) = initiator.terms_from_reply(asked, &offer.reply(&passive, b""));
    (active, passive, objection)
}

#[test]
fn any_two_settings_agree_or_terminate() {
    let depths = [(0, 0), (0, 8), (8, 0), (3, 5)].map(|(ird, ord)| Depths { ird, ord });
    let ends: Vec<_> = policies()
        .into_iter()
        .flat_map(|p| depths.map(|d| (p, d)))
        .collect();
    for (initiator, asked) in &ends {
        for (responder, wanted) in ends
            .iter()
            .filter(|(p, _)| p.revision >= initiator.revision)
        {
            let (active, passive, objection) = negotiate((initiator, *asked), (responder, *wanted));
            let case = format_args!("{initiator:?} {responder:?}").to_string();
            let crc = initiator.crc || responder.crc;
            assert_eq!((active.crc, passive.crc), (crc, crc), "{case}");
            assert_eq!(active.send_markers, passive.receive_markers, "{case}");
            assert_eq!(passive.send_markers, active.receive_markers, "{case}");
            if initiator.revision < 2 {
                assert_eq!(objection, None, "{case}");
                continue;
            }

            let unmatched = initiator.rtr.is_some() && responder.rtr.is_none();
            assert_eq!(
                objection,
                unmatched.then_some(Terminate::NO_MATCHING_RTR),
                "{case}"
            );
            assert_eq!(active.rtr, passive.rtr, "{case}");
            assert!(active.depths.ord <= passive.depths.ird, "{case}");
            assert!(passive.depths.ord <= active.depths.ird, "{case}");
            assert!(
                active.rtr != Some(Rtr::Read) || active.depths.ord > 0,
                "{case}"
            );
        }
    }
}

#[test]
fn a_responder_that_would_read_too_deeply_is_terminated() {
    let policy = policies().pop().unwrap();
    let asked = Depths { ird: 1, ord: 1 };
    let mut reply = policy.request(Depths { ird: 1, ord: 8 }, b"");
    assert_eq!(policy.terms_from_reply(asked, &reply).0.depths.ird, 8);
    assert_eq!(policy.terms_from_reply(asked, &reply).1, None);
    reply.enhanced.as_mut().unwrap().depths.ord = 9;
    assert_eq!(
        policy.terms_from_reply(asked, &reply).1,
        Some(Terminate::INSUFFICIENT_IRD)
    );
}

#[test]
fn each_flag_has_its_own_bit() {
    for bits in 0..64u8 {
        let [markers, crc, reject, peer_to_peer, write_rtr, read_rtr] =
            [0x20, 0x10, 0x08, 0x04, 0x02, 0x01].map(|bit| bits & bit != 0);
        let frame = Frame {
            kind: Kind::Reply,
            revision: 2,
            markers,
            crc,
            reject,
            enhanced: Some(Enhanced {
                depths: Depths { ird: 5, ord: 6 },
                peer_to_peer,
                write_rtr,
                read_rtr,
            }),
            private: b"p",
        };
        let body = [(bits & 4) << 5, 5, (bits & 3) << 6, 6, b'p'];
        let bytes = wire(Kind::Reply, (bits >> 3 << 5) | 0x10, 2, &body);
        assert_eq!(frame.encode().unwrap().as_slice(), bytes);
        assert_arrives(&frame, &[&bytes[..21], &bytes[21..]]);
    }
}

#[test]
fn a_reset_forgets_a_stream_that_was_too_long() {
    let private = private(longest(true));
    let (frame, bytes) = sample(Kind::Request, (2, true), &private);
    assert_eq!(bytes.len(), MAX_FRAME);
    let mut reassembler = Reassembler::default();
    for piece in [&bytes[..], b"more", b"and more", b""] {
        reassembler.push(piece);
    }
    assert_eq!(reassembler.frame(frame.kind, 2), Err(Malformed::Trailing));
    reassembler.reset();
    reassembler.push(&bytes);
    assert_eq!(reassembler.frame(frame.kind, 2), Ok(Some(frame)));
    assert_eq!(frame.encode().unwrap().as_slice(), bytes);
}

fn policy(revision: u8, rtr: Option<Rtr>) -> Policy {
    Policy {
        revision,
        crc: false,
        markers: false,
        rtr,
        max_depth: 8,
    }
}

#[test]
fn depths_are_held_to_the_limit() {
    let policy = policy(2, None);
    assert_eq!(policy.depths(8, 0), Ok(Depths { ird: 8, ord: 0 }));
    assert_eq!(policy.depths(0, 9), Err(Error::Invalid));
    assert_eq!(policy.depths(0x1_0000, 0), Err(Error::Invalid));
    assert_eq!(policy.unstated_depths(), Depths { ird: 8, ord: 8 });

    let request = policy.request(Depths { ird: 100, ord: 3 }, b"");
    let offer = policy.offer_from_request(&request);
    let depths = offer.depths().map(Depths::mirrored);
    assert_eq!(depths, Some(Depths { ird: 3, ord: 8 }));
    assert_eq!(offer.max_private(), longest(true));
}

#[test]
fn the_ready_to_receive_message_follows_the_revision() {
    use Rtr::{Read, Write};
    // The revision, both ends' settings, and the responder's terms.
    let cases = [
        (0, Some(Read), Some(Read), "ird:0,ord:0"),
        (1, None, None, "ird:0,ord:0"),
        (1, Some(Write), Some(Write), "ird:1,ord:0,rtr:write"),
        (2, None, Some(Read), "ird:0,ord:0"),
        (2, Some(Write), Some(Read), "ird:0,ord:0,rtr:write"),
        (2, Some(Read), Some(Write), "ird:1,ord:0,rtr:read"),
    ];
    for (revision, theirs, ours, expected) in cases {
        let policy = policy(2, ours);
        let none = Depths::default();
        let offer = policy.offer_from_request(&self::policy(revision, theirs).request(none, b""));
        assert_eq!(offer.accept(&policy, none).to_string(), expected);
    }
}

#[test]
fn of_two_ready_to_receive_messages_the_preferred_one_is_taken() {
    let mut request = policy(2, Some(Rtr::Read)).request(Depths::default(), b"");
    request.enhanced.as_mut().unwrap().write_rtr = true;
    let shown = request.proposal().to_string();
    assert_eq!(shown, "rev:2,ird:0,ord:0,rtr:read,rtr:write");
    for rtr in [Some(Rtr::Read), Some(Rtr::Write)] {
        let policy = policy(2, rtr);
        let terms = policy
            .offer_from_request(&request)
            .accept(&policy, Depths::default());
        assert_eq!(terms.rtr, rtr);
    }
}

#[test]
fn each_terminate_of_the_rfcs_has_a_name_of_its_own() {
    // By layer and type, the codes of RFC 5040, 5041, 5044 and 6581.
    let defined: [(u8, &[u8]); 7] = [
        (0x00, &[0]),
        (0x01, &[0, 1, 2, 3, 4, 9, 0xff]),
        (0x02, &[5, 6, 7, 8, 9, 0xff]),
        (0x10, &[0]),
        (0x11, &[0, 1, 2, 3, 4]),
        (0x12, &[1, 2, 3, 4, 5, 6]),
        (0x20, &[1, 2, 3, 4, 5, 6, 7]),
    ];
    let mut names = HashSet::new();
    for (layer_etype, codes) in defined {
        for &ecode in codes {
            let shown = Terminate { layer_etype, ecode }.to_string();
            let (name, _) = shown.split_once('(').unwrap();
            assert!(!name.contains("unknown"), "{shown}");
            assert!(names.insert(name.to_owned()), "{shown}");
        }
    }
}

#[test]
fn a_terminate_is_shown_by_name_and_number() {
    let show = |layer_etype, ecode| Terminate { layer_etype, ecode }.to_string();
    assert_eq!(
        show(0x12, 2),
        "DDP untagged buffer error: no buffer (layer 1, type 2, code 0x02)"
    );
    assert_eq!(
        show(0x7f, 1),
        "unknown error: unknown (layer 7, type 15, code 0x01)"
    );
    assert_eq!(
        Terminate::INSUFFICIENT_IRD.to_string(),
        "MPA error: insufficient IRD (layer 2, type 0, code 0x06)"
    );
}
