// SPDX-License-Identifier: GPL-2.0

//! Every byte of the CPLs and work requests that go through cxgb4's queues.

use crate::checks::CHIPS;
use crate::common::{for_all, Message};
use iwarp::endpoint::{AbortCmd, TcpState};
use iwarp::mpa::{Depths, Rtr, Terminate, Terms};
use iwarp::syn::{Options, Syn};
use proptest::arbitrary::any;
use proptest::collection::vec;
use proptest::option;
use proptest::sample::select;
use proptest::strategy::Strategy;
use std::net::SocketAddr;
use t4::cpl::{self, ActiveOpen, ConnectionOptions};
use t4::fw_wr::ulp_mem_io::MemWrite;
use t4::fw_wr::{
    self, EgressQueue, FlowcChannel, FlowcTcp, FwRiRes, FwRiResWr, IngressQueue, OfldTxData,
    PassiveOpen, RiInit, SrqAttributes,
};
use t4::{Chip, WorkRequest};
use zerocopy::IntoBytes;

const TIDS: std::ops::Range<u32> = 0..1 << 20;
const COMPL: u32 = 1 << 21;
const T5_OPT2: u32 = (1 << 31) | (1 << 18) | (1 << 14);

/// A work request with the first word `op`, and `body` behind the second.
fn wr(op: u32, flowid: u32, body: Message) -> Vec<u8> {
    let len16 = (8 + body.0.len() as u32).div_ceil(16);
    Message::default()
        .be32(op)
        .be32((flowid << 8) | len16)
        .bytes(&body.0)
        .padded(16)
}

/// A `FW_TP_WR` with a CPL.
fn tp_wr(flowid: u32, opcode: u32, tid: u32, body: Message) -> Vec<u8> {
    let cpl = Message::default()
        .zeros(8)
        .be32((opcode << 24) | tid)
        .bytes(&body.0);
    wr((5 << 24) | (4 + body.0.len() as u32), flowid, cpl)
}

#[track_caller]
fn same(request: WorkRequest, expected: Vec<u8>) {
    assert_eq!(request.as_bytes(), expected);
}

fn any_options() -> impl Strategy<Value = ConnectionOptions> {
    let window = (any::<u32>(), 2..24u32).prop_map(|(bits, shift)| bits >> shift);
    (
        0..16u32,
        0..4096u16,
        0..4u8,
        0..1024u16,
        window,
        any::<(u8, u8, [bool; 5])>(),
    )
        .prop_map(
            |(mss_idx, l2t_idx, tx_chan, rss_queue, rcv_win, (smac_sel, tos, flags))| {
                ConnectionOptions {
                    mss_idx,
                    l2t_idx,
                    tx_chan,
                    smac_sel,
                    rss_queue,
                    tos,
                    rcv_win,
                    no_cong: flags[0],
                    cctrl_ecn: flags[1],
                    tstamps_en: flags[2],
                    sack_en: flags[3],
                    wnd_scale_en: flags[4],
                }
            },
        )
}

fn opt0(options: &ConnectionOptions) -> u64 {
    let mut scale = 0;
    while scale < 14 && 65535 << scale < options.rcv_win {
        scale += 1;
    }
    (u64::from(options.mss_idx) << 60)
        | (1 << 54)
        | (scale << 50)
        | (u64::from(options.l2t_idx) << 36)
        | (u64::from(options.smac_sel) << 28)
        | (u64::from(options.tos >> 2) << 22)
        | (u64::from(options.rcv_win >> 10).min(1023) << 12)
        | (5 << 8)
        | (1 << 5)
        | (u64::from(options.no_cong) << 4)
        | (u64::from(options.tx_chan) << 2)
}

fn opt2(options: &ConnectionOptions) -> u32 {
    (u32::from(options.sack_en) << 30)
        | (u32::from(options.tstamps_en) << 29)
        | (u32::from(options.wnd_scale_en && options.rcv_win > 65535) << 28)
        | (u32::from(options.cctrl_ecn) << 27)
        | (1 << 10)
        | u32::from(options.rss_queue)
}

#[test]
fn opens_by_the_hardware() {
    let inputs = (
        select(&CHIPS[..]),
        any_options(),
        0..1u32 << 14,
        0..1u64 << 40,
        any::<(u32, [[u8; 16]; 2])>(),
    );
    for_all(
        inputs,
        |(chip, options, atid, filter, (iss, [local, peer]))| {
            let t4 = Message::default()
                .be64(opt0(&options))
                .be32(filter as u32)
                .be32(opt2(&options));
            let t5 = Message::default()
                .be64(opt0(&options))
                .be32(iss)
                .be32(opt2(&options) | T5_OPT2)
                .be64(filter << 24);
            let tail = match chip {
                Chip::T4 => t4,
                Chip::T5 => t5,
                Chip::T6 => t5.zeros(8),
            };
            let expected = |opcode, ip_len| {
                let tuple = Message::default()
                    .be16(1000)
                    .be16(2000)
                    .bytes(&local[..ip_len])
                    .bytes(&peer[..ip_len]);
                tp_wr(
                    0,
                    opcode,
                    (u32::from(options.rss_queue) << 14) | atid,
                    tuple.bytes(&tail.0),
                )
            };
            let ipv6 = ActiveOpen {
                atid,
                local: (local, 1000).into(),
                peer: (peer, 2000).into(),
                filter,
                iss,
                options,
            };
            let short =
                |ip: [u8; 16], port| SocketAddr::from((*ip.first_chunk::<4>().unwrap(), port));
            let ipv4 = ActiveOpen {
                local: short(local, 1000),
                peer: short(peer, 2000),
                ..ipv6
            };
            same(cpl::act_open_req(chip, &ipv4).unwrap(), expected(0x03, 4));
            same(cpl::act_open_req(chip, &ipv6).unwrap(), expected(0x83, 16));
            assert!(cpl::act_open_req(
                chip,
                &ActiveOpen {
                    peer: ipv6.peer,
                    ..ipv4
                }
            )
            .is_none());
            assert!(fw_wr::fw_ofld_connection_wr_active(&ipv6, 0).is_none());

            let accept = match chip {
                Chip::T4 => Message::default().be32(opt2(&options)).be64(opt0(&options)),
                _ => Message::default()
                    .be32(opt2(&options) | T5_OPT2)
                    .be64(opt0(&options))
                    .be32(iss)
                    .zeros(4),
            };
            same(
                cpl::pass_accept_rpl(chip, atid, &options, iss),
                tp_wr(atid, 0x02, atid, accept),
            );
        },
    );
}

#[test]
fn opens_by_the_firmware() {
    let inputs = (
        any_options(),
        0..1u32 << 14,
        0..8u8,
        any::<(u32, u32, u16, u64)>(),
    );
    for_all(
        inputs,
        |(options, id, small, (filter, sequence, window, cookie))| {
            let local = SocketAddr::from(([192, 0, 2, 1], 1000));
            let peer = SocketAddr::from(([192, 0, 2, 2], 2000));
            let start = |cookie: u64, version_cpl| {
                let le = Message::of(&cookie.to_ne_bytes())
                    .zeros(16)
                    .be32(version_cpl)
                    .be32(filter)
                    .zeros(4);
                le.be16(1000)
                    .be16(2000)
                    .bytes(&[192, 0, 2, 2, 192, 0, 2, 1])
                    .zeros(24)
            };
            let filter = filter.into();

            let open = ActiveOpen {
                atid: id,
                local,
                peer,
                filter,
                iss: sequence,
                options,
            };
            let body = start(0, 0)
                .be32((2 << 28) | id)
                .be16(0x8000)
                .be16(1)
                .zeros(4)
                .be32(sequence);
            let body = body
                .be64(opt0(&options) | (1 << 48))
                .be32(opt2(&options) | (1 << 16) | (u32::from(small) << 23));
            same(
                fw_wr::fw_ofld_connection_wr_active(&open, small).unwrap(),
                wr(0x2f << 24, 0, body.zeros(20)),
            );

            let offered = Options {
                window_scale: small,
                ..Options::default()
            };
            let syn = &Syn {
                local,
                peer,
                tos: 0,
                sequence,
                window,
                ecn: false,
                options: offered,
            };
            let open = PassiveOpen {
                syn,
                stid: id,
                filter,
                rss_queue: options.rss_queue,
                cookie,
            };
            let body = start(cookie, 1 << 30)
                .be32((3 << 28) | (u32::from(small) << 24) | id)
                .zeros(2)
                .be16(window);
            let body = body
                .be32(sequence.wrapping_add(1))
                .zeros(4)
                .be64(0xf << 60)
                .be32(options.rss_queue.into());
            same(
                fw_wr::fw_ofld_connection_wr_passive(&open).unwrap(),
                wr((0x2f << 24) | COMPL, 0, body.zeros(20)),
            );
        },
    );
}

#[test]
fn cpls_about_a_connection() {
    for_all(
        (TIDS, 0..1u32 << 27, 0..4u32, any::<u16>()),
        |(tid, credits, mode, queue)| {
            let cpl = |opcode, body| tp_wr(tid, opcode, tid, body);
            let abort = |rsvd1, cmd| Message::of(&[0, 0, 0, 0, rsvd1, cmd]).zeros(6);
            same(
                cpl::close_con_req(tid),
                cpl(0x08, Message::default().zeros(4)),
            );
            same(
                cpl::abort_req(tid, AbortCmd::SendRst, TcpState::SynReceived),
                cpl(0x0a, abort(1, 0)),
            );
            same(
                cpl::abort_req(tid, AbortCmd::NoRst, TcpState::Established),
                cpl(0x0a, abort(0, 1)),
            );
            same(cpl::abort_rpl(tid), cpl(0x0b, abort(0, 1)));
            same(
                cpl::get_tcb(tid, queue),
                cpl(0x06, Message::default().be16(queue).zeros(2)),
            );
            let credit_dack = 0x9000_0000 | (mode << 29) | credits.min(0x3ff_ffff);
            same(
                cpl::rx_data_ack(tid, credits, mode),
                cpl(0x0d, Message::default().be32(credit_dack)),
            );
        },
    );
}

#[test]
#[should_panic = "too large for its place"]
fn a_value_that_does_not_fit_is_reported() {
    cpl::close_con_req(1 << 20);
}

#[test]
fn flowc() {
    let inputs = (
        TIDS,
        0..8u32,
        option::of(0..8u8),
        any::<(u8, u16, [u32; 3], u16, u8)>(),
    );
    for_all(
        inputs,
        |(tid, pfn, schedclass, (ch, iqid, [sndnxt, rcvnxt, sndbuf], mss, rcv_scale))| {
            let expected = |others: &[(u8, u32)]| {
                let all = [
                    &[
                        (0, pfn << 8),
                        (1, ch.into()),
                        (2, ch.into()),
                        (3, iqid.into()),
                    ],
                    others,
                ]
                .concat();
                let body = all
                    .iter()
                    .fold(Message::default(), |body, (mnemonic, val)| {
                        body.bytes(&[*mnemonic, 0, 0, 0]).be32(*val)
                    });
                wr((0x0a << 24) | all.len() as u32, tid, body)
            };
            let channel = FlowcChannel { pfn, ch, iqid };
            let tcp = FlowcTcp {
                sndnxt,
                rcvnxt,
                sndbuf,
                mss,
                rcv_scale,
                schedclass,
            };
            let mut others = vec![
                (4, sndnxt),
                (5, rcvnxt),
                (6, sndbuf),
                (7, mss.into()),
                (14, rcv_scale.into()),
            ];
            others.extend(schedclass.map(|class| (11, u32::from(class))));
            same(fw_wr::fw_flowc_wr(tid, &channel, &tcp), expected(&others));
            same(
                fw_wr::fw_flowc_wr_for_abort(tid, &channel),
                expected(&[(6, 512), (7, 512)]),
            );
        },
    );
}

#[test]
fn tx_data_of_every_length() {
    for len in 0..600 {
        let data = vec![0xa5; len];
        let header = Message::default().be32(len as u32).be32(0x2002_0000);
        let op = (0x0b << 24) | COMPL;
        let expected = match len {
            ..=255 => wr(op | len as u32, 7, header.bytes(&data)),
            _ => wr(op, 7, header.zeros(16)),
        };
        match fw_wr::fw_ofld_tx_data_wr(7, &data) {
            OfldTxData::Whole(request) => same(request, expected),
            OfldTxData::Header(header) => assert!(len > 240 && header == expected[..16]),
        }
    }
}

#[test]
fn init_fini_and_terminate() {
    let rtr = select(vec![None, Some(Rtr::Write), Some(Rtr::Read)]);
    let inputs = (TIDS, rtr, any::<([u32; 10], [u16; 3], [bool; 5], u64)>());
    for_all(
        inputs,
        |(tid, rtr, (words, [nrqe, ird, ord], flags, cookie))| {
            let [pdid, qpid, sq_eqid, rq_eqid, scqid, rcqid, iss, irs, hwrqsize, hwrqaddr] = words;
            let [privileged, initiator, crc, receive_markers, send_markers] = flags;
            let init = RiInit {
                pdid,
                qpid,
                sq_eqid,
                rq_eqid,
                scqid,
                rcqid,
                hwrqsize,
                hwrqaddr,
                nrqe,
                privileged,
                iss,
                irs,
            };
            let terms = Terms {
                initiator,
                crc,
                receive_markers,
                send_markers,
                rtr,
                depths: Depths { ird, ord },
            };
            let expected = |compl, cookie: u64, member: Message| {
                wr(
                    (0x0d << 24) | compl,
                    tid,
                    Message::of(&cookie.to_ne_bytes()).bytes(&member.padded(112)),
                )
            };

            let p2ptype = rtr.map_or(0xf, |rtr| u8::from(rtr == Rtr::Read));
            let mpa_attrs = 8
                | (u8::from(crc) << 2)
                | (u8::from(send_markers) << 1)
                | u8::from(receive_markers);
            let qp_caps = if privileged { 0x1f } else { 0x07 };
            let member = Message::of(&[
                0,
                (u8::from(initiator) << 7) | p2ptype,
                0,
                0,
                mpa_attrs,
                qp_caps,
            ])
            .be16(nrqe);
            let words = [&words[..6], &[ord.into(), ird.into()], &words[6..], &[0, 0]].concat();
            let wqe: &[u32] = match rtr.filter(|_| initiator) {
                Some(Rtr::Write) => &[0x14 << 24, 3, 0, 0, 0, 1, 0, 1, 0x81 << 24],
                Some(Rtr::Read) => &[0x16 << 24, 3, 0, 0, 1, 0, 1, 0, 1, 0, 1],
                None => &[],
            };
            let member = words.iter().chain(wqe).copied().fold(member, Message::be32);
            same(
                fw_wr::fw_ri_wr_init(tid, &init, &terms, cookie),
                expected(COMPL, cookie, member),
            );
            same(
                fw_wr::fw_ri_wr_fini(tid, cookie),
                expected(COMPL, cookie, Message::of(&[1])),
            );

            let [layer_etype, ecode] = nrqe.to_be_bytes();
            let member = Message::of(&[2, 0, 0, 0]).be32(4).be16(nrqe);
            same(
                fw_wr::fw_ri_wr_terminate(tid, Terminate { layer_etype, ecode }),
                expected(0, 0, member),
            );
        },
    );
}

#[test]
fn resources() {
    for_all(
        (0..4096u16, any::<(u32, u16, u64, bool, [u32; 4])>()),
        |(iqid, (id, size, address, flag, words))| {
            let start = |restype, op| Message::of(&[restype, op, 0, 0]).be32(id).zeros(8);
            let is = |res: FwRiRes, expected: Message| {
                assert_eq!(res.as_bytes(), expected.padded(48));
                assert_eq!(res.qid(), id);
            };
            let queue = EgressQueue {
                eqid: id,
                eqsize: size,
                eqaddr: address,
                onchip: flag,
            };
            let egress = |restype, iqid: u16| {
                let bursts = if flag { 0x0120 } else { 0x0130 };
                start(restype, 0)
                    .be16(u16::from(flag) << 2)
                    .be16(iqid)
                    .be16(bursts)
                    .be16(size)
                    .be64(address)
            };
            let [srqid, pdid, hwsrqsize, hwsrqaddr] = words;
            let srq = SrqAttributes {
                srqid,
                pdid,
                hwsrqsize,
                hwsrqaddr,
            };
            is(FwRiRes::write_sq(&queue, iqid.into()), egress(0, iqid));
            is(FwRiRes::write_rq(&queue, iqid.into()), egress(1, iqid));
            is(
                FwRiRes::write_srq(&queue, &srq),
                words.into_iter().fold(egress(3, 0), Message::be32),
            );
            is(
                FwRiRes::reset_srq(id, srqid),
                start(3, 1).zeros(16).be32(srqid),
            );

            let queue = IngressQueue {
                iqid: id,
                iqsize: size,
                cqe_64b: flag,
                iqaddr: address,
                iqandstindex: iqid,
            };
            let cq = start(2, 0)
                .zeros(2)
                .be16(0x9000 | iqid)
                .be16(0xa009 + u16::from(flag));
            is(FwRiRes::write_cq(&queue), cq.be16(size).be64(address));
            is(FwRiRes::reset_cq(id), start(2, 1));

            let header = FwRiResWr::new(&[FwRiRes::reset_cq(id), FwRiRes::PADDING], address);
            let expected = Message::default().be32((0x0c << 24) | COMPL | 1).be32(7);
            assert_eq!(header.as_bytes(), expected.bytes(&address.to_ne_bytes()).0);
        },
    );
}

#[test]
fn memory_writes() {
    let inputs = (
        0..1u32 << 27,
        0..2048u16,
        vec(any::<u8>(), 1..130),
        any::<(Option<u64>, u64)>(),
    );
    for_all(inputs, |(unit, fid, data, (cookie, from))| {
        let expected = |flags: u32, len: u32, source: Message| {
            let len16 = (16 + source.0.len() as u32).div_ceil(16);
            let io = Message::of(&cookie.unwrap_or(0).to_ne_bytes())
                .be32((3 << 24) | flags)
                .be32(len16)
                .be32(len / 32)
                .be32(unit);
            wr(
                (4 << 24) | cookie.map_or(0, |_| COMPL),
                0,
                io.bytes(&source.0),
            )
        };
        let write = MemWrite {
            address: unit * 32,
            cookie,
        };
        let carried = Message::of(&data[..data.len().min(96)]).padded(32);
        let len = carried.len() as u32;
        for chip in CHIPS {
            let idata = Message::default()
                .be32(0x81 << 24)
                .be32(len)
                .bytes(&carried);
            same(write.immediate(chip, &data), expected(1 << 23, len, idata));
        }
        let sgl = Message::default()
            .be32((0x82 << 24) | 1)
            .be32(len)
            .be64(from);
        same(
            write.dsgl(fid, from, carried.len()),
            expected((1 << 22) | (u32::from(fid) << 4), len, sgl),
        );
    });
}
