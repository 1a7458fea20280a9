// SPDX-License-Identifier: GPL-2.0

//! A QP runs until the adapter has confirmed its stop, and the adapter until its DMA is off.

use std::time::{Duration, Instant};

use super::driver::{cpl, sized};
use super::rdma::{LEN, Pair, START};
use crate::adapter::Region;
use crate::bytes::Builder;
use crate::rdma::cqe::opcode;

const FINI_REPLY: u8 = 0xe0;
const ABORT_REPLY: u8 = 0x2d;
const PEER_ABORT: u8 = 0x2b;
const PEER_CLOSE: u8 = 0x26;
const CLOSE_REPLY: u8 = 0x32;
const SILENCE: [u8; 0] = [];

impl Pair {
    pub fn fini(&mut self, side: usize) {
        let head = Builder::new().be32((0x0d << 24) | (1 << 21));
        let request = head.be32(self.ends[side].tid << 8).be64(0).byte(1);
        self.driver.send_offload(&sized(request.pad_to(128)));
    }

    fn abort(&mut self, side: usize) {
        let request = cpl(0x0a, self.ends[side].tid, &[0; 12]);
        self.driver.send_offload(&request);
    }

    fn close(&mut self, side: usize) {
        let request = cpl(0x08, self.ends[side].tid, &[0; 4]);
        self.driver.send_offload(&request);
    }

    /// The opcodes of the messages that have come so many seconds from now.
    fn messages_after(&mut self, seconds: u64) -> Vec<u8> {
        let later = Instant::now() + Duration::from_secs(seconds);
        self.driver.adapter.send_due(later);
        self.driver.adapter.settle();
        let messages = std::iter::from_fn(|| self.driver.message());
        messages.map(|message| message[0]).collect()
    }

    fn has_landed(&self) -> bool {
        self.contents(0x202).iter().any(|byte| *byte != 0)
    }

    /// Whether the first QP sends, and the second receives.
    fn carries_a_send(&mut self) -> bool {
        self.receive(8);
        self.send(opcode::SEND, 0, 8);
        self.completions(1) == [(opcode::SEND, 0)]
    }
}

type Request = fn(&mut Pair, usize);

const STOPS: [(Request, &str, &[u8]); 2] = [
    (Pair::fini, "ri-fini", &[FINI_REPLY]),
    (Pair::abort, "abort-rpl", &[ABORT_REPLY, PEER_ABORT]),
];

#[test]
fn a_qp_sends_and_receives_until_its_delayed_confirmation() {
    for (stop, _, messages) in STOPS {
        for side in [0, 1] {
            let mut pair = Pair::new();
            pair.driver.t4ctl("set confirm-delay 100000");
            stop(&mut pair, side);
            assert_eq!(pair.messages_after(50), SILENCE);
            assert!(pair.carries_a_send());
            assert_eq!(pair.messages_after(100), messages);
            assert!(!pair.carries_a_send());
            assert_eq!(pair.driver.complaints(), []);
        }
    }
}

#[test]
fn a_held_confirmation_holds_the_stop() {
    for (stop, name, messages) in STOPS {
        for (command, lost) in [("release", 0), ("drop", 1)] {
            let mut pair = Pair::new();
            pair.driver.t4ctl(&format!("hold {name}"));
            stop(&mut pair, 1);
            assert_eq!(pair.driver.t4ctl(&format!("held {name}")), "t + 1\nt = 0\n");
            assert!(pair.carries_a_send());
            pair.driver.t4ctl(&format!("{command} {name}"));
            assert_eq!(pair.messages_after(0), messages[lost..]);
            assert!(!pair.carries_a_send());
        }
    }
}

#[test]
fn an_abort_overtakes_a_fini_and_a_close_does_not() {
    let mut pair = Pair::new();
    pair.driver.t4ctl("hold ri-fini");
    pair.fini(1);
    pair.driver.t4ctl("set confirm-delay 100000");
    pair.abort(1);
    assert!(pair.carries_a_send());
    assert_eq!(pair.messages_after(100), [ABORT_REPLY, PEER_ABORT]);
    pair.driver.t4ctl("release");
    assert_eq!(pair.messages_after(0), SILENCE);

    let mut pair = Pair::new();
    pair.driver.t4ctl("set confirm-delay 100000");
    pair.fini(1);
    pair.close(1);
    assert!(pair.carries_a_send());
    pair.driver.t4ctl("reset");
    assert_eq!(
        pair.messages_after(0),
        [FINI_REPLY, PEER_CLOSE, CLOSE_REPLY]
    );
    assert_eq!(pair.driver.complaints(), []);
}

#[test]
fn late_data_lands_only_before_the_confirmation() {
    for (stop, _, _) in STOPS {
        for (delay, lands) in [(150_000, true), (50_000, false)] {
            let mut pair = Pair::new();
            pair.driver.t4ctl("set place-delay 100000");
            pair.driver.t4ctl(&format!("set confirm-delay {delay}"));
            pair.fill(0x101);
            pair.write(0x202, START, LEN);
            stop(&mut pair, 1);
            assert!(!pair.has_landed());
            pair.messages_after(200);
            assert_eq!(pair.has_landed(), lands);
        }
    }
}

#[test]
fn a_fin_waits_behind_late_data() {
    let mut pair = Pair::new();
    pair.driver.t4ctl("set place-delay 100000");
    assert!(!pair.carries_a_send());
    pair.close(0);
    assert_eq!(pair.messages_after(50), [CLOSE_REPLY]);
    assert_eq!(pair.messages_after(100), [PEER_CLOSE]);
    assert_eq!(pair.completions(1), [(opcode::SEND, 0)]);
}

#[test]
fn dma_outlasts_a_fatal_error_until_it_is_switched_off() {
    for (region, at, value) in [
        (Region::Config, 4, 2),
        (Region::Registers, 0x1008, 0x4_0810),
    ] {
        let mut pair = Pair::new();
        pair.driver.t4ctl("fatal");
        assert!(pair.carries_a_send());
        pair.driver.t4ctl("set place-delay 100000");
        pair.fill(0x101);
        pair.write(0x202, START, LEN);
        let adapter = &mut pair.driver.adapter;
        adapter.write(region, at, &u32::to_le_bytes(value));
        pair.messages_after(100);
        assert!(!pair.has_landed());
        pair.driver.t4ctl("abort all");
        assert_eq!(pair.messages_after(0), SILENCE);
    }
}
