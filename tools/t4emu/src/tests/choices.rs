// SPDX-License-Identifier: GPL-2.0

//! Each behaviour that no source settles, with each of its choices.

use super::driver::{Driver, ENTRIES, PORT, cpl};
use super::rdma::{LOCAL, PD, Pair, START};
use crate::bytes::{Builder, Fields};
use crate::cpl::{retval, status as cpl_status};
use crate::rdma::cqe::{opcode, status};

const GTS: usize = 0x1b004;
/// The CQ of the first QP of a [`Pair`], as GTS names it.
const FIRST_CQ: u32 = 1026 << 16;
const ARM: u32 = 6 << 13;
const CREDIT_ONLY: u32 = 7 << 13;
const FW6_MSG: u8 = 0xe0;
const ACT_OPEN_RPL: u8 = 0x25;
const PASS_ACCEPT_REQ: u8 = 0x44;

fn pair_with(choice: &str) -> Pair {
    let mut pair = Pair::new();
    assert_eq!(pair.driver.t4ctl(&format!("set {choice}")), "t = 0\n");
    pair
}

#[test]
fn a_write_completes_when_it_is_sent_or_acknowledged() {
    for (choice, early) in [("sent", 2), ("acked", 0)] {
        let mut pair = pair_with(&format!("send-completion {choice}"));
        pair.driver.t4ctl("stall delivery active on");
        (0..2).for_each(|_| pair.write(0x202, START, 8));
        assert_eq!(pair.completions(0).len(), early);
        pair.driver.t4ctl("stall delivery all off");
        assert_eq!(pair.completions(0).len(), 2 - early);
    }
}

#[test]
fn a_read_does_not_complete_before_the_write_that_it_acknowledges() {
    let mut pair = pair_with("send-completion acked");
    pair.driver.t4ctl("stall delivery active on");
    pair.write(0x202, START, 8);
    pair.read(0x202, 8);
    pair.driver.t4ctl("stall delivery all off");
    assert_eq!(
        pair.completions(0),
        [(opcode::WRITE, 0), (opcode::READ_RESP, 0)]
    );
}

#[test]
fn a_write_that_is_unacknowledged_at_the_fini_never_completes() {
    let mut pair = pair_with("send-completion acked");
    pair.driver.t4ctl("stall delivery active on");
    pair.write(0x202, START, 8);
    pair.fini(0);
    pair.driver.t4ctl("stall delivery all off");
    assert_eq!(pair.driver.t4ctl("count bytes"), "t + 8\nt = 0\n");
    assert_eq!(pair.completions(0), []);
}

#[test]
fn a_sink_that_is_checked_late_fails_the_response() {
    let mut pair = pair_with("sink-check response");
    pair.region(0x101, PD, LOCAL, true);
    pair.fill(0x202);
    pair.read(0x202, 8);
    assert_eq!(pair.error(), (1026, opcode::READ_RESP, status::ACCESS));
    assert_eq!(pair.completions(0), []);
    assert!(pair.contents(0x101).iter().all(|byte| *byte == 0));
}

#[test]
fn arming_counts_the_cqes_that_are_there_or_only_new_ones() {
    for (choice, at_once) in [("any", true), ("new", false)] {
        let mut pair = pair_with(&format!("arming {choice}"));
        pair.write(0x202, START, 8);
        pair.driver.register(GTS, FIRST_CQ | ARM);
        assert_eq!(pair.driver.message().is_some(), at_once);
        pair.write(0x202, START, 8);
        assert_eq!(pair.driver.message().is_some(), !at_once);
    }
}

#[test]
fn cqes_that_wait_for_room_come_when_entries_are_returned() {
    let mut pair = pair_with("full-cq wait");
    let room = ENTRIES as usize - 1;
    (0..room + 5).for_each(|_| pair.write(0x202, START, 0));
    assert_eq!(pair.completions(0).len(), room);
    for (returned, written) in [(2, 2), (10, 3)] {
        pair.driver.register(GTS, FIRST_CQ | CREDIT_ONLY | returned);
        assert_eq!(pair.completions(0).len(), written);
    }
    assert_eq!(pair.driver.complaints(), []);
}

#[test]
fn a_fini_that_an_abort_overtakes_gets_the_chosen_reply() {
    let choices = [
        ("silent", None),
        ("fail", Some(retval::EIO)),
        ("ok", Some(retval::SUCCESS)),
    ];
    for (choice, retval) in choices {
        for abort_first in [false, true] {
            let mut pair = pair_with(&format!("overtaken {choice}"));
            let abort = format!("abort {}", pair.ends[0].tid);
            pair.driver.t4ctl("set confirm-delay 100000");
            if abort_first {
                pair.driver.t4ctl(&abort);
            }
            pair.fini(0);
            pair.driver.t4ctl(&abort);
            let messages = std::iter::from_fn(|| pair.driver.message());
            let replies = messages.filter(|message| message[0] == FW6_MSG);
            let retvals: Vec<u8> = replies.map(|reply| reply[14]).collect();
            assert_eq!(retvals, Vec::from_iter(retval));
            assert_eq!(pair.driver.complaints(), []);
        }
    }
}

#[test]
fn a_syn_without_a_tid_is_dropped_or_reset() {
    for (choice, status) in [("drop", None), ("reset", Some(cpl_status::CONN_RESET))] {
        let mut driver = Driver::new();
        driver.t4ctl(&format!("set no-tid {choice}"));
        driver.adapter.tables.tids = 0..2;
        driver.send_control(&driver.open_request(3, PORT));
        let reply = driver.message().map(|reply| (reply[0], reply[7]));
        assert_eq!(reply, status.map(|status| (ACT_OPEN_RPL, status)));
    }
}

#[test]
fn an_ipv6_connection_takes_one_tid_or_an_aligned_pair() {
    for (choice, tids) in [("1", [291, 292, 293]), ("2", [292, 294, 296])] {
        let mut driver = Driver::new();
        driver.t4ctl(&format!("set ipv6-tids {choice}"));
        let any = Builder::new().be16(PORT).pad_to(44);
        let server = any.be64(u64::from(driver.ingress.id) << 2).finish();
        driver.send_control(&cpl(0x81, 4102, &server));
        driver.expect(0x24);
        driver.t4ctl(&format!(
            "syn [2001:db8::7]:5000 [2001:db8::1]:{PORT} count=2"
        ));
        driver.t4ctl(&format!("syn 192.0.2.7:5000 192.0.2.1:{PORT}"));
        let offered = [0; 3].map(|_| driver.expect(PASS_ACCEPT_REQ).be32(0) & 0xff_ffff);
        assert_eq!(offered, tids);
    }
}

#[test]
fn a_reset_returns_to_the_choices_of_the_command_line() {
    const IP6_RXT_SEG_HI: u32 = 0x34;
    let counter = |driver: &mut Driver| {
        [IP6_RXT_SEG_HI, IP6_RXT_SEG_HI + 1].map(|index| {
            let load = Builder::new().be32((1 << 24) | 0x12).be32(0).be32(index);
            driver.mailbox(load).be32(12)
        })
    };
    let mut driver = Driver::new();
    driver
        .adapter
        .preset("ip6-retransmissions", "0x100000002")
        .unwrap();
    assert!(driver.adapter.preset("delay", "1").is_err());
    driver.t4ctl("set ip6-retransmissions 7");
    assert_eq!(counter(&mut driver), [0, 7]);
    driver.t4ctl("reset");
    assert_eq!(counter(&mut driver), [1, 2]);
}
