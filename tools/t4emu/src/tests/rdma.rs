// SPDX-License-Identifier: GPL-2.0

//! Two QPs on one loopback connection.

use super::driver::{Driver, ENTRIES, End, Ring, sized};
use crate::bytes::{Builder, Fields, bits};
use crate::rdma::cqe::{opcode, status};
use crate::rules::Rule;

pub const PD: u32 = 5;
/// Every region has three pages, which lie in memory in the opposite order. It starts here.
pub const START: u64 = 0x7000_0100;
pub const LEN: u32 = 3 * 4096 - 0x100;
const ALL: u32 = 0xf;
pub const LOCAL: u32 = 0xc;

struct Qp {
    send: Ring,
    receive: Ring,
    cq: Ring,
}

pub struct Pair {
    pub driver: Driver,
    pub ends: [End; 2],
    qps: [Qp; 2],
}

impl Qp {
    fn new(driver: &mut Driver, end: End, id: u32, initiator: bool) -> Self {
        let send = driver.ring(id);
        let receive = driver.ring(id + 1);
        let cq = driver.ring(id);
        let mut request = Builder::new().be32((0x0c << 24) | 3).pad_to(16);
        for (kind, ring) in [(2, cq), (0, send), (1, receive)] {
            let resource = request
                .be32(kind << 24)
                .be32(ring.id)
                .be64(0)
                .be32((1 << 15) | driver.ingress.id);
            request = resource.be16(2).be16(64).be64(ring.base).bytes(&[0; 16]);
        }
        driver.send_control(&sized(request));

        // No ready-to-receive message; CRCs; a kernel QP. One byte stands for each MPA frame.
        let head = Builder::new().be32(0x0d << 24).be32(end.tid << 8).be64(0);
        let head = head.bytes(&[0, (u8::from(initiator) << 7) | 0xf, 0, 0, 0x0c, 0x1f, 0, 0]);
        let words = [
            PD,
            id,
            id,
            id + 1,
            id,
            id,
            2,
            2,
            end.snd + u32::from(initiator),
            end.rcv + 1,
            64,
        ];
        driver.send_offload(&sized(
            words.into_iter().fold(head, Builder::be32).pad_to(128),
        ));
        Self { send, receive, cq }
    }
}

fn pages(stag: u32) -> [u64; 4] {
    [2, 1, 0, 3].map(|page| (1 << 20) + (u64::from(stag >> 8) * 4 + page) * 4096)
}

fn page_list(stag: u32) -> Vec<u8> {
    pages(stag).into_iter().flat_map(u64::to_be_bytes).collect()
}

fn list(request: Builder, stag: u32, to: u64, len: u32) -> Vec<u8> {
    sized(
        request
            .be32((0x83 << 24) | 1)
            .be32(0)
            .be32(stag)
            .be32(len)
            .be64(to),
    )
}

/// The start of a signalled request.
fn head(opcode: u8) -> Builder {
    Builder::new().bytes(&[opcode, 1]).pad_to(8)
}

impl Pair {
    pub fn new() -> Self {
        Self::on(Driver::new())
    }

    pub fn on(mut driver: Driver) -> Self {
        let ends @ [active, passive] = driver.connect();
        driver.stream(active, b"?");
        let second = Qp::new(&mut driver, passive, 1030, false);
        driver.stream(passive, b"!");
        let first = Qp::new(&mut driver, active, 1026, true);
        while driver.message().is_some() {}
        assert_eq!(driver.complaints(), []);

        let mut pair = Self {
            driver,
            ends,
            qps: [first, second],
        };
        pair.region(0x101, PD, ALL, true);
        pair.region(0x202, PD, ALL, true);
        pair
    }

    pub fn region(&mut self, stag: u32, pd: u32, permissions: u32, active: bool) {
        let index = stag >> 8;
        self.driver
            .write_memory(0x40_0000 + index * 32, &page_list(stag));
        let entry =
            Builder::new().be32((1 << 31) | ((stag & 0xff) << 23) | (u32::from(active) << 22) | pd);
        let entry = entry
            .be32((permissions << 28) | (1 << 26))
            .be32(index * 4)
            .be32(LEN)
            .be64(START);
        self.driver
            .write_memory(0x10_0000 + index * 32, &entry.pad_to(32).finish());
    }

    pub fn contents(&self, stag: u32) -> Vec<u8> {
        let pages = pages(stag).map(|page| self.driver.peek(page, 4096));
        pages[..3].concat().split_off(0x100)
    }

    pub fn fill(&self, stag: u32) {
        for (page, address) in pages(stag).into_iter().enumerate() {
            let bytes: Vec<u8> = (0..4096).map(|index| (index % 251 + page) as u8).collect();
            self.driver.poke(address, &bytes);
        }
    }

    fn post(&mut self, side: usize, request: &[u8]) {
        self.qps[side].send = self.driver.post(self.qps[side].send, request);
    }

    pub fn receive(&mut self, len: u32) {
        let request = list(head(0x17), 0x202, START, len);
        self.qps[1].receive = self.driver.post(self.qps[1].receive, &request);
    }

    pub fn send(&mut self, opcode: u8, invalidate: u32, len: u32) {
        let request = head(0x15)
            .be32(opcode.into())
            .be32(invalidate)
            .be32(len)
            .pad_to(32);
        self.post(0, &list(request, 0x101, START, len));
    }

    pub fn write(&mut self, stag: u32, to: u64, len: u32) {
        self.post(
            0,
            &list(
                head(0x14).be64(0).be32(len).be32(stag).be64(to),
                0x101,
                START,
                len,
            ),
        );
    }

    pub fn read(&mut self, stag: u32, len: u32) {
        let request = head(0x16)
            .be64(0)
            .be32(0x101)
            .be64(START)
            .be32(len)
            .be32(stag)
            .be64(START);
        self.post(0, &sized(request));
    }

    /// The opcodes and statuses in a CQ.
    pub fn completions(&mut self, side: usize) -> Vec<(u8, u8)> {
        let entries = std::iter::from_fn(|| self.driver.entry(&mut self.qps[side].cq));
        entries
            .map(|cqe| (cqe[3] & 0xf, bits(cqe.be32(0), 5, 5) as u8))
            .collect()
    }

    /// The QP, opcode and status of the one asynchronous error.
    pub fn error(&mut self) -> (u32, u8, u8) {
        let header = self.driver.expect(0xe0).be32(8);
        assert_eq!(self.driver.message(), None);
        (
            header >> 12,
            bits(header, 0, 4) as u8,
            bits(header, 5, 5) as u8,
        )
    }
}

#[test]
fn data_moves_across_pages_and_segments() {
    type Action = fn(&mut Pair);
    let moves: [(Action, u32, u8); 3] = [
        (|pair| pair.send(opcode::SEND, 0, LEN), 0x101, opcode::SEND),
        (|pair| pair.write(0x202, START, LEN), 0x101, opcode::WRITE),
        (|pair| pair.read(0x202, LEN), 0x202, opcode::READ_RESP),
    ];
    for (action, source, opcode) in moves {
        let mut pair = Pair::new();
        pair.fill(source);
        pair.receive(LEN);
        assert_ne!(pair.contents(0x101), pair.contents(0x202));
        action(&mut pair);
        assert_eq!(pair.contents(0x101), pair.contents(0x202));
        assert_eq!(pair.completions(0), [(opcode, status::SUCCESS)]);
    }
}

#[test]
fn a_page_must_start_at_a_multiple_of_its_size() {
    let mut pair = Pair::new();
    let misplaced = (pages(0x202)[0] + 64).to_be_bytes();
    pair.driver
        .write_memory(0x40_0000 + 2 * 32, &misplaced.repeat(4));
    pair.write(0x202, START, 8);
    assert_eq!(pair.driver.complaints(), [Rule::Dma]);
}

#[test]
fn a_bad_write_changes_nothing_and_names_its_cause() {
    let mistakes = [
        (0x203, START, status::STAG),
        (0x900, START, status::STAG),
        (0, START, status::STAG),
        (0x303, START, status::PDID),
        (0x404, START, status::ACCESS),
        (0x202, START - 1, status::BOUND),
        (0x202, START + u64::from(LEN) - 7, status::BOUND),
        (0x202, u64::MAX - 2, status::WRAP),
    ];
    for (stag, to, status) in mistakes {
        let mut pair = Pair::new();
        pair.region(0x303, PD + 1, ALL, true);
        pair.region(0x404, PD, LOCAL, true);
        pair.fill(0x101);
        pair.write(stag, to, 8);
        assert_eq!(pair.error(), (1030, opcode::WRITE, status));
        assert!(pair.contents(stag).iter().all(|byte| *byte == 0));
        assert_eq!(pair.completions(1), []);
    }
}

#[test]
fn other_mistakes_are_reported_by_the_side_that_finds_them() {
    let mut pair = Pair::new();
    pair.send(opcode::SEND, 0, 8);
    assert_eq!(pair.error(), (1030, opcode::SEND, status::OUT_OF_RQE));

    let mut pair = Pair::new();
    pair.receive(7);
    pair.send(opcode::SEND, 0, 8);
    assert_eq!(pair.error(), (1030, opcode::SEND, status::BOUND));
    assert_eq!(pair.completions(1), [(opcode::SEND, status::BOUND)]);

    let mut pair = Pair::new();
    pair.send(opcode::SEND, 0, LEN + 1);
    assert_eq!(pair.error(), (1026, opcode::SEND, status::BOUND));
    pair.send(opcode::SEND, 0, 8);
    assert_eq!(
        pair.completions(0),
        [(opcode::SEND, status::BOUND)],
        "the QP has stopped"
    );

    let mut pair = Pair::new();
    pair.read(0x203, 8);
    assert_eq!(pair.error(), (1030, opcode::READ_RESP, status::STAG));
}

#[test]
fn a_reads_sink_needs_remote_write_access() {
    let mut pair = Pair::new();
    pair.region(0x101, PD, LOCAL, true);
    pair.fill(0x202);
    pair.read(0x202, 8);
    assert_eq!(pair.error(), (1026, opcode::READ_REQ, status::ACCESS));
    assert_eq!(pair.completions(0), [(opcode::READ_REQ, status::ACCESS)]);
    assert!(pair.contents(0x101).iter().all(|byte| *byte == 0));
}

#[test]
fn a_fast_registration_lasts_until_it_is_invalidated() {
    let mut pair = Pair::new();
    pair.region(0x300, PD, 0, false);
    let request = head(0x19)
        .bytes(&[0, 0, 1, 0xf])
        .be32(0x3aa)
        .be64(LEN.into())
        .be64(START);
    pair.post(
        1,
        &sized(request.be32(0x81 << 24).be32(32).bytes(&page_list(0x700))),
    );
    pair.fill(0x101);
    pair.write(0x3aa, START, LEN);
    assert_eq!(pair.contents(0x700), pair.contents(0x101));

    pair.receive(8);
    pair.send(opcode::SEND_WITH_INV, 0x3aa, 8);
    assert_eq!(
        pair.completions(1),
        [(opcode::FAST_REGISTER, 0), (opcode::SEND_WITH_INV, 0)]
    );
    pair.write(0x3aa, START, 8);
    assert_eq!(pair.error(), (1030, opcode::WRITE, status::STAG));
}

#[test]
fn sends_pass_reads_until_the_ord_is_reached() {
    let mut pair = Pair::new();
    pair.driver.t4ctl("stall reads 1026 on");
    for _ in 0..3 {
        pair.read(0x202, 8);
        pair.write(0x202, START, 8);
    }
    assert_eq!(pair.completions(0), [(opcode::WRITE, 0); 2]);
    pair.driver.t4ctl("stall reads 1026 off");
    assert_eq!(pair.completions(0).len(), 4);
}

#[test]
fn arming_for_solicited_events_ignores_the_others() {
    let mut pair = Pair::new();
    pair.driver
        .register(0x1b004, (1030 << 16) | (6 << 13) | (1 << 12));
    for (opcode, notifies) in [
        (opcode::SEND, false),
        (opcode::SEND_WITH_SE, true),
        (opcode::SEND_WITH_SE, false),
    ] {
        pair.receive(8);
        pair.send(opcode, 0, 8);
        assert_eq!(
            pair.driver.message(),
            notifies.then(|| 1030u32.to_be_bytes().to_vec())
        );
    }
}

#[test]
fn a_full_cq_is_overwritten() {
    let mut pair = Pair::new();
    (0..=ENTRIES).for_each(|_| pair.write(0x202, START, 0));
    assert_eq!(
        pair.driver.peek(pair.qps[0].cq.base + 56, 1)[0] >> 6,
        0b01,
        "generation, overflow"
    );
    assert_eq!(pair.driver.complaints(), []);
}

#[test]
fn one_byte_is_corrupted_on_request_and_only_once() {
    let mut pair = Pair::new();
    pair.fill(0x101);
    let differences = |pair: &mut Pair| {
        pair.write(0x202, START, LEN);
        let sent = pair.contents(0x101);
        let placed = pair.contents(0x202);
        Vec::from_iter((0..sent.len()).filter(|&at| sent[at] != placed[at]))
    };
    for (command, at) in [("corrupt", 0), ("corrupt 10000", 10_000)] {
        pair.driver.t4ctl(command);
        assert_eq!(differences(&mut pair), [at]);
        assert!(differences(&mut pair).is_empty());
    }
    pair.driver.t4ctl("corrupt");
    pair.driver.t4ctl("reset");
    assert!(differences(&mut pair).is_empty());
    assert_eq!(pair.driver.complaints(), []);
}
