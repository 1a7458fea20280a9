// SPDX-License-Identifier: GPL-2.0

//! The steps of the test, in order.

mod connections;
mod data;
mod speed;

use crate::side::Side;
use anyhow::Result;

/// Starts the remark of a step that the adapters do not offer.
pub const NOT_TRIED: &str = "not tried";

/// Returns the leader's remark.
pub type Step = fn(&mut Side) -> Result<String>;

/// Each step relies on what the earlier ones have tested.
pub const ALL: [(&str, Step); 18] = [
    ("connect", connections::connect),
    ("private data", connections::private_data),
    ("reject", connections::reject),
    ("send", data::sends),
    ("inline send", data::inline_sends),
    ("gather and scatter", data::lists),
    ("write", data::writes),
    ("write chained to a send", data::chained_writes),
    ("write with immediate data", data::writes_with_immediate),
    ("read", data::reads),
    ("close from either end", connections::close),
    ("abort from either end", connections::abort),
    ("burst of connections", connections::burst),
    ("speed of connecting", speed::connections),
    ("speed of round trips", speed::round_trips),
    ("speed of writes", speed::writes),
    ("speed of reads", speed::reads),
    ("connect once more", connections::connect),
];

/// How many ports a run uses: one to keep in step, and one for each step in each direction.
pub const PORTS: u16 = 1 + 2 * ALL.len() as u16;
