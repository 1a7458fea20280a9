// SPDX-License-Identifier: GPL-2.0

//! A QP runs until the adapter has confirmed its stop, and the adapter until its DMA is off.

use std::time::{Duration, Instant};

use super::driver::{cpl, sized};
use super::rdma::{LEN, Pair, START};
use crate::adapter::Region;
use crate::bytes::Builder;
use crate::rdma::Stall;
use crate::rdma::cqe::opcode;

const FINI_REPLY: u8 = 0xe0;
const ABORT_REPLY: u8 = 0x2d;
const PEER_ABORT: u8 = 0x2b;
const PEER_CLOSE: u8 = 0x26;
const CLOSE_REPLY: u8 = 0x32;
const TERMINATE: u8 = 0xa2;
const SILENCE: [u8; 0] = [];

impl Pair {
    pub fn fini(&mut self, side: usize) {
        let head = Builder::new().be32((0x0d << 24) | (1 << 21));
        let request = head.be32(self.ends[side].tid << 8).be64(0).byte(1);
        self.driver.send_offload(&sized(request.pad_to(128)));
    }

    fn terminate(&mut self, side: usize) {
        let head = Builder::new().be32(0x0d << 24);
        let request = head.be32(self.ends[side].tid << 8).be64(0).be32(2 << 24);
        let request = request.be32(4).pad_to(128);
        self.driver.send_offload(&sized(request));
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
fn an_abort_waits_behind_a_held_fini() {
    for (command, lost) in [("release", 0), ("drop", 1)] {
        let mut pair = Pair::new();
        pair.driver.t4ctl("hold ri-fini");
        pair.fini(1);
        pair.abort(1);
        assert_eq!(pair.messages_after(100), SILENCE);
        assert_eq!(pair.driver.t4ctl("held abort-rpl"), "t + 0\nt = 0\n");
        assert!(pair.carries_a_send());
        pair.driver.t4ctl(&format!("{command} ri-fini"));
        let messages = [FINI_REPLY, ABORT_REPLY, PEER_ABORT];
        assert_eq!(pair.messages_after(0), messages[lost..]);
        assert_eq!(pair.driver.complaints(), []);
    }
}

#[test]
fn an_abort_waits_behind_a_slow_fini_and_can_be_held_in_its_turn() {
    let mut pair = Pair::new();
    pair.driver.t4ctl("set confirm-delay 100000");
    pair.fini(1);
    pair.driver.t4ctl("set confirm-delay 0");
    pair.driver.t4ctl("hold abort-rpl");
    pair.abort(1);
    assert_eq!(pair.messages_after(50), SILENCE);
    assert_eq!(pair.messages_after(100), [FINI_REPLY]);
    pair.driver.t4ctl("release abort-rpl");
    assert_eq!(pair.messages_after(0), [ABORT_REPLY, PEER_ABORT]);
    assert_eq!(pair.driver.complaints(), []);
}

#[test]
fn the_peers_reset_discards_a_fini_and_the_abort_behind_it_is_answered() {
    let mut pair = Pair::new();
    pair.driver.t4ctl("hold ri-fini");
    pair.fini(1);
    pair.abort(1);
    pair.abort(0);
    assert_eq!(
        pair.messages_after(0),
        [ABORT_REPLY, PEER_ABORT, ABORT_REPLY]
    );
    assert_eq!(pair.driver.complaints(), []);
}

#[test]
fn a_terminate_waits_behind_a_fini() {
    let mut pair = Pair::new();
    pair.driver.t4ctl("hold ri-fini");
    pair.fini(0);
    pair.terminate(0);
    assert_eq!(pair.messages_after(0), SILENCE);
    assert!(pair.carries_a_send());
    pair.driver.t4ctl("release");
    assert_eq!(pair.messages_after(0), [FINI_REPLY, TERMINATE]);
    assert_eq!(pair.driver.complaints(), []);
}

#[test]
fn a_close_waits_behind_a_fini() {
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

/// A pair whose first QP has completed a send that is still in its send buffer.
fn pair_with_an_undelivered_send() -> Pair {
    let mut pair = Pair::new();
    pair.driver.t4ctl("stall delivery active on");
    assert!(!pair.carries_a_send());
    assert_eq!(pair.completions(0), [(opcode::SEND, 0)]);
    pair
}

#[test]
fn a_close_delivers_what_was_stalled() {
    for command in ["stall delivery all off", "reset"] {
        let mut pair = pair_with_an_undelivered_send();
        pair.fini(0);
        pair.close(0);
        assert_eq!(pair.messages_after(100), [FINI_REPLY]);
        pair.driver.t4ctl(command);
        assert_eq!(pair.messages_after(0), [PEER_CLOSE, CLOSE_REPLY]);
        assert_eq!(pair.completions(1), [(opcode::SEND, 0)]);
        assert_eq!(pair.driver.complaints(), []);
    }
}

#[test]
fn a_reset_discards_what_was_stalled_and_the_fin_behind_it() {
    let mut pair = pair_with_an_undelivered_send();
    pair.fini(0);
    pair.close(0);
    pair.abort(0);
    pair.driver.t4ctl("reset");
    assert_eq!(
        pair.messages_after(0),
        [FINI_REPLY, ABORT_REPLY, PEER_ABORT]
    );
    assert_eq!(pair.completions(1), []);
    assert_eq!(pair.driver.complaints(), []);
}

#[test]
fn a_reset_discards_what_exceeds_the_receivers_window() {
    const WRITES: u32 = 12;
    for (last, arrives_whole) in [(Pair::close as Request, true), (Pair::abort, false)] {
        let mut pair = Pair::new();
        pair.driver.t4ctl("stall sq 1026 on");
        (0..WRITES).for_each(|_| pair.write(0x202, START, LEN));
        // The last request takes effect before the loopback has carried anything.
        pair.driver.t4ctl("stall ofld on");
        pair.fini(0);
        last(&mut pair, 0);
        let tid = pair.ends[0].tid;
        let mut offload = pair.driver.adapter.offload();
        offload.with_qp(tid, |qp, cx| qp.stall(cx, Stall::Sends, false));
        pair.driver.t4ctl("stall ofld off");
        let all = format!("t + {}\nt = 0\n", WRITES * LEN);
        assert_eq!(pair.driver.t4ctl("count bytes") == all, arrives_whole);
    }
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
