// SPDX-License-Identifier: GPL-2.0

//! The settings of `t4ctl set` that choose a behaviour which no source settles.

use super::parse::{self, Parsed};
use crate::adapter::Adapter;
use crate::cpl::retval;

pub(super) const NAMES: &str = "send-completion sink-check bad-response solicited-opcode arming \
    full-cq overtaken srq-kept no-tid ipv6-tids ip4-retransmissions ip6-retransmissions";

/// Whether `word` names the `other` behaviour, and not the `usual` one.
fn is_other(word: &str, usual: &str, other: &str) -> Parsed<bool> {
    parse::name(&[(usual, false), (other, true)], word)
}

impl Adapter {
    /// Makes a choice, and returns whether `name` is that of one.
    pub(super) fn choose(&mut self, name: &str, value: &str) -> Parsed<bool> {
        let choices = &mut self.sge.choices;
        match name {
            "send-completion" => choices.completes_on_ack = is_other(value, "sent", "acked")?,
            "sink-check" => choices.checks_sink_late = is_other(value, "request", "response")?,
            "bad-response" => choices.completes_bad_response = is_other(value, "silent", "cqe")?,
            "solicited-opcode" => choices.shows_solicited = is_other(value, "send", "own")?,
            "arming" => choices.arms_for_new_only = is_other(value, "any", "new")?,
            "full-cq" => choices.waits_for_cq_room = is_other(value, "overwrite", "wait")?,
            "overtaken" => {
                let retvals = [
                    ("silent", None),
                    ("fail", Some(retval::EIO)),
                    ("ok", Some(retval::SUCCESS)),
                ];
                choices.overtaken_retval = parse::name(&retvals, value)?;
            }
            "srq-kept" => choices.fini_keeps_buffer = parse::switch(value)?,
            "no-tid" => choices.resets_without_tid = is_other(value, "drop", "reset")?,
            "ipv6-tids" => choices.ipv6_takes_two_tids = is_other(value, "1", "2")?,
            "ip4-retransmissions" => choices.retransmissions[0] = parse::number(value)?,
            "ip6-retransmissions" => choices.retransmissions[1] = parse::number(value)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Makes a choice that `t4ctl reset` returns to.
    pub fn preset(&mut self, name: &str, value: &str) -> Result<(), String> {
        if !self.choose(name, value)? {
            return Err(format!("{name} is none of: {NAMES}"));
        }
        self.preset_choices = self.sge.choices;
        Ok(())
    }
}
