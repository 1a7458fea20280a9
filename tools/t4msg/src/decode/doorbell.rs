// SPDX-License-Identifier: GPL-2.0

//! Writes to the doorbells and GTS registers of RDMA queues.

use super::wqe;
use crate::{Chip, Message};

const PLACE: &str = "bar:8 register:24 first_qid:32";
/// Where a segment of BAR2 takes a whole WQE.
const COMBINING_WINDOW: u64 = 64;

pub(super) fn egress(chip: Chip, m: &mut Message<'_>) {
    m.take(PLACE);
    if m.taken("register") == COMBINING_WINDOW {
        wqe::entry(m);
        m.named("PUSH");
    } else {
        m.named("DOORBELL").take(match chip {
            Chip::T4 => "qid:17 priority:1 pidx:14",
            Chip::T5 | Chip::T6 => "qid:17 priority:1 type:1 pidx:13",
        });
    }
}

pub(super) fn gts(m: &mut Message<'_>) {
    m.named("GTS").take(PLACE);
    m.take("qid:16 timer:3 solicited:1 cidxinc:12");
}
