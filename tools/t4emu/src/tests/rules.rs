// SPDX-License-Identifier: GPL-2.0

//! Each mistake of a driver draws one complaint, under the right rule.

use super::driver::{Driver, End, MEMORY, PORT, STID, cpl, sized};
use crate::bytes::Builder;
use crate::rules::Rule;

const CLOSE: u8 = 0x08;
const ABORT: u8 = 0x0a;
const ABORT_REPLY: u8 = 0x0b;
const RELEASE: u8 = 0x1a;

#[track_caller]
fn breaks(rule: Rule, mistake: impl FnOnce(&mut Driver)) {
    let mut driver = Driver::new();
    mistake(&mut driver);
    assert_eq!(driver.complaints(), [rule]);
}

#[test]
fn a_whole_life_breaks_no_rule_and_leaks_nothing() {
    let mut driver = Driver::new();
    let ends @ [active, passive] = driver.connect();
    driver.stream(active, b"hello");
    assert_eq!(&driver.expect(0x39)[16..], b"hello");
    for end in ends {
        driver.send_offload(&cpl(CLOSE, end.tid, &[0; 4]));
        driver.expect(0x26);
        driver.expect(0x32);
    }
    driver.send_control(&cpl(RELEASE, active.tid, &[0; 4]));
    driver.send_control(&cpl(0x09, STID, &[0x80, 0, 0, 0]));
    let tid = passive.tid;
    let row = format!("t + tid {tid} passive closed 192.0.2.1:7000 192.0.2.1:5003\n");
    assert_eq!(driver.t4ctl("leaks"), row + "t = 1\n");

    driver.send_control(&cpl(RELEASE, tid, &[0; 4]));
    assert_eq!(driver.t4ctl("leaks"), "t = 0\n");
    assert_eq!(driver.complaints(), []);
}

#[test]
fn crossing_aborts_are_both_answered() {
    let mut driver = Driver::new();
    let ends = driver.connect();
    for end in ends {
        driver.send_offload(&cpl(ABORT, end.tid, &[0; 12]));
    }
    for opcode in [0x2d, 0x2b, 0x2d] {
        driver.expect(opcode);
    }
    for end in ends {
        driver.send_control(&cpl(RELEASE, end.tid, &[0; 4]));
    }
    assert!(
        driver.t4ctl("connections").contains("passive aborted"),
        "a reply is owed"
    );
    driver.send_offload(&cpl(ABORT_REPLY, ends[1].tid, &[0; 12]));
    assert_eq!(driver.t4ctl("connections"), "t = 0\n");
    assert_eq!(driver.complaints(), []);
}

#[test]
fn tids() {
    breaks(Rule::Tid, |driver| {
        let [active, _] = driver.connect();
        driver.send_offload(&cpl(ABORT, active.tid, &[0; 12]));
        driver.send_control(&cpl(RELEASE, active.tid, &[0; 4]));
        driver.send_control(&cpl(RELEASE, active.tid, &[0; 4]));
    });
    breaks(Rule::Atid, |driver| {
        driver.send_control(&driver.open_request(3, PORT));
        driver.send_control(&driver.open_request(3, PORT + 1));
    });
}

#[test]
fn states() {
    for (opcodes, len) in [
        (&[CLOSE, CLOSE][..], 4),
        (&[ABORT, ABORT], 12),
        (&[ABORT_REPLY], 12),
        (&[RELEASE], 4),
    ] {
        breaks(Rule::State, |driver| {
            let [active, _] = driver.connect();
            for opcode in opcodes {
                driver.send_offload(&cpl(*opcode, active.tid, &vec![0; len]));
            }
        });
    }
}

#[test]
fn flows() {
    breaks(Rule::Flowc, |driver| {
        let [active, _] = driver.handshake();
        driver.stream(active, b"early");
    });
    breaks(Rule::Sequence, |driver| {
        let [active, _] = driver.handshake();
        driver.flowc(End {
            snd: active.snd + 1,
            ..active
        });
    });
    breaks(Rule::Queue, |driver| {
        let [active, _] = driver.connect();
        driver.send_control(&cpl(CLOSE, active.tid, &[0; 4]));
    });
}

const SHORT: [(u32, u32); 2] = [(6, 512), (7, 512)];
const NOTHING_SENT: [u8; 6] = [0, 0, 0, 0, 1, 0];

#[test]
fn a_short_flowc_serves_only_to_abort_a_passive_handshake() {
    let mut driver = Driver::new();
    let [_, passive] = driver.handshake();
    driver.flowc_with(passive.tid, SHORT);
    driver.send_offload(&cpl(ABORT, passive.tid, &NOTHING_SENT));
    driver.expect(0x2d);
    assert_eq!(driver.complaints(), []);

    for (opcode, len) in [(ABORT, 12), (CLOSE, 4)] {
        breaks(Rule::Flowc, |driver| {
            let [_, passive] = driver.handshake();
            driver.flowc_with(passive.tid, SHORT);
            driver.send_offload(&cpl(opcode, passive.tid, &vec![0; len]));
        });
    }
    breaks(Rule::Flowc, |driver| {
        let [active, _] = driver.handshake();
        driver.flowc_with(active.tid, SHORT);
    });
    breaks(Rule::Sequence, |driver| {
        let [_, passive] = driver.handshake();
        driver.flowc_with(passive.tid, [(4, 0), (5, 0)]);
    });
}

/// An MPA request of `len` bytes.
fn mpa_frame(len: usize) -> Vec<u8> {
    let head = Builder::new().bytes(b"MPA ID Req Frame").be16(1);
    let head = head.be16(len as u16 - 20).finish();
    head.into_iter()
        .chain((20..len).map(|at| at as u8))
        .collect()
}

/// Sends `frame` by a gather list, which `padding` follows.
fn gathered(driver: &mut Driver, end: End, frame: &[u8], padding: &[u8]) {
    let address = 1 << 20;
    let len = frame.len() as u32;
    driver.poke(address, frame);
    let head = Builder::new().be32(0x0b << 24).be32(end.tid << 8);
    let list = head.be32(len).be32(1 << 17).be32((0x82 << 24) | 1);
    driver.send_offload(&sized(list.be32(len).be64(address).bytes(padding)));
}

#[test]
fn a_frame_is_inline_up_to_255_bytes_and_else_in_a_gather_list() {
    for len in [20, 240, 241, 255, 256, 536] {
        let mut driver = Driver::new();
        let frame = mpa_frame(len);
        let [active, _] = driver.connect();
        match len {
            ..=255 => driver.stream(active, &frame),
            _ => gathered(&mut driver, active, &frame, &[]),
        }
        assert_eq!(driver.expect(0x39)[16..], frame);
        assert_eq!(driver.complaints(), []);
    }
    breaks(Rule::Malformed, |driver| {
        let [active, _] = driver.connect();
        driver.stream(active, &mpa_frame(256));
    });
    breaks(Rule::Malformed, |driver| {
        let [active, _] = driver.connect();
        gathered(driver, active, &mpa_frame(256), &[0; 256]);
    });
}

#[test]
fn a_frame_is_not_split() {
    breaks(Rule::Malformed, |driver| {
        let [active, _] = driver.connect();
        driver.stream(active, &mpa_frame(300)[..240]);
    });
    breaks(Rule::Malformed, |driver| {
        let [active, _] = driver.connect();
        let unflushed = Builder::new().be32((0x0b << 24) | 3).be32(active.tid << 8);
        driver.send_offload(&sized(unflushed.be32(3).be32(0).bytes(b"MPA")));
    });
}

#[test]
fn credits() {
    breaks(Rule::Credits, |driver| {
        driver.doorbell(driver.control.id, 64)
    });
    breaks(Rule::Credits, |driver| {
        driver.register(0x1b004, (driver.ingress.id << 16) | 1)
    });
    breaks(Rule::Credits, |driver| {
        let [active, passive] = driver.connect();
        driver.stream(active, b"four");
        for bytes in [4, 1] {
            driver.send_control(&cpl(0x0d, passive.tid, &[0, 0, 0, bytes]));
        }
    });
}

#[test]
fn memory() {
    breaks(Rule::Dma, |driver| driver.write_memory(0x1f_ffe0, &[0; 64]));
    breaks(Rule::Dma, |driver| {
        let [active, _] = driver.connect();
        let head = Builder::new()
            .be32(0x0b << 24)
            .be32(active.tid << 8)
            .be32(8)
            .be32(1 << 17);
        driver.send_offload(&sized(head.be32((0x82 << 24) | 1).be32(8).be64(MEMORY - 4)));
    });
}

#[test]
fn opens_and_listeners() {
    breaks(Rule::Malformed, |driver| {
        let as_for_t5 = Builder::new().bytes(&driver.open_request(3, PORT)).be64(0);
        driver.send_control(&sized(as_for_t5));
    });
    breaks(Rule::L2t, |driver| {
        let mut request = driver.open_request(3, PORT);
        request[35] ^= 0x20;
        driver.send_control(&request);
    });
    breaks(Rule::Listener, |driver| {
        driver.send_control(&cpl(0x09, STID, &[0xc0, 0, 0, 0]))
    });
    breaks(Rule::Clip, |driver| {
        driver.send_control(&cpl(0x81, STID + 2, &[1; 52]))
    });
    breaks(Rule::Queue, |driver| driver.doorbell(500, 1));
}
