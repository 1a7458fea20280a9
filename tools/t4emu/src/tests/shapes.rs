// SPDX-License-Identifier: GPL-2.0

//! Real cards' memory, the longer status page, crowded doorbell pages, and capabilities.

use super::driver::{Driver, ENTRIES, cpl, sized};
use super::vendor::{DEVICE, FUNCTION};
use crate::adapter::Region;
use crate::bytes::{Builder, Fields};
use crate::chip::{Capability, Chip};
use crate::profile::{Card, Config};
use crate::rules::Rule;

const SGE_CONTROL: usize = 0x1008;
const SGE_EGRESS_QUEUES_PER_PAGE: usize = 0x1010;
const SGE_INGRESS_QUEUES_PER_PAGE: usize = 0x10f4;
const STAG_START: u8 = 0x0d;
const PBL_START: u8 = 0x11;

fn card(card: Card) -> Driver {
    Driver::with(Config::default().with_card(card))
}

#[test]
fn a_card_reports_its_own_sizes() {
    const RQ_START: u8 = 0x1f;
    const RQ_END: u8 = 0x10;
    const SQRQ_START: u8 = 0x15;
    const MAXIRD_ADAPTER: u8 = 0x14;
    for (name, sizes) in [
        (
            Card::T5Full,
            [36_604_800, 91_512_064, 128_116_864, 24_576, 589_824],
        ),
        (Card::T580So, [91_136, 227_840, 318_976, 1024, 1024]),
    ] {
        let mut driver = card(name);
        let rq_start = driver.parameter(FUNCTION, RQ_START, None);
        let reported = [
            driver.region(STAG_START).1,
            driver.region(PBL_START).1,
            driver.parameter(FUNCTION, RQ_END, None) + 1 - rq_start,
            driver.region(SQRQ_START).1,
            driver.parameter(DEVICE, MAXIRD_ADAPTER, None),
        ];
        assert_eq!(reported, sizes);
    }
}

#[test]
fn a_cards_regions_can_be_written_to_their_ends_and_no_further() {
    for name in [Card::T5Full, Card::T580So] {
        let mut driver = card(name);
        let (stags, stag_bytes) = driver.region(STAG_START);
        driver.write_memory(stags + stag_bytes - 32, &[0x80; 32]);
        let last_stag = format!("stag {:#x}", (stag_bytes / 32 - 1) << 8);
        assert!(driver.t4ctl("leaks").contains(&last_stag));

        let (pbls, pbl_bytes) = driver.region(PBL_START);
        driver.write_memory(pbls + pbl_bytes - 32, &[1; 32]);
        assert_eq!(driver.complaints(), []);
        driver.write_memory(pbls + pbl_bytes, &[1; 32]);
        assert_eq!(driver.complaints(), [Rule::Dma]);
    }
}

#[test]
fn a_longer_status_page_takes_a_slot_from_the_ring() {
    for (status_page, slots) in [(64, ENTRIES), (128, ENTRIES - 1)] {
        let mut driver = Driver::with(Config {
            status_page,
            ..Config::default()
        });
        let flag = (driver.read_register(SGE_CONTROL) >> 17) & 1;
        assert_eq!(64 << flag, status_page);
        // The driver has sent two requests already. These bring it to the ring's end.
        let published = driver.control.base + slots * 64 + 4;
        for sent in 2..slots {
            assert_eq!(u64::from(driver.peek(published, 2).be16(0)), sent);
            driver.send_control(&cpl(0x12, 2, &[0x80, 0, 0, 2]));
        }
        assert_eq!(driver.peek(published, 2).be16(0), 0);
        assert_eq!(driver.complaints(), []);
    }
}

fn crowded() -> Driver {
    Driver::with(Config {
        queues_per_page: Some(128),
        ..Config::new(Chip::T5, false, false)
    })
}

#[test]
fn doorbell_pages_are_crowded_only_between_hello_and_bye() {
    let mut driver = crowded();
    for (command, log) in [(0x25, 3), (0x04, 7), (0x05, 3)] {
        driver.mailbox(Builder::new().byte(command));
        for register in [SGE_EGRESS_QUEUES_PER_PAGE, SGE_INGRESS_QUEUES_PER_PAGE] {
            assert_eq!(driver.read_register(register), log * 0x1111_1111);
        }
    }
}

#[test]
fn a_queue_without_a_segment_is_named_in_its_doorbell() {
    let mut driver = crowded();
    let head = Builder::new().be32((0x0c << 24) | 1).pad_to(16);
    let queue = head.be32(0).be32(1024 + 100).pad_to(38).be16(64);
    driver.send_control(&sized(queue.be64(1 << 20).pad_to(64)));

    let doorbell = 1024 / 128 * 4096 + 8;
    for (bar2_qid, complaints) in [(100u32, vec![]), (0, vec![Rule::Queue])] {
        let value = (bar2_qid << 15) | 1;
        let adapter = &mut driver.adapter;
        adapter.write(Region::Doorbells, doorbell, &value.to_le_bytes());
        assert_eq!(adapter.sge.egress[&1124].pidx(), 1);
        assert_eq!(driver.complaints(), complaints);
    }
}

#[test]
fn each_capability_is_reported_by_itself_on_any_chip() {
    let parameters = [
        (Capability::Dsgl, 0x17),
        (Capability::TpteRequest, 0x1c),
        (Capability::WriteImmediate, 0x21),
        (Capability::WriteCompletion, 0x24),
    ];
    for chip in [Chip::T4, Chip::T6] {
        for (chosen, _) in parameters {
            let mut driver = Driver::with(Config {
                capabilities: vec![chosen].leak(),
                ..Config::new(chip, false, false)
            });
            for (capability, name) in parameters {
                let reported = driver.parameter(DEVICE, name, None);
                assert_eq!(reported, u32::from(capability == chosen));
            }
        }
    }
}

#[test]
fn only_firmware_with_srqs_makes_one() {
    for (capabilities, complaints) in [
        ([Capability::Srq].as_slice(), vec![]),
        (&[], vec![Rule::Malformed]),
    ] {
        let mut driver = Driver::with(Config {
            capabilities,
            ..Config::new(Chip::T6, false, false)
        });
        let head = Builder::new().be32((0x0c << 24) | 1).pad_to(16);
        let ring = head.be32(3 << 24).be32(1030).pad_to(38).be16(64);
        let srq = ring.be64(1 << 20).be32(0).be32(5).be32(16).be32(64);
        driver.send_control(&sized(srq));
        assert_eq!(driver.complaints(), complaints);
    }
}
