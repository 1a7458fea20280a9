// SPDX-License-Identifier: GPL-2.0

//! Links that go down and up, and L2 entries that are rewritten.

use super::driver::{Driver, PORT, cpl};
use crate::bytes::{Builder, Fields};
use crate::net::Mac;

const PORT_COMMAND: u8 = 0x1b;
const PEER_CLOSE: u8 = 0x26;
const RX_DATA: u8 = 0x39;
const PASS_ACCEPT_REQ: u8 = 0x44;

/// Whether FW_PORT_CMD's information says that the link is up, and its speed bits.
fn link(info: &[u8]) -> (bool, u32) {
    (info[8] >> 7 == 1, info.be32(16))
}

impl Driver {
    fn query_link(&mut self, port: u8) -> (bool, u32) {
        let command = Builder::new().bytes(&[PORT_COMMAND, 0, 0, port]).be16(0x0a);
        link(&self.mailbox(command))
    }

    fn write_l2_entry(&mut self, index: u16, mac: Mac) {
        let entry = Builder::new().be16(0x8000).be16(index).be16(0xfff);
        self.send_control(&cpl(0x12, index.into(), &entry.bytes(&mac).finish()));
    }
}

#[test]
fn the_firmware_reports_each_change_of_a_link_once() {
    let mut driver = Driver::new();
    let mut events = driver.ring(0);
    let command = Builder::new().be32(0x10 << 24).be32(1 << 31).pad_to(16);
    driver.mailbox(command.be32(1 << 28).be16(2).be16(64).be64(events.base));

    for (command, state) in [("link 1 down", (false, 0)), ("reset", (true, 4))] {
        driver.t4ctl(command);
        driver.t4ctl(command);
        let entry = driver.entry(&mut events).expect("an event");
        let info = &entry[16..48];
        assert_eq!((info[0], info[3], link(info)), (PORT_COMMAND, 1, state));
        assert_eq!(driver.entry(&mut events), None);
        assert_eq!(driver.query_link(1), state);
        assert_eq!(driver.query_link(0), (true, 4));
    }
    assert!(driver.t4ctl("link 2 down").ends_with("= 2\n"));
}

#[test]
fn a_port_without_a_link_hears_only_the_loopback() {
    let mut driver = Driver::new();
    let syn = format!("syn 192.0.2.77:5000 192.0.2.1:{PORT}");
    driver.t4ctl("link 0 down");
    driver.t4ctl(&syn);
    assert_eq!(driver.message(), None);
    driver.connect();
    driver.t4ctl("link 0 up");
    driver.t4ctl(&syn);
    driver.expect(PASS_ACCEPT_REQ);
}

#[test]
fn a_connection_follows_its_own_l2_entry_away_and_back() {
    const ELSEWHERE: Mac = [2, 0, 0, 0, 0, 9];
    let mut driver = Driver::new();
    let own = driver.adapter.switch.macs[0];
    let [active, _] = driver.connect();
    driver.write_l2_entry(2, own);
    driver.write_l2_entry(2, ELSEWHERE);
    driver.stream(active, b"a");
    driver.expect(RX_DATA);

    driver.write_l2_entry(1, ELSEWHERE);
    driver.stream(active, b"b");
    driver.send_offload(&cpl(0x08, active.tid, &[0; 4]));
    assert_eq!(driver.message(), None);
    driver.write_l2_entry(1, own);
    assert_eq!(driver.expect(RX_DATA)[16], b'b');
    driver.expect(PEER_CLOSE);
    assert_eq!(driver.complaints(), []);
}
