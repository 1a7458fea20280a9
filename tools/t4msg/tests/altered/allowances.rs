// SPDX-License-Identifier: GPL-2.0

//! An allowance excuses what it names, and no more.

use t4msg::{Allowance, compare};

use crate::{Altered, FAILED_SEND, RPING};

#[test]
fn a_number_is_required_and_not_merely_allowed() {
    let rule = ["PBL_WRITE compl=1 -> compl=0 cookie=0"];
    let silent = || Altered::new(RPING).set_all("PBL_WRITE", "compl", 0);
    let meant = silent().set_all("PBL_WRITE", "cookie", 0);
    assert!(meant.passes(compare, &rule));
    assert!(!meant.passes(compare, &[]));
    assert!(!silent().passes(compare, &rule));
    assert!(!Altered::new(RPING).passes(compare, &rule));
    assert!(
        !meant
            .set_first("TPT_WRITE", "compl", 0)
            .passes(compare, &rule)
    );
}

#[test]
fn a_star_frees_one_field_of_the_requests_that_fit() {
    let coded = Altered::new(FAILED_SEND).set_all("RI_TERMINATE", "ecode", 5);
    let rule = ["RI_TERMINATE ecode=0 -> ecode=*"];
    assert!(coded.passes(compare, &rule));
    assert!(!coded.passes(compare, &["RI_TERMINATE ecode=1 -> ecode=*"]));
    assert!(
        !coded
            .set_all("RI_TERMINATE", "layer", 1)
            .passes(compare, &rule)
    );
    assert!(
        !Altered::new(FAILED_SEND)
            .without("RI_TERMINATE")
            .passes(compare, &rule)
    );
}

#[test]
fn nothing_forbids_a_request_and_ignored_does_not() {
    let (same, fewer) = (
        Altered::new(FAILED_SEND),
        Altered::new(FAILED_SEND).without("GTS"),
    );
    assert!(!fewer.passes(compare, &[]));
    assert!(fewer.passes(compare, &["GTS -> nothing"]));
    assert!(!same.passes(compare, &["GTS -> nothing"]));
    assert!(fewer.passes(compare, &["GTS -> ignored"]));
    assert!(same.passes(compare, &["GTS -> ignored"]));
    assert!(!fewer.passes(compare, &["GTS timer=0 -> ignored"]));
}

#[test]
fn a_page_list_must_fit_its_entry_even_if_its_writes_are_ignored() {
    let rules = ["TPT_WRITE -> page_shift=*", "PBL_WRITE -> ignored"];
    let on_page = |address| {
        let large = Altered::new(RPING).set_first("TPT_WRITE", "page_shift", 9);
        large.set_first("PBL_WRITE", "page", address)
    };
    assert!(on_page(0x20_0000).passes(compare, &rules));
    assert!(!on_page(0x20_1000).passes(compare, &rules));
    assert!(!on_page(0).passes(compare, &rules));
}

#[test]
fn a_bad_rule_is_refused_with_its_fault() {
    for (rule, fault) in [
        ("GTS timer=6", "the -> is missing"),
        ("-> nothing", "no message comes before the ->"),
        ("GTS ->", "nothing comes after the ->"),
        ("GTS -> timer", "timer is not FIELD=VALUE"),
        ("GTS -> timer=six", "the value of timer is not a number"),
        ("GTS timer=* -> nothing", "a * can come only after the ->"),
    ] {
        assert_eq!(rule.parse::<Allowance>().unwrap_err().to_string(), fault);
    }
}
