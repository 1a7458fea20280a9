// SPDX-License-Identifier: GPL-2.0

//! Each CPL from the adapter gives its variant with its values, and nothing if it is cut short.

use crate::checks::{self, CHIPS};
use crate::common::{for_all, Message};
use iwarp::endpoint::{Detail, Tcb};
use iwarp::mpa::Terminate;
use iwarp::status::Status;
use proptest::arbitrary::any;
use proptest::collection::vec;
use proptest::sample::select;
use std::net::SocketAddr;
use t4::cpl::{opcode, Cpl, Establish, Interface, OfldConnectionWrRpl};
use t4::{names, retval, Chip};

const TIDS: std::ops::Range<u32> = 0..1 << 24;

fn ot(opcode: u32, tid: u32) -> Message {
    Message::default().be32((opcode << 24) | tid)
}

#[track_caller]
fn parses(chip: Chip, message: Message, expected: Cpl) {
    let bytes = message.0;
    assert_eq!(Cpl::parse(chip, &bytes), Some(expected));
    assert_eq!(Cpl::parse(chip, &bytes[..bytes.len() - 1]), None);
}

#[test]
fn any_bytes_are_parsed_soundly() {
    let known: Vec<u8> = (0..=255)
        .filter(|code| opcode::name(*code).is_some())
        .collect();
    for_all(
        (select(known), 0..5u8, vec(any::<u8>(), 0..150)),
        |(opcode, type_, rest)| {
            checks::cpl(&rest);
            checks::cpl(&Message::of(&[opcode, type_]).bytes(&rest).0);
        },
    );
}

#[test]
fn answers_to_opens() {
    let inputs = (
        select(&CHIPS[..]),
        TIDS,
        0..1u32 << 14,
        any::<(u8, u16, u32, u32)>(),
    );
    for_all(
        inputs,
        |(chip, tid, atid, (code, tcp_opt, snd_isn, rcv_isn))| {
            let status = Status(code);
            // The adapter repeats the ingress queue above the atid.
            let qid_atid = (0x3ff << 14) | atid;
            let refusal = ot(0x25, tid).be32((qid_atid << 8) | u32::from(code));
            parses(chip, refusal, Cpl::ActOpenRpl { atid, tid, status });

            let establish = Establish {
                snd_isn,
                rcv_isn,
                mss_idx: (tcp_opt >> 12) as u8,
                snd_wscale: (tcp_opt >> 8) as u8 & 0xf,
                tstamp: tcp_opt & 0x80 != 0,
            };
            let message = |opcode| {
                ot(opcode, tid)
                    .zeros(4)
                    .be32(qid_atid)
                    .zeros(2)
                    .be16(tcp_opt)
                    .be32(snd_isn)
                    .be32(rcv_isn)
            };
            parses(
                chip,
                message(0x40),
                Cpl::ActEstablish {
                    atid,
                    tid,
                    establish,
                },
            );
            parses(chip, message(0x41), Cpl::PassEstablish { tid, establish });

            let stid = tid;
            parses(
                chip,
                ot(0x24, stid).be32(code.into()),
                Cpl::PassOpenRpl { stid, status },
            );
            parses(
                chip,
                ot(0x20, stid).be32(code.into()),
                Cpl::CloseListsrvRpl { stid, status },
            );
        },
    );
}

#[test]
fn data_closes_and_aborts() {
    let inputs = (select(&CHIPS[..]), TIDS, TIDS, any::<(u8, u16)>());
    for_all(inputs, |(chip, tid, index, (code, len))| {
        let status = Status(code);
        parses(
            chip,
            ot(0x39, tid).zeros(2).be16(len).zeros(8),
            Cpl::RxData { tid, len },
        );
        parses(
            chip,
            ot(0xc3, tid).bytes(&[code]).zeros(19),
            Cpl::Fw4Ack { tid, credits: code },
        );
        parses(chip, ot(0x26, tid).zeros(4), Cpl::PeerClose { tid });
        parses(chip, ot(0x32, tid).zeros(12), Cpl::CloseConRpl { tid });
        parses(
            chip,
            ot(0x3a, tid).be32(code.into()).zeros(8),
            Cpl::SetTcbRpl { tid, status },
        );

        let abort = |opcode| ot(opcode, tid).be32((index << 8) | u32::from(code));
        let srqidx = if chip == Chip::T6 { index } else { 0 };
        parses(
            chip,
            abort(0x2b),
            Cpl::AbortReqRss {
                tid,
                status,
                srqidx,
            },
        );
        parses(chip, abort(0x2d), Cpl::AbortRplRss { tid, srqidx });
        parses(chip, abort(0x0b), Cpl::AbortRpl { tid, srqidx });
    });
}

#[test]
fn a_terminate_has_a_cause_only_if_it_is_long_enough() {
    for_all((0..4u16, vec(1..=255u8, 0..4)), |(len, body)| {
        let mut cause = Terminate::UNSPECIFIED;
        if len >= 2 && body.len() >= 2 {
            cause.layer_etype = body[0];
            cause.ecode = body[1];
        }
        let message = ot(0xa2, 7).zeros(2).be16(len).bytes(&body);
        assert_eq!(
            Cpl::parse(Chip::T4, &message.0),
            Some(Cpl::RdmaTerminate { tid: 7, cause })
        );
    });
}

#[test]
fn a_tcb_arrives_highest_word_first() {
    for_all((TIDS, any::<(u32, u64)>()), |(tid, (word30, t_flags))| {
        let message = ot(0x22, tid)
            .zeros(8)
            .be32(word30)
            .zeros(27 * 4)
            .be64(t_flags)
            .zeros(4);
        let tcb = Tcb {
            rx_pdu_out: t_flags & (1 << 49) != 0,
            rq_start: word30 & 0x3ff_ffff,
        };
        parses(Chip::T6, message, Cpl::GetTcbRpl { tid, tcb });
    });
}

#[test]
fn firmware_messages() {
    for_all(any::<(u64, u32, u8)>(), |(cookie, tid, retval)| {
        let fw6 = |type_, data: Message| {
            Message(
                Message::of(&[0xe0, type_])
                    .zeros(6)
                    .bytes(&data.0)
                    .padded(40),
            )
        };
        let reply = Message::default()
            .zeros(6)
            .bytes(&[retval, 0])
            .bytes(&cookie.to_ne_bytes());
        parses(
            Chip::T4,
            fw6(1, reply.clone()),
            Cpl::Fw6WrRpl { cookie, retval },
        );
        assert_eq!(Cpl::parse(Chip::T4, &fw6(0, reply).0), None);

        let open = |t_state, retval| {
            fw6(
                3,
                Message::of(&cookie.to_ne_bytes())
                    .be32(tid)
                    .bytes(&[t_state, retval]),
            )
        };
        let answers =
            |message, answer| parses(Chip::T4, message, Cpl::Fw6OfldConnectionWrRpl(answer));
        answers(
            open(2, retval),
            OfldConnectionWrRpl::ActiveRefused { atid: tid, retval },
        );
        answers(
            open(3, 0),
            OfldConnectionWrRpl::PassiveCreated { cookie, tid },
        );
        answers(
            open(3, retval | 1),
            OfldConnectionWrRpl::PassiveRefused {
                cookie,
                retval: retval | 1,
            },
        );
        assert_eq!(Cpl::parse(Chip::T4, &open(1, 0).0), None);

        let Some(Cpl::Fw6Cqe(cqe)) = Cpl::parse(Chip::T4, &fw6(2, Message::default().be32(tid)).0)
        else {
            panic!("a CQE was not recognised");
        };
        assert_eq!(cqe.header(), tid);
    });
}

#[test]
fn a_syn_is_found_behind_headers_of_any_length() {
    let lengths = (14..=18u32, 20..=60u32);
    let inputs = (
        select(&CHIPS[..]),
        lengths,
        TIDS,
        0..16u16,
        any::<(u8, u8, u16, u16)>(),
    );
    for_all(
        inputs,
        |(chip, (eth, ip), stid, intf, (tos, flags, mss, port))| {
            let hdr_len = match chip {
                Chip::T4 | Chip::T5 => (eth << 26) | (ip << 16),
                Chip::T6 => (eth << 24) | (ip << 14),
            };
            let cpl = ot(0x44, 9)
                .zeros(4)
                .be32(hdr_len)
                .be16(0xe005)
                .be16(intf << 12);
            let cpl = cpl
                .be32((u32::from(tos) << 24) | stid)
                .be16(mss)
                .bytes(&[3, flags]);
            let ipv4 = Message::of(&[0x45])
                .zeros(11)
                .bytes(&[192, 0, 2, 2, 192, 0, 2, 1])
                .padded(ip as usize);
            let tcp = Message::default()
                .be16(port)
                .be16(80)
                .zeros(9)
                .bytes(&[2])
                .zeros(6);
            let bytes = cpl.zeros(eth as usize).bytes(&ipv4).bytes(&tcp.0).0;

            let Some(Cpl::PassAcceptReq {
                stid: listener,
                tid: 9,
                syn: Some(syn),
                interface,
            }) = Cpl::parse(chip, &bytes)
            else {
                panic!("a SYN was not recognised");
            };
            assert_eq!(listener, stid);
            assert_eq!(
                interface,
                Interface {
                    port: intf as u8 % 4,
                    vlan: Some(5)
                }
            );
            assert_eq!(syn.local, SocketAddr::from(([192, 0, 2, 1], 80)));
            assert_eq!(syn.peer, SocketAddr::from(([192, 0, 2, 2], port)));
            assert_eq!(
                (syn.tos, syn.options.mss, syn.options.window_scale),
                (tos, mss, 3)
            );
            assert_eq!(syn.options.timestamps, flags & 0x80 != 0);
            assert_eq!(syn.options.sack, flags & 0x40 != 0);

            // The TID must be released even if the headers are missing.
            let cut = Cpl::parse(chip, &bytes[..bytes.len() - 20]);
            assert!(matches!(
                cut,
                Some(Cpl::PassAcceptReq {
                    tid: 9,
                    syn: None,
                    ..
                })
            ));
        },
    );
}

#[test]
fn codes_have_their_names() {
    assert_eq!(opcode::name(0x25), Some(c"ACT_OPEN_RPL"));
    assert_eq!(names::detail(Detail::Status(Status(3))), c"TCAM_FULL");
    assert_eq!(names::detail(Detail::Retval(12)), c"FW_ENOMEM");
    assert_eq!(names::detail(Detail::Retval(200)), c"unknown");
    assert_eq!([12, 200, 0].map(retval::errno), [-12, -5, -5]);
}

#[test]
fn a_filtered_frame_has_its_vlan_in_the_cpl_or_in_itself() {
    const VLAN_EX: u8 = 0x40;
    let cpl = |flags: u8| Message::of(&[0x3b, flags, 0, 0]).be16(0x6007).zeros(10).0;
    let frame = |ethertype| Message::default().zeros(12).be16(ethertype).be16(0x2005).0;
    let at = |port, vlan| Some(Interface { port, vlan });
    let (tagged, untagged) = (frame(0x8100), frame(0x0800));

    assert_eq!(Interface::of_rx_pkt(&cpl(1), &untagged), at(1, None));
    assert_eq!(Interface::of_rx_pkt(&cpl(6), &tagged), at(2, Some(5)));
    assert_eq!(
        Interface::of_rx_pkt(&cpl(VLAN_EX | 3), &untagged),
        at(3, Some(7))
    );
    assert_eq!(Interface::of_rx_pkt(&cpl(1)[..15], &untagged), None);
}
