// SPDX-License-Identifier: GPL-2.0

//! Every byte of the WQEs and TPT entries, and what CQEs and doorbells say.

use crate::common::{for_all, Message};
use proptest::arbitrary::any;
use proptest::collection::vec;
use proptest::strategy::Strategy;
use t4::cqe::{terminate_cause, Cqe, CqeKind, CqeType, Opcode, Status};
use t4::doorbell::{self, Arm};
use t4::tpt::{FwRiTpte, TptAttributes};
use t4::wqe::{
    self, CmplPayload, CmplSend, FastRegistration, FwRiSge, Immd, Isgl, RdmaRead, TaggedBuffer,
    WqeError, WqeHeader, WqeWriter,
};
use zerocopy::IntoBytes;

#[derive(Default)]
struct Ring(Vec<u8>);

impl WqeWriter for Ring {
    fn start<const N: usize>(&mut self, flits: [u64; N]) {
        assert!(
            self.0.is_empty() && N <= 8,
            "only the first slot cannot wrap"
        );
        self.0.extend(flits.as_bytes());
    }

    fn push(&mut self, flit: u64) {
        self.0.extend(flit.to_ne_bytes());
        assert!(self.0.len() <= 5 * 64, "a WQE has five slots");
    }
}

/// Checks that `write` writes the WQE with this opcode, header and body, or fails so and writes
/// nothing.
#[track_caller]
fn writes(
    opcode: u8,
    header: WqeHeader,
    body: Result<Message, WqeError>,
    write: impl FnOnce(&mut Ring) -> Result<(), WqeError>,
) {
    let mut ring = Ring::default();
    assert_eq!(write(&mut ring).err(), body.as_ref().err().copied());
    let expected = body.map(|body| {
        let len16 = (8 + body.0.len() as u32).div_ceil(16);
        Message::of(&[opcode, header.flags])
            .bytes(&header.wrid.to_ne_bytes())
            .be32(len16)
            .bytes(&body.0)
            .padded(16)
    });
    assert_eq!(ring.0, expected.unwrap_or_default());
}

/// The same for a WQE that cannot fail.
#[track_caller]
fn always_writes(opcode: u8, header: WqeHeader, body: Message, write: impl FnOnce(&mut Ring)) {
    writes(opcode, header, Ok(body), |ring| {
        write(ring);
        Ok(())
    });
}

fn any_header() -> impl Strategy<Value = WqeHeader> {
    (any::<u16>(), 0..32u8).prop_map(|(wrid, flags)| WqeHeader { wrid, flags })
}

/// Some lists are too long in all.
fn any_sges(most: usize) -> impl Strategy<Value = Vec<FwRiSge>> {
    let sge = (any::<(u32, u32, u64)>(), 0..8u32)
        .prop_map(|((stag, len, to), shift)| FwRiSge::new(stag, len >> shift, to));
    vec(sge, 0..=most)
}

fn isgl(sges: &[FwRiSge]) -> Message {
    let start = Message::of(&[0x83, 0]).be16(sges.len() as u16).zeros(4);
    sges.iter().fold(start, |list, sge| {
        list.be32(sge.stag.get())
            .be32(sge.len.get())
            .be64(sge.to.get())
    })
}

fn immd(data: &[u8]) -> Message {
    Message::of(&[0x81, 0, 0, 0])
        .be32(data.len() as u32)
        .bytes(data)
}

fn plen(sges: &[FwRiSge], most: usize) -> Result<u32, WqeError> {
    if sges.len() > most {
        return Err(WqeError::TooManyEntries);
    }
    let sum: u64 = sges.iter().map(|sge| u64::from(sge.len.get())).sum();
    sum.try_into().map_err(|_| WqeError::TooLong)
}

#[test]
fn sends_and_writes() {
    let inputs = (
        any_header(),
        any_sges(19),
        vec(any::<u8>(), 0..300),
        any::<(Option<u32>, u32, u64)>(),
    );
    for_all(inputs, |(header, sges, data, (extra, stag, to))| {
        let gathered = || Isgl(sges.iter().copied());
        let inline = || Immd(data.chunks(7));
        let gathered_len = plen(&sges, 17);
        let inline_len = (data.len() <= 280)
            .then_some(data.len() as u32)
            .ok_or(WqeError::TooLong);

        let sendop = 3 + u32::from(extra.is_some()) + u32::from(header.flags & 4) / 2;
        let send = |plen| {
            Message::default()
                .be32(sendop)
                .be32(extra.unwrap_or(0))
                .be32(plen)
                .zeros(12)
        };
        let body = gathered_len.map(|plen| send(plen).bytes(&isgl(&sges).0));
        writes(0x15, header, body, |ring| {
            wqe::fw_ri_send_wr(ring, header, extra, gathered())
        });
        let body = inline_len.map(|plen| send(plen).bytes(&immd(&data).0));
        writes(0x15, header, body, |ring| {
            wqe::fw_ri_send_wr(ring, header, extra, inline())
        });

        let sink = TaggedBuffer { stag, to };
        let imm = extra.map(u32::to_be_bytes);
        let flagged = WqeHeader {
            flags: header.flags | extra.map_or(0, |_| 0x40),
            ..header
        };
        let write = |plen| {
            Message::default()
                .be32(extra.unwrap_or(0))
                .zeros(4)
                .be32(plen)
                .be32(stag)
                .be64(to)
        };
        let body = gathered_len.map(|plen| write(plen).bytes(&isgl(&sges).0));
        writes(0x14, flagged, body, |ring| {
            wqe::fw_ri_rdma_write_wr(ring, header, sink, imm, gathered())
        });
        let body = inline_len.map(|plen| write(plen).bytes(&immd(&data).0));
        writes(0x14, flagged, body, |ring| {
            wqe::fw_ri_rdma_write_wr(ring, header, sink, imm, inline())
        });
    });
}

#[test]
fn a_write_with_a_send() {
    let inputs = (
        any_header(),
        any_header(),
        any_sges(5),
        any::<(Option<u32>, Option<[u8; 16]>, u32, u64)>(),
    );
    for_all(
        inputs,
        |(header, second, sges, (stag_inv, data, stag, to))| {
            let sge = FwRiSge::new(1, 16, 2);
            let payload = data.map_or(CmplPayload::Isgl(sge), CmplPayload::Immd);
            let u_cmpl = data.map_or(isgl(&[sge]), |data| {
                Message::of(&[0x81, 0, 0, 0]).be32(16).bytes(&data)
            });
            let body = plen(&sges, 17).and(plen(&sges, 4)).map(|plen| {
                let send = Message::of(&[0, second.flags])
                    .bytes(&second.wrid.to_ne_bytes())
                    .be32(stag_inv.unwrap_or(0));
                send.be32(plen)
                    .be32(stag)
                    .be64(to)
                    .bytes(&u_cmpl.0)
                    .zeros(8)
                    .bytes(&isgl(&sges).0)
            });
            let send = CmplSend {
                header: second,
                stag_inv,
                payload,
            };
            writes(0x21, header, body, |ring| {
                wqe::fw_ri_rdma_write_cmpl_wr(
                    ring,
                    header,
                    TaggedBuffer { stag, to },
                    Isgl(sges.iter().copied()),
                    &send,
                )
            });
        },
    );
}

#[test]
fn receives() {
    for_all((any::<u16>(), any_sges(5)), |(wrid, sges)| {
        if let [sge] = sges[..] {
            always_writes(0x17, WqeHeader { wrid, flags: 0 }, isgl(&sges), |ring| {
                wqe::fw_ri_recv_wr_one_sge(ring, wrid, sge)
            });
        }
        let body = plen(&sges, 4).map(|_| isgl(&sges));
        writes(0x17, WqeHeader { wrid, flags: 0 }, body, |ring| {
            wqe::check_recv_sges(sges.iter().copied())?;
            wqe::fw_ri_recv_wr(ring, wrid, sges.iter().copied());
            Ok(())
        });
    });
}

#[test]
fn reads_and_invalidations() {
    let inputs = (any_header(), 0..3u32, any::<([u32; 2], [u64; 2], bool)>());
    for_all(
        inputs,
        |(header, len, ([lkey, stag], [address, to], invalidate_sink))| {
            let wrid = header.wrid;
            let read = RdmaRead {
                wrid,
                src: TaggedBuffer { stag, to },
                sink: FwRiSge::new(lkey, len, address),
                invalidate_sink,
            };
            let body = match len {
                0 => Message::default()
                    .zeros(8)
                    .be32(2)
                    .zeros(12)
                    .be32(2)
                    .zeros(12),
                _ => Message::default()
                    .zeros(8)
                    .be32(lkey)
                    .be64(address)
                    .be32(len)
                    .be32(stag)
                    .be64(to),
            };
            let flags = u8::from(invalidate_sink) << 5;
            always_writes(0x16, WqeHeader { wrid, flags }, body, |ring| {
                wqe::fw_ri_rdma_read_wr(ring, &read)
            });
            always_writes(
                0x1a,
                header,
                Message::default().zeros(4).be32(stag),
                |ring| wqe::fw_ri_inv_lstag_wr(ring, header, stag),
            );
        },
    );
}

fn any_attributes() -> impl Strategy<Value = TptAttributes> {
    (
        0..1u32 << 20,
        0..16u8,
        0..32u32,
        0..1u32 << 29,
        any::<([bool; 3], u8, u64, u64)>(),
    )
        .prop_map(
            |(pdid, perm, ps, pbladdr, ([valid, stagstate, mwbinden], stagkey, va, len))| {
                TptAttributes {
                    valid,
                    stagkey,
                    stagstate,
                    pdid,
                    perm,
                    mwbinden,
                    ps,
                    pbladdr,
                    va,
                    len,
                }
            },
        )
}

fn tpte(entry: &TptAttributes) -> Message {
    let first = (u32::from(entry.valid) << 31)
        | (u32::from(entry.stagkey) << 23)
        | (u32::from(entry.stagstate) << 22)
        | entry.pdid;
    let second = (u32::from(entry.perm) << 28)
        | (1 << 26)
        | (u32::from(entry.mwbinden) << 25)
        | (entry.ps << 20);
    Message::default()
        .be32(first)
        .be32(second)
        .be32(entry.pbladdr)
        .be32(entry.len as u32)
        .be64(entry.va)
        .be64(entry.len >> 32)
}

#[test]
fn a_tpt_entry_reads_back_as_it_was_written() {
    for_all(any_attributes(), |attributes| {
        let entry = FwRiTpte::from(&attributes);
        assert_eq!(entry.as_bytes(), tpte(&attributes).0);
        assert_eq!(TptAttributes::from(&entry), attributes);
    });
}

#[test]
fn fast_registrations() {
    let inputs = (
        any_header(),
        any_attributes(),
        vec(any::<u64>(), 0..40),
        any::<(u32, [u64; 2])>(),
    );
    for_all(inputs, |(header, attributes, pages, (stag, two))| {
        let registration = &FastRegistration { stag, attributes };
        let fixed = Message::of(&[0, attributes.ps as u8, 1, attributes.perm])
            .be32(stag)
            .be64(attributes.len)
            .be64(attributes.va);
        let pbl = pages
            .iter()
            .copied()
            .fold(Message::default(), Message::be64)
            .padded(32);

        let body = (pages.len() <= 32)
            .then(|| fixed.clone().bytes(&immd(&pbl).0))
            .ok_or(WqeError::TooManyEntries);
        writes(0x19, header, body, |ring| {
            wqe::fw_ri_fr_nsmr_wr_immd(ring, header, registration, pages.iter().copied())
        });
        let body = fixed
            .bytes(&[0x82, 0, 0, 1])
            .be32(pbl.len() as u32)
            .be64(two[0]);
        always_writes(0x19, header, body, |ring| {
            wqe::fw_ri_fr_nsmr_wr_dsgl(ring, header, registration, two[0], pages.len())
        });
        let body = Message::default()
            .zeros(4)
            .be32(stag)
            .bytes(&tpte(&attributes).0)
            .be64(two[0])
            .be64(two[1]);
        always_writes(0x20, header, body, |ring| {
            wqe::fw_ri_fr_nsmr_tpte_wr(ring, header, registration, two)
        });
    });
}

fn cqe(words: [u32; 6]) -> Cqe {
    Cqe::from_flits(zerocopy::transmute!(words.map(u32::to_be_bytes)))
}

#[test]
fn the_fields_of_a_cqe() {
    for_all(any::<[u32; 6]>(), |words| {
        let [header, len, stag, msn, imm, index] = words;
        let cqe = cqe(words);
        assert_eq!(cqe.qpid(), header >> 12);
        assert_eq!(cqe.status(), Status((header >> 5) as u8 & 0x1f));
        assert_eq!(cqe.cqe_type() == CqeType::Sq, header & 0x10 != 0);
        assert_eq!(cqe.opcode(), Opcode(header as u8 & 0xf));
        assert_eq!(
            [cqe.len(), cqe.stag(), cqe.msn(), cqe.abs_rqe_idx()],
            [len, stag, msn, index]
        );
        assert_eq!(cqe.cidx().to_ne_bytes(), (msn as u16).to_be_bytes());
        assert_eq!(cqe.imm_data32(), imm.to_be_bytes());
        let made_up = Cqe::software_header(cqe.qpid(), cqe.cqe_type(), cqe.opcode(), cqe.status());
        assert_eq!(made_up, (header & !0x400) | 0x800);
    });
}

#[test]
fn what_each_cqe_completes() {
    for codes in 0..1 << 10 {
        let entry = cqe([0xabcd_e000 | codes, 0, 2, 0, 0, 0]);
        let kind = match codes & 0x1f {
            0x00 | 0x01 | 0x12 => CqeKind::PeerAccess,
            0x02 => CqeKind::ReadResp,
            0x03..=0x06 | 0x08 => CqeKind::RqWqe,
            0x07 | 0x09..=0x0f | 0x17 => CqeKind::Connection,
            _ => CqeKind::SqWqe,
        };
        assert_eq!(entry.kind(), kind);
        assert_eq!(entry.is_successful_send(CqeType::Rq), codes == 0x03);
        assert_eq!(entry.is_successful_send(CqeType::Sq), codes == 0x13);
    }
    let ready_to_receive = cqe([0x02, 0, 1, 0, 0, 0]);
    assert_eq!(ready_to_receive.kind(), CqeKind::Connection);
}

#[test]
fn errors_become_the_terminates_of_the_rfcs() {
    let cause = |status: Status, type_opcode: u32| {
        let cause = terminate_cause(&cqe([
            (u32::from(status.0) << 5) | type_opcode,
            0,
            0,
            0,
            0,
            0,
        ]));
        [cause.layer_etype, cause.ecode]
    };
    assert_eq!(cause(Status::STAG, 0x00), [0x01, 0x00]);
    assert_eq!(cause(Status::STAG, 0x04), [0x02, 0x09]);
    assert_eq!(cause(Status::BOUND, 0x00), [0x11, 0x01]);
    assert_eq!(cause(Status::BOUND, 0x03), [0x12, 0x05]);
    assert_eq!(cause(Status::BOUND, 0x12), [0x01, 0x01]);
    assert_eq!(cause(Status::BOUND, 0x13), [0x00, 0x00]);
    assert_eq!(cause(Status::CRC, 0x03), [0x20, 0x02]);
    assert_eq!(Status::CRC.to_string(), "CRC (0x10)");
}

#[test]
fn doorbells() {
    for_all((0..1u32 << 16, 0..4096u16), |(qid, step)| {
        assert_eq!(
            doorbell::pidx_increment(qid, step),
            (qid << 15) | u32::from(step)
        );
        for (arm, bits) in [
            (Arm::No, 0xe000),
            (Arm::Next, 0xc000),
            (Arm::Solicited, 0xd000),
        ] {
            assert_eq!(
                doorbell::gts(qid, step, arm),
                (qid << 16) | bits | u32::from(step)
            );
        }
    });
}
