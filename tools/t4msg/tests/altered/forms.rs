// SPDX-License-Identifier: GPL-2.0

//! Forms leave out order, numbers and places, and keep the rest.

use t4msg::{compare, compare_forms};

use crate::{Altered, FAILED_SEND, RPING};

#[test]
fn order_number_and_place_do_not_count() {
    let mut reordered = Altered::new(RPING);
    let (sends, reads) = (reordered.find("SEND"), reordered.find("READ"));
    let records = &mut reordered.changed.records;
    records.swap(sends[1], reads[0]);
    records.insert(sends[0], records[sends[0]].clone());
    for altered in [
        reordered,
        Altered::new(RPING).set_first("SEND", "wrid_low", 9),
        Altered::new(RPING).set_first("SEND", "plen", 31),
        Altered::new(FAILED_SEND).set_first("GTS", "cidxinc", 9),
    ] {
        assert!(altered.passes(compare_forms, &[]));
        assert!(!altered.passes(compare, &[]));
    }
}

#[test]
fn one_request_of_another_form_is_noticed() {
    for (text, name, field, value) in [
        (RPING, "SEND", "flags", 3),
        (RPING, "SEND", "sendop", 4),
        (RPING, "SEND", "plen", 32),
        (RPING, "SEND", "plen", 0),
        (RPING, "SEND", "lkey", 0),
        (RPING, "TPT_WRITE", "perm", 1),
        (RPING, "RI_INIT", "ord", 2),
        (RPING, "RI_FINI", "tid", 9),
        (FAILED_SEND, "DOORBELL", "pidx", 7),
        (FAILED_SEND, "DOORBELL", "bar", 0),
        (FAILED_SEND, "GTS", "solicited", 1),
    ] {
        let altered = Altered::new(text).set_first(name, field, value);
        assert!(
            !altered.passes(compare_forms, &[]),
            "{name} {field}={value}"
        );
    }
}

#[test]
fn a_form_that_is_missing_is_noticed() {
    for name in ["READ", "RI_FINI", "TPT_CLEAR", "TID_RELEASE"] {
        let altered = Altered::new(RPING).without(name);
        assert!(!altered.passes(compare_forms, &[]), "{name}");
    }
}

#[test]
fn allowances_apply_to_forms() {
    let coded = Altered::new(FAILED_SEND).set_all("RI_TERMINATE", "ecode", 5);
    assert!(!coded.passes(compare_forms, &[]));
    assert!(coded.passes(compare_forms, &["RI_TERMINATE -> ecode=*"]));
}
