// SPDX-License-Identifier: GPL-2.0

//! The vendor profile's tables and behaviour, beside the small one's.

use super::driver::{Driver, PORT, cpl};
use super::measuring::acknowledged_write;
use super::rdma::Pair;
use crate::adapter::Region;
use crate::bytes::{Builder, Fields};
use crate::chip::Chip;
use crate::net::{Event, StreamId};
use crate::profile::Config;
use crate::rdma::cqe::opcode;

pub const DEVICE: u8 = 1;
pub const FUNCTION: u8 = 2;

fn driver(vendor: bool) -> Driver {
    Driver::with(Config::new(Chip::T4, vendor, false))
}

impl Driver {
    /// Reads a parameter of the firmware, or writes it.
    pub fn parameter(&mut self, class: u8, name: u8, new: Option<u32>) -> u32 {
        let head = Builder::new().be32((8 << 24) | (u32::from(new.is_some()) << 21));
        let command = head.be32(0).bytes(&[class, name, 0, 0]);
        self.mailbox(command.be32(new.unwrap_or(0))).be32(12)
    }

    pub fn region(&mut self, first: u8) -> (u32, u32) {
        let start = self.parameter(FUNCTION, first, None);
        let last = self.parameter(FUNCTION, first + 1, None);
        (start, last + 1 - start)
    }

    pub fn read_register(&mut self, at: usize) -> u32 {
        let mut word = [0; 4];
        self.adapter.read(Region::Registers, at, &mut word);
        u32::from_le_bytes(word)
    }
}

#[test]
fn the_tables_are_the_factorys() {
    for (chip, ports, base, clip) in [(Chip::T5, 4, 0, 32), (Chip::T6, 2, 64, 320)] {
        let mut driver = Driver::with(Config::new(chip, true, false));
        assert_eq!(driver.parameter(DEVICE, 0x01, None).count_ones(), ports);
        assert_eq!(1 << driver.read_register(0x9000), ports);
        assert_eq!(driver.parameter(DEVICE, 0x02, None), 12288);
        assert_eq!(driver.read_register(0x19c10), base);
        assert_eq!(driver.region(0x32).1, base, "high-priority filters");
        assert_eq!(driver.region(0x07), (base + 12288, 496), "servers");
        assert_eq!(driver.region(0x03).1, clip);
        assert_eq!(driver.region(0x15).1, 12288, "queue ids");
    }
}

#[test]
fn the_first_connection_has_the_last_tid_and_the_first() {
    assert_eq!(driver(true).connect().map(|end| end.tid), [12287, 0]);

    // The requests stay T4's.
    let config = Config::new(Chip::T6, true, false);
    let chip = Chip::T4;
    let mut driver = Driver::with(Config { chip, ..config });
    assert_eq!(driver.connect().map(|end| end.tid), [12351, 64]);
    assert_eq!(driver.complaints(), []);
}

#[test]
fn some_cpls_are_wrapped_once_the_driver_has_allowed_it() {
    for (vendor, allowed, wrapped) in [(true, 1, 2), (true, 0, 0), (false, 1, 0)] {
        let mut driver = driver(vendor);
        driver.parameter(FUNCTION, 0x31, Some(allowed));
        driver.t4ctl("send -n 6 2600000000000000260001230000abcd");
        let plain = [0x26, 0, 1, 0x23, 0, 0, 0xab, 0xcd];
        let inside = [
            [0xc0, 4, 0, 0, 0, 0, 0, 0],
            [0x26, 0, 0, 0, 0, 0, 0, 0],
            plain,
        ];
        let messages: Vec<_> = std::iter::from_fn(|| driver.message()).collect();
        let count = |form: &[u8]| messages.iter().filter(|it| it.starts_with(form)).count();
        assert_eq!(
            (count(&inside.concat()), count(&plain)),
            (wrapped, 6 - wrapped)
        );
    }
}

#[test]
fn replies_come_in_buffers_on_request() {
    for (share, buffered) in [("off", 0), ("some", 2), ("on", 6)] {
        let mut driver = Driver::new();
        driver.t4ctl(&format!("set buffered-replies {share}"));
        for cookie in 0..6 {
            driver.send_control(&acknowledged_write(cookie));
            assert_eq!(driver.expect(0xe0).be64(16), cookie);
        }
        assert_eq!(driver.buffers_used, buffered);
        driver.t4ctl("reset");
        driver.send_control(&acknowledged_write(6));
        driver.expect(0xe0);
        assert_eq!(driver.buffers_used, buffered);
    }
}

#[test]
fn only_the_vendor_profile_buffers_replies_by_itself() {
    for (vendor, buffered) in [(false, 0), (true, 2)] {
        let mut driver = driver(vendor);
        for cookie in 0..6 {
            driver.send_control(&acknowledged_write(cookie));
            driver.expect(0xe0);
        }
        assert_eq!(driver.buffers_used, buffered);
    }
}

#[test]
fn what_arrives_after_a_fini_goes_to_the_driver() {
    for vendor in [false, true] {
        let mut pair = Pair::on(driver(vendor));
        pair.receive(8);
        pair.fini(1);
        pair.driver.expect(0xe0);
        pair.send(opcode::SEND, 0, 8);
        // The length, the header, the payload and the CRC of an FPDU.
        let data = pair.driver.message().map(|cpl| (cpl[0], cpl.be16(6)));
        assert_eq!(data, vendor.then_some((0x39, 2 + 18 + 8 + 4)));
        assert_eq!(pair.completions(1), []);
    }
}

/// Lets the newest stream time out, and returns the status that the driver is told.
fn time_out(driver: &mut Driver, stream: u64) -> u8 {
    let event = Event::TimedOut(StreamId(stream));
    driver.adapter.offload().take_event(event);
    driver.adapter.settle();
    driver.expect(0x25)[7]
}

#[test]
fn an_unanswered_syn_is_sent_again_with_advice_until_its_time_is_up() {
    const ADVICE: u8 = 35;
    const TIMED_OUT: u8 = 30;
    let opening = |vendor| {
        let mut driver = driver(vendor);
        driver.send_control(&driver.open_request(3, PORT));
        let offer = driver.expect(0x44).be32(0) & 0xff_ffff;
        driver.send_control(&cpl(0x1a, offer, &[0; 4]));
        driver
    };
    assert_eq!(time_out(&mut opening(false), 1), TIMED_OUT);

    let mut driver = opening(true);
    assert_eq!(time_out(&mut driver, 1), ADVICE);
    driver.expect(0x44);
    driver.t4ctl("set syn-timeout 0");
    assert_eq!(time_out(&mut driver, 2), TIMED_OUT);
    assert_eq!(driver.complaints(), []);
}
