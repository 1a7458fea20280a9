// SPDX-License-Identifier: GPL-2.0

//! The rules that a driver must keep.

use std::fmt;

/// A rule. Breaking one fails the run.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Rule {
    /// A request has the layout and the length that its opcode has on this chip.
    Malformed,
    /// A request or a doorbell names a queue that exists, and is fit for the purpose.
    Queue,
    /// No queue or window is given more than it holds, or gets back more than it gave.
    Credits,
    /// Every DMA address is mapped, and every address in the adapter is within its region.
    Dma,
    /// A request names a TID that is held. This catches a second release.
    Tid,
    /// A request suits the state of its connection.
    State,
    /// A connection's first request on its transmit queue is FLOWC.
    Flowc,
    /// Sequence numbers are the connection's own.
    Sequence,
    /// An atid belongs to one open at a time.
    Atid,
    /// A listener is created once, and closed once, as the kind that it is.
    Listener,
    /// A connection names an L2 entry that has been written.
    L2t,
    /// A local IPv6 address is in the CLIP table.
    Clip,
}

impl Rule {
    pub const NAMES: [(&str, Self); 12] = [
        ("malformed", Self::Malformed),
        ("queue", Self::Queue),
        ("credits", Self::Credits),
        ("dma", Self::Dma),
        ("tid", Self::Tid),
        ("state", Self::State),
        ("flowc", Self::Flowc),
        ("sequence", Self::Sequence),
        ("atid", Self::Atid),
        ("listener", Self::Listener),
        ("l2t", Self::L2t),
        ("clip", Self::Clip),
    ];
}

/// One breach of a rule.
#[derive(Debug, Eq, PartialEq)]
pub struct Violation {
    pub rule: Rule,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rule = format!("{:?}", self.rule).to_lowercase();
        write!(f, "rule {rule}: {}", self.detail)
    }
}

pub type Result<T = ()> = std::result::Result<T, Violation>;

/// Makes a [`Violation`] from a rule and a format string.
macro_rules! violation {
    ($rule:ident, $($detail:tt)+) => {
        $crate::rules::Violation {
            rule: $crate::rules::Rule::$rule,
            detail: format!($($detail)+),
        }
    };
}

/// Returns a [`Violation`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $rule:ident, $($detail:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::rules::violation!($rule, $($detail)+).into());
        }
    };
}
pub(crate) use {require, violation};

/// Checks that a request is `len` bytes long, plus padding to a multiple of 16.
pub fn exact_length(request: &[u8], len: usize, name: &str) -> Result {
    let actual = request.len();
    let expected = len.next_multiple_of(16);
    require!(
        actual == expected,
        Malformed,
        "{name} has {actual} bytes, not {expected}"
    );
    Ok(())
}
