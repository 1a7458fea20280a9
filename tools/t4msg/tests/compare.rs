// SPDX-License-Identifier: GPL-2.0

//! The comparison, on recorded runs.
//!
//! Each trace holds the same connection twice, as the spans `first` and `second`. Their CQEs and
//! acknowledgements of writes are left out. The two paths are those of rping on the C driver.

use std::collections::{BTreeSet, HashSet};

use t4msg::{Masks, Queue, Record, Side, Trace, compare, decode, record};

const T4_FIRMWARE_PATH: &str = include_str!("data/t4-firmware-path.trace");
const T6_HARDWARE_PATH: &str = include_str!("data/t6-hardware-path.trace");
/// A kernel consumer's send that fails, on the C driver and then on ours.
const T6_DOORBELLS: &str = include_str!("data/t6-doorbells.trace");
const TRACES: [&str; 3] = [T4_FIRMWARE_PATH, T6_HARDWARE_PATH, T6_DOORBELLS];

fn first(trace: &Trace) -> Side {
    Side::new(trace.span("first").unwrap(), &Masks::default())
}

fn differences(first: &Side, other: &Trace, masks: &Masks) -> Vec<String> {
    compare(first, &Side::new(other.span("second").unwrap(), masks))
}

fn name(trace: &Trace, record: &Record) -> &'static str {
    decode(&trace.profile, record.queue, &record.bytes).name
}

/// The indices of the second span's requests, but for cxgb4's writes to its L2 table.
fn second_requests(text: &str, trace: &Trace) -> Vec<usize> {
    let marker = text.lines().position(|l| l == "mark second").unwrap() + 1;
    let compared = |r: &Record| r.queue.carries_requests() && name(trace, r) != "L2T_WRITE_REQ";
    (0..trace.records.len())
        .filter(|&i| trace.records[i].line > marker && compared(&trace.records[i]))
        .collect()
}

#[test]
fn two_runs_are_equal_although_their_ids_differ() {
    for text in TRACES {
        let trace: Trace = text.parse().unwrap();
        assert_eq!(
            differences(&first(&trace), &trace, &Masks::default()),
            [""; 0]
        );
    }
}

#[test]
fn tid_0_is_renamed_like_any_other() {
    let trace: Trace = T6_HARDWARE_PATH.parse().unwrap();
    let value =
        |record: &Record, name| decode(&trace.profile, record.queue, &record.bytes).get(name);
    let release = |record: &&Record| name(&trace, record) == "TID_RELEASE";
    let tid = value(trace.records.iter().rfind(release).unwrap(), "tid").unwrap();

    let mut changed = trace.clone();
    for record in &mut changed.records {
        let mut bits = Vec::new();
        let message = decode(&trace.profile, record.queue, &record.bytes);
        for field in &message.fields {
            if ["tid", "flowid"].contains(&field.name) && message.value(field) == tid {
                bits.extend(field.bits.clone());
            }
        }
        for bit in bits {
            record.bytes[bit / 8] &= !(0x80 >> (bit % 8));
        }
    }
    let differences = differences(&first(&trace), &changed, &Masks::default());
    assert_eq!(differences, [""; 0]);
}

#[test]
fn a_gathered_frame_is_decoded_behind_its_list() {
    let trace: Trace = T6_HARDWARE_PATH.parse().unwrap();
    for (pieces, list_len) in [(1, 16), (2, 32), (3, 48), (4, 64)] {
        let mut bytes = vec![0; 16 + list_len];
        bytes[0] = 0x0b;
        bytes[11] = 22;
        bytes[16] = 0x82;
        bytes[19] = pieces;
        bytes.extend(b"MPA ID Req Frame\0\x01\0\x02\xab\xcd");
        let message = decode(&trace.profile, Queue::Offload(0), &bytes);
        assert_eq!(message.get("data"), Some(0xabcd), "{message}");
    }
}

#[test]
fn a_trace_line_keeps_every_byte() {
    let trace: Trace = T4_FIRMWARE_PATH.parse().unwrap();
    for whole in &trace.records {
        for bytes in (0..=whole.bytes.len()).map(|end| &whole.bytes[..end]) {
            let fields = decode(&trace.profile, whole.queue, bytes).fields;
            let covered = fields.iter().flat_map(|field| field.bits.clone());
            assert!(covered.eq(0..bytes.len() * 8));
        }
        let line = record(&trace.profile, whole.queue, &whole.bytes);
        let text = format!("{}\n{line}\n", trace.profile.header());
        let again = &text.parse::<Trace>().unwrap().records[0];
        assert_eq!((again.queue, &again.bytes), (whole.queue, &whole.bytes));
    }
}

/// Flips each bit of one request of each kind, on the chosen queues. Returns the fields in which a
/// flip that no mask covers went unnoticed.
fn unnoticed_flips(text: &str, on: fn(Queue) -> bool) -> Vec<String> {
    let masks = Masks::default();
    let trace: Trace = text.parse().unwrap();
    let first = first(&trace);
    let mut flipped = trace.clone();
    let mut kinds = HashSet::new();
    let mut unnoticed = BTreeSet::new();
    for index in second_requests(text, &trace) {
        let Record { queue, bytes, .. } = &trace.records[index];
        let message = decode(&trace.profile, *queue, bytes);
        if !on(*queue) || !kinds.insert((message.name, bytes.len(), message.get("reset"))) {
            continue;
        }
        for field in &message.fields {
            let mask = masks.of(message.name, field.name);
            for (weight, bit) in field.bits.clone().rev().enumerate() {
                if mask & (1 << weight.min(63)) != 0 {
                    continue;
                }
                flipped.records[index].bytes[bit / 8] ^= 0x80 >> (bit % 8);
                if differences(&first, &flipped, &masks).is_empty() {
                    unnoticed.insert(format!("{} {}", message.name, field.label()));
                }
                flipped.records[index].bytes.clone_from(bytes);
            }
        }
    }
    unnoticed.into_iter().collect()
}

#[test]
fn every_flipped_bit_is_noticed_on_the_firmware_path() {
    assert_eq!(unnoticed_flips(T4_FIRMWARE_PATH, |_| true), [""; 0]);
}

#[test]
fn every_flipped_bit_is_noticed_on_the_hardware_path() {
    // No other request names this port, so another one is merely another renaming.
    let named_once = ["ACT_OPEN_REQ client_port"];
    assert_eq!(unnoticed_flips(T6_HARDWARE_PATH, |_| true), named_once);
}

#[test]
fn every_flipped_bit_of_a_doorbell_or_of_gts_is_noticed() {
    for kind in [" DOORBELL ", " PUSH ", " GTS "] {
        assert!(T6_DOORBELLS.contains(kind));
    }
    assert_eq!(unnoticed_flips(T6_DOORBELLS, Queue::is_register), [""; 0]);
}

#[test]
fn a_span_that_is_read_alone_keeps_the_l2_table() {
    let alone = Trace::parse(T6_DOORBELLS, |marker| marker == "second").unwrap();
    let whole: Trace = T6_DOORBELLS.parse().unwrap();
    assert!(first(&alone).requests() < first(&whole).requests());
    let differences = differences(&first(&whole), &alone, &Masks::default());
    assert_eq!(differences, [""; 0]);
}

#[test]
fn a_request_that_is_lost_repeated_or_on_another_queue_is_noticed() {
    let masks = Masks::default();
    let trace: Trace = T4_FIRMWARE_PATH.parse().unwrap();
    let changes: [fn(&mut Vec<Record>, usize); 3] = [
        |records, at| records[at].queue = Queue::Completion(0),
        |records, at| records.insert(at, records[at].clone()),
        |records, at| records[at].queue = Queue::Control(999),
    ];
    for index in second_requests(T4_FIRMWARE_PATH, &trace) {
        for change in changes {
            let mut changed = trace.clone();
            change(&mut changed.records, index);
            let line = trace.records[index].line;
            assert!(
                !differences(&first(&trace), &changed, &masks).is_empty(),
                "{line}"
            );
        }
    }
}

#[test]
fn order_counts_within_a_connections_queue_and_not_between_connections() {
    let trace: Trace = T4_FIRMWARE_PATH.parse().unwrap();
    let find = |wanted: &str| -> Vec<usize> {
        let mut requests = second_requests(T4_FIRMWARE_PATH, &trace);
        requests.retain(|&i| name(&trace, &trace.records[i]) == wanted);
        requests
    };
    let equal_after_swap = |a: usize, b: usize| {
        let mut changed = trace.clone();
        changed.records.swap(a, b);
        differences(&first(&trace), &changed, &Masks::default()).is_empty()
    };
    let releases = find("TID_RELEASE");
    let inits = find("RI_INIT");
    let finis = find("RI_FINI");
    assert!(equal_after_swap(releases[0], releases[1]));
    assert!(!equal_after_swap(inits[0], finis[0]));
}

#[test]
fn a_marker_must_name_one_span() {
    let text = format!("{T4_FIRMWARE_PATH}mark first\n");
    let trace: Trace = text.parse().unwrap();
    assert!(trace.span("first").is_err());
    assert!(trace.span("third").is_err());
}
