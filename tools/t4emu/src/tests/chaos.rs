// SPDX-License-Identifier: GPL-2.0

//! The chaos: a seed repeats it, it leaves older connections alone, every true message arrives in
//! the end, and it forgives the requests that its forgeries cause.

use std::time::{Duration, Instant};

use super::driver::{Driver, End, PORT, STID, cpl};
use super::rdma::Pair;
use crate::bytes::Fields;
use crate::rules::Rule;

fn count(driver: &mut Driver, name: &str) -> u64 {
    let answer = driver.t4ctl("chaos counts");
    let row = answer
        .lines()
        .find_map(|row| row.strip_prefix(&format!("t + {name} ")));
    row.unwrap().parse().unwrap()
}

fn messages(driver: &mut Driver) -> Vec<Vec<u8>> {
    std::iter::from_fn(|| driver.message()).collect()
}

/// Opens that nobody listens for. Each has one true answer.
fn refused_opens(driver: &mut Driver, atids: std::ops::Range<u32>) {
    atids.for_each(|atid| driver.send_control(&driver.open_request(atid, PORT + 1)));
}

/// A driver with a spared connection, in a chaos that has some models.
fn in_chaos(command: &str) -> (Driver, [End; 2]) {
    let mut driver = Driver::new();
    let ends = driver.connect();
    assert_eq!(driver.t4ctl(command), "t = 0\n");
    refused_opens(&mut driver, 10..11);
    // The next tick is put off, so that none falls between the opens on a busy host.
    let later = Instant::now() + Duration::from_millis(900);
    driver.adapter.send_due(later);
    refused_opens(&mut driver, 11..20);
    // The screen keeps back a repeated CPL_ACT_OPEN_RPL until its TID has been released.
    (1..=5).for_each(|n| driver.send_control(&cpl(0x1a, ends[1].tid + n, &[0; 4])));
    (driver, ends)
}

/// Advances the time until every forgery has been sent, and returns all messages.
fn flood(driver: &mut Driver) -> Vec<Vec<u8>> {
    let mut all = Vec::new();
    let start = Instant::now();
    for second in 1..1000 {
        driver.adapter.send_due(start + Duration::from_secs(second));
        all.extend(messages(driver));
    }
    all
}

#[test]
fn the_seed_decides() {
    let run = |seed| flood(&mut in_chaos(&format!("chaos {seed} one-in=1000000 bulk=200")).0);
    assert_eq!(run(1), run(1));
    assert_ne!(run(1), run(2));
}

#[test]
fn forgeries_wait_for_the_driver_and_spare_what_was_there() {
    let (mut driver, ends) = in_chaos("chaos 7 bulk=20000");
    driver
        .adapter
        .send_due(Instant::now() + Duration::from_secs(1));
    assert!(count(&mut driver, "total") < 40, "the ring has 63 entries");

    let forged = flood(&mut driver);
    assert_eq!(count(&mut driver, "left"), 0);
    assert!(forged.len() >= 20_000);
    for kind in ["repeated", "truncated", "wrong-id", "wrong-opcode"] {
        assert!(count(&mut driver, kind) > 1000, "{kind}");
    }
    let names_spared = |it: &&Vec<u8>| ends.iter().any(|end| it.be32(0) & 0xff_ffff == end.tid);
    assert_eq!(
        forged.iter().filter(|it| it.len() > 4).find(names_spared),
        None
    );
}

#[test]
fn a_spared_connection_loses_nothing() {
    let (mut driver, [active, _]) = in_chaos("chaos 3 one-in=1");
    flood(&mut driver);
    for byte in 0..100 {
        driver.stream(active, &[byte]);
        let data = messages(&mut driver).into_iter().filter(|it| it[0] == 0x39);
        assert_eq!(data.map(|it| it[16]).collect::<Vec<_>>(), [byte]);
    }
}

#[test]
fn every_true_answer_arrives_in_the_end() {
    let mut driver = Driver::new();
    driver.t4ctl("chaos 5 one-in=2");
    refused_opens(&mut driver, 0..300);
    let answered = |all: &[Vec<u8>], atid| {
        let answers = |it: &Vec<u8>| it[0] == 0x25 && it[7] == 20 && it.be16(5) & 0x3fff == atid;
        all.iter().any(answers)
    };
    let mut all = flood(&mut driver);
    assert!(!(0..300).all(|atid| answered(&all, atid)));
    for kind in ["dropped", "delayed", "reordered"] {
        assert_ne!(count(&mut driver, kind), 0, "{kind}");
    }
    driver.t4ctl("chaos off");
    all.extend(messages(&mut driver));
    assert!((0..300).all(|atid| answered(&all, atid)));
}

#[test]
fn only_a_victim_is_forgiven_and_only_until_reset() {
    let (mut driver, [spared, _]) = in_chaos("chaos 1 one-in=1000000");
    messages(&mut driver);
    driver.send_offload(&cpl(0x0a, 77, &[0; 12]));
    assert_eq!(driver.expect(0x2d).be32(0) & 0xff_ffff, 77);
    assert_eq!(
        (driver.complaints(), count(&mut driver, "excused")),
        (vec![], 1)
    );

    driver.send_offload(&cpl(0x0b, spared.tid, &[0; 12]));
    driver.send_offload(&cpl(0x0a, 77, &[0; 40]));
    driver.t4ctl("reset");
    driver.send_offload(&cpl(0x0a, 77, &[0; 12]));
    assert_eq!(
        driver.complaints(),
        [Rule::State, Rule::Malformed, Rule::Tid]
    );
}

#[test]
fn a_tid_that_the_driver_has_used_is_still_a_leak() {
    let mut driver = Driver::new();
    driver.t4ctl("chaos 1 one-in=1000000");
    refused_opens(&mut driver, 10..11);
    driver.expect(0x25);
    driver.connect();
    assert_eq!(count(&mut driver, "orphans"), 1);
    driver.t4ctl("reset");
    assert_eq!(driver.t4ctl("leaks").matches("+ tid").count(), 2);
}

#[test]
fn a_volley_names_its_target_and_waits_for_the_driver() {
    let mut driver = Driver::new();
    driver.t4ctl("chaos 1 one-in=1000000");
    let [target, _] = driver.connect();
    let aim = format!("chaos aim peer-close {} 500", target.tid);
    assert_eq!(driver.t4ctl(&aim), "t = 0\n");
    assert!(count(&mut driver, "aimed") < 40, "the ring has 63 entries");
    assert_eq!(driver.t4ctl("chaos aiming"), "t + 500\nt = 0\n");
    assert!(driver.t4ctl(&aim).contains("unfinished"));

    let words: Vec<_> = flood(&mut driver).iter().map(|it| it.be32(0)).collect();
    assert_eq!(words, [(0x26 << 24) | target.tid; 500]);
    assert_eq!(driver.t4ctl("chaos aiming"), "t + 0\nt = 0\n");
    assert_eq!(count(&mut driver, "hits"), 500);
}

#[test]
fn no_volley_reaches_what_is_spared() {
    let mut pair = Pair::new();
    let tid = pair.ends[0].tid;
    let qp = 1026;
    // An RDMA driver names the CQ when it makes the send queue.
    pair.driver.adapter.sge.egress_mut(qp).unwrap().updates = qp;
    pair.driver.t4ctl("chaos 1");
    for (shot, id) in [
        ("abort-req", tid),
        ("tid-reuse", tid),
        ("accept-req", STID),
        ("async-error", qp),
        ("cqe", qp),
    ] {
        assert_eq!(
            pair.driver.t4ctl(&format!("chaos aim {shot} {id} 9")),
            "t = 0\n"
        );
        assert!(flood(&mut pair.driver).is_empty(), "{shot}");
    }
    assert_eq!(count(&mut pair.driver, "aimed"), 0);
}
