// SPDX-License-Identifier: GPL-2.0

//! The sizes, the delay and the meters.

use std::time::{Duration, Instant};

use super::driver::{Driver, PORT, cpl, sized};
use crate::bytes::{Builder, Fields};
use crate::chip::Chip;
use crate::profile::Config;
use crate::rules::Rule;

fn number(driver: &mut Driver, command: &str) -> u64 {
    let answer = driver.t4ctl(command);
    answer.split_whitespace().nth(2).unwrap().parse().unwrap()
}

/// A write to the TPT that asks for a reply.
pub fn acknowledged_write(cookie: u64) -> Vec<u8> {
    let head = Builder::new()
        .be32((4 << 24) | (1 << 21))
        .be32(0)
        .be64(cookie);
    let command = head
        .be32(3 << 24)
        .be32(4)
        .be32(1)
        .be32(Config::default().sizes.stag_memory.start / 32);
    sized(command.be32(0x81 << 24).be32(32).bytes(&[0; 32]))
}

#[test]
fn an_open_past_the_last_tid_is_refused_at_once() {
    let mut driver = Driver::new();
    driver.adapter.tables.tids = 0..5;
    driver.connect();
    driver.send_control(&driver.open_request(4, PORT));
    driver.expect(0x44);
    driver.send_control(&driver.open_request(5, PORT));
    assert_eq!(driver.expect(0x25)[7], 3, "the TCAM is full");
    assert_eq!(driver.complaints(), []);
}

#[test]
fn the_number_of_tids_changes_at_the_next_probe() {
    let mut driver = Driver::new();
    driver.t4ctl("set tids 9");
    assert_eq!(driver.adapter.tables.tids, 0..4096);
    driver.adapter.reset();
    assert_eq!(driver.adapter.tables.tids, 0..9);
}

#[test]
fn only_the_large_adapter_has_queue_40000() {
    for (large, complaints) in [(true, vec![]), (false, vec![Rule::Queue])] {
        let mut driver = Driver::with(Config::new(Chip::T4, false, large));
        let head = Builder::new().be32((0x0c << 24) | 1).pad_to(16);
        let queue = head.be32(0).be32(40_000).pad_to(38).be16(64).be64(1 << 20);
        driver.send_control(&sized(queue.pad_to(64)));
        assert_eq!(driver.complaints(), complaints);
    }
}

#[test]
fn delayed_replies_overlap_and_keep_their_order() {
    let mut driver = Driver::new();
    driver.t4ctl("set delay 100000");
    (1..=3).for_each(|cookie| driver.send_control(&acknowledged_write(cookie)));
    let sent = Instant::now();
    driver.connect();
    driver.adapter.send_due(sent + Duration::from_secs(50));
    assert_eq!(driver.message(), None);
    driver.adapter.send_due(sent + Duration::from_secs(100));
    assert_eq!([0; 3].map(|_| driver.expect(0xe0).be64(16)), [1, 2, 3]);
    assert_eq!(number(&mut driver, "count replies"), 3);
    assert_eq!(driver.complaints(), []);
}

#[test]
fn no_message_passes_a_delayed_reply_of_its_connection() {
    let mut driver = Driver::new();
    let [active, _] = driver.connect();
    driver.t4ctl("set delay 100000");
    driver.t4ctl("reply ri-init EIO");
    let init = Builder::new()
        .be32((0x0d << 24) | (1 << 21))
        .be32(active.tid << 8);
    driver.send_offload(&sized(init.pad_to(128)));
    driver.send_offload(&cpl(0x08, active.tid, &[0; 4]));
    driver.expect(0x26);
    assert_eq!(driver.message(), None);
    driver
        .adapter
        .send_due(Instant::now() + Duration::from_secs(100));
    driver.expect(0xe0);
    driver.expect(0x32);
}

#[test]
fn every_access_is_counted() {
    let mut driver = Driver::new();
    let before = ["count mmio", "count mmio-reads"].map(|it| number(&mut driver, it));
    driver.register(0x100, 1);
    driver
        .adapter
        .read(crate::adapter::Region::Registers, 0x100, &mut [0; 4]);
    driver
        .adapter
        .read(crate::adapter::Region::Config, 0, &mut [0; 4]);
    let after = ["count mmio", "count mmio-reads"].map(|it| number(&mut driver, it));
    assert_eq!(after, [before[0] + 2, before[1] + 1]);
    assert!(driver.t4ctl("time").starts_with("t + busy "));
}
