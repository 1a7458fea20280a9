// SPDX-License-Identifier: GPL-2.0

//! The rings under pressure, and the commands of `t4ctl`.

use super::driver::{Driver, ENTRIES, PORT, cpl};
use crate::bytes::Fields;
use crate::rules::Rule;

#[test]
fn a_full_ring_loses_nothing() {
    let mut driver = Driver::new();
    let [active, _] = driver.connect();
    let bytes: Vec<u8> = (0..3 * ENTRIES as u8).collect();
    driver.t4ctl("set split 1");
    driver.stream(active, &bytes);
    let received: Vec<u8> = std::iter::from_fn(|| driver.message())
        .map(|cpl| cpl[16])
        .collect();
    assert_eq!(received, bytes);
}

#[test]
fn messages_wait_for_free_buffers() {
    let mut driver = Driver::new();
    let [active, _] = driver.connect();
    driver.t4ctl("set split 1");
    (0..2).for_each(|_| driver.stream(active, &[0; 130]));
    // CPL_PASS_ACCEPT_REQ took one of the 256 buffers.
    assert_eq!(std::iter::from_fn(|| driver.message()).count(), 255);
    driver.doorbell(driver.control.id - 1, 1);
    assert_eq!(std::iter::from_fn(|| driver.message()).count(), 5);
}

#[test]
fn only_some_refusals_hold_a_tid() {
    for (status, holds) in [
        (0, false),
        (1, false),
        (3, false),
        (22, false),
        (20, true),
        (23, true),
    ] {
        let mut driver = Driver::new();
        driver.t4ctl(&format!("reply act-open {status}"));
        driver.send_control(&driver.open_request(3, PORT));
        let reply = driver.expect(0x25);
        assert_eq!((reply[6], reply[7]), (3, status));
        driver.send_control(&cpl(0x1a, reply.be32(0) & 0xff_ffff, &[0; 4]));
        assert_eq!(
            driver.complaints(),
            if holds { vec![] } else { vec![Rule::Tid] }
        );
    }
}

#[test]
fn silence_and_advice_leave_an_open_pending() {
    let mut driver = Driver::new();
    driver.t4ctl("reply act-open silent");
    driver.send_control(&driver.open_request(3, PORT + 1));
    assert_eq!(driver.message(), None);
    driver.t4ctl("answer act-open CPL_ERR_RTX_NEG_ADVICE");
    assert_eq!(driver.expect(0x25)[7], 35);
    driver.t4ctl("answer act-open ok");
    assert_eq!(driver.expect(0x25)[7], 20, "nobody listens on that port");
    assert_eq!(driver.t4ctl("count act-open"), "t + 1\nt = 0\n");
    assert_eq!(driver.t4ctl("queue act-open"), "t + ctrl 0\nt = 0\n");
    assert!(driver.t4ctl("answer act-open ok").ends_with("t = 2\n"));
}

#[test]
fn an_abort_does_not_pass_the_message_that_introduces_its_tid() {
    let mut driver = Driver::new();
    driver.t4ctl("hold accept-req");
    driver.send_control(&driver.open_request(3, PORT));
    assert_eq!(driver.t4ctl("abort 0x124"), "t = 0\n");
    assert_eq!(driver.message(), None);
    driver.t4ctl("release");
    driver.expect(0x44);
    driver.expect(0x2b);
}

#[test]
fn the_reply_to_a_crossing_abort_does_not_pass_the_held_request() {
    let mut driver = Driver::new();
    let [active, _] = driver.connect();
    driver.t4ctl("hold abort-req");
    driver.t4ctl("abort active");
    driver.expect(0x2b);
    driver.send_offload(&cpl(0x0a, active.tid, &[0; 12]));
    assert_eq!(driver.message(), None);
    driver.t4ctl("release");
    driver.expect(0x2b);
    driver.expect(0x2d);
}

#[test]
fn a_bad_command_is_refused_whole() {
    let mut driver = Driver::new();
    let commands = [
        "reply act-open TCAM_FULL ENOMEM",
        "reply act-open 256",
        "reply close EIO",
        "count nothing",
        "abort all",
        "set split 0",
        "send 4",
        "send é0",
        "syn 192.0.2.9:1 [::1]:1",
        "frobnicate",
    ];
    for command in commands {
        let answer = driver.t4ctl(command);
        assert!(
            answer.starts_with("t ! ") && answer.ends_with("t = 2\n"),
            "{command}: {answer}"
        );
    }
    driver.connect();
}

#[test]
fn a_rule_is_tolerated_until_reset() {
    let mut driver = Driver::new();
    driver.t4ctl("tolerate queue");
    driver.doorbell(500, 1);
    assert_eq!(driver.complaints(), []);
    driver.t4ctl("reset");
    driver.doorbell(500, 1);
    assert_eq!(driver.complaints(), [Rule::Queue]);
}
